"""Search a large data set on a subsample, and evaluate only the selected trials on all samples."""

import logging
from collections.abc import Sequence

import numpy as np
from optuna.trial import TrialState

from paleoml.learn.training.cross_validation import CrossValidation
from paleoml.learn.training.ensemble import fit_ensemble
from paleoml.learn.training.search import (
    TrialResult,
    evaluate_trials_on_folds,
    select_complete_trials,
)
from paleoml.utils.arrays import IntArray
from paleoml.utils.progress import create_progress_bar

log = logging.getLogger(__name__)

MAX_SEARCH_SAMPLES = 5_000


def draw_subsample(full: CrossValidation) -> CrossValidation | None:
    """Return the same folds over about `MAX_SEARCH_SAMPLES` samples; None if there are no more."""
    sample_count, dataset = len(full.folds), full.dataset
    if sample_count <= MAX_SEARCH_SAMPLES:
        return None
    log.info(
        "Tuning on about %s of the samples; the best recipes then get all.", MAX_SEARCH_SAMPLES
    )
    rng = np.random.default_rng(full.settings.seed)
    random_indices = rng.choice(sample_count, MAX_SEARCH_SAMPLES, replace=False)
    # Include the first sample of every class and of every fold, however small.
    first_indices = (np.unique(ids, return_index=True)[1] for ids in (dataset.labels, full.folds))
    indices = np.unique(np.concatenate([random_indices, *first_indices]))
    return CrossValidation(dataset.select(indices), full.folds[indices], full.settings)


def reevaluate_best_trials(
    trials: Sequence[TrialResult], labels: IntArray, groups: IntArray, full: CrossValidation
) -> None:
    """Evaluate the first trial and the subsample's ensemble on `full`; prune the other trials.

    `labels` and `groups` are the subsample's.
    """
    trials = select_complete_trials(trials)
    configs = {trial.number: trial.pipeline_config for trial in trials}
    outputs = {trial.number: trial.probabilities[0] for trial in trials}
    members = fit_ensemble(configs, outputs, labels, groups, full.settings).members
    selected_numbers = {trials[0].number, *(member.trial for member in members)}
    for trial in trials:
        if trial.number in selected_numbers:
            trial.probabilities = full.allocate_probabilities()
        else:
            trial.state = TrialState.PRUNED
    fit_count = len(selected_numbers) * len(full.fold_numbers)
    with create_progress_bar("Training", fit_count, unit="fit") as progress_bar:
        evaluate_trials_on_folds(trials, full, full.fold_numbers, lambda _: progress_bar.update())
