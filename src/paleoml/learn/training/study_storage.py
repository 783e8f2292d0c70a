"""Copy a search's finished trials to an Optuna journal file, which optuna-dashboard opens.

The search never reads the journal, so no stored trial can change a result. It is deterministic, so
a rerun suggests the stored trials again, gets their fits from the cache, and appends further ones.
"""

import logging
import os
from copy import copy
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from filelock import FileLock
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from paleoml.execution.cache import hash_parts
from paleoml.inference.history import TrialRecord
from paleoml.learn.training.callbacks import TrainingCallback, TrainingContext

log = logging.getLogger(__name__)

_LOCK_TIMEOUT_SECONDS = 60
_IGNORED_SETTINGS = {"trials", "confidence", "max_members"}
"""They change no trial, so trainings that differ only in these share a study."""


class StudyStorageCallback(TrainingCallback):
    """If the journal cannot be used, it warns once and disables itself."""

    def __init__(self, journal_path: Path) -> None:
        self.study_name: str | None = None
        """The stored study that holds every trial so far."""
        self._journal_path = journal_path
        # Optuna's own lock would outlive a killed process, and covers only a single write.
        self._lock = FileLock(journal_path.with_suffix(".lock"), timeout=_LOCK_TIMEOUT_SECONDS)
        self._storage: JournalStorage | None = None
        self._trials: list[FrozenTrial] = []
        self._is_disabled = False

    def on_training_start(self, context: TrainingContext) -> None:
        settings = context.settings.model_dump(mode="json", exclude=_IGNORED_SETTINGS)
        self._fold_count = context.fold_count
        self._attributes = settings | {
            "adaptive": context.settings.adaptive,
            "data_sha256": context.dataset.sha256,
        }
        digest = hash_parts(repr(self._attributes), repr(context.dataset.inputs))
        self._base_name = f"{context.model_name}-{digest[:8]}"

    def on_trial_end(self, trial: TrialRecord, optuna_trial: FrozenTrial) -> None:
        if self._is_disabled:
            return
        self._trials.append(self._build_stored_trial(trial, optuna_trial))
        try:
            with self._lock:
                self._storage = self._storage or self._open_storage()
                self.study_name = self._append_trials(self._storage)
        except (OSError, ValueError, KeyError, TypeError) as error:
            self._is_disabled, self.study_name = True, None
            message = "Trials are not saved in %s (%r). Training continues."
            log.warning(message, self._journal_path, error)

    def _build_stored_trial(self, trial: TrialRecord, optuna_trial: FrozenTrial) -> FrozenTrial:
        stored_trial, end_time = copy(optuna_trial), datetime.now()
        # Optuna's own times span the whole batch.
        stored_trial.datetime_start = end_time - timedelta(seconds=trial.seconds)
        stored_trial.datetime_complete = end_time
        stored_trial.system_attrs = {}
        stored_trial.user_attrs = {"recipe": trial.recipe.model_dump_json(), **trial.metrics}
        if trial.error_message:
            stored_trial.user_attrs["error"] = trial.error_message
        if optuna_trial.state == TrialState.COMPLETE:
            final_value = {self._fold_count: trial.metrics["brier"]}
            stored_trial.intermediate_values = optuna_trial.intermediate_values | final_value
        return stored_trial

    def _open_storage(self) -> JournalStorage:
        backend = JournalFileBackend(str(self._journal_path), self._lock)  # type: ignore[arg-type]
        content = self._journal_path.read_bytes()
        if not content.endswith(b"\n"):  # appending to a partial line would corrupt the journal
            os.truncate(self._journal_path, content.rfind(b"\n") + 1)
        return JournalStorage(backend)

    def _append_trials(self, storage: JournalStorage) -> str:
        """Extend the first study whose trials agree with this search's, and return its name.

        A study disagrees if, for example, the code or a search space has changed its results.
        """
        for revision in count(1):
            name = self._base_name if revision == 1 else f"{self._base_name}-{revision}"
            study_id = self._ensure_study(storage, name)
            stored_trials = storage.get_all_trials(study_id, deepcopy=False)
            if all(map(_have_same_result, stored_trials, self._trials, strict=False)):
                break
        for trial in self._trials[len(stored_trials) :]:
            storage.create_new_trial(study_id, trial)
        return name

    def _ensure_study(self, storage: JournalStorage, name: str) -> int:
        try:
            return storage.get_study_id_from_name(name)
        except KeyError:
            study_id = storage.create_new_study([StudyDirection.MINIMIZE], name)
        for key, value in self._attributes.items():
            storage.set_study_user_attr(study_id, key, value)
        return study_id


def _have_same_result(first: FrozenTrial, second: FrozenTrial) -> bool:
    return (first.state, first.values, first.user_attrs.get("recipe")) == (
        second.state,
        second.values,
        second.user_attrs.get("recipe"),
    )
