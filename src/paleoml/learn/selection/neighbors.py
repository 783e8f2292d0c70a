"""k nearest neighbors as in Weka's IBk: features are scaled by their range, and all ties vote."""

import numpy as np
from numba import njit
from onnx import TensorProto

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.selection.scoring import SubsetClassifier, SubsetPredictor
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

_TIE_TOLERANCE = 1e-10
_MAX_DISTANCE = np.finfo(np.float64).max


class RangeNeighbours(SubsetClassifier):
    """Without tied distances, this equals `MinMaxScaler` followed by `KNeighborsClassifier`."""

    def __init__(self, neighbours: int = 1) -> None:
        self.neighbours = neighbours

    def _fit(self, x: FloatArray, labels: IntArray) -> None:
        self.weights_, self.columns_, self.labels_ = _compute_range_weights(x), x.T.copy(), labels

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        votes, nearest = np.zeros((len(x), len(self.classes_))), np.empty(self.neighbours)
        for row, row_votes in zip(x, votes, strict=True):
            distances = self.weights_ @ np.square(self.columns_ - row[:, None])
            _count_votes(distances, self.labels_, nearest, row_votes)
        return votes / votes.sum(axis=1, keepdims=True)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        add_op, center, scales = graph.add_op, self.columns_.mean(axis=1), np.sqrt(self.weights_)
        scaled = add_op("Mul", add_op("Sub", x, center), scales)
        distances = graph.add_squared_distances(scaled, (self.columns_.T - center) * scales)
        kth_smallest = graph.add_kth_smallest(distances, min(self.neighbours, len(self.labels_)))
        is_voter = add_op("LessOrEqual", distances, add_op("Add", kth_smallest, _TIE_TOLERANCE))
        one_hot_labels = np.eye(len(self.classes_))[self.labels_]
        votes = add_op("MatMul", add_op("Cast", is_voter, to=TensorProto.DOUBLE), one_hot_labels)
        return graph.add_row_normalization(votes)

    def build_predictor(self, x: FloatArray, labels: IntArray, folds: IntArray) -> SubsetPredictor:
        weights = np.array([_compute_range_weights(x[folds != k]) for k in range(folds.max() + 1)])
        columns, nearest, buffers = x.T.copy(), np.empty(self.neighbours), np.empty((2, len(x)))

        def predict_labels(subset: BoolArray, toggles: IntArray) -> IntArray:
            votes = np.zeros((len(toggles), len(x), labels.max() + 1))
            _count_out_of_fold_votes(
                columns, labels, folds, weights, subset, toggles, nearest, buffers, votes
            )
            return votes.argmax(axis=2)

        return predict_labels


def _compute_range_weights(x: FloatArray) -> FloatArray:
    ranges = np.ptp(x, axis=0)
    return np.divide(1, ranges**2, out=np.zeros(len(ranges)), where=ranges > 0)


# These kernels neither allocate nor use array expressions, which take seconds to compile.


@njit(cache=True)
def _add_term(
    distances: FloatArray, column: FloatArray, row: int, weight: float, output: FloatArray
) -> None:
    """Set `output` to `distances` plus one feature's weighted squared differences from `row`."""
    value = column[row]
    for sample in range(len(column)):
        output[sample] = distances[sample] + weight * (column[sample] - value) ** 2


@njit(cache=True)
def _count_votes(
    distances: FloatArray, labels: IntArray, nearest: FloatArray, votes: FloatArray
) -> None:
    """Fill `nearest` with the smallest distances, and count their classes, ties included."""
    last = len(nearest) - 1
    for index in range(len(nearest)):
        nearest[index] = _MAX_DISTANCE
    for distance in distances:
        if distance < nearest[last]:
            index = last
            while index and distance < nearest[index - 1]:
                nearest[index] = nearest[index - 1]
                index -= 1
            nearest[index] = distance
    max_distance = nearest[last] + _TIE_TOLERANCE
    for sample in range(len(distances)):
        if distances[sample] <= max_distance:
            votes[labels[sample]] += 1


@njit(cache=True)
def _count_out_of_fold_votes(
    columns: FloatArray,
    labels: IntArray,
    folds: IntArray,
    weights: FloatArray,
    subset: BoolArray,
    toggles: IntArray,
    nearest: FloatArray,
    buffers: FloatArray,
    votes: FloatArray,
) -> None:
    """Squared distances are sums over features, so a toggle adds or subtracts one term."""
    base_distances, distances = buffers[0], buffers[1]
    for row in range(len(labels)):
        row_weights = weights[folds[row]]
        for sample in range(len(labels)):
            base_distances[sample] = np.inf if folds[sample] == folds[row] else 0
        for feature in range(len(subset)):
            if subset[feature]:
                weight = row_weights[feature]
                _add_term(base_distances, columns[feature], row, weight, base_distances)
        for index, feature in enumerate(toggles):
            weight = -row_weights[feature] if subset[feature] else row_weights[feature]
            _add_term(base_distances, columns[feature], row, weight, distances)
            _count_votes(distances, labels, nearest, votes[index, row])
