"""Detect near-duplicate silhouettes by the overlap of their masks, or by their contours."""

import numpy as np

from paleoml.utils.arrays import FloatArray, IntArray, UInt8Array
from paleoml.utils.progress import create_progress_bar

_MIN_INTERSECTION_OVER_UNION = 0.96
_MAX_OUTLINE_DISTANCE = 0.005
"""Relative to the outline's radius. Distinct outlines of one species can overlap by over 96%."""
_NEIGHBOR_COUNT = 8


def find_repeated_outlines(coefficients: FloatArray, log_sizes: FloatArray) -> IntArray:
    """Pair the outlines whose Fourier `coefficients` and sizes agree. A drawing's size is NaN."""
    points = np.column_stack([coefficients, np.nan_to_num(log_sizes)])
    distances, neighbors = _find_neighbors(points, _MAX_OUTLINE_DISTANCE)
    rows, columns = np.nonzero(np.isfinite(distances))
    return np.column_stack([rows, neighbors[rows, columns]])


def find_duplicate_pairs(masks: UInt8Array, proportions: FloatArray) -> IntArray:
    """Compare each mask and its mirror image with its nearest neighbors in `proportions`.

    `masks` is shaped (samples, size, size).
    """
    _, neighbors = _find_neighbors(proportions / (proportions.std(axis=0) + 1e-9))
    pairs = np.column_stack([np.arange(len(masks)).repeat(neighbors.shape[1]), neighbors.ravel()])
    areas = masks.sum(axis=(1, 2))[pairs]
    has_similar_area = areas.min(axis=1) >= _MIN_INTERSECTION_OVER_UNION * areas.max(axis=1)
    pairs = pairs[has_similar_area & (pairs[:, 0] != pairs[:, 1])]
    progress = create_progress_bar("Comparing", len(pairs), iterable=pairs, unit="pair", delay=1)
    return pairs[[_is_duplicate(masks[first], masks[second]) for first, second in progress]]


def _is_duplicate(first: UInt8Array, second: UInt8Array) -> bool:
    flips = np.stack([first, first[:, ::-1]])
    intersections = np.minimum(flips, second).sum(axis=(1, 2))
    unions = np.maximum(flips, second).sum(axis=(1, 2))
    return bool((intersections >= _MIN_INTERSECTION_OVER_UNION * unions).any())


def _find_neighbors(
    points: FloatArray, max_distance: float = np.inf
) -> tuple[FloatArray, IntArray]:
    from scipy.spatial import KDTree

    ranks = range(1, min(_NEIGHBOR_COUNT, len(points)) + 1)
    return KDTree(points).query(points, ranks, distance_upper_bound=max_distance)
