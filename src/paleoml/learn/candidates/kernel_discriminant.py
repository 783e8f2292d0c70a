"""Flexible discriminant analysis (Hastie et al. 1994), for few samples of many features.

1. The metric discounts the directions in which samples vary within their classes.
2. Kernel ridge regression, the mean of a Gaussian process, predicts a score for each class.
3. A linear discriminant turns the scores into probabilities. It learns from scores with each
   group held out, so it weighs the confusions that a new group will meet.
"""

from typing import Literal

import numpy as np
from optuna import Trial
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.base import GroupedClassifier
from paleoml.learn.candidates.discriminant import compute_class_moments
from paleoml.learn.candidates.grouped_ridge import fit_grouped_ridge
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.utils.arrays import FloatArray, IntArray

_CENTERS_PER_FEATURE, _CENTER_COUNT_RANGE = 4, (160, 512)
"""More samples use Nyström's approximation, so that a fit's time is linear in their count."""
_SCORE_SHRINKAGE = 2
_TEMPERATURES = (2, 4, 8, 16)
_DISTANCE_OFFSET = 1e-4
"""Added to squared distances: the square root would amplify their rounding error near zero."""


class KernelDiscriminant(GroupedClassifier):
    """`shrinkage` is added to the within-class covariance, in units of its mean variance.

    Distances are scaled to a total variance of 1, and then multiplied by `gamma`.
    """

    def __init__(
        self,
        kernel: Literal["linear", "gaussian", "laplacian"] = "gaussian",
        shrinkage: float = 1,
        gamma: float = 0.55,
        random_state: int = 0,
    ) -> None:
        self.kernel = kernel
        self.shrinkage = shrinkage
        self.gamma = gamma
        self.random_state = random_state

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        self.mean_ = x.mean(axis=0)
        self.metric_ = _fit_whitener(x, labels, weights, self.shrinkage)
        features = (x - self.mean_) @ self.metric_
        scale = self.gamma / (np.sqrt(features.var(axis=0).sum()) or 1)
        self.metric_ *= scale
        features *= scale
        if self.kernel != "linear":
            rng = np.random.default_rng(self.random_state)
            center_count = np.clip(_CENTERS_PER_FEATURE * x.shape[1], *_CENTER_COUNT_RANGE)
            self.centers_ = features[rng.permutation(len(x))[:center_count]]
            jitter = 1e-6 * np.eye(len(self.centers_))
            factor = cholesky(self._apply_kernel(self.centers_) + jitter, lower=True)
            features = self._apply_kernel(features)
            features = solve_triangular(factor, features.T, lower=True, overwrite_b=True).T

        center = np.average(features, axis=0, weights=weights)
        features -= center
        self.coefficients_, intercepts = _fit_logits(features, labels, weights, self.groups_)
        self.intercepts_ = intercepts - center @ self.coefficients_
        if self.kernel != "linear":
            self.coefficients_ = solve_triangular(factor.T, self.coefficients_)

    def _apply_kernel(self, x: FloatArray) -> FloatArray:
        if self.kernel == "linear":
            return x
        exponents = euclidean_distances(x, self.centers_, squared=True)
        if self.kernel == "laplacian":
            exponents = np.sqrt(exponents + _DISTANCE_OFFSET, out=exponents)
        return np.exp(-exponents, out=exponents)

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        features = self._apply_kernel((x - self.mean_) @ self.metric_)
        return softmax(features @ self.coefficients_ + self.intercepts_, axis=1)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        add_op = graph.add_op
        x = add_op("MatMul", add_op("Sub", x, self.mean_), self.metric_)
        if self.kernel != "linear":
            x = graph.add_squared_distances(x, self.centers_)
            if self.kernel == "laplacian":
                x = add_op("Sqrt", add_op("Add", x, _DISTANCE_OFFSET))
            x = add_op("Exp", add_op("Neg", x))
        return add_op("Softmax", graph.add_affine(x, self.coefficients_, self.intercepts_))


def _fit_logits(
    x: FloatArray, labels: IntArray, weights: FloatArray, groups: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and intercepts of the classes' logits. `x` is centered."""
    one_hot = np.eye(labels.max() + 1)[labels]
    targets = one_hot - np.average(one_hot, axis=0, weights=weights)
    coefficients, held_out_scores = fit_grouped_ridge(x, targets, weights, groups)
    # Holding out one of few groups removes much of their class, so move towards the fitted scores.
    group_counts = np.bincount(np.unique(np.column_stack([labels, groups]), axis=0)[:, 0])
    scores = held_out_scores + (x @ coefficients - held_out_scores) / (
        group_counts[labels, None] + 1
    )
    whitener = _fit_whitener(scores, labels, weights, _SCORE_SHRINKAGE)
    class_weights, means, _ = compute_class_moments(scores @ whitener, labels, weights)
    intercepts = np.log(class_weights) - np.square(means).sum(axis=1) / 2
    # The scores are far from normal, so the discriminant is overconfident.
    logits = held_out_scores @ whitener @ means.T + intercepts
    errors = [np.square(softmax(logits / t, axis=1) - one_hot).sum(axis=1) for t in _TEMPERATURES]
    temperature = _TEMPERATURES[np.argmin(errors @ weights)]
    return coefficients @ whitener @ means.T / temperature, intercepts / temperature


def _fit_whitener(
    x: FloatArray, labels: IntArray, weights: FloatArray, shrinkage: float
) -> FloatArray:
    """Return the matrix that maps the shrunk within-class covariance to the identity."""
    class_weights, _, residuals = compute_class_moments(x, labels, weights)
    variances, axes = eigh(residuals.T @ residuals / class_weights.sum(), driver="evd")
    mean_variance = max(variances.mean(), 1e-6 * x.var(axis=0).mean()) or 1
    return axes / np.sqrt((np.maximum(variances, 0) + shrinkage * mean_variance) / (1 + shrinkage))


def _suggest_params(trial: Trial) -> Hyperparameters:
    kernels = ["gaussian", "laplacian", "linear"]
    return {
        "kernel": trial.suggest_categorical("kernel_discriminant.kernel", kernels),
        "shrinkage": trial.suggest_float("kernel_discriminant.shrinkage", 0.1, 20, log=True),
        "gamma": trial.suggest_float("kernel_discriminant.gamma", 0.3, 1.2, log=True),
    }


SPEC = EstimatorSpec(
    name="kernel_discriminant",
    estimator=KernelDiscriminant(),
    suggest_params=_suggest_params,
    convert_to_onnx=KernelDiscriminant.convert_to_onnx,
    learns_metric=True,
    max_repeated_rows=3_000,
    trials_per_round=5,
)
