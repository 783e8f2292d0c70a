"""The affine transform that scales, reduces and joins a member's feature sets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, eigh

from paleoml.inference.card import PipelineConfig
from paleoml.learn.candidates.discriminant import compute_class_moments
from paleoml.learn.training.training_set import TrainingSet
from paleoml.utils.arrays import FloatArray, IntArray

_MAX_DISCRIMINANT_AXES = 8


class Projection(NamedTuple):
    center: FloatArray
    matrix: FloatArray
    rows: FloatArray
    """The imputed training rows, minus `center`, times `matrix`."""


def fit_projection(config: PipelineConfig, training_sets: Sequence[TrainingSet]) -> Projection:
    """`training_sets` follow `config.feature_set_names`.

    Each searched set gets the total variance of the first, whatever its feature count.
    """
    blocks = [
        _fit_block(config, training_set, training_set.default_scaler if index else config.scaler)
        for index, training_set in enumerate(training_sets)
    ]
    centers, matrices, rows = zip(*blocks, strict=True)
    widths = np.array([matrix.shape[1] for matrix in matrices])
    factors = np.sqrt(widths[0] / widths)
    factors[len(factors) - len(config.covariates) :] *= config.covariate_weight
    factors = np.repeat(factors, widths)
    joined_rows = join_features(rows)
    joined_rows *= factors
    return Projection(np.concatenate(centers), block_diag(*matrices) * factors, joined_rows)


def join_features(blocks: Sequence[FloatArray]) -> FloatArray:
    """Repeat each feature set's rows to the copy count of the one that has the most."""
    if len(blocks) == 1:
        return blocks[0]
    row_count = max(map(len, blocks))
    return np.hstack([np.tile(block, (row_count // len(block), 1)) for block in blocks])


def _fit_block(config: PipelineConfig, training_set: TrainingSet, scaler: str) -> Projection:
    """The output's mean variance is 1. `whitening` 0 preserves distances, 1 equalizes variances."""
    center, std = training_set.fit_scaler(scaler)
    if 0 < config.components < len(center):
        axes, stds, scores = (
            array[..., : config.components] for array in training_set.fit_principal_axes(scaler)
        )
        factors = stds**-config.whitening
        factors /= np.sqrt(np.mean((stds * factors) ** 2))
        return Projection(center, axes / std[:, None] * factors, scores * factors)
    observed_fractions = 1 - np.isnan(training_set.observed_features).mean(axis=0)
    factors = observed_fractions**config.gap_discount / std
    return Projection(center, np.diag(factors), (training_set.imputed_features - center) * factors)


def fit_discriminant_axes(x: FloatArray, labels: IntArray, weights: FloatArray) -> FloatArray:
    """Return Fisher's discriminant directions, scaled to unit within-class variance.

    They give trees oblique splits, and kernels the shape differences that overall size masks.
    """
    class_weights, means, residuals = compute_class_moments(x, labels, weights)
    total_weight = class_weights.sum()
    offsets = means - class_weights @ means / total_weight
    between_scatter = offsets.T * class_weights @ offsets
    ridge = (0.01 + x.shape[1] / total_weight / 10) * np.eye(x.shape[1])
    _, eigenvectors = eigh(between_scatter, residuals.T @ residuals / total_weight + ridge)
    return eigenvectors[:, ::-1][:, : min(_MAX_DISCRIMINANT_AXES, len(means) - 1)]
