"""Run an Optuna study over estimators, feature sets, preprocessing and hyperparameters."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import optuna
from optuna.trial import TrialState

from paleoml.config.settings import TrainSettings
from paleoml.data.findings import Finding, FindingCode
from paleoml.exceptions import InputError
from paleoml.inference.blending import apply_temperature
from paleoml.inference.card import PipelineConfig
from paleoml.inference.history import TrialRecord
from paleoml.learn.candidates import EstimatorSpec
from paleoml.learn.training.callbacks import TrainingCallback
from paleoml.learn.training.cross_validation import CrossValidation, FitError
from paleoml.learn.training.ensemble import (
    compute_errors,
    compute_selection_weights,
    find_best_temperature,
)
from paleoml.learn.training.pruning import BlendRace
from paleoml.learn.training.search_space import enqueue_trials, suggest_pipeline_config
from paleoml.utils.arrays import FloatArray, IntArray

_BATCH_SIZE = 8
"""Trials requested at once. It is fixed, so that the worker count changes no suggestion."""
_PRUNING_FOLD_COUNT = 2
"""An adaptive search may prune a trial after each of its first folds."""


@dataclass
class TrialResult:
    number: int
    pipeline_config: PipelineConfig
    probabilities: FloatArray
    """(views, samples, classes), out of fold; a pruned trial has its first folds only."""
    loss: float = np.nan
    """The Brier score at the best temperature, over the folds that were evaluated."""
    temperature: float = 1
    seconds: float = 0
    last_fold: int = -1
    """The number of the fold that was evaluated last."""
    state: TrialState = TrialState.COMPLETE
    error_message: str = ""

    def build_record(self, labels: IntArray) -> TrialRecord:
        metrics = {"brier_when_pruned": self.loss} if self.state == TrialState.PRUNED else {}
        if self.state == TrialState.COMPLETE:
            is_correct = self.probabilities[0].argmax(axis=1) == labels
            recalls = np.bincount(labels, is_correct) / np.bincount(labels)
            metrics = {
                "accuracy": is_correct.mean(),
                "balanced_accuracy": recalls.mean(),
                "brier": self.loss,
            }
        return TrialRecord(
            number=self.number,
            recipe=self.pipeline_config,
            pruned=self.state != TrialState.COMPLETE,
            failed=self.state == TrialState.FAIL,
            error_message=self.error_message,
            seconds=round(self.seconds, 3),
            metrics=metrics,
        )


def run_search(
    cross_validation: CrossValidation,
    specs: Sequence[EstimatorSpec],
    callbacks: Sequence[TrainingCallback] = (),
) -> list[TrialResult]:
    """Return all trials, in order. An adaptive search prunes those that improve no blend."""
    dataset, settings = cross_validation.dataset, cross_validation.settings
    study = _create_study(settings, startup_trial_count=len(specs))
    enqueue_trials(study, specs, dataset, settings)
    is_pruning = settings.adaptive and not settings.recipes
    pruning_folds = cross_validation.fold_numbers[:-1][: _PRUNING_FOLD_COUNT * bool(is_pruning)]
    races = {fold: BlendRace() for fold in pruning_folds}
    trials: list[TrialResult] = []
    while len(trials) < settings.trials:
        batch_size = min(_BATCH_SIZE, settings.trials - len(trials))
        optuna_trials = [study.ask() for _ in range(batch_size)]
        batch = [
            TrialResult(
                optuna_trial.number,
                suggest_pipeline_config(optuna_trial, specs, dataset, settings),
                cross_validation.allocate_probabilities(),
            )
            for optuna_trial in optuna_trials
        ]
        _run_batch(study, optuna_trials, batch, cross_validation, races, callbacks)
        trials += batch
    return trials


def _run_batch(
    study: optuna.Study,
    optuna_trials: Sequence[optuna.Trial],
    trials: Sequence[TrialResult],
    cross_validation: CrossValidation,
    races: Mapping[int, BlendRace],
    callbacks: Sequence[TrainingCallback],
) -> None:
    """Prune after each fold in `races`, then end each trial as soon as its other folds are done."""
    late_folds = cross_validation.fold_numbers[len(races) :]
    running_trials = deque(trials)

    def end_trials_through(last_number: int) -> None:
        while running_trials and running_trials[0].number <= last_number:
            trial = running_trials.popleft()
            loss = trial.loss if trial.state == TrialState.COMPLETE else None
            frozen_trial = study.tell(trial.number, loss, trial.state)
            record = trial.build_record(cross_validation.dataset.labels)
            for callback in callbacks:
                callback.on_trial_end(record, frozen_trial)

    def handle_fold_end(trial: TrialResult) -> None:
        for callback in callbacks:
            callback.on_fold_end(trial.number)
        if trial.last_fold == late_folds[-1]:
            end_trials_through(trial.number)  # fits arrive in trial order

    for fold, race in races.items():
        evaluate_trials_on_folds(trials, cross_validation, [fold], handle_fold_end)
        rows, labels, weights = _select_evaluated_samples(cross_validation, fold)
        for optuna_trial, trial in zip(optuna_trials, trials, strict=True):
            if trial.state == TrialState.COMPLETE:
                optuna_trial.report(trial.loss, step=fold + 1)
                probabilities = apply_temperature(trial.probabilities[0, rows], trial.temperature)
                errors = compute_errors(probabilities, labels, weights)
                if not optuna_trial.user_attrs["is_prunable"] or race.is_improvement(errors):
                    race.add_trial(errors)
                else:
                    trial.state = TrialState.PRUNED
    evaluate_trials_on_folds(trials, cross_validation, late_folds, handle_fold_end)
    end_trials_through(trials[-1].number)


def evaluate_trials_on_folds(
    trials: Sequence[TrialResult],
    cross_validation: CrossValidation,
    fold_numbers: Sequence[int],
    on_fold_end: Callable[[TrialResult], object],
) -> None:
    """Update the trials that are neither pruned nor failed. Set each loss on its last fold."""
    trials = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if not trials:
        return

    def record_failure(index: int, error: InputError) -> None:
        trials[index].state, trials[index].error_message = TrialState.FAIL, str(error)

    rows, labels, weights = _select_evaluated_samples(cross_validation, fold_numbers[-1])
    configs = [trial.pipeline_config for trial in trials]
    for prediction in cross_validation.predict_folds(
        configs, fold_numbers, on_error=record_failure
    ):
        trial = trials[prediction.config_index]
        trial.probabilities[:, prediction.test_indices] = prediction.probabilities
        trial.seconds += prediction.seconds
        trial.last_fold = int(cross_validation.folds[prediction.test_indices[0]])
        if trial.state == TrialState.COMPLETE and trial.last_fold == fold_numbers[-1]:
            trial.temperature, trial.loss = find_best_temperature(
                trial.probabilities[0, rows], labels, weights
            )
        on_fold_end(trial)


def _select_evaluated_samples(
    cross_validation: CrossValidation, last_fold: int
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the indices, labels and selection weights of the folds up to `last_fold`."""
    dataset, rows = cross_validation.dataset, np.flatnonzero(cross_validation.folds <= last_fold)
    labels, groups = dataset.labels[rows], dataset.groups[rows]
    return rows, labels, compute_selection_weights(labels, groups, cross_validation.settings)


def select_complete_trials(trials: Sequence[TrialResult]) -> list[TrialResult]:
    """Return the trials that are neither pruned nor failed; raise `FitError` if there is none."""
    if complete_trials := [trial for trial in trials if trial.state == TrialState.COMPLETE]:
        return complete_trials
    messages = " ".join(finding.message for finding in list_trial_failures(trials))
    raise FitError(f"No trial completed. {messages} Check the data, or change train.candidates.")


def list_trial_failures(trials: Sequence[TrialResult]) -> list[Finding]:
    """Return one finding per estimator with failed trials, which quotes the first error."""
    findings = []
    for name in dict.fromkeys(trial.pipeline_config.candidate for trial in trials):
        estimator_trials = [trial for trial in trials if trial.pipeline_config.candidate == name]
        if failed_trials := [t for t in estimator_trials if t.state == TrialState.FAIL]:
            message = (
                f"{len(failed_trials)} of {len(estimator_trials)} trials of {name} failed. "
                f"In trial {failed_trials[0].number}, {failed_trials[0].error_message.rstrip('.')}."
            )
            findings.append(Finding(code=FindingCode.TRIAL_FAILED, message=message))
    return findings


def _create_study(settings: TrainSettings, startup_trial_count: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(settings.seed)
    if settings.adaptive:
        sampler = optuna.samplers.TPESampler(
            seed=settings.seed, n_startup_trials=startup_trial_count
        )
    return optuna.create_study(sampler=sampler)
