"""The steps of a pipeline that precede its classifier."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.conversion.dispatch import ConversionError, add_transform


@add_transform.register(Pipeline)
def _convert_pipeline(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    for _, step in model.steps:
        # imbalanced-learn's samplers apply only during the fit.
        if step not in (None, "passthrough") and not hasattr(step, "fit_resample"):
            x = add_transform(step, graph, x)
    return x


@add_transform.register(SimpleImputer | KNNImputer)
def _convert_imputer(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    """A member's input is already imputed."""
    if not np.isnan(model.missing_values):
        raise ConversionError(model, "missing_values")
    return x


@add_transform.register(StandardScaler)
def _convert_standard_scaler(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    x = graph.add_op("Sub", x, model.mean_) if model.with_mean else x
    return graph.add_op("Div", x, model.scale_) if model.with_std else x


@add_transform.register(RobustScaler)
def _convert_robust_scaler(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    x = graph.add_op("Sub", x, model.center_) if model.with_centering else x
    return graph.add_op("Div", x, model.scale_) if model.with_scaling else x


@add_transform.register(MinMaxScaler)
def _convert_min_max_scaler(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    x = graph.add_op("Add", graph.add_op("Mul", x, model.scale_), model.min_)
    return graph.add_op("Clip", x, *map(float, model.feature_range)) if model.clip else x


@add_transform.register(MaxAbsScaler)
def _convert_max_abs_scaler(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    x = graph.add_op("Div", x, model.scale_)
    return graph.add_op("Clip", x, -1.0, 1.0) if model.clip else x


@add_transform.register(Normalizer)
def _convert_normalizer(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    add_op = graph.add_op
    if model.norm == "l2":
        norms = add_op("Sqrt", add_op("ReduceSumSquare", x, [1]))
    else:
        norms = add_op("ReduceSum" if model.norm == "l1" else "ReduceMax", add_op("Abs", x), [1])
    return add_op("Div", x, add_op("Max", norms, np.finfo(float).tiny))


@add_transform.register(PolynomialFeatures)
def _convert_polynomial_features(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    factors = [
        graph.add_op("Pow", graph.add_op("Gather", x, [index], axis=1), powers.astype(float))
        for index, powers in enumerate(model.powers_.T)
    ]
    product = factors.pop()
    for factor in factors:
        product = graph.add_op("Mul", product, factor)
    return product


@add_transform.register(SelectorMixin)
def _convert_selector(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    return graph.add_op("Gather", x, model.get_support(indices=True), axis=1)


@add_transform.register(PCA | TruncatedSVD | LinearDiscriminantAnalysis)
def _convert_affine_transform(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    """Recover the matrix from the images of the origin and the unit vectors."""
    feature_count = model.n_features_in_
    images = np.asarray(model.transform(np.eye(feature_count + 1, feature_count, k=-1)))
    return graph.add_affine(x, images[1:] - images[0], images[0])
