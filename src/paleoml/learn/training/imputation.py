"""Impute missing values so that a model cannot learn from which values were missing.

Who measured a sample decides which cells are empty, and each author studied certain taxa, so
missingness predicts the class in the training data, but not in new data. An imputer alone does
not hide it: imputed values lie exactly on its regression plane, where a model detects them.
"""

import numpy as np

from paleoml.inference.gaussians import TiedGaussians, batch_by_missing_count
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

_EM_ITERATION_COUNT = 15
_MAX_EM_ROW_COUNT = 5_000
"""Enough to estimate a covariance matrix; larger tables are subsampled to about this size."""


def fit_gaussians(values: FloatArray, labels: IntArray | None = None) -> TiedGaussians:
    """Fit one Gaussian, or one per label, by expectation-maximization over the missing values.

    `labels` must be consecutive from 0.
    """
    if labels is None:
        labels, pooled = np.zeros(len(values), dtype=np.int64), None
    else:
        pooled = fit_gaussians(values)
    subsample_indices = np.union1d(
        np.arange(0, len(values), len(values) // _MAX_EM_ROW_COUNT + 1),
        np.unique(labels, return_index=True)[1],
    )
    values, labels = values[subsample_indices], labels[subsample_indices]
    observed = np.ma.masked_invalid(values)
    is_missing = np.isnan(values)
    scale = observed.std(axis=0).filled(0)
    scale[scale <= 1e-9 * abs(observed).max(axis=0).filled(0)] = 1
    # A feature that is missing throughout a class keeps the pooled model's conditional estimate.
    column_means = observed.mean(axis=0).filled(0)
    imputed = pooled.impute(values) if pooled else np.where(is_missing, column_means, values)

    row_count, feature_count = values.shape
    one_hot = np.eye(labels.max() + 1)[labels]
    ridge = (1e-3 + 0.1 * feature_count / row_count) * np.eye(feature_count)
    imputation_scatter = np.zeros_like(ridge)
    batches = [
        (rows, columns, *np.unique(columns, axis=0, return_inverse=True, return_counts=True))
        for rows, columns in batch_by_missing_count(is_missing)
    ]
    for _ in range(_EM_ITERATION_COUNT if batches else 1):
        means = one_hot.T @ imputed / one_hot.sum(axis=0)[:, None]
        residuals = (imputed - means[labels]) / scale
        covariance = (residuals.T @ residuals + imputation_scatter) / row_count + ridge
        model = TiedGaussians(means, scale, np.linalg.inv(covariance))
        gradients = residuals @ model.precision
        imputation_scatter = np.zeros_like(ridge)
        # Rows that lack the same columns share a conditional covariance. One Newton step with it
        # moves their missing values to the conditional mean.
        for rows, columns, patterns, pattern_indices, row_counts in batches:
            covariances = np.linalg.inv(model.get_precision_blocks(patterns))
            steps = np.matvec(covariances[pattern_indices], gradients[rows, columns])
            imputed[rows, columns] -= steps * scale[columns]
            cells = (patterns[:, :, None] * feature_count + patterns[:, None, :]).ravel()
            sums = np.bincount(cells, (covariances * row_counts[:, None, None]).ravel(), ridge.size)
            imputation_scatter += sums.reshape(ridge.shape)
    return model


def shuffle_missing_values(
    values: FloatArray, labels: IntArray, copy_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return stacked copies of `values` whose missingness is independent of `labels`.

    Each missing value is sampled from its class's distribution. The completed row then gets the
    missingness pattern of a random row.
    """
    is_missing = np.isnan(values)
    if not is_missing.any():
        return np.tile(values, (copy_count, 1))
    is_skewed = _find_skewed_columns(values)
    transformed = np.log(values, out=values.copy(), where=is_skewed)
    model = fit_gaussians(transformed, labels)
    copies = np.tile(model.impute(transformed, labels), (copy_count, 1, 1))
    for rows, columns in batch_by_missing_count(is_missing):
        cholesky_factors = np.linalg.cholesky(np.linalg.inv(model.get_precision_blocks(columns)))
        noise = cholesky_factors @ rng.standard_normal((copy_count, *columns.shape, 1))
        copies[:, rows, columns] += noise[..., 0] * model.scale[columns]
    copies = np.where(is_missing, np.exp(copies, out=copies, where=is_skewed), values)
    for copy in copies:
        copy[rng.permutation(is_missing)] = np.nan
    return copies.reshape(-1, values.shape[1])


def _find_skewed_columns(values: FloatArray) -> BoolArray:
    """These are sampled on a log scale, since a model could tell normal draws from their values."""

    def compute_absolute_skewness(columns: FloatArray) -> FloatArray:
        centered = np.ma.masked_invalid(columns).anom(axis=0)
        return np.abs((centered**3).mean(axis=0) / centered.std(axis=0) ** 3).filled(0)

    is_positive = ~(values <= 0).any(axis=0)
    log_skewness = compute_absolute_skewness(np.log(np.where(is_positive, values, 1)))
    return is_positive & (compute_absolute_skewness(values) > np.maximum(2 * log_skewness, 0.5))
