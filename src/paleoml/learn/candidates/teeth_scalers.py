"""The teeth paper's scalers, and their ONNX forms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import ndtri
from sklearn.preprocessing import (
    FunctionTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.utils.arrays import FloatArray

_BOUNDS_THRESHOLD = 1e-7
"""scikit-learn's margin at both ends of a quantile transform's input and probability ranges."""
_ZERO_TOLERANCE = 1e-12
_POLYNOMIAL_DEGREE = 30

SCALERS: dict[str, Callable[[int], Any]] = {
    "none": lambda _: FunctionTransformer(),
    "standard": lambda _: StandardScaler(),
    "robust": lambda _: RobustScaler(),
    "quantile": lambda row_count: QuantileTransformer(
        n_quantiles=min(row_count, 1000), output_distribution="normal", subsample=None
    ),
}
"""Each factory takes the training row count."""


def apply_scaler(x: FloatArray, scaler: Any) -> FloatArray:
    """Rounding error around 0 is removed, since 0 is a common tree threshold after scaling."""
    scaled = scaler.transform(x)
    return np.where(np.abs(scaled) < _ZERO_TOLERANCE, 0, scaled)


def add_scaler(graph: OnnxGraph, x: TensorName, scaler: Any) -> TensorName:
    """The ONNX form of `apply_scaler`. `scaler` is fitted, and one of `SCALERS`."""
    add_op = graph.add_op
    match scaler:
        case StandardScaler(mean_=center) | RobustScaler(center_=center):
            x = add_op("Div", add_op("Sub", x, center), scaler.scale_)
        case QuantileTransformer(quantiles_=quantiles, references_=references):
            x = _add_normal_quantile(graph, _add_cdf(graph, x, quantiles, references))
    return add_op("Where", add_op("Less", add_op("Abs", x), _ZERO_TOLERANCE), 0.0, x)


def _add_cdf(
    graph: OnnxGraph, x: TensorName, quantiles: FloatArray, references: FloatArray
) -> TensorName:
    """A value that equals several quantiles gets the mean of their first and last references."""
    add_op = graph.add_op
    ascending = _add_interpolation(graph, x, quantiles, references)
    descending = _add_interpolation(graph, add_op("Neg", x), -quantiles[::-1], -references[::-1])
    cdf = add_op("Mul", add_op("Sub", ascending, descending), 0.5)
    is_above = add_op("Greater", add_op("Add", x, _BOUNDS_THRESHOLD), quantiles[-1])
    is_below = add_op("Less", add_op("Sub", x, _BOUNDS_THRESHOLD), quantiles[0])
    return add_op("Where", is_below, 0.0, add_op("Where", is_above, 1.0, cdf))


def _add_interpolation(
    graph: OnnxGraph, x: TensorName, knots: FloatArray, values: FloatArray
) -> TensorName:
    """`np.interp` in each column of `knots`, for `x` within its range, by binary search."""
    add_op, (knot_count, column_count) = graph.add_op, knots.shape
    depth = knot_count.bit_length()

    def add_lookup_table(columns: FloatArray, padding: float = 0) -> TensorName:
        table = np.full((2**depth, column_count), padding, dtype=float)
        table[: len(columns)] = columns
        return add_op("Identity", table.ravel())

    widths = np.diff(knots, axis=0)
    slopes = np.diff(values)[:, None] / np.where(widths > 0, widths, np.inf)
    knot_table, indices = add_lookup_table(knots, np.inf), add_op("Identity", range(column_count))
    for level in reversed(range(depth)):
        probes = add_op("Add", indices, 2**level * column_count)
        is_reached = add_op("LessOrEqual", add_op("Gather", knot_table, probes), x)
        indices = add_op("Where", is_reached, probes, indices)
    knot, slope, value = (
        add_op("Gather", table, indices)
        for table in (knot_table, add_lookup_table(slopes), add_lookup_table(values[:, None]))
    )
    return add_op("Add", add_op("Mul", slope, add_op("Sub", x, knot)), value)


def _add_normal_quantile(graph: OnnxGraph, probabilities: TensorName) -> TensorName:
    """ONNX has no such operator. A polynomial in √(-log(tail probability)) is within 1e-13."""
    add_op, min_tail = graph.add_op, _BOUNDS_THRESHOLD - np.spacing(1)
    domain = np.sqrt(-np.log([0.5, min_tail]))
    series = Chebyshev.interpolate(lambda t: -ndtri(np.exp(-t * t)), _POLYNOMIAL_DEGREE, domain)
    polynomial = series.convert(domain, Polynomial)
    offset, scale = polynomial.mapparms()

    clipped = add_op("Min", add_op("Max", probabilities, min_tail), 1 - min_tail)
    tails = add_op("Min", clipped, add_op("Sub", 1.0, clipped))
    roots = add_op("Sqrt", add_op("Neg", add_op("Log", tails)))
    arguments = add_op("Add", add_op("Mul", roots, scale), offset)
    magnitudes = add_op("Identity", polynomial.coef[-1])
    for coefficient in polynomial.coef[-2::-1]:
        magnitudes = add_op("Add", add_op("Mul", magnitudes, arguments), coefficient)
    return add_op("Mul", magnitudes, add_op("Sign", add_op("Sub", clipped, 0.5)))
