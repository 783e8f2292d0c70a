"""Estimate the share of each class among many samples, corrected for the model's confusions.

The mean probabilities of an assemblage are a mixture of each class's mean held-out probabilities,
and the mixture's weights are the shares (Bella et al. 2010). A Bayesian bootstrap over the groups
of both the training data and the assemblage gives the intervals.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from paleoml.utils.arrays import BoolArray, FloatArray, IntArray, normalize_rows, sum_by_index

HELD_OUT_FILENAME = "held-out.npz"
MAX_CLASSES = 200
_REPLICATE_COUNT = 400
_TAIL_PROBABILITY = 0.025
_EM_ITERATION_COUNT = 10


@dataclass(frozen=True)
class HeldOutPredictions:
    """Of the training samples, without ids or features. Field names are stored keys."""

    probabilities: FloatArray
    labels: IntArray
    groups: IntArray

    def save(self, directory: Path) -> None:
        np.savez_compressed(
            directory / HELD_OUT_FILENAME,
            probabilities=self.probabilities.astype(np.float32),
            labels=self.labels,
            groups=self.groups,
        )


class ShareEstimates(NamedTuple):
    """One entry per class: its share, and the bounds of its 95% interval."""

    shares: FloatArray
    lows: FloatArray
    highs: FloatArray


def estimate_shares(
    held_out: HeldOutPredictions,
    probabilities: FloatArray,
    find_indices: IntArray,
    is_possible: BoolArray,
) -> ShareEstimates:
    """Samples with equal `find_indices` are resampled together. `is_possible` is per class."""
    from scipy.optimize import nnls  # prediction on a table needs no SciPy

    rng = np.random.default_rng(0)
    class_weights = _fit_class_weights(held_out, probabilities, is_possible)
    confusions = _ConfusionSampler(
        held_out, _reweight_classes(held_out.probabilities, class_weights)
    )
    find_indices = np.unique(find_indices, return_inverse=True)[1]
    find_sums = sum_by_index(_reweight_classes(probabilities, class_weights), find_indices)
    is_predicted = np.eye(len(is_possible))[(probabilities * is_possible).argmax(axis=1)]
    find_counts = sum_by_index(is_predicted, find_indices)
    residual_weights = 1 / np.sqrt(find_sums.sum(axis=0) + 1)
    corrected, counted = np.zeros((2, _REPLICATE_COUNT, len(is_possible)))
    for replicate in range(_REPLICATE_COUNT):
        weights = rng.exponential(size=len(find_sums))
        design = confusions.draw_confusions(rng)[is_possible] * residual_weights
        solution, _ = nnls(design.T, weights @ find_sums * residual_weights)
        corrected[replicate, is_possible], counted[replicate] = solution, weights @ find_counts
    corrected, counted = normalize_rows(corrected), normalize_rows(counted)
    shares = _shrink_correction(is_predicted.mean(axis=0), corrected, counted)
    # As in Clopper and Pearson's interval, each bound assumes one more find, against or for it.
    extra_shares = rng.beta(1, len(find_sums), (_REPLICATE_COUNT, 1))
    scaled = corrected * (1 - extra_shares)
    lows = np.quantile(scaled, _TAIL_PROBABILITY, axis=0)
    highs = np.quantile(scaled + extra_shares, 1 - _TAIL_PROBABILITY, axis=0) * is_possible
    return ShareEstimates(shares, np.minimum(lows, shares), np.maximum(highs, shares))


def _shrink_correction(
    counted_shares: FloatArray, corrected: FloatArray, counted: FloatArray
) -> FloatArray:
    """Correct `counted_shares` only as far as the correction exceeds its variance over replicates.

    This is James and Stein's estimator. With few groups, a full correction adds more error than it
    removes.
    """
    correction = corrected.mean(axis=0) - counted_shares
    variance = (corrected - counted).var(axis=0).sum()
    squared_norm = correction @ correction
    if squared_norm <= variance:
        return counted_shares
    return counted_shares + correction * (1 - variance / squared_norm)


def _fit_class_weights(
    held_out: HeldOutPredictions, probabilities: FloatArray, is_possible: BoolArray
) -> FloatArray:
    """Shift the training prior towards the assemblage's, by EM (Saerens et al. 2002).

    Any weights leave the estimate unbiased; these lower its variance.
    """
    training_shares = held_out.probabilities.mean(axis=0, dtype=float)
    weights = is_possible.astype(float)
    for _ in range(_EM_ITERATION_COUNT):
        shares = _reweight_classes(probabilities, weights).mean(axis=0)
        weights = is_possible * (shares / training_shares + 0.25)
    return weights


def _reweight_classes(probabilities: FloatArray, class_weights: FloatArray) -> FloatArray:
    return normalize_rows(probabilities * class_weights)


class _ConfusionSampler:
    """Draws each class's mean held-out probabilities, shaped (true classes, classes)."""

    def __init__(self, held_out: HeldOutPredictions, probabilities: FloatArray) -> None:
        # A cell is the samples of one class in one group.
        cells, cell_indices = np.unique(
            np.column_stack([held_out.labels, held_out.groups]), axis=0, return_inverse=True
        )
        self._labels, self._groups = cells.T
        self._sums = sum_by_index(probabilities, cell_indices)
        cell_counts = np.bincount(self._labels)
        self._class_starts = cell_counts.cumsum() - cell_counts
        self._mean_sizes = np.bincount(held_out.labels) / cell_counts
        # A class with one group was held out only from models that did not know it.
        self._is_tested = cell_counts[self._labels] > 1
        recalls = self._sums[np.arange(len(cells)), self._labels] / self._sums.sum(axis=1)
        recalls = recalls[self._is_tested & (recalls > 0)]
        self._recalls = recalls if len(recalls) else np.linspace(0.05, 1, 20)
        errors = sum_by_index(self._sums, self._labels) * (1 - np.eye(len(cell_counts)))
        self._error_shares = errors / errors.sum(axis=1, keepdims=True).clip(1e-300)

    def draw_confusions(self, rng: np.random.Generator) -> FloatArray:
        """Each class also gets a pseudo-group, with the recall of a random group of any class."""
        class_count = len(self._mean_sizes)
        weights = rng.exponential(size=self._groups.max() + 1)[self._groups] * self._is_tested
        recalls = self._recalls[rng.integers(len(self._recalls), size=(class_count, 1))]
        pseudo_groups = recalls * np.eye(class_count) + (1 - recalls) * self._error_shares
        sums = np.add.reduceat(self._sums * weights[:, None], self._class_starts)
        sums += pseudo_groups * rng.exponential(self._mean_sizes)[:, None]
        return normalize_rows(sums)
