"""Regularized discriminant analysis (Friedman 1989), with Student's t instead of the normal."""

import numpy as np
from optuna import Trial
from scipy.special import softmax

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.base import BaseClassifier
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.utils.arrays import FloatArray, IntArray


def compute_class_moments(
    x: FloatArray, labels: IntArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each class's total weight and mean, and residuals `r` with scatter `r.T @ r`."""
    membership = np.eye(labels.max() + 1)[labels] * weights[:, None]
    class_weights = membership.sum(axis=0)
    means = membership.T @ x / class_weights[:, None]
    return class_weights, means, (x - means[labels]) * np.sqrt(weights)[:, None]


class Discriminant(BaseClassifier):
    """Each class's covariance is shrunk to the pooled one, weighted as `pooling_strength` samples.

    The model is therefore linear for a one-sample class and quadratic for a large one. Few
    `degrees_of_freedom` give heavy tails, so that one mistyped value does not decide a prediction.
    """

    def __init__(
        self, pooling_strength: float = 50, ridge: float = 0.02, degrees_of_freedom: float = 8
    ) -> None:
        self.pooling_strength = pooling_strength
        self.ridge = ridge
        self.degrees_of_freedom = degrees_of_freedom

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        class_weights, self.means_, residuals = compute_class_moments(x, labels, weights)
        pooled_covariance = residuals.T @ residuals / class_weights.sum()
        ridge = self.ridge * max(pooled_covariance.diagonal().mean(), 1e-6) * np.eye(x.shape[1])
        class_residuals = (residuals[labels == label] for label in range(len(class_weights)))
        scatters = np.array([r.T @ r for r in class_residuals])
        scatters += self.pooling_strength * pooled_covariance
        covariances = scatters / (class_weights + self.pooling_strength)[:, None, None]
        cholesky_factors = np.linalg.cholesky(covariances + ridge)
        self.whiteners_ = np.linalg.inv(cholesky_factors).transpose(0, 2, 1)
        log_determinants = np.log(cholesky_factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        self.offsets_ = np.log(class_weights) - log_determinants
        self.exponent_ = -(self.degrees_of_freedom + x.shape[1]) / 2

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        squared_distances = np.square((x - self.means_[:, None]) @ self.whiteners_).sum(axis=2).T
        log_densities = self.exponent_ * np.log(self.degrees_of_freedom + squared_distances)
        return softmax(log_densities + self.offsets_, axis=1)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        add_op = graph.add_op
        whitened = add_op("MatMul", add_op("Sub", x, self.means_[:, None]), self.whiteners_)
        squared_norms = add_op("ReduceSumSquare", whitened, [2], keepdims=0)
        squared_distances = add_op("Transpose", squared_norms, perm=[1, 0])
        shifted = add_op("Add", squared_distances, float(self.degrees_of_freedom))
        log_densities = add_op("Mul", add_op("Log", shifted), self.exponent_)
        return add_op("Softmax", add_op("Add", log_densities, self.offsets_))


def _suggest_params(trial: Trial) -> Hyperparameters:
    suggest_float = trial.suggest_float
    return {
        "pooling_strength": suggest_float("discriminant.pooling_strength", 3, 3000, log=True),
        "ridge": suggest_float("discriminant.ridge", 1e-3, 0.5, log=True),
        "degrees_of_freedom": suggest_float("discriminant.degrees_of_freedom", 2, 100, log=True),
    }


SPEC = EstimatorSpec(
    name="discriminant",
    estimator=Discriminant(),
    suggest_params=_suggest_params,
    convert_to_onnx=Discriminant.convert_to_onnx,
    trials_per_round=2,
)
