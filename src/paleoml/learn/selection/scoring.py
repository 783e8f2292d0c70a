"""Cross-validate feature subsets, sharing computation between them where possible."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import cross_val_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

type Splits = Sequence[tuple[IntArray, IntArray]]
type SubsetPredictor = Callable[[BoolArray, IntArray], IntArray]
"""Takes a feature mask `subset`, and `toggles`: feature indices to flip in it, one at a time.

Returns out-of-fold labels, shaped (toggles, rows).
"""
type SubsetScorer = Callable[[BoolArray, IntArray], FloatArray]
"""Takes the same arguments, and returns the accuracy for each toggle."""


class SubsetClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A classifier that can cross-validate many feature subsets without refitting."""

    @abstractmethod
    def build_predictor(
        self, x: FloatArray, labels: IntArray, folds: IntArray
    ) -> SubsetPredictor: ...

    @abstractmethod
    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName: ...

    @abstractmethod
    def _fit(self, x: FloatArray, labels: IntArray) -> None: ...

    @abstractmethod
    def _predict_proba(self, x: FloatArray) -> FloatArray: ...

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, targets = validate_data(self, X, y, dtype=np.float64, order="C")
        check_classification_targets(targets)
        self.classes_, labels = np.unique(targets, return_inverse=True)
        self._fit(x, labels)
        return self

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        return self._predict_proba(validate_data(self, X, dtype=np.float64, order="C", reset=False))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


def build_subset_scorer(
    estimator: Any, x: FloatArray, labels: IntArray, splits: Splits
) -> SubsetScorer:
    """The scorer returns the mean accuracy of `cross_val_score`, or 0 for the empty subset.

    `labels` are numbered from 0. Any classifier and splits are accepted; a `SubsetClassifier` on
    splits that test each row once is much faster.
    """
    folds = _convert_splits_to_folds(splits, len(labels))
    if folds is None or not isinstance(estimator, SubsetClassifier):

        def score_subset(subset: BoolArray) -> float:
            if not subset.any():
                return 0
            options = {"cv": splits, "scoring": "accuracy", "error_score": "raise"}
            return cross_val_score(estimator, x[:, subset], labels, **options).mean()

        return lambda subset, toggles: np.array(
            [score_subset(mask) for mask in apply_toggles(subset, toggles)]
        )

    predict_labels = estimator.build_predictor(np.ascontiguousarray(x, dtype=float), labels, folds)
    weights = 1 / (len(splits) * np.bincount(folds)[folds])

    def score_toggles(subset: BoolArray, toggles: IntArray) -> FloatArray:
        is_empty = subset[toggles] & (subset.sum() == 1)
        return np.where(is_empty, 0, (predict_labels(subset, toggles) == labels) @ weights)

    return score_toggles


def apply_toggles(subset: BoolArray, toggles: IntArray) -> BoolArray:
    """Return one copy of `subset` per toggle, with that feature flipped."""
    return subset ^ (np.arange(len(subset)) == toggles[:, None])


def split_round_robin(labels: IntArray, fold_count: int, rng: np.random.RandomState) -> Splits:
    """Stratified splits as in Weka, which accept a class with fewer rows than `fold_count`."""
    order = rng.permutation(len(labels))
    folds = np.empty(len(labels), dtype=np.int64)
    folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % fold_count
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def _convert_splits_to_folds(splits: Splits, row_count: int) -> IntArray | None:
    """Return each row's fold, or None unless every split trains on all the other folds."""
    folds = np.full(row_count, -1)
    for fold, (_, test_indices) in enumerate(splits):
        folds[test_indices] = fold
    is_partition = folds.min() >= 0 and all(
        np.array_equal(np.sort(train_indices), np.flatnonzero(folds != fold))
        and len(train_indices) + len(test_indices) == row_count
        for fold, (train_indices, test_indices) in enumerate(splits)
    )
    return folds if is_partition else None
