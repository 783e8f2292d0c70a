"""Gradient boosting (Friedman 2001) with exact splits.

With `max_features=1` (a fraction) and `l2_regularization=0` this is the algorithm of scikit-learn's
`GradientBoostingClassifier`.
"""

import numpy as np
from optuna import Trial
from scipy.special import softmax

from paleoml.inference.onnx_graph import OnnxGraph, TensorName, Tree
from paleoml.learn.candidates.base import BaseClassifier
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.utils.arrays import FloatArray, IntArray


class Boosting(BaseClassifier):
    """Each of `n_estimators` iterations grows one tree per class."""

    def __init__(
        self,
        n_estimators: int = 40,
        learning_rate: float = 0.2,
        max_depth: int = 3,
        max_features: float = 0.25,
        l2_regularization: float = 1,
        random_state: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_features = max_features
        self.l2_regularization = l2_regularization
        self.random_state = random_state

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        from paleoml.learn.candidates.boosting_trees import grow_trees

        columns = np.ascontiguousarray(x.T, dtype=np.float32)
        sort_indices = np.argsort(columns, axis=1, kind="stable").astype(np.uint32)
        class_count = len(self.classes_)
        one_hot_labels = np.eye(class_count)[:, labels]
        self.log_prior_ = np.log(one_hot_labels @ weights / weights.sum())
        scores = np.repeat(self.log_prior_[:, None], len(x), axis=1)
        feature_indices = np.tile(np.arange(len(columns)), (class_count, 1))
        subset_size = max(round(self.max_features * len(columns)), min(2, len(columns)))
        rng = np.random.default_rng(self.random_state)
        trees = [
            grow_trees(
                columns,
                sort_indices,
                np.ascontiguousarray(rng.permuted(feature_indices, axis=1)[:, :subset_size]),
                np.ascontiguousarray(one_hot_labels - softmax(scores, axis=0)),
                weights,
                scores,
                self.max_depth,
                self.learning_rate * (class_count - 1) / class_count,
                float(self.l2_regularization),
            )
            for _ in range(self.n_estimators)
        ]
        self.features_, self.thresholds_, self.leaves_ = map(np.array, zip(*trees, strict=True))

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        from paleoml.learn.candidates.boosting_trees import sum_leaves

        values = np.ascontiguousarray(x, dtype=np.float32)
        scores = sum_leaves(values, self.features_, self.thresholds_, self.leaves_)
        return softmax(scores + self.log_prior_, axis=1)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        split_count = 2**self.max_depth - 1
        nodes = np.arange(2 * split_count + 1)
        left, right = (np.where(nodes < split_count, 2 * nodes + offset, -1) for offset in (1, 2))
        one_hot = np.eye(len(self.classes_))
        trees = [
            Tree(
                np.pad(self.features_[iteration, label], (0, split_count + 1)),
                np.pad(self.thresholds_[iteration, label], (0, split_count + 1)),
                left,
                right,
                np.outer(np.pad(self.leaves_[iteration, label], (split_count, 0)), one_hot[label]),
            )
            for iteration, label in np.ndindex(self.leaves_.shape[:2])
        ]
        scores = graph.add_op("Add", graph.add_tree_sum(x, trees), self.log_prior_)
        return graph.add_op("Softmax", scores)


def _suggest_params(trial: Trial) -> Hyperparameters:
    return {
        "n_estimators": trial.suggest_int("boosting.n_estimators", 20, 80, log=True),
        "learning_rate": trial.suggest_float("boosting.learning_rate", 0.05, 0.5, log=True),
        "max_depth": trial.suggest_int("boosting.max_depth", 2, 5),
        "max_features": trial.suggest_float("boosting.max_features", 0.1, 0.4),
        "l2_regularization": trial.suggest_float("boosting.l2_regularization", 0.1, 10, log=True),
    }


def _supports_dataset_size(sample_count: int, class_count: int) -> bool:
    return sample_count * class_count <= 1_000_000


SPEC = EstimatorSpec(
    name="boosting",
    estimator=Boosting(),
    suggest_params=_suggest_params,
    convert_to_onnx=Boosting.convert_to_onnx,
    supports_dataset_size=_supports_dataset_size,
    max_repeated_rows=1_200,
    initial_discriminant_scale=0.5,
)
