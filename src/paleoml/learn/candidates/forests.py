"""Random forests (Breiman 2001) and extremely randomized trees (Geurts et al. 2006)."""

import numpy as np
from optuna import Trial

from paleoml.inference.onnx_graph import OnnxGraph, TensorName, Tree
from paleoml.learn.candidates.base import BaseClassifier
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.utils.arrays import FloatArray, IntArray

_MAX_LEAVES = 5_000
"""Per tree. The leaf size is raised to keep within this, which bounds a bundle's size."""
_MAX_SAMPLES = 25_000
"""Per tree. Larger data sets are bootstrapped to this size, which bounds the fit time."""


class RandomForest(BaseClassifier):
    """`max_features` is a fraction of the features, rounded to between 1 and 30 of them."""

    _has_random_thresholds = False

    def __init__(
        self,
        n_estimators: int = 100,
        max_features: float = 0.1,
        min_samples_leaf: int = 4,
        random_state: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        from paleoml.learn.candidates.forest_trees import grow_tree

        columns, size = np.ascontiguousarray(x.T, np.float32), min(len(x), _MAX_SAMPLES)
        is_bootstrapped = size < len(x) or not self._has_random_thresholds
        rng, probabilities = np.random.default_rng(self.random_state), weights / weights.sum()
        self.trees_ = []
        for seed in rng.integers(2**32, size=self.n_estimators):
            *nodes, totals = grow_tree(
                columns,
                labels,
                rng.multinomial(size, probabilities).astype(float) if is_bootstrapped else weights,
                len(self.classes_),
                max(1, min(round(self.max_features * x.shape[1]), 30)),
                max(self.min_samples_leaf, size // _MAX_LEAVES),
                self._has_random_thresholds,
                seed,
            )
            self.trees_.append(Tree._make([*nodes, totals / totals.sum(axis=1, keepdims=True)]))

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        from paleoml.learn.candidates.forest_trees import find_leaves

        values = np.ascontiguousarray(x, np.float32)
        total = np.zeros((len(x), len(self.classes_)))
        for tree in self.trees_:
            total += tree.values[find_leaves(values, *tree[:3])]
        return total / len(self.trees_)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        return graph.add_row_normalization(graph.add_tree_sum(x, self.trees_))


class ExtraTrees(RandomForest):
    _has_random_thresholds = True

    def __init__(
        self,
        n_estimators: int = 100,
        max_features: float = 0.25,
        min_samples_leaf: int = 2,
        random_state: int = 0,
    ) -> None:
        super().__init__(n_estimators, max_features, min_samples_leaf, random_state)


def _suggest_random_forest_params(trial: Trial) -> Hyperparameters:
    return {
        "max_features": trial.suggest_float("random_forest.max_features", 0.04, 0.25),
        "min_samples_leaf": trial.suggest_int("random_forest.min_samples_leaf", 1, 10, log=True),
    }


def _suggest_extra_trees_params(trial: Trial) -> Hyperparameters:
    return {
        "max_features": trial.suggest_float("extra_trees.max_features", 0.1, 0.6),
        "min_samples_leaf": trial.suggest_int("extra_trees.min_samples_leaf", 1, 10, log=True),
    }


RANDOM_FOREST_SPEC = EstimatorSpec(
    name="random_forest",
    estimator=RandomForest(),
    suggest_params=_suggest_random_forest_params,
    convert_to_onnx=RandomForest.convert_to_onnx,
    max_repeated_rows=1_200,
    initial_discriminant_scale=0.5,
)
EXTRA_TREES_SPEC = EstimatorSpec(
    name="extra_trees",
    estimator=ExtraTrees(),
    suggest_params=_suggest_extra_trees_params,
    convert_to_onnx=ExtraTrees.convert_to_onnx,
    max_repeated_rows=1_200,
    initial_discriminant_scale=0.5,
)
