"""`TiedGaussians.impute` in ONNX, which has no operator that solves a linear system."""

from collections.abc import Sequence

import numpy as np

from paleoml.inference.gaussians import TiedGaussians
from paleoml.utils.arrays import FloatArray
from paleoml.utils.onnx_tracing import Traced, trace_loop

_MAX_ITERATIONS_PER_FEATURE = 100
"""Exact arithmetic would need one; rounding errors delay convergence."""


def trace_imputation(imputer: TiedGaussians, values: Traced) -> Traced:
    is_missing, means = np.isnan(values), imputer.means[0]
    residuals = np.where(is_missing, 0, (values - means) / imputer.scale)
    solutions = _solve_masked_systems(imputer.precision, residuals @ imputer.precision, is_missing)
    return np.where(is_missing, means - solutions * imputer.scale, values)


def _solve_masked_systems(matrix: FloatArray, right_hand_sides: Traced, masks: Traced) -> Traced:
    """Solve `matrix[mask][:, mask] @ x[mask] = b[mask]` for each row, by conjugate gradients.

    `matrix` is symmetric and positive definite. All rows share one product with it per iteration,
    so no (rows, features, features) tensor is needed. A row stops changing once it has converged
    to machine precision, which keeps it independent of the rest of its batch.
    """
    initial_residuals = np.where(masks, right_hand_sides, 0)
    tolerances = np.finfo(float).eps ** 2 * _multiply_rows(initial_residuals, initial_residuals)

    def iterate(
        x: Traced, residuals: Traced, directions: Traced
    ) -> tuple[Traced, Sequence[Traced]]:
        errors = _multiply_rows(residuals, residuals)
        is_active = errors > tolerances
        products = np.where(masks, directions @ matrix, 0)
        steps = np.where(is_active, errors / _multiply_rows(directions, products), 0)
        residuals = residuals - steps * products
        momentum = np.where(is_active, _multiply_rows(residuals, residuals) / errors, 0)
        state = (x + steps * directions, residuals, residuals + momentum * directions)
        return is_active.sum() > 0, state

    state = (0 * initial_residuals, initial_residuals, initial_residuals)
    return trace_loop(iterate, state, _MAX_ITERATIONS_PER_FEATURE * len(matrix))[0]


def _multiply_rows(left: Traced, right: Traced) -> Traced:
    """Return the dot product of each pair of rows, shaped (rows, 1)."""
    return (left * right).sum(axis=1, keepdims=True)
