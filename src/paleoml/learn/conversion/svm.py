"""Kernel support vector machines."""

from itertools import combinations
from typing import Any

import numpy as np
from onnx import TensorProto
from sklearn.svm import SVC, NuSVC

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.conversion.dispatch import ConversionError, add_probabilities, add_scores


@add_probabilities.register(SVC | NuSVC)
def _reject_probability(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    raise ConversionError(model, "probability", "; omit it, since training calibrates the scores")


@add_scores.register(SVC | NuSVC)
def _convert_svm(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    add_op, class_count = graph.add_op, len(model.classes_)
    kernel = _add_kernel(model, graph, x)
    if class_count == 2:
        return graph.add_affine(kernel, model.dual_coef_.T, model.intercept_)
    if model.decision_function_shape != "ovr":
        raise ConversionError(model, "decision_function_shape")

    # libsvm stores each support vector's coefficients against the other classes, in their order.
    pairs = np.array(list(combinations(range(class_count), 2)))
    vector_labels = np.repeat(np.arange(class_count), model.n_support_)
    coefficients = [
        model.dual_coef_[second - 1] * (vector_labels == first)
        + model.dual_coef_[first] * (vector_labels == second)
        for first, second in pairs
    ]
    margins = graph.add_affine(kernel, np.transpose(coefficients), model.intercept_)

    # A class's score is its number of votes, with its squashed sum of margins to break ties.
    first_classes, second_classes = np.eye(class_count)[pairs.T]
    signs = first_classes - second_classes
    second_wins = add_op("Cast", add_op("Less", margins, 0.0), to=TensorProto.DOUBLE)
    votes = graph.add_affine(second_wins, -signs, first_classes.sum(axis=0))
    margin_sums = add_op("MatMul", margins, signs)
    divisors = add_op("Mul", add_op("Add", add_op("Abs", margin_sums), 1.0), 3.0)
    return add_op("Add", votes, add_op("Div", margin_sums, divisors))


def _add_kernel(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    vectors, gamma, offset = (
        model.support_vectors_,
        float(model._gamma),
        np.full(1, float(model.coef0)),
    )
    match model.kernel:
        case "linear":
            return graph.add_op("MatMul", x, vectors.T)
        case "rbf":
            squared_distances = graph.add_squared_distances(x, vectors)
            return graph.add_op("Exp", graph.add_op("Mul", squared_distances, -gamma))
        case "poly":
            products = graph.add_affine(x, gamma * vectors.T, offset)
            return graph.add_op("Pow", products, float(model.degree))
        case "sigmoid":
            return graph.add_op("Tanh", graph.add_affine(x, gamma * vectors.T, offset))
    raise ConversionError(model, "kernel")
