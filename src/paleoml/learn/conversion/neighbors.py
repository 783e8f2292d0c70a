"""Nearest neighbors and nearest centroids."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.conversion.dispatch import ConversionError, add_probabilities
from paleoml.utils.arrays import FloatArray

_RELATIVE_RESOLUTION = 1e-9
_MIN_DISTANCE = 1e-100
"""Replaces 0, so that exact matches take all the weight, as in scikit-learn."""
_MAX_DISTANCE_COUNT = 2**22
"""Per batch of queries, which bounds memory."""


class TiedNeighborsClassifier(KNeighborsClassifier):
    """The samples that tie for the k-th distance share the remaining votes equally.

    Rounded measurements cause many ties, which scikit-learn breaks by its search tree's layout and
    by rounding error. No export could reproduce that. Without ties, the two classes agree.
    """

    def predict(self, X: ArrayLike) -> FloatArray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        x = np.asarray(X, dtype=float)
        batches = np.array_split(x, len(x) * self.n_samples_fit_ // _MAX_DISTANCE_COUNT + 1)
        return np.vstack(list(map(self._predict_batch, batches)))

    def _predict_batch(self, x: FloatArray) -> FloatArray:
        k, power = self.n_neighbors, self._get_power()
        powers = cdist(x, self._fit_X, "minkowski", p=power) ** power
        levels = np.round(powers / self._compute_resolution())
        kth_level = np.partition(levels, k - 1, axis=1)[:, k - 1, None]
        is_closer, is_tied = levels < kth_level, levels == kth_level
        remaining_votes = k - is_closer.sum(axis=1, keepdims=True)
        weights = is_closer + is_tied * remaining_votes / is_tied.sum(axis=1, keepdims=True)
        if self.weights == "distance":
            weights /= np.maximum((powers * (levels > 0)) ** (1 / power), _MIN_DISTANCE)
        votes = weights @ np.eye(len(self.classes_))[self._y]
        return votes / votes.sum(axis=1, keepdims=True)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        add_op, k, power = graph.add_op, self.n_neighbors, self._get_power()
        powers = _add_distance_powers(graph, x, self._fit_X, power)
        levels = add_op("Round", add_op("Div", powers, self._compute_resolution()))
        kth_level = graph.add_kth_smallest(levels, k)
        is_closer, is_tied = (
            add_op("Cast", add_op(comparison, levels, kth_level), to=TensorProto.DOUBLE)
            for comparison in ("Less", "Equal")
        )
        remaining_votes = add_op("Sub", float(k), add_op("ReduceSum", is_closer, [1]))
        tied_weights = add_op("Mul", graph.add_row_normalization(is_tied), remaining_votes)
        weights = add_op("Add", is_closer, tied_weights)
        if self.weights == "distance":
            powers = add_op("Mul", powers, add_op("Min", levels, 1.0))
            distances = add_op("Max", add_op("Pow", powers, 1 / power), _MIN_DISTANCE)
            weights = add_op("Div", weights, distances)
        votes = add_op("MatMul", weights, np.eye(len(self.classes_))[self._y])
        return graph.add_row_normalization(votes)

    def _get_power(self) -> float:
        """Return the exponent of the Minkowski distance."""
        powers = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}
        power = self.p if self.metric == "minkowski" else powers.get(self.metric)
        unsupported = {
            "metric": power is None,
            "p": power == np.inf,
            "metric_params": self.metric_params,
            "weights": callable(self.weights),
        }
        if parameter_name := next(filter(unsupported.get, unsupported), None):
            raise ConversionError(self, parameter_name)
        return float(power or 0)

    def _compute_resolution(self) -> float:
        """Return the step to which powers of distances are rounded, far above rounding error."""
        deviations = np.abs(self._fit_X - self._fit_X.mean(axis=0)) ** self._get_power()
        return _RELATIVE_RESOLUTION * (deviations.sum(axis=1).mean() or 1.0)


def _add_distance_powers(
    graph: OnnxGraph, x: TensorName, points: FloatArray, power: float
) -> TensorName:
    """Add the (samples, points) Minkowski distances, raised to `power`."""
    add_op = graph.add_op
    if power == 2:
        center = points.mean(axis=0)
        return graph.add_squared_distances(add_op("Sub", x, center), points - center)
    total = add_op("Identity", 0.0)
    for index, column in enumerate(points.T.astype(float)):  # by feature, which bounds memory
        differences = add_op("Abs", add_op("Sub", add_op("Gather", x, [index], axis=1), column))
        total = add_op("Add", total, add_op("Pow", differences, power))
    return total


@add_probabilities.register(NearestCentroid)
def _convert_nearest_centroid(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    if model.metric != "euclidean":
        raise ConversionError(model, "metric")
    scales = np.where(model.within_class_std_dev_, model.within_class_std_dev_, 1.0)
    distances = graph.add_squared_distances(
        graph.add_op("Div", x, scales), model.centroids_ / scales
    )
    return graph.add_op("Softmax", graph.add_op("Sub", 2 * np.log(model.class_prior_), distances))
