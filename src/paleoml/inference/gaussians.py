"""Multivariate normal distributions that accept missing values, for imputation and novelty."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from paleoml.utils.arrays import BoolArray, FloatArray, IntArray
from paleoml.utils.batching import split_into_batches


def batch_by_missing_count(
    is_missing: BoolArray, right_hand_side_count: int = 0
) -> Iterator[tuple[IntArray, IntArray]]:
    """Group rows by their count of missing values, so that their systems solve in one batch.

    Yields row indices shaped (rows, 1) and the missing columns, shaped (rows, missing values).
    """
    missing_counts = is_missing.sum(axis=1)
    for count in sorted(set(missing_counts.tolist()) - {0}):
        system_size = count * (count + right_hand_side_count)
        for rows in split_into_batches(np.flatnonzero(missing_counts == count), system_size):
            yield rows[:, None], np.nonzero(is_missing[rows])[1].reshape(len(rows), count)


@dataclass(frozen=True)
class TiedGaussians:
    """One or more distributions with the same covariance. The field names are `.npz` keys."""

    means: FloatArray
    """(distributions, features)"""
    scale: FloatArray
    """(features,) The units in which `precision` is stated."""
    precision: FloatArray
    """(features, features) The inverse of the covariance."""

    def impute(self, values: FloatArray, mean_indices: IntArray | int = 0) -> FloatArray:
        """Replace each NaN by its conditional expectation, given the rest of its row."""
        is_missing = np.isnan(values)
        if not is_missing.any():
            return values
        means = self.means[mean_indices]
        residuals = np.where(is_missing, 0, (values - means) / self.scale)
        gradients = residuals @ self.precision
        for rows, columns in batch_by_missing_count(is_missing):
            blocks = self.get_precision_blocks(columns)
            solutions = np.linalg.solve(blocks, gradients[rows, columns][..., None])
            residuals[rows, columns] = -solutions[..., 0]
        return np.where(is_missing, residuals * self.scale + means, values)

    def get_precision_blocks(self, columns: IntArray) -> FloatArray:
        """Return the conditional precision of each row's `columns`: (rows, columns, columns)."""
        return self.precision[columns[:, :, None], columns[:, None, :]]

    def compute_novelty_scores(self, values: FloatArray) -> FloatArray:
        """Return each row's Mahalanobis distance to the nearest mean, as a standard normal score.

        The Wilson-Hilferty transform puts rows with different missing counts on one scale.
        """
        is_missing = np.isnan(values)
        # The distance over the observed values is the same whatever fills the missing ones.
        points = np.where(is_missing, 0, (values - self.means[0]) / self.scale)
        means = (self.means - self.means[0]) / self.scale
        point_gradients, mean_gradients = points @ self.precision, means @ self.precision
        squares = np.vecdot(means, mean_gradients) - 2 * points @ mean_gradients.T
        for rows, columns in batch_by_missing_count(is_missing, len(means)):
            gradients = point_gradients[rows, columns][..., None] - mean_gradients.T[columns]
            corrections = np.linalg.solve(self.get_precision_blocks(columns), gradients)
            squares[rows[:, 0]] -= (gradients * corrections).sum(axis=1)
        min_squares = np.maximum(squares.min(axis=1) + np.vecdot(points, point_gradients), 0)
        observed_counts = np.maximum((~is_missing).sum(axis=1), 1)
        variance = 2 / (9 * observed_counts)
        cube_roots = np.cbrt(min_squares / observed_counts)
        return (cube_roots - 1 + variance) / np.sqrt(variance)
