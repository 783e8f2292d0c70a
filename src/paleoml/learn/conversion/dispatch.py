"""The converters of `predict_proba`, `decision_function` and `transform`, dispatched by type.

Each takes a fitted estimator, a graph and the name of a float64 (samples, features) tensor.
"""

from functools import singledispatch
from typing import Any

import numpy as np
from scipy.special import softmax

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.utils.arrays import FloatArray


class ConversionError(Exception):
    def __init__(
        self, estimator: object, parameter_name: str | None = None, hint: str = ""
    ) -> None:
        subject = type(estimator).__name__
        if parameter_name:
            subject += f" with {parameter_name}={getattr(estimator, parameter_name)!r}"
        super().__init__(f"there is no ONNX converter for {subject}{hint}")


def predict_probabilities(estimator: Any, x: FloatArray) -> FloatArray:
    """Without `predict_proba`, return the softmax of the scores, which training calibrates."""
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(x)
    scores = estimator.decision_function(x)
    return softmax(np.outer(scores, [0, 1]) if scores.ndim == 1 else scores, axis=1)


def convert_classifier(estimator: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    """Add `predict_probabilities`. An estimator's own `convert_to_onnx` takes precedence."""
    if hasattr(estimator, "convert_to_onnx"):
        return estimator.convert_to_onnx(graph, x)
    if hasattr(estimator, "predict_proba"):
        return add_probabilities(estimator, graph, x)
    return add_softmax_of_scores(estimator, graph, x)


@singledispatch
def add_probabilities(estimator: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    raise ConversionError(estimator)


@singledispatch
def add_scores(estimator: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    """The output has one column per class, but only the second class's if there are two."""
    raise ConversionError(estimator)


@singledispatch
def add_transform(estimator: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    if hasattr(estimator, "convert_to_onnx"):
        return estimator.convert_to_onnx(graph, x)
    raise ConversionError(estimator)


def add_softmax_of_scores(estimator: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    return add_softmax(graph, add_scores(estimator, graph, x), len(estimator.classes_))


def add_softmax(graph: OnnxGraph, scores: TensorName, class_count: int) -> TensorName:
    """`scores` are shaped as those of `add_scores`."""
    if class_count == 2:
        scores = graph.add_op("Mul", scores, [0.0, 1.0])
    return graph.add_op("Softmax", scores)


def add_one_vs_rest(graph: OnnxGraph, probabilities: TensorName, class_count: int) -> TensorName:
    """Normalize binary `probabilities`, shaped as scores. A row of zeros becomes uniform."""
    if class_count == 2:
        return graph.add_affine(probabilities, np.array([[-1.0, 1.0]]), np.array([1.0, 0.0]))
    return graph.add_row_normalization(graph.add_op("Max", probabilities, np.finfo(float).tiny))


def add_sigmoid(graph: OnnxGraph, x: TensorName) -> TensorName:
    """Keeps the relative precision of small values, which `add_one_vs_rest` divides by."""
    exponentials = graph.add_op("Exp", graph.add_op("Neg", x))
    return graph.add_op("Div", 1.0, graph.add_op("Add", exponentials, 1.0))
