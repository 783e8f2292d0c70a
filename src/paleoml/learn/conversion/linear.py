"""Linear models, discriminant analysis and naive Bayes."""

from typing import Any

import numpy as np
from onnx import TensorProto
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.linear_model._base import LinearClassifierMixin
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.conversion.dispatch import (
    add_one_vs_rest,
    add_probabilities,
    add_scores,
    add_sigmoid,
    add_softmax_of_scores,
)
from paleoml.utils.arrays import FloatArray

add_probabilities.register(LogisticRegression, add_softmax_of_scores)
add_probabilities.register(LinearDiscriminantAnalysis, add_softmax_of_scores)
add_probabilities.register(QuadraticDiscriminantAnalysis, add_softmax_of_scores)


@add_scores.register(LinearClassifierMixin)
def _convert_linear_model(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    return graph.add_affine(x, np.atleast_2d(model.coef_).T, model.intercept_)


@add_probabilities.register(SGDClassifier)
def _convert_sgd(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    scores = add_scores(model, graph, x)
    if model.loss == "modified_huber":
        clipped = graph.add_op("Clip", scores, -1.0, 1.0)
        probabilities = graph.add_op("Div", graph.add_op("Add", clipped, 1.0), 2.0)
    else:
        probabilities = add_sigmoid(graph, scores)
    return add_one_vs_rest(graph, probabilities, len(model.classes_))


@add_scores.register(QuadraticDiscriminantAnalysis)
def _convert_qda(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    moments = zip(model.means_, model.rotations_, model.scalings_, strict=True)
    residuals = [
        graph.add_op("MatMul", graph.add_op("Sub", x, mean), rotation / np.sqrt(variances))
        for mean, rotation, variances in moments
    ]
    scores = _add_gaussian_scores(graph, residuals, model.scalings_, model.priors_)
    return graph.add_op("MatMul", scores, [[-1.0], [1.0]]) if len(residuals) == 2 else scores


@add_probabilities.register(GaussianNB)
def _convert_gaussian_bayes(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    residuals = [
        graph.add_op("Div", graph.add_op("Sub", x, mean), np.sqrt(variances))
        for mean, variances in zip(model.theta_, model.var_, strict=True)
    ]
    scores = _add_gaussian_scores(graph, residuals, model.var_, model.class_prior_)
    return graph.add_op("Softmax", scores)


def _add_gaussian_scores(
    graph: OnnxGraph, residuals: list[TensorName], variances: FloatArray, priors: FloatArray
) -> TensorName:
    """Add the log posteriors, up to a constant, from each class's whitened `residuals`."""
    squared_norms = (graph.add_op("ReduceSumSquare", residual, [1]) for residual in residuals)
    exponents = graph.add_op("Mul", graph.add_op("Concat", *squared_norms, axis=1), -0.5)
    log_determinants = np.array([np.log(class_variances).sum() for class_variances in variances])
    return graph.add_op("Add", exponents, np.log(priors) - log_determinants / 2)


@add_probabilities.register(MultinomialNB)
def _convert_multinomial_bayes(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    scores = graph.add_affine(x, model.feature_log_prob_.T, model.class_log_prior_)
    return graph.add_op("Softmax", scores)


@add_probabilities.register(ComplementNB)
def _convert_complement_bayes(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    return graph.add_op("Softmax", graph.add_op("MatMul", x, model.feature_log_prob_.T))


@add_probabilities.register(BernoulliNB)
def _convert_bernoulli_bayes(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    if model.binarize is not None:
        is_set = graph.add_op("Greater", x, float(model.binarize))
        x = graph.add_op("Cast", is_set, to=TensorProto.DOUBLE)
    log_complements = np.log1p(-np.exp(model.feature_log_prob_))
    log_odds = model.feature_log_prob_ - log_complements
    offsets = model.class_log_prior_ + log_complements.sum(axis=1)
    return graph.add_op("Softmax", graph.add_affine(x, log_odds.T, offsets))
