"""A support vector machine with an RBF kernel, whose pairwise margins give probabilities."""

import numpy as np
from optuna import Trial
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.base import BaseClassifier
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.utils.arrays import FloatArray, IntArray

_MARGIN_LOG_ODDS = 3.0
"""The log odds at a margin of 1. Calibration corrects it afterwards."""
_MAX_LOG_ODDS = 50.0


class SupportVectors(BaseClassifier):
    """Pairs of classes are coupled as in Price et al. (1995): p(i) ∝ 1 / Σⱼ odds(j over i).

    The kernel's gamma is `gamma_scale` divided by the total variance of the features.
    """

    def __init__(self, C: float = 10, gamma_scale: float = 0.4) -> None:
        self.C = C
        self.gamma_scale = gamma_scale

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        self.gamma_ = self.gamma_scale / (x.var(axis=0).sum() or 1)
        svc = SVC(C=self.C, gamma=self.gamma_).fit(x, labels, weights)
        self.support_vectors_ = svc.support_vectors_
        # Block i, shaped (class i's support vectors, classes), holds their coefficients in the
        # margin of i against each class j. scikit-learn omits j = i, and negates a binary model.
        class_count = len(self.classes_)
        sign = -1 if class_count == 2 else 1
        self.blocks_ = [
            sign * np.insert(block, label, 0, axis=0).T * np.sign(np.arange(class_count) - label)
            for label, block in enumerate(np.hsplit(svc.dual_coef_, svc.n_support_.cumsum()[:-1]))
        ]
        upper_triangle = np.zeros((class_count, class_count))
        upper_triangle[np.triu_indices(class_count, 1)] = sign * svc.intercept_
        self.intercepts_ = upper_triangle - upper_triangle.T

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        kernel = rbf_kernel(x, self.support_vectors_, gamma=self.gamma_)
        class_kernels = np.hsplit(kernel, self._compute_block_ends()[:-1])
        terms = np.stack(list(map(np.matmul, class_kernels, self.blocks_, strict=True)), axis=1)
        margins = terms - terms.transpose(0, 2, 1) + self.intercepts_
        scores = 1 / np.exp(np.minimum(-_MARGIN_LOG_ODDS * margins, _MAX_LOG_ODDS)).sum(axis=2)
        return scores / scores.sum(axis=1, keepdims=True)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        add_op = graph.add_op
        squared_distances = graph.add_squared_distances(x, self.support_vectors_)
        kernel = add_op("Exp", add_op("Mul", squared_distances, -self.gamma_))
        rows = [
            add_op("MatMul", add_op("Slice", kernel, [end - len(block)], [end], [1]), block)
            for end, block in zip(self._compute_block_ends(), self.blocks_, strict=True)
        ]
        terms = add_op("Reshape", add_op("Concat", *rows, axis=1), [-1, *self.intercepts_.shape])
        differences = add_op("Sub", terms, add_op("Transpose", terms, perm=[0, 2, 1]))
        log_odds = add_op("Mul", add_op("Add", differences, self.intercepts_), -_MARGIN_LOG_ODDS)
        odds = add_op("Exp", add_op("Min", log_odds, _MAX_LOG_ODDS))
        scores = add_op("Div", 1.0, add_op("ReduceSum", odds, [2], keepdims=0))
        return graph.add_row_normalization(scores)

    def _compute_block_ends(self) -> IntArray:
        return np.cumsum([len(block) for block in self.blocks_])


def _suggest_params(trial: Trial) -> Hyperparameters:
    return {
        "C": trial.suggest_float("svm.C", 0.5, 200, log=True),
        "gamma_scale": trial.suggest_float("svm.gamma_scale", 0.03, 3, log=True),
    }


def _supports_dataset_size(sample_count: int, class_count: int) -> bool:
    return sample_count <= 10_000 and class_count <= 150


SPEC = EstimatorSpec(
    name="svm",
    estimator=SupportVectors(),
    suggest_params=_suggest_params,
    convert_to_onnx=SupportVectors.convert_to_onnx,
    supports_dataset_size=_supports_dataset_size,
    max_repeated_rows=1_800,
    trials_per_round=4,
    initial_discriminant_scale=0.5,
)
