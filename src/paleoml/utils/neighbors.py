"""Distances between points, and the connected components of the pairs that are close."""

import numpy as np

from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.batching import split_into_batches


def compute_squared_distances(points: FloatArray, reference_points: FloatArray) -> FloatArray:
    """Return Euclidean distances, (len(points), len(others)). Rounding can make one negative."""
    return (
        np.square(points).sum(axis=1)[:, None]
        - 2 * points @ reference_points.T
        + np.square(reference_points).sum(1)
    )


def find_close_pairs(points: FloatArray, reference_points: FloatArray, radius: float) -> IntArray:
    """Return each (index in `points`, index in `others`) within `radius`, shaped (pairs, 2)."""
    pairs = []
    for rows in split_into_batches(np.arange(len(points)), len(reference_points)):
        indices, other_indices = np.nonzero(
            compute_squared_distances(points[rows], reference_points) <= radius**2
        )
        pairs.append(np.column_stack([rows[indices], other_indices]))
    return np.vstack(pairs)


def find_connected_components(node_count: int, edges: IntArray) -> IntArray:
    """Return each node's component, numbered from 0. `edges` is shaped (pairs, 2)."""
    from scipy.sparse import coo_array  # prediction on a table needs no SciPy
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1].astype(np.int64)
