"""Decision trees, forests and boosting."""

from typing import Any

import numpy as np
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

from paleoml.inference.onnx_graph import OnnxGraph, TensorName, Tree
from paleoml.learn.conversion.dispatch import (
    ConversionError,
    add_probabilities,
    add_scores,
    add_softmax,
    add_softmax_of_scores,
)
from paleoml.utils.arrays import FloatArray

add_probabilities.register(HistGradientBoostingClassifier, add_softmax_of_scores)


def _extract_tree(estimator: Any, values: FloatArray) -> Tree:
    tree = estimator.tree_
    return Tree(tree.feature, tree.threshold, tree.children_left, tree.children_right, values)


@add_probabilities.register(DecisionTreeClassifier | RandomForestClassifier | ExtraTreesClassifier)
def convert_forest(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    estimators = getattr(model, "estimators_", [model])
    trees = [_extract_tree(estimator, estimator.tree_.value[:, 0]) for estimator in estimators]
    return graph.add_row_normalization(graph.add_tree_sum(x, trees))


@add_scores.register(GradientBoostingClassifier)
def _convert_boosting(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    if model.init not in (None, "zero"):
        raise ConversionError(model, "init")
    columns = model.learning_rate * np.eye(model.n_trees_per_iteration_)
    trees = [
        _extract_tree(estimator, estimator.tree_.value[:, 0] * column)
        for stage in model.estimators_
        for estimator, column in zip(stage, columns, strict=True)
    ]
    initial_scores = model._raw_predict_init(np.zeros((1, model.n_features_in_)))
    return graph.add_op("Add", graph.add_tree_sum(x, trees), initial_scores)


@add_probabilities.register(GradientBoostingClassifier)
def _convert_boosting_probabilities(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    scale = 2.0 if model.loss == "exponential" else 1.0
    scores = graph.add_op("Mul", add_scores(model, graph, x), scale)
    return add_softmax(graph, scores, len(model.classes_))


@add_scores.register(HistGradientBoostingClassifier)
def _convert_histogram_boosting(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    if model.is_categorical_ is not None:
        raise ConversionError(model, "categorical_features")
    columns = np.eye(model.n_trees_per_iteration_)
    trees = [
        Tree(
            nodes["feature_idx"],
            nodes["num_threshold"],
            np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
            np.where(nodes["is_leaf"], -1, nodes["right"].astype(int)),
            np.outer(nodes["value"], column),
        )
        for stage in model._predictors
        for nodes, column in zip((tree.nodes for tree in stage), columns, strict=True)
    ]
    return graph.add_op("Add", graph.add_tree_sum(x, trees), model._baseline_prediction)


@add_scores.register(AdaBoostClassifier)
def _convert_adaboost(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    if not isinstance(model.estimator_, DecisionTreeClassifier):
        raise ConversionError(model, "estimator")
    class_count = len(model.classes_)
    votes = np.where(np.eye(class_count), 1, -1 / (class_count - 1))
    if class_count == 2:
        votes = votes @ [[-1], [1]]
    weights = model.estimator_weights_ / model.estimator_weights_.sum()
    trees = [
        _extract_tree(estimator, weight * votes[estimator.tree_.value[:, 0].argmax(axis=1)])
        for estimator, weight in zip(model.estimators_, weights, strict=False)  # it may stop early
    ]
    return graph.add_tree_sum(x, trees)


@add_probabilities.register(AdaBoostClassifier)
def _convert_adaboost_probabilities(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    class_count = len(model.classes_)
    scores = graph.add_op("Div", add_scores(model, graph, x), class_count - 1.0)
    return add_softmax(graph, scores, class_count)
