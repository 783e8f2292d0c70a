"""Fit one ensemble member from its `PipelineConfig`. Every step sees training rows only."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from imblearn.over_sampling import SMOTE, BorderlineSMOTE, RandomOverSampler
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import has_fit_parameter

from paleoml.config.settings import TrainSettings
from paleoml.inference.card import PipelineConfig
from paleoml.inference.onnx_graph import INPUT_NAME, OnnxGraph
from paleoml.learn.candidates.spec import EstimatorSpec
from paleoml.learn.conversion import predict_probabilities
from paleoml.learn.training.projection import fit_discriminant_axes, fit_projection, join_features
from paleoml.learn.training.training_set import TrainingSet
from paleoml.utils.arrays import FloatArray, IntArray

_SMOTE_NEIGHBOR_COUNT = 4


def compute_sample_weights(
    labels: IntArray, groups: IntArray, power: float, balanced: bool
) -> FloatArray:
    """Return weights with mean 1. At `power` 1, the groups of a class have equal total weight."""
    pair_indices = _index_pairs(labels, groups)
    weights = np.bincount(pair_indices)[pair_indices] ** -float(power)
    if balanced:
        weights /= np.bincount(labels, weights)[labels]
    return weights / weights.mean()


def equalize_class_weights(weights: FloatArray, labels: IntArray, groups: IntArray) -> FloatArray:
    """Shrink the classes' total weights towards equality, by the James-Stein factor.

    With few groups, a class is larger mostly because of which groups were sampled, and a model
    that learns that prior is biased against the class of the next group.
    """
    totals = np.bincount(labels, weights)
    variance = np.square(np.bincount(_index_pairs(labels, groups), weights)).sum()
    chi_square = np.square(totals - totals.mean()).sum() / variance
    weights = weights / totals[labels] ** (1 / max(chi_square, 1))
    return weights / weights.mean()


def _index_pairs(labels: IntArray, groups: IntArray) -> IntArray:
    """Number the distinct pairs of a label and a group."""
    return np.unique_inverse(groups * (labels.max() + 1) + labels).inverse_indices


@dataclass(frozen=True)
class FittedMember:
    """An affine transform of imputed features, followed by an estimator."""

    spec: EstimatorSpec
    center: FloatArray
    projection: FloatArray | None
    """None if the estimator takes the features untransformed."""
    estimator: ClassifierMixin

    def predict_proba(self, features: FloatArray) -> FloatArray:
        if self.projection is not None:
            features = (features - self.center) @ self.projection
        return predict_probabilities(self.estimator, features)

    def to_onnx(self) -> bytes:
        graph, x = OnnxGraph(), INPUT_NAME
        if self.projection is not None:
            x = graph.add_op("MatMul", graph.add_op("Sub", x, self.center), self.projection)
        output = self.spec.convert_to_onnx(self.estimator, graph, x)
        return graph.serialize_model(output, len(self.center), len(self.estimator.classes_))


def fit_member(
    spec: EstimatorSpec,
    config: PipelineConfig,
    training_sets: Sequence[TrainingSet],
    settings: TrainSettings,
) -> FittedMember:
    """`training_sets` has one entry for each of `config.feature_set_names`."""
    # imbalanced-learn's Pipeline cannot express these steps: it would fit the scaler to the imputed
    # rows instead of the observed ones, and it does not resample `sample_weight`.
    training_set, labels = training_sets[0], training_sets[0].labels
    projection: FloatArray | None = None
    if spec.uses_preprocessing:
        center, projection, x = fit_projection(config, training_sets)
    else:
        x = join_features([rows.imputed_features for rows in training_sets])
        center = np.zeros(x.shape[1])
    copy_count = max(min(len(x), spec.max_repeated_rows) // len(labels), 1)
    x = x[: copy_count * len(labels)]
    is_balanced = settings.metric == "balanced_accuracy"
    weights = compute_sample_weights(
        labels, training_set.groups, config.group_weighting, is_balanced
    )
    if spec.uses_preprocessing:
        weights = equalize_class_weights(weights, labels, training_set.groups)
    labels, weights = np.tile(labels, copy_count), np.tile(weights / copy_count, copy_count)

    if projection is not None:
        if config.axes:
            axes = config.axes * fit_discriminant_axes(x, labels, weights)
            x, projection = np.hstack([x, x @ axes]), np.hstack([projection, projection @ axes])
        if config.oversampler != "none":
            x, labels, weights = _oversample_classes(config, x, labels, weights, settings.seed)

    estimator = spec.build_estimator(config.parameters, settings.seed)
    metadata: dict[str, object] = {"sample_weight": weights, "feature_set": config.representation}
    if len(x) == copy_count * len(training_set.groups):  # an oversampled row has no group
        metadata["groups"] = np.tile(training_set.groups, copy_count)
    fit_params = {key: metadata[key] for key in metadata if has_fit_parameter(estimator, key)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        estimator.fit(x, labels, **fit_params)
    return FittedMember(spec, center, projection, estimator)


def _oversample_classes(
    config: PipelineConfig, x: FloatArray, labels: IntArray, weights: FloatArray, seed: int
) -> tuple[FloatArray, IntArray, FloatArray]:
    """Oversample small classes to the mean class size, which at most doubles the row count."""
    class_sizes = np.bincount(labels)
    # SMOTE interpolates between a sample and its neighbors, which a rare class lacks.
    is_eligible = class_sizes > (0 if config.oversampler == "random" else _SMOTE_NEIGHBOR_COUNT)
    mean_size = int(class_sizes.mean())
    target_sizes = dict.fromkeys(np.flatnonzero(is_eligible & (class_sizes < mean_size)), mean_size)
    if not target_sizes:
        return x, labels, weights
    options = {"sampling_strategy": target_sizes, "random_state": seed}
    sampler = {
        "random": RandomOverSampler(**options),
        "smote": SMOTE(k_neighbors=_SMOTE_NEIGHBOR_COUNT, **options),
        "borderline": BorderlineSMOTE(k_neighbors=_SMOTE_NEIGHBOR_COUNT, m_neighbors=8, **options),
    }[config.oversampler]
    resampled_x, resampled_labels = sampler.fit_resample(x, labels)
    mean_weights = np.bincount(labels, weights) / class_sizes
    added_weights = mean_weights[resampled_labels[len(x) :]]
    return resampled_x, resampled_labels, np.append(weights, added_weights)
