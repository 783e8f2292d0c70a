"""Ridge regression whose penalty minimizes the leave-one-group-out error, in closed form."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from paleoml.utils.arrays import FloatArray, IntArray

_PENALTIES = np.geomspace(100, 0.001, 9)
"""For features whose squared norm is about 1, in descending order."""
_MAX_GROUP_SIZE = 128
"""A larger group is held out in parts, since the cost is cubic in its size."""


class RidgeFit(NamedTuple):
    coefficients: FloatArray
    """(features, targets)"""
    held_out_predictions: FloatArray
    """(samples, targets), each from the model that is fitted without the sample's group."""


def fit_grouped_ridge(
    x: FloatArray, targets: FloatArray, weights: FloatArray, groups: IntArray
) -> RidgeFit:
    """There is no intercept. One eigendecomposition serves all penalties and all groups."""
    root_weights = np.sqrt(weights)[:, None]
    x, targets = x * root_weights, targets * root_weights
    eigenvalues, eigenvectors = eigh(x.T @ x, driver="evd")
    components = x @ eigenvectors
    del x  # on a large data set, each copy takes tens of megabytes
    correlations = components.T @ targets
    batches = [(rows, components[rows]) for rows in _batch_groups_by_size(groups)]

    fits, min_error = [], np.inf
    for penalty in _PENALTIES:
        gains = 1 / (eigenvalues + penalty)
        coefficients = gains[:, None] * correlations
        residuals = targets - components @ coefficients
        for rows, group_components in batches:
            leverages = group_components * gains @ group_components.mT
            residuals[rows] = np.linalg.inv(np.eye(rows.shape[1]) - leverages) @ residuals[rows]
        if (error := np.square(residuals).sum()) > min_error:
            break
        min_error = error
        fits.append((coefficients, residuals))
    coefficients, residuals = fits[-1]
    return RidgeFit(eigenvectors @ coefficients, (targets - residuals) / root_weights)


def _batch_groups_by_size(groups: IntArray) -> Iterator[IntArray]:
    """Yield the row indices of all groups of one size, shaped (groups, size)."""
    order = np.argsort(groups, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    part_indices = np.cumsum(ranks % _MAX_GROUP_SIZE == 0)
    sizes = np.bincount(part_indices)[part_indices]
    for size in np.unique(sizes):
        yield order[sizes == size].reshape(-1, size)
