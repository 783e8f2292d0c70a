"""The comparison scores that a model card reports beside the headline score."""

from collections.abc import Sequence

import numpy as np

from paleoml.config.settings import TrainSettings
from paleoml.data.source_column import read_sources
from paleoml.datasets.dataset import Dataset
from paleoml.execution.parallel import map_parallel
from paleoml.inference.blending import blend_probabilities, calibrate_probabilities
from paleoml.inference.card import EnsembleMember, Scores
from paleoml.learn.candidates.forests import ExtraTrees
from paleoml.learn.training.cross_validation import CrossValidation
from paleoml.learn.training.ensemble import Ensemble, fit_calibration
from paleoml.learn.training.member import compute_sample_weights
from paleoml.learn.training.metrics import compute_scores
from paleoml.learn.training.source_folds import assign_source_folds
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray


def score_members(
    members: Sequence[EnsembleMember], dataset: Dataset, folds: IntArray, settings: TrainSettings
) -> Scores:
    probabilities = predict_members(members, dataset, folds, settings)
    return compute_scores(probabilities, dataset.labels, dataset.groups)


def score_held_out_sources(
    members: Sequence[EnsembleMember], dataset: Dataset, settings: TrainSettings
) -> dict[str, Scores]:
    """Return the card's comparison; none without `prepare.source`, or with a single source."""
    if dataset.settings.source is None:
        return {}
    sources = read_sources(dataset.sample_table, dataset.settings.source)[1]
    folds = assign_source_folds(sources, dataset.groups)
    if not folds.any():
        return {}
    # Not recalibrated: classes that only one source has would bias the calibration.
    outputs = CrossValidation(dataset, folds, settings).predict_all_folds(
        [m.recipe for m in members]
    )
    probabilities = blend_probabilities((output[0] for output in outputs), members)
    return {"held_out_sources": compute_scores(probabilities, dataset.labels, dataset.groups)}


def predict_members(
    members: Sequence[EnsembleMember], dataset: Dataset, folds: IntArray, settings: TrainSettings
) -> FloatArray:
    """Refit and recalibrate `members` on each fold, keeping their weights and temperatures."""
    configs = [member.recipe for member in members]
    outputs = CrossValidation(dataset, folds, settings).predict_all_folds(configs)
    blended = blend_probabilities((output[0] for output in outputs), members)
    labels, groups = dataset.labels, dataset.groups
    probabilities = np.zeros_like(blended)
    for is_test in (folds == fold for fold in np.unique(folds)):
        calibration = fit_calibration(blended[~is_test], labels[~is_test], groups[~is_test])
        probabilities[is_test] = calibrate_probabilities(blended[is_test], calibration)
    return probabilities


def predict_with_fold_ensembles(
    fold_ensembles: Sequence[Ensemble], dataset: Dataset, folds: IntArray, settings: TrainSettings
) -> FloatArray:
    """Predict each fold with the ensemble that was selected without it, refitted on `dataset`."""
    cross_validation = CrossValidation(dataset, folds, settings)
    probabilities = np.zeros((len(folds), len(dataset.classes)))
    for fold, ensemble in enumerate(fold_ensembles):
        members = ensemble.members
        predictions = cross_validation.predict_folds([member.recipe for member in members], [fold])
        outputs = {members[p.config_index].trial: p.probabilities[0] for p in predictions}
        probabilities[folds == fold] = ensemble.combine_outputs(outputs)
    return probabilities


def score_shortcut(dataset: Dataset, folds: IntArray, settings: TrainSettings) -> Scores:
    return compute_scores(
        predict_shortcut(dataset, folds, settings), dataset.labels, dataset.groups
    )


def predict_shortcut(dataset: Dataset, folds: IntArray, settings: TrainSettings) -> FloatArray:
    """Return the out-of-fold probabilities of a forest fitted to the confound features only."""
    features = np.nan_to_num(dataset.get_features_for("confound"), nan=-1)
    labels = dataset.labels
    test_masks = [folds == fold for fold in np.unique(folds)]
    probabilities = np.zeros((len(labels), len(dataset.classes)))
    jobs = [(features, labels, is_test, settings) for is_test in test_masks]
    for is_test, output in zip(test_masks, map_parallel(_predict_shortcut_fold, jobs), strict=True):
        probabilities[np.ix_(is_test, np.unique(labels[~is_test]))] = output
    return probabilities


def _predict_shortcut_fold(
    x: FloatArray, labels: IntArray, is_test: BoolArray, settings: TrainSettings
) -> FloatArray:
    x_train, y_train = x[~is_test], labels[~is_test]
    if len(np.unique(y_train)) == 1:
        return np.ones((is_test.sum(), 1))
    weights = compute_sample_weights(y_train, y_train, 0, settings.metric == "balanced_accuracy")
    forest = ExtraTrees(50, x.shape[1] ** -0.5, min_samples_leaf=1, random_state=settings.seed)
    return forest.fit(x_train, y_train, weights).predict_proba(x[is_test])
