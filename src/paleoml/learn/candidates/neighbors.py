"""k nearest neighbors, with votes that decrease linearly with the squared distance."""

import numpy as np
from optuna import Trial
from sklearn.metrics.pairwise import euclidean_distances

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.base import BaseClassifier
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.utils.arrays import FloatArray, IntArray

_CUTOFF_FACTOR = 1.1
_CUTOFF_OFFSET = 1e-6


class Neighbours(BaseClassifier):
    """A vote's weight reaches zero just beyond the k-th neighbor.

    Rounded measurements put many neighbors at the same distance. With a hard cutoff, rounding
    error would choose among them, and an exported model would choose differently.
    """

    def __init__(self, n_neighbors: int = 20) -> None:
        self.n_neighbors = n_neighbors

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        self.points_ = x.copy()
        self.votes_ = np.eye(len(self.classes_))[labels] * weights[:, None]
        self.k_ = min(self.n_neighbors, len(x))

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        squared_distances = euclidean_distances(x, self.points_, squared=True)
        kth_smallest = np.partition(squared_distances, self.k_ - 1, axis=1)[:, self.k_ - 1, None]
        cutoff = _CUTOFF_FACTOR * kth_smallest + _CUTOFF_OFFSET
        votes = np.maximum(cutoff - squared_distances, 0) @ self.votes_
        return votes / votes.sum(axis=1, keepdims=True)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        add_op = graph.add_op
        squared_distances = graph.add_squared_distances(x, self.points_)
        kth_smallest = graph.add_kth_smallest(squared_distances, self.k_)
        cutoff = add_op("Add", add_op("Mul", kth_smallest, _CUTOFF_FACTOR), _CUTOFF_OFFSET)
        vote_weights = add_op("Max", add_op("Sub", cutoff, squared_distances), 0.0)
        return graph.add_row_normalization(add_op("MatMul", vote_weights, self.votes_))


def _suggest_params(trial: Trial) -> Hyperparameters:
    return {"n_neighbors": trial.suggest_int("knn.n_neighbors", 3, 100, log=True)}


def _supports_dataset_size(sample_count: int, class_count: int) -> bool:
    return sample_count <= 20_000


SPEC = EstimatorSpec(
    name="knn",
    estimator=Neighbours(),
    suggest_params=_suggest_params,
    convert_to_onnx=Neighbours.convert_to_onnx,
    supports_dataset_size=_supports_dataset_size,
    initial_discriminant_scale=1,
)
