"""Gaussian weights between two sets of points, in single precision."""

import cv2
import numpy as np
from numpy.typing import NDArray

from paleoml.modalities.scan.mesh import compute_dot_products
from paleoml.utils.arrays import FloatArray

BLOCK_SIZE = 64
"""Rows to compute at a time, so that their weights stay in the CPU cache."""
_MIN_EXPONENT = -30
"""Smaller weights are negligible, and subnormal numbers are slow."""


class GaussianWeights:
    """The matrix exp(−|p − q|²) over rows p and columns q. Both must be near the origin."""

    def __init__(self, row_points: FloatArray, column_points: FloatArray) -> None:
        p, q = row_points, column_points
        # Entry (p, q) of `_left @ _right` is −|p − q|².
        left = np.column_stack([2 * p, -compute_dot_products(p, p), -np.ones(len(p))])
        right = np.vstack([q.T, np.ones(len(q)), compute_dot_products(q, q)])
        self._left, self._right = left.astype(np.float32), right.astype(np.float32, order="C")

    def compute_block(self, rows: slice, columns: slice = slice(None)) -> NDArray[np.float32]:
        exponents = self._left[rows] @ self._right[:, columns]
        exponents.clip(_MIN_EXPONENT, 0, out=exponents)
        cv2.exp(exponents, exponents)  # four times as fast as NumPy's
        return exponents
