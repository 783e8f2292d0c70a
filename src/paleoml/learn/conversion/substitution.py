"""Replace scikit-learn classes whose results ONNX cannot reproduce by subclasses that it can."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier

from paleoml.learn.conversion.neighbors import TiedNeighborsClassifier
from paleoml.utils.arrays import FloatArray


class Float32HistGradientBoosting(HistGradientBoostingClassifier):
    """Compares float32 values with its thresholds, as scikit-learn's other trees and ONNX do."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        return super().fit(np.asarray(X, np.float32), y, sample_weight)

    def predict(self, X: ArrayLike) -> FloatArray:
        return super().predict(np.asarray(X, np.float32))

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        return super().predict_proba(np.asarray(X, np.float32))

    def decision_function(self, X: ArrayLike) -> FloatArray:
        return super().decision_function(np.asarray(X, np.float32))


_SUBSTITUTES = {
    HistGradientBoostingClassifier: Float32HistGradientBoosting,
    KNeighborsClassifier: TiedNeighborsClassifier,
}


def substitute_exportable_classes(estimator: Any) -> Any:
    """Return the substitute of an unfitted `estimator`, or replace those nested in it."""
    if substitute := _SUBSTITUTES.get(type(estimator)):
        return substitute(**estimator.get_params(deep=False))
    nested = {
        name: substitute_exportable_classes(value)
        for name, value in estimator.get_params().items()
        if type(value) in _SUBSTITUTES
    }
    return estimator.set_params(**nested) if nested else estimator
