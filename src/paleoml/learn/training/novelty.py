"""Fit the detectors behind `unfamiliar`, and score held-out samples with them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from paleoml.execution.parallel import map_parallel
from paleoml.inference.card import EnsembleMember, PipelineConfig
from paleoml.inference.gaussians import TiedGaussians
from paleoml.inference.new_class_novelty import NewClassDetector
from paleoml.learn.candidates.discriminant import compute_class_moments
from paleoml.learn.training.cross_validation import CrossValidation
from paleoml.learn.training.feature_requests import request_principal_axes
from paleoml.learn.training.imputation import fit_gaussians
from paleoml.learn.training.projection import fit_projection
from paleoml.learn.training.training_set import TrainingSet
from paleoml.modalities.backbones import INPUT_SUFFIX
from paleoml.modalities.protocols import ModalitySpec
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

_COMPONENT_COUNT = 64
_RIDGE = 0.3
"""Added to the within-class variances, relative to their mean."""


def fit_novelty_model(features: FloatArray, labels: IntArray) -> TiedGaussians:
    return fit_gaussians(features, np.unique(labels, return_inverse=True)[1])


def select_new_class_features(
    members: Sequence[EnsembleMember], spec: ModalitySpec[Any]
) -> str | None:
    """Return a vector feature set that `members` compute anyway, or None if they take images.

    A backbone's embedding is preferred, then the sets in the order of the search.
    """
    names = [
        name
        for member in members
        for name in (member.recipe.representation, *member.recipe.joined_representations)
        if spec.get_feature_set(name).layout == "vector" and not name.endswith(INPUT_SUFFIX)
    ]
    ranks = {feature_set.name: rank for rank, feature_set in enumerate(spec.feature_sets)}
    return min(names, key=lambda name: ranks.get(name, -1), default=None)


def fit_new_class_detector(training_set: TrainingSet) -> NewClassDetector:
    config = PipelineConfig.model_validate(
        {
            "candidate": "",
            "representation": "",
            "scaler": training_set.default_scaler,
            "components": _COMPONENT_COUNT,
        }
    )
    center, projection, rows = fit_projection(config, [training_set])
    labels = np.resize(training_set.labels, len(rows))
    _, means, residuals = compute_class_moments(
        rows + center @ projection, labels, np.ones(len(labels))
    )
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(labels))
    whitening = axes / np.sqrt(variances + _RIDGE * variances.mean() + 1e-9)
    means = means @ whitening
    span = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2][: len(means) - 1].T
    return NewClassDetector(projection @ whitening @ span, means @ span)


def compute_out_of_fold_novelty(
    cross_validation: CrossValidation, new_class_features: str | None
) -> FloatArray:
    """Return scores shaped (2 views, 2 detectors, samples).

    The detectors are `TiedGaussians` and `NewClassDetector`, which scores 0 without features. In
    the second view, they lack the sample's own class.
    """
    dataset, folds = cross_validation.dataset, cross_validation.folds
    features, labels = dataset.get_features_for("novelty"), dataset.labels
    test_masks = [folds == fold for fold in cross_validation.fold_numbers]
    scores = np.zeros((2, 2, len(labels)))
    jobs = [(features, labels, is_test) for is_test in test_masks]
    for is_test, values in zip(test_masks, map_parallel(_score_gaussians, jobs), strict=True):
        scores[:, 0, is_test] = values
    if new_class_features:
        get_split = cross_validation.prepare_splits(
            request_principal_axes(dataset, new_class_features)
        )
        split_jobs = ((*get_split(fold), labels[mask]) for fold, mask in enumerate(test_masks))
        results = map_parallel(_score_new_class_detector, split_jobs)
        for is_test, values in zip(test_masks, results, strict=True):
            scores[:, 1, is_test] = values
    return scores


def _score_gaussians(features: FloatArray, labels: IntArray, is_test: BoolArray) -> FloatArray:
    model = fit_novelty_model(features[~is_test], labels[~is_test])
    return _score_views(model, np.unique(labels[~is_test]), features[is_test], labels[is_test])


def _score_new_class_detector(
    training_set: TrainingSet, test_views: FloatArray, test_labels: IntArray
) -> FloatArray:
    detector = fit_new_class_detector(training_set)
    return _score_views(detector, training_set.classes, test_views[0], test_labels)


def _score_views(
    detector: TiedGaussians | NewClassDetector,
    classes: IntArray,
    features: FloatArray,
    labels: IntArray,
) -> FloatArray:
    """`classes` are those of `detector.means`."""
    scores = np.tile(detector.compute_novelty_scores(features), (2, 1))
    for label in np.intersect1d(labels, classes) if len(classes) > 1 else ():
        reduced_detector = replace(detector, means=detector.means[classes != label])
        rows = labels == label
        scores[1, rows] = reduced_detector.compute_novelty_scores(features[rows])
    return scores
