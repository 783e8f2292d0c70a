"""Estimators that wrap others: pipelines, searches, calibration, bagging, voting and stacking."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.conversion.dispatch import (
    ConversionError,
    add_one_vs_rest,
    add_probabilities,
    add_scores,
    add_sigmoid,
    add_transform,
    convert_classifier,
)


@add_probabilities.register(Pipeline | GridSearchCV | RandomizedSearchCV | StackingClassifier)
def _convert_final_probabilities(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    estimator, x = _add_final_input(model, graph, x)
    return convert_classifier(estimator, graph, x)


@add_scores.register(Pipeline | GridSearchCV | RandomizedSearchCV | StackingClassifier)
def _convert_final_scores(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    estimator, x = _add_final_input(model, graph, x)
    return add_scores(estimator, graph, x)


def _add_final_input(model: Any, graph: OnnxGraph, x: TensorName) -> tuple[Any, TensorName]:
    """Return the estimator to which `model` delegates its predictions, and that one's input."""
    if isinstance(model, Pipeline):
        return model[-1], add_transform(model[:-1], graph, x)
    if isinstance(model, StackingClassifier):
        return model.final_estimator_, _add_stacked_features(model, graph, x)
    return model.best_estimator_, x


def _add_stacked_features(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    if "predict" in model.stack_method_:
        raise ConversionError(model, "stack_method")
    columns = [
        _add_class_columns(estimator, graph, x)
        if method == "predict_proba"
        else add_scores(estimator, graph, x)
        for estimator, method in zip(model.estimators_, model.stack_method_, strict=True)
    ]
    return graph.add_op("Concat", *columns, *[x] * model.passthrough, axis=1)


def _add_class_columns(estimator: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    """Add the probabilities, shaped as those of `add_scores`."""
    probabilities = convert_classifier(estimator, graph, x)
    is_binary = len(estimator.classes_) == 2
    return graph.add_op("Gather", probabilities, [1], axis=1) if is_binary else probabilities


def _add_mean(
    graph: OnnxGraph, probabilities: Sequence[TensorName], weights: Sequence[float] | None = None
) -> TensorName:
    if weights is not None:
        pairs = zip(probabilities, weights, strict=True)
        probabilities = [graph.add_op("Mul", output, float(weight)) for output, weight in pairs]
    return graph.add_row_normalization(graph.add_op("Sum", *probabilities))


@add_probabilities.register(VotingClassifier)
def _convert_soft_voting(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    outputs = [convert_classifier(estimator, graph, x) for estimator in model.estimators_]
    return _add_mean(graph, outputs, model._weights_not_none)


@add_probabilities.register(BaggingClassifier)
def _convert_bagging(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    if not hasattr(model.estimator_, "predict_proba"):
        raise ConversionError(model, "estimator")
    outputs = []
    for estimator, features in zip(model.estimators_, model.estimators_features_, strict=True):
        output = convert_classifier(estimator, graph, graph.add_op("Gather", x, features, axis=1))
        # A bootstrap sample may lack a class.
        outputs.append(graph.add_op("MatMul", output, np.eye(model.n_classes_)[estimator.classes_]))
    return _add_mean(graph, outputs)


@add_probabilities.register(OneVsRestClassifier)
def _convert_one_vs_rest(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    columns = (_add_class_columns(estimator, graph, x) for estimator in model.estimators_)
    return add_one_vs_rest(graph, graph.add_op("Concat", *columns, axis=1), len(model.classes_))


@add_scores.register(OneVsRestClassifier)
def _convert_one_vs_rest_scores(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    columns = (add_scores(estimator, graph, x) for estimator in model.estimators_)
    return graph.add_op("Concat", *columns, axis=1)


@add_probabilities.register(CalibratedClassifierCV)
def _convert_calibration(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    if model.method != "sigmoid":
        raise ConversionError(model, "method")
    outputs = []
    for classifier in model.calibrated_classifiers_:
        estimator = classifier.estimator
        if not hasattr(estimator, "decision_function"):
            raise ConversionError(model, "estimator")
        slopes, offsets = np.transpose([(c.a_, c.b_) for c in classifier.calibrators])
        logits = graph.add_affine(add_scores(estimator, graph, x), np.diag(-slopes), -offsets)
        outputs.append(add_one_vs_rest(graph, add_sigmoid(graph, logits), len(model.classes_)))
    return _add_mean(graph, outputs)
