"""The base of classifiers whose output can change with the last bit of an input."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.base import BaseClassifier
from paleoml.utils.arrays import FloatArray, IntArray


class Float32Classifier(BaseClassifier):
    """Rounds its input to float32, in Python and in ONNX. It takes no sample weights.

    A logarithm's last bit differs between libraries. Unrounded, it would decide whether a tied
    measurement equals a repeated quantile, or on which side of a tree's threshold it lies.
    """

    @abstractmethod
    def _fit_rounded(self, x: FloatArray, labels: IntArray) -> None: ...

    @abstractmethod
    def _predict_rounded(self, x: FloatArray) -> FloatArray: ...

    @abstractmethod
    def _convert_rounded(self, graph: OnnxGraph, x: TensorName) -> TensorName: ...

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:  # type: ignore[override]
        return super().fit(X, y)

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        self._fit_rounded(x.astype(np.float32).astype(float), labels)

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        return self._predict_rounded(x.astype(np.float32).astype(float))

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        rounded = graph.add_op("Cast", x, to=TensorProto.FLOAT)
        return self._convert_rounded(graph, graph.add_op("Cast", rounded, to=TensorProto.DOUBLE))
