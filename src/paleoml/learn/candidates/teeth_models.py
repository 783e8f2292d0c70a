"""The six classifiers of Marques et al. (2025), with the paper's hyperparameters as defaults."""

from abc import abstractmethod
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import rbf_kernel

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.base import BaseClassifier
from paleoml.learn.candidates.boosting import Boosting
from paleoml.learn.candidates.discriminant import compute_class_moments
from paleoml.learn.candidates.network import Network
from paleoml.learn.candidates.svm import SupportVectors
from paleoml.learn.conversion.trees import convert_forest
from paleoml.utils.arrays import FloatArray, IntArray

EPOCH_COUNT, BATCH_SIZE = 50, 32
_TIE_TOLERANCE = 1e-10
"""Of squared distances, as a fraction of the features' total variance."""


class Forest(RandomForestClassifier):
    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        return convert_forest(self, graph, x)


class DeduplicatingBoosting(Boosting):
    """Merges equal samples into one of their total weight. Random oversampling makes most equal."""

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        samples = np.column_stack([x, labels])
        _, rows, inverse = np.unique(samples, axis=0, return_index=True, return_inverse=True)
        super()._fit(x[rows], labels[rows], np.bincount(inverse, weights))


class UniformNeighbors(BaseClassifier):
    """`KNeighborsClassifier`, except that neighbors tied for the k-th share the remaining votes.

    scikit-learn breaks such ties by the order of its tree search, which an export cannot follow.
    """

    def __init__(self, n_neighbors: int = 5) -> None:
        self.n_neighbors = n_neighbors

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        self.points_, self.k_ = x, min(self.n_neighbors, len(x))
        self.votes_ = np.eye(len(self.classes_))[labels] * weights[:, None]
        self.tolerance_ = _TIE_TOLERANCE * (x.var(axis=0).sum() or 1.0)

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        distances = cdist(x, self.points_, "sqeuclidean")
        kth_distances = np.partition(distances, self.k_ - 1, axis=1)[:, self.k_ - 1]
        rows, points = np.nonzero(distances <= kth_distances[:, None] + self.tolerance_)
        is_nearer = distances[rows, points] - kth_distances[rows] < -self.tolerance_
        tie_counts, nearer_counts = np.bincount(rows, ~is_nearer), np.bincount(rows, is_nearer)
        # Scaled by the tie count, so that equal votes are exactly equal.
        shares = np.where(is_nearer, tie_counts[rows], self.k_ - nearer_counts[rows])
        votes = csr_array((shares, (rows, points)), distances.shape) @ self.votes_
        return votes / votes.sum(axis=1, keepdims=True)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        add_op, center = graph.add_op, self.points_.mean(axis=0)
        distances = graph.add_squared_distances(add_op("Sub", x, center), self.points_ - center)
        gaps = add_op("Sub", distances, graph.add_kth_smallest(distances, self.k_))
        is_nearer, is_tied = (
            add_op("Cast", mask, to=TensorProto.DOUBLE)
            for mask in (
                add_op("Less", gaps, -self.tolerance_),
                add_op("LessOrEqual", add_op("Abs", gaps), self.tolerance_),
            )
        )
        remaining_count = add_op("Sub", float(self.k_), add_op("ReduceSum", is_nearer, [1]))
        shares = add_op("Mul", graph.add_row_normalization(is_tied), remaining_count)
        votes = add_op("MatMul", add_op("Add", is_nearer, shares), self.votes_)
        return graph.add_row_normalization(votes)


class QuadraticDiscriminant(BaseClassifier):
    """`QuadraticDiscriminantAnalysis`, but it accepts a class with fewer samples than features.

    Outside the span of a class's samples, its variance is `reg_param`.
    """

    def __init__(self, reg_param: float = 0.1) -> None:
        self.reg_param = reg_param

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        class_weights, self.means_, residuals = compute_class_moments(x, labels, weights)
        self.axes_, self.whiteners_, self.offsets_ = [], [], np.log(class_weights)
        for label, class_weight in enumerate(class_weights):
            _, singular_values, axes = np.linalg.svd(residuals[labels == label], False)
            variances = (1 - self.reg_param) * singular_values**2 / class_weight + self.reg_param
            self.axes_.append(axes)
            self.whiteners_.append(axes.T / np.sqrt(variances))
            self.offsets_[label] -= np.log(variances / self.reg_param).sum() / 2

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        distances = []
        for mean, axes, whitener in zip(self.means_, self.axes_, self.whiteners_, strict=True):
            centered = x - mean
            orthogonal = (centered - centered @ axes.T @ axes) / np.sqrt(self.reg_param)
            distances.append(np.square(np.hstack([centered @ whitener, orthogonal])).sum(axis=1))
        return softmax(self.offsets_ - np.column_stack(distances) / 2, axis=1)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        add_op, distances = graph.add_op, []
        for mean, axes, whitener in zip(self.means_, self.axes_, self.whiteners_, strict=True):
            centered = add_op("Sub", x, mean)
            projected = add_op("MatMul", add_op("MatMul", centered, axes.T), axes)
            orthogonal = add_op("Div", add_op("Sub", centered, projected), np.sqrt(self.reg_param))
            whitened = add_op("Concat", add_op("MatMul", centered, whitener), orthogonal, axis=1)
            distances.append(add_op("ReduceSumSquare", whitened, [1]))
        halved = add_op("Mul", add_op("Concat", *distances, axis=1), 0.5)
        return add_op("Softmax", add_op("Sub", self.offsets_, halved))


class _DelegatingClassifier(BaseClassifier):
    """Wraps a built-in classifier whose arguments depend on the training data."""

    @abstractmethod
    def _build_model(self, x: FloatArray) -> Any: ...

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        self.model_ = self._build_model(x).fit(x, labels, weights)

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        return self.model_.predict_proba(x)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        return self.model_.convert_to_onnx(graph, x)


class VotingSupportVectors(_DelegatingClassifier):
    """`SVC`, with `gamma_scale` times its default gamma, and the probabilities of `SupportVectors`.

    `predict` counts pairwise votes as `SVC` does, so it can differ from the most probable class.
    """

    def __init__(self, C: float = 1.0, gamma_scale: float = 1.0) -> None:
        self.C = C
        self.gamma_scale = gamma_scale

    def _build_model(self, x: FloatArray) -> SupportVectors:
        variance_ratio = x.var(axis=0).mean() / (x.var() or 1)
        return SupportVectors(self.C, self.gamma_scale * (variance_ratio or 1))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        model = self.model_
        kernel = rbf_kernel(X, model.support_vectors_, gamma=model.gamma_)
        class_kernels = np.hsplit(kernel, np.cumsum(list(map(len, model.blocks_)))[:-1])
        terms = np.stack(list(map(np.matmul, class_kernels, model.blocks_, strict=True)), axis=1)
        is_winner = terms - terms.transpose(0, 2, 1) + model.intercepts_ > 0
        return self.classes_[is_winner.sum(axis=2).argmax(axis=1)]


class DenseNetwork(_DelegatingClassifier):
    """`Network`, trained for a number of `epochs` at a constant learning rate."""

    def __init__(
        self,
        hidden_layer_sizes: str = "128-64-32",
        epochs: int = EPOCH_COUNT,
        learning_rate: float = 1e-3,
        random_state: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _build_model(self, x: FloatArray) -> Network:
        return Network(
            hidden_layer_sizes=self.hidden_layer_sizes,
            steps=self.epochs * ceil(len(x) / BATCH_SIZE),
            batch_size=BATCH_SIZE,
            learning_rate=self.learning_rate,
            l2_regularization=0,
            anneal=False,
            random_state=self.random_state,
        )


CLASSIFIERS: dict[str, Any] = {
    "forest": Forest(n_estimators=100),
    "boosting": DeduplicatingBoosting(
        n_estimators=100, learning_rate=0.1, max_depth=3, max_features=1, l2_regularization=0
    ),
    "knn": UniformNeighbors(),
    "svm": VotingSupportVectors(),
    "qda": QuadraticDiscriminant(),
    "network": DenseNetwork(),
}


def clone_with_seed(classifier: Any, seed: int) -> Any:
    seeds = {"random_state": seed} if "random_state" in classifier.get_params() else {}
    return clone(classifier).set_params(**seeds)
