"""Continue without a trial that completed the search, but fails when it is fitted again."""

from collections.abc import Callable, Sequence

from optuna.trial import TrialState

from paleoml.learn.training.cross_validation import FitError
from paleoml.learn.training.search import TrialResult


def retry_without_failed_trials[Result](
    build_result: Callable[[], Result], trials: Sequence[TrialResult]
) -> Result:
    """Call `build_result` until no fit fails, and mark the trials of each failed fit as failed."""
    while True:
        try:
            return build_result()
        except FitError as error:
            failed_trials = [
                trial
                for trial in trials
                if trial.state == TrialState.COMPLETE and trial.pipeline_config == error.config
            ]
            if not failed_trials:
                raise
            for trial in failed_trials:
                trial.state, trial.error_message = TrialState.FAIL, f"after the search, {error}"
