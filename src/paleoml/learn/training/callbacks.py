"""Hooks into a training run. They are called in the parent process, never on a worker."""

from collections import Counter
from dataclasses import dataclass
from typing import Protocol

from optuna.trial import FrozenTrial

from paleoml.config.settings import TrainSettings
from paleoml.datasets.dataset import Dataset
from paleoml.inference.card import ModelCard
from paleoml.inference.history import TrainingHistory, TrialRecord
from paleoml.utils.progress import create_progress_bar


@dataclass(frozen=True, kw_only=True)
class TrainingContext:
    model_name: str
    dataset: Dataset
    settings: TrainSettings
    fold_count: int


class TrainingCallback(Protocol):
    """Every hook does nothing by default, so a subclass overrides only those that it needs."""

    def on_training_start(self, context: TrainingContext) -> None:
        return

    def on_fold_end(self, trial_number: int) -> None:
        """Called after each successful fit of the search."""
        return

    def on_trial_end(self, trial: TrialRecord, optuna_trial: FrozenTrial) -> None:
        """Called in trial order. For a subsampled search, the metrics are the subsample's."""
        return

    def on_training_end(self, card: ModelCard, history: TrainingHistory) -> None:
        """Called once the bundle is written. `history` has the final state of each trial."""
        return

    def on_training_error(self, error: BaseException) -> None:
        """Called instead of `on_training_end`, also on Ctrl-C. `error` is then raised again."""
        return


class ProgressBarCallback(TrainingCallback):
    """Counts the search's fits, including those that a pruned or failed trial skips."""

    def on_training_start(self, context: TrainingContext) -> None:
        self._context = context
        self._fit_counts = Counter[int]()
        fit_count = context.settings.trials * context.fold_count
        self._progress_bar = create_progress_bar("Tuning", fit_count, unit="fit")

    def on_fold_end(self, trial_number: int) -> None:
        self._fit_counts[trial_number] += 1
        self._progress_bar.update()

    def on_trial_end(self, trial: TrialRecord, optuna_trial: FrozenTrial) -> None:
        self._progress_bar.update(self._context.fold_count - self._fit_counts[trial.number])
        if trial.number == self._context.settings.trials - 1:
            self._progress_bar.close()

    def on_training_error(self, error: BaseException) -> None:
        self._progress_bar.close()
