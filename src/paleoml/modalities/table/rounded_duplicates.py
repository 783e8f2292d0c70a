"""Find specimens that were entered twice, once with fewer digits or with gaps."""

import numpy as np
from scipy.spatial import KDTree

from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

_MAX_COLUMN_COUNT = 8
_MIN_SHARED_COUNT = 3
_MAX_SUBSET_COUNT = 64
_CANDIDATE_COUNT = 4
_NEIGHBOR_COUNT = 24
_MAX_TYPED_DECIMALS = 4
_COMPUTED_PRECISION = 0.02
"""Relative, for a value with more decimals: a ratio changes when its operands are rounded."""
_MAX_CHANCE_PAIRS = 5
"""A row's limit on expected chance matches is this number divided by the row count."""
_MAX_CHANCE_MATCHES = 0.005


def find_rounded_duplicates(features: FloatArray, values: FloatArray) -> IntArray:
    """Return the pairs of rows that agree up to rounding wherever both have a value.

    `features` holds the same variables as `values`, after any logarithm. A pair counts only if its
    shared values are too many and too precise to agree by chance.
    """
    precisions = _infer_precisions(values)
    columns = _select_informative_columns(features)
    is_known = ~np.isnan(features[:, columns])
    # The derivative of the transform converts a precision to the features' scale.
    with np.errstate(divide="ignore", invalid="ignore"):
        widths = np.where(features == values, precisions, precisions / values)[:, columns]
    stds = np.nanstd(features[:, columns], axis=0)
    points, widths = features[:, columns] / stds, widths / stds
    limit = min(_MAX_CHANCE_MATCHES, _MAX_CHANCE_PAIRS / len(values))
    duplicates = [np.empty((0, 2), dtype=np.int64)]
    for subset in _list_column_subsets(is_known):
        rows = np.flatnonzero(is_known[:, subset].all(axis=1))
        if len(rows) < _NEIGHBOR_COUNT + 2:
            continue
        tree = KDTree(points[np.ix_(rows, subset)])
        # One more column is allowed, since the other entry may have a gap there. A complete row
        # needs no such query: that entry's own query finds it.
        extra_count = int(subset.sum() + 1 < len(columns))
        queries = np.flatnonzero(is_known[rows].sum(axis=1) <= subset.sum() + extra_count)
        neighbors = tree.query(tree.data[queries], _CANDIDATE_COUNT + 1, workers=-1)[1]
        pairs = np.column_stack([queries.repeat(_CANDIDATE_COUNT + 1), neighbors.ravel()])
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        pairs = pairs[_find_agreeing_pairs(values, precisions, rows[pairs])]
        pair_widths = widths[np.ix_(rows, subset)][pairs].max(axis=1)
        chance_matches = _estimate_chance_matches(tree, pairs[:, 0], pair_widths)
        duplicates.append(rows[pairs[chance_matches <= limit]])
    return np.vstack(duplicates)


def _infer_precisions(values: FloatArray) -> FloatArray:
    """Return the width of the interval that rounds to each value: 0.1 for 12.5."""
    precisions = _COMPUTED_PRECISION * np.abs(values)
    for decimals in range(_MAX_TYPED_DECIMALS, -1, -1):
        is_round = np.isclose(values, values.round(decimals), rtol=1e-12, atol=0)
        precisions[is_round] = 10.0**-decimals
    return precisions


def _select_informative_columns(features: FloatArray) -> IntArray:
    """Return the columns with the most distinct values."""
    counts = np.array([len(np.unique(column[~np.isnan(column)])) for column in features.T])
    columns = np.argsort(-counts, kind="stable")[:_MAX_COLUMN_COUNT]
    return columns[counts[columns] > 1]


def _list_column_subsets(is_known: BoolArray) -> BoolArray:
    """Return the most frequent patterns of known columns, and each with one column less."""
    patterns, counts = np.unique(is_known, axis=0, return_counts=True)
    patterns = patterns[np.argsort(-counts, kind="stable")]
    reduced = patterns[:1] & ~np.eye(is_known.shape[1], dtype=bool)
    subsets = np.unique(np.vstack([reduced, patterns[:_MAX_SUBSET_COUNT]]), axis=0)
    return subsets[subsets.sum(axis=1) >= _MIN_SHARED_COUNT]


def _find_agreeing_pairs(values: FloatArray, precisions: FloatArray, pairs: IntArray) -> IntArray:
    """Return the indices of the `pairs` whose shared values are equal up to rounding."""
    indices = np.arange(len(pairs))
    for column, precision in zip(values.T, precisions.T, strict=True):
        first, second = pairs[indices].T
        tolerances = 0.5001 * np.maximum(precision[first], precision[second])
        indices = indices[~(np.abs(column[first] - column[second]) > tolerances)]
    return indices


def _estimate_chance_matches(tree: KDTree, indices: IntArray, widths: FloatArray) -> FloatArray:
    """Return the expected number of unrelated rows in a box of `widths` around each point.

    The density is that of a Gaussian fitted to the point's neighbors, factorized from the coarsest
    variable on, so that a variable which the others determine adds no evidence.
    """
    centers = tree.data[indices]
    neighbors = tree.query(centers, _NEIGHBOR_COUNT + 2)[1][:, 2:]  # without the pair itself
    order = np.argsort(-widths, axis=1)
    widths = np.take_along_axis(widths, order, axis=1)
    offsets = np.take_along_axis(tree.data[neighbors] - centers[:, None], order[:, None], axis=2)
    conditional_stds = np.abs(np.linalg.qr(offsets, mode="r").diagonal(axis1=1, axis2=2))
    spreads = conditional_stds * np.sqrt(2 * np.pi / _NEIGHBOR_COUNT)
    # Values such as multiples of 5 tie more often than their last digit suggests.
    tie_fractions = (np.abs(offsets) <= widths[:, None] / 2).mean(axis=1)
    probabilities = np.maximum(widths / np.maximum(spreads, widths), tie_fractions)
    return _NEIGHBOR_COUNT * probabilities.prod(axis=1)
