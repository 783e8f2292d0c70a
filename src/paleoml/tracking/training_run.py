"""A training's parent run, with a child run per trial. Times are in seconds since the epoch."""

from collections.abc import Mapping, Sequence
from math import inf
from time import time

from paleoml.config.settings import TrainSettings
from paleoml.inference.card import ModelCard, PipelineConfig
from paleoml.inference.history import TrialRecord
from paleoml.tracking import store
from paleoml.tracking.backend import Backend, Metric
from paleoml.tracking.run_lifecycle import (
    DESCRIPTION_TAG,
    PARENT_TAG,
    end_run,
    ensure_experiment,
    log_values,
    start_run,
)

_MAX_DESCRIPTION_LENGTH = 5000


class TrainingRun:
    """It is named `training`, and has that role, until `finish` makes it the run of a model."""

    def __init__(
        self,
        backend: Backend,
        study_name: str,
        settings: TrainSettings,
        tags: Mapping[str, str],
        start_time: float,
    ) -> None:
        """Start the run. `tags` are set on its children too."""
        self._backend, self._tags = backend, dict(tags)
        self._experiment_id = ensure_experiment(backend, study_name)
        self.run_id = start_run(
            backend, self._experiment_id, "training", self._tags | {"role": "training"}, start_time
        )
        log_values(backend, self.run_id, parameters=_build_settings_parameters(settings))
        self._logged_trials: dict[int, tuple[str, TrialRecord]] = {}
        self._best_brier = inf
        self._pending_metrics: list[Metric] = []

    def log_trial(self, trial: TrialRecord, end_time: float) -> None:
        """The child run lasts as long as the trial's fits took in total."""
        tags = self._tags | {
            "role": "trial",
            "state": trial.state,
            PARENT_TAG: self.run_id,
        }
        if trial.error_message:
            tags[DESCRIPTION_TAG] = _format_description([trial.error_message])
        backend, name = self._backend, _format_trial_name(trial, trial.state)
        with backend.batch_writes():
            run_id = start_run(backend, self._experiment_id, name, tags, end_time - trial.seconds)
            parameters = _build_trial_parameters(trial.recipe)
            log_values(backend, run_id, _build_trial_metrics(trial, weight=0), parameters)
            end_run(backend, run_id, "FAILED" if trial.failed else "FINISHED", end_time)
            self._update_best_brier(trial, end_time)
        self._logged_trials[trial.number] = (run_id, trial)

    def finish(
        self,
        card: ModelCard,
        card_sha256: str,
        trials: Sequence[TrialRecord],
        optuna_study_name: str | None = None,
    ) -> None:
        """Log the card, and update the children whose weight or state is new in `trials`."""
        estimator_names = dict.fromkeys(member.recipe.candidate for member in card.members)
        suffix = " (synthetic)" if card.data.synthetic else ""
        tags = {
            "role": "model",
            "card_sha256": card_sha256,
            "mlflow.runName": f"{card.primary_score:.1%} {' + '.join(estimator_names)}{suffix}",
            DESCRIPTION_TAG: _format_description(
                [f"{finding.code}: {finding.message}" for finding in card.findings]
            ),
        }
        if optuna_study_name:
            tags["optuna_study"] = optuna_study_name
        with self._backend.batch_writes():
            self._update_trials(trials, {member.trial: member.weight for member in card.members})
            self._flush_metrics()
            parameters = build_card_parameters(card)
            log_values(self._backend, self.run_id, card.collect_metrics(), parameters, tags)
            end_run(self._backend, self.run_id)

    def abort(self, status: str, reason: str) -> None:
        end_run(self._backend, self.run_id, status)
        self._backend.update_run(self.run_id, tags={DESCRIPTION_TAG: _format_description([reason])})
        self._flush_metrics()

    def _update_trials(self, trials: Sequence[TrialRecord], weights: Mapping[int, float]) -> None:
        backend = self._backend
        for trial in trials:
            run_id, logged_trial = self._logged_trials[trial.number]
            if trial.number in weights or trial != logged_trial:
                state = "member" if trial.number in weights else trial.state
                tags = {"state": state, "mlflow.runName": _format_trial_name(trial, state)}
                metrics = _build_trial_metrics(trial, weights.get(trial.number, 0))
                log_values(backend, run_id, metrics, tags=tags, step=1)
            if trial.failed and not logged_trial.failed:
                backend.terminate_run(run_id, "FAILED", backend.get_run(run_id).end_time or 0)

    def _update_best_brier(self, trial: TrialRecord, end_time: float) -> None:
        """Every trial adds a step, but only an improvement causes a write."""
        previous_best = self._best_brier
        self._best_brier = min(previous_best, trial.metrics.get("brier", inf))
        if self._best_brier < inf:
            metric = Metric("best_brier", self._best_brier, round(end_time * 1000), trial.number)
            self._pending_metrics.append(metric)
        if self._best_brier < previous_best:
            self._flush_metrics()

    def _flush_metrics(self) -> None:
        self._backend.update_run(self.run_id, self._pending_metrics)
        self._pending_metrics = []


def replay_training(
    backend: Backend,
    card: ModelCard,
    card_sha256: str,
    trials: Sequence[TrialRecord],
    tags: Mapping[str, str],
) -> str:
    """Log a finished training as consecutive trials that end now, and return the run's ID."""
    timestamp = time() - sum(trial.seconds for trial in trials)
    settings = card.training.model_copy(update={"adaptive": card.adaptive, "refit": card.refit})
    run = TrainingRun(backend, card.name, settings, {**tags, "replayed": "true"}, timestamp)
    try:
        with backend.batch_writes():
            for trial in trials:
                timestamp += trial.seconds
                run.log_trial(trial, timestamp)
            run.finish(card, card_sha256, trials)
    except BaseException as error:
        run.abort(store.get_failure_status(error), repr(error))
        raise
    return run.run_id


def build_provenance_tags(
    data_sha256: str, is_synthetic: bool, git_commit: str | None, git_dirty: bool | None
) -> dict[str, str]:
    values = {
        "data_sha256": data_sha256,
        "synthetic": is_synthetic,
        "mlflow.source.git.commit": git_commit,
        "mlflow.source.git.dirty": git_dirty,
    }
    return {key: str(value).lower() for key, value in values.items() if value is not None}


def _build_settings_parameters(settings: TrainSettings) -> dict[str, object]:
    return settings.model_dump(exclude={"candidates"}) | {
        "adaptive": settings.adaptive,
        "candidates": ", ".join(settings.candidates) or "all",
        "refit": settings.refit,
    }


def build_card_parameters(card: ModelCard) -> dict[str, object]:
    members = (f"{member.weight:.2f} × {member.recipe.candidate}" for member in card.members)
    return {
        "kind": card.kind,
        "classes": len(card.classes),
        "members": ", ".join(members),
        **card.data.model_dump(include={"samples", "groups", "label", "group"}),
        "data_sha256": card.data.sha256,
    }


def _build_trial_parameters(config: PipelineConfig) -> dict[str, object]:
    config = config.model_validate(config.model_dump())  # an integer default becomes a float
    estimator_parameters = {
        f"{config.candidate}.{name}": f"{value:.4g}" if isinstance(value, float) else value
        for name, value in config.parameters.items()
    }
    return config.model_dump(exclude={"parameters"}) | estimator_parameters


def _build_trial_metrics(trial: TrialRecord, weight: float) -> dict[str, float]:
    metrics = {f"trial_{key}": value for key, value in trial.metrics.items()}
    return metrics | {"seconds": trial.seconds, "weight": weight}


def _format_trial_name(trial: TrialRecord, state: str) -> str:
    return f"{trial.number:02} {trial.recipe.candidate} ({state})"


def _format_description(lines: Sequence[str]) -> str:
    """Return a list in Markdown, as the UI renders it. `lines` may quote the user's text."""
    escapes = {ord(character): f"&#{ord(character)};" for character in "\\`*_[]<>!&~|"}
    description = "\n".join(f"- {line.translate(escapes)}" for line in lines)
    return description[:_MAX_DESCRIPTION_LENGTH]
