"""Naive Bayes with normal or kernel densities (John and Langley 1995), smoothed as in Weka."""

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import clone

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.selection.scoring import SubsetClassifier, SubsetPredictor
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray
from paleoml.utils.batching import split_into_batches


class NaiveBayes(SubsetClassifier):
    """A bandwidth is at least a sixth of the mean spacing of the feature's distinct values.

    So a class of one sample has a density too. Otherwise, `kernel=False` equals `GaussianNB`.
    """

    def __init__(self, kernel: bool = False) -> None:
        self.kernel = kernel

    def _fit(self, x: FloatArray, labels: IntArray) -> None:
        step_counts = np.count_nonzero(np.diff(np.sort(x, axis=0), axis=0), axis=0)
        mean_spacings = np.ptp(x, axis=0) / np.maximum(step_counts, 1)
        class_rows = [x[labels == label] for label in range(len(self.classes_))]
        self.log_priors_ = np.log(np.bincount(labels) / len(labels))
        if self.kernel:
            self.centers_ = class_rows
            bandwidths = [np.ptp(rows, axis=0) / np.sqrt(len(rows)) for rows in class_rows]
        else:
            self.centers_ = [rows.mean(axis=0, keepdims=True) for rows in class_rows]
            bandwidths = [rows.std(axis=0) for rows in class_rows]
        self.bandwidths_ = np.maximum(bandwidths, np.where(step_counts, mean_spacings / 6, 1))

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        return softmax(self._compute_log_densities(x).sum(axis=0) + self.log_priors_, axis=1)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        """One feature at a time, which bounds memory. Each class is padded to the largest."""
        add_op, center_counts = graph.add_op, np.array(list(map(len, self.centers_)))
        is_center = np.arange(center_counts.max()) < center_counts[:, None]
        centers = np.zeros((*is_center.shape, self.n_features_in_))
        centers[is_center] = np.vstack(self.centers_)
        log_weights = add_op("Identity", np.where(is_center, 0, -np.inf))
        log_normalizers = np.log(self.bandwidths_ * center_counts[:, None]).sum(axis=1)
        log_posteriors = add_op("Identity", self.log_priors_ - log_normalizers)
        for feature, bandwidths in enumerate(self.bandwidths_.T):
            offsets = add_op("Sub", add_op("Gather", x, [[feature]], axis=1), centers[..., feature])
            scaled = add_op("Div", offsets, np.sqrt(2) * bandwidths[:, None])
            exponents = add_op("Sub", log_weights, add_op("Mul", scaled, scaled))
            log_densities = add_op("ReduceLogSumExp", exponents, [2], keepdims=0)
            log_posteriors = add_op("Add", log_posteriors, log_densities)
        return add_op("Softmax", log_posteriors)

    def _compute_log_densities(self, x: FloatArray) -> FloatArray:
        """Shape (features, rows, classes), up to an additive constant."""

        def evaluate_class(centers: FloatArray, bandwidth: FloatArray) -> FloatArray:
            batches = split_into_batches(x, centers.size)
            exponents = (-(((batch[:, None] - centers) / bandwidth) ** 2) / 2 for batch in batches)
            sums = [e[:, 0] if len(centers) == 1 else logsumexp(e, axis=1) for e in exponents]
            return (np.vstack(sums) - np.log(bandwidth * len(centers))).T

        return np.dstack(list(map(evaluate_class, self.centers_, self.bandwidths_, strict=True)))

    def build_predictor(self, x: FloatArray, labels: IntArray, folds: IntArray) -> SubsetPredictor:
        """A log posterior is a sum over features, so a toggle adds or subtracts one term."""
        log_priors = np.full((len(x), labels.max() + 1), -np.inf)
        log_densities = np.zeros((x.shape[1], *log_priors.shape))
        for is_test in (folds == fold for fold in np.unique(folds)):
            model = clone(self).fit(x[~is_test], labels[~is_test])
            rows, classes = np.ix_(is_test, model.classes_)
            log_priors[rows, classes] = model.log_priors_
            log_densities[:, rows, classes] = model._compute_log_densities(x[is_test])

        def predict_labels(subset: BoolArray, toggles: IntArray) -> IntArray:
            log_posteriors = log_densities[toggles]
            log_posteriors[subset[toggles]] *= -1
            log_posteriors += log_priors + log_densities[subset].sum(axis=0)
            return log_posteriors.argmax(axis=2)

        return predict_labels
