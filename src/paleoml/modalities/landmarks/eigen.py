"""The eigendecomposition of many symmetric 2 × 2 or 3 × 3 matrices.

`np.linalg.eigh` calls LAPACK once per matrix, which at this size takes several times as long.
"""

from itertools import combinations

import numpy as np

from paleoml.utils.arrays import FloatArray

_SWEEP_COUNT = 4
"""Jacobi's method converges quadratically, and for 3 × 3 reaches double precision in so many."""


def decompose_symmetric(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Like `np.linalg.eigh`, for `matrices` shaped (count, dimension, dimension)."""
    count, dimension, _ = matrices.shape
    # Each rotation applies to the columns of a matrix and of its eigenvectors, which are below it.
    stacked = np.zeros((2 * dimension, dimension, count))
    stacked[:dimension], stacked[dimension:] = matrices.T, np.eye(dimension)[..., None]
    for first, second in list(combinations(range(dimension), 2)) * _SWEEP_COUNT:
        gap, coupling = stacked[second, second] - stacked[first, first], 2 * stacked[first, second]
        root = np.sqrt(gap**2 + coupling**2) + np.finfo(float).tiny
        tangent = coupling / (gap + np.copysign(root, gap))
        cosine = 1 / np.sqrt(1 + tangent**2)
        sine = tangent * cosine
        for a, b in (stacked[:, first], stacked[:, second]), (stacked[first], stacked[second]):
            a[:], b[:] = cosine * a - sine * b, sine * a + cosine * b
    values, vectors = stacked.diagonal(), stacked[dimension:].transpose(2, 0, 1)
    order = np.argsort(values)
    return np.take_along_axis(values, order, 1), np.take_along_axis(vectors, order[:, None], 2)
