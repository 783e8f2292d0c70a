"""The compiled loops of `Boosting`.

Dozens of classes mean thousands of small trees, and sorting each feature once serves them all.
Sample indices are unsigned, which spares Numba's check for a negative index.

Trees are complete and stored level by level: node n has children 2n + 1 and 2n + 2. A node that
does not split has an infinite threshold, and sends every sample left.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from paleoml.utils.arrays import FloatArray, IntArray, UInt8Array

type SampleIndices = NDArray[np.uint32]


@njit(cache=True, error_model="numpy")
def grow_trees(
    columns: NDArray[np.float32],
    sort_indices: SampleIndices,
    feature_subsets: IntArray,
    residuals: FloatArray,
    weights: FloatArray,
    scores: FloatArray,
    depth: int,
    step_size: float,
    l2_regularization: float,
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Grow one tree per class on its row of `feature_subsets`; add its Newton step to `scores`.

    `columns` and `sort_indices` are shaped (features, samples), and `residuals` and `scores`
    (classes, samples). Returns each tree's split features, thresholds and leaf values.
    """
    (class_count, sample_count), split_count = residuals.shape, 2**depth - 1
    features = np.zeros((class_count, split_count), np.int64)
    thresholds = np.full((class_count, split_count), np.inf)
    leaves = np.zeros((class_count, split_count + 1))
    # In each row of `orders`, a node's samples lie between its `bounds`, sorted by that feature.
    orders = np.empty((feature_subsets.shape[1], sample_count), np.uint32)
    bounds, deviations = np.zeros((2 * split_count + 1, 2), np.uint32), np.empty(sample_count)
    goes_right, buffer = np.empty(sample_count, np.uint8), np.empty(sample_count, np.uint32)
    bounds[0, 1] = sample_count
    for k in range(class_count):
        subset = feature_subsets[k]
        for index, feature in enumerate(subset):
            for rank in range(sample_count):
                orders[index, rank] = sort_indices[feature, rank]
        for node in range(split_count):
            start, stop = bounds[node, 0], bounds[node, 1]
            rows = orders[0, start:stop]
            total_weight = _center_gradients(rows, residuals[k], weights, deviations)
            best_gain = total_weight * np.finfo(np.float64).eps  # rounding splits no pure node
            for index, feature in enumerate(subset):
                order = orders[index, start:stop]
                gain, threshold = _find_best_threshold(
                    columns[feature], order, deviations, weights, total_weight, best_gain
                )
                if gain > best_gain:
                    best_gain, features[k, node], thresholds[k, node] = gain, feature, threshold
            column, threshold = columns[features[k, node]], thresholds[k, node]
            for i in range(len(rows)):
                goes_right[rows[i]] = column[rows[i]] > threshold
            for index in range(len(subset) if 2 * node + 1 < split_count else 1):  # leaves need one
                middle = start + _partition_rows(orders[index, start:stop], goes_right, buffer)
            bounds[2 * node + 1, 0], bounds[2 * node + 2, 1] = start, stop
            bounds[2 * node + 1, 1] = bounds[2 * node + 2, 0] = middle
        for leaf in range(split_count + 1):
            rows = orders[0, bounds[split_count + leaf, 0] : bounds[split_count + leaf, 1]]
            gradient, hessian = 0.0, l2_regularization
            for row in rows:
                gradient += weights[row] * residuals[k, row]
                hessian += weights[row] * abs(residuals[k, row]) * (1 - abs(residuals[k, row]))
            leaves[k, leaf] = value = step_size * gradient / hessian if hessian > 1e-150 else 0.0
            for row in rows:
                scores[k, row] += value
    return features, thresholds, leaves


@njit(cache=True, error_model="numpy")
def _center_gradients(
    rows: SampleIndices, residuals: FloatArray, weights: FloatArray, deviations: FloatArray
) -> float:
    """Store the weighted deviations of `rows` from their mean residual. Return their weight."""
    total_weight = total_gradient = 0.0
    for row in rows:
        total_weight += weights[row]
        total_gradient += weights[row] * residuals[row]
    mean = total_gradient / total_weight
    for row in rows:
        deviations[row] = weights[row] * (residuals[row] - mean)
    return total_weight


@njit(cache=True, error_model="numpy")
def _find_best_threshold(
    column: NDArray[np.float32],
    order: SampleIndices,
    deviations: FloatArray,
    weights: FloatArray,
    total_weight: float,
    min_gain: float,
) -> tuple[float, float]:
    """Return the largest reduction in squared error above `min_gain`, if any, and its threshold."""
    best_gain, threshold, bound = min_gain, np.inf, min_gain / total_weight
    left_weight = left_deviation = 0.0
    for rank in range(len(order) - 1):
        left_weight += weights[order[rank]]
        left_deviation += deviations[order[rank]]
        numerator = left_deviation * left_deviation
        denominator = left_weight * (total_weight - left_weight)
        if numerator > bound * denominator:
            value, next_value = np.float64(column[order[rank]]), column[order[rank + 1]]
            if next_value > value + 1e-7:
                bound, threshold = numerator / denominator, (value + next_value) / 2
                best_gain = bound * total_weight
    return best_gain, threshold


@njit(cache=True)
def _partition_rows(rows: SampleIndices, goes_right: UInt8Array, buffer: SampleIndices) -> np.int64:
    """Move the left child's rows to the front, keeping both orders, and return their count."""
    left_count = right_count = np.uint64(0)
    for i in range(len(rows)):
        rows[left_count] = buffer[right_count] = row = rows[i]
        is_right = np.uint64(goes_right[row])
        left_count, right_count = left_count + np.uint64(1) - is_right, right_count + is_right
    for i in range(right_count):
        rows[left_count + np.uint64(i)] = buffer[i]
    return np.int64(left_count)


@njit(cache=True)
def sum_leaves(
    x: NDArray[np.float32], features: IntArray, thresholds: FloatArray, leaves: FloatArray
) -> FloatArray:
    """Return scores shaped (samples, classes), from trees shaped (iterations, classes, nodes)."""
    iteration_count, class_count, split_count = features.shape
    scores = np.zeros((len(x), class_count))
    for iteration in range(iteration_count):
        for k in range(class_count):
            for i in range(len(x)):
                node = 0
                while node < split_count:
                    value = x[i, features[iteration, k, node]]
                    node = 2 * node + 1 + (value > thresholds[iteration, k, node])
                scores[i, k] += leaves[iteration, k, node - split_count]
    return scores
