"""Record a training in MLflow and in the Optuna storage while it runs."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import time

from paleoml.exceptions import RegistryError
from paleoml.inference.card import ModelCard
from paleoml.inference.history import TrainingHistory, TrialRecord
from paleoml.learn.training.callbacks import TrainingCallback, TrainingContext
from paleoml.learn.training.study_storage import StudyStorageCallback
from paleoml.tracking import location, store
from paleoml.tracking.training_run import TrainingRun, build_provenance_tags

log = logging.getLogger(__name__)

JOURNAL_FILENAME = "optuna.log"


def create_tracking_callbacks(
    git_commit: str | None, git_dirty: bool | None
) -> list[TrainingCallback]:
    with suppress(OSError):  # each callback reports its own failure
        store.create_store_directory()
    study_storage = StudyStorageCallback(location.STORE_DIRECTORY / JOURNAL_FILENAME)
    return [study_storage, MlflowCallback(study_storage, git_commit, git_dirty)]


class MlflowCallback(TrainingCallback):
    """Trials are written by one background thread, so that a slow server delays no fit.

    Training does not need the store. If it fails, this warns once, and `register` logs the run.
    """

    def __init__(
        self, study_storage: StudyStorageCallback, git_commit: str | None, git_dirty: bool | None
    ) -> None:
        self._study_storage = study_storage
        self._git_state = (git_commit, git_dirty)
        self._writer = ThreadPoolExecutor(max_workers=1)
        self._run: TrainingRun | None = None
        self._is_disabled = False

    def on_training_start(self, context: TrainingContext) -> None:
        dataset = context.dataset
        tags = build_provenance_tags(dataset.sha256, dataset.settings.synthetic, *self._git_state)
        try:
            with store.connect() as backend:
                self._run = TrainingRun(backend, context.model_name, context.settings, tags, time())
        except (RegistryError, OSError) as error:
            self._disable_tracking(error)

    def on_trial_end(self, trial: TrialRecord, optuna_trial: object) -> None:
        end_time = time()
        self._writer.submit(self._write_to_run, lambda run: run.log_trial(trial, end_time))

    def on_training_end(self, card: ModelCard, history: TrainingHistory) -> None:
        self._writer.shutdown()
        assert history.card_sha256
        card_sha256, study_name = history.card_sha256, self._study_storage.study_name
        self._write_to_run(lambda run: run.finish(card, card_sha256, history.trials, study_name))
        if self._is_disabled:
            self._abort_run("FAILED", "Tracking failed, so this run is incomplete.")

    def on_training_error(self, error: BaseException) -> None:
        self._writer.shutdown()
        self._abort_run(store.get_failure_status(error), repr(error))

    def _write_to_run(self, write: Callable[[TrainingRun], None]) -> None:
        if self._run and not self._is_disabled:
            try:
                with store.translate_errors():
                    write(self._run)
            except Exception as error:  # the executor would discard it
                self._disable_tracking(error)

    def _disable_tracking(self, error: Exception) -> None:
        self._is_disabled = True
        log.warning("%s Training continues, and its result will be kept in artifacts/.", error)

    def _abort_run(self, status: str, reason: str) -> None:
        if self._run:
            with suppress(RegistryError, OSError), store.connect():  # it fails fast if unreachable
                self._run.abort(status, reason)
