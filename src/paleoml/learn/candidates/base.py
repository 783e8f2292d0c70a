"""Input validation and label encoding for the built-in classifiers."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from paleoml.utils.arrays import FloatArray, IntArray

_MAX_BATCH_SIZE = 512


class BaseClassifier(ClassifierMixin, BaseEstimator, ABC):
    @abstractmethod
    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        """`labels` are indices of at least two classes, and all `weights` are positive.

        `x` may be the caller's array, so it must not be changed.
        """

    @abstractmethod
    def _predict_proba(self, x: FloatArray) -> FloatArray: ...

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, targets = validate_data(self, X, y, dtype=np.float64, order="C")
        check_classification_targets(targets)
        weights = _check_sample_weight(sample_weight, x, ensure_non_negative=True)
        has_weight = weights > 0
        self.classes_, labels = np.unique(targets[has_weight], return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y must have at least two classes of positive weight, got one class.")
        self._fit(x if has_weight.all() else x[has_weight], labels, weights[has_weight])
        return self

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        batches = np.array_split(x, len(x) // _MAX_BATCH_SIZE + 1)
        return np.vstack([self._predict_proba(batch) for batch in batches])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class GroupedClassifier(BaseClassifier):
    """Its `_fit` reads `groups_`, to hold out whole groups."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Without `groups`, each row is its own group."""
        self.groups_ = np.arange(np.asarray(y).size) if groups is None else np.asarray(groups)
        if sample_weight is not None and np.asarray(sample_weight).shape == self.groups_.shape:
            self.groups_ = self.groups_[np.asarray(sample_weight) > 0]  # as the rows are dropped
        return super().fit(X, y, sample_weight)
