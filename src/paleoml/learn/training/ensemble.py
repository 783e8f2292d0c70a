"""Choose members, weights and calibration from finished trials' out-of-fold probabilities."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from paleoml.config.settings import TrainSettings
from paleoml.inference.blending import (
    apply_temperature,
    blend_probabilities,
    calibrate_probabilities,
)
from paleoml.inference.card import Calibration, EnsembleMember, PipelineConfig
from paleoml.learn.training.member import compute_sample_weights
from paleoml.utils.arrays import FloatArray, IntArray

type TrialOutputs = Mapping[int, FloatArray]
"""Class probabilities by trial number."""

_TEMPERATURES = np.geomspace(0.25, 4, 13)
_CALIBRATION_TEMPERATURES = np.geomspace(0.4, 4, 25)
_GREEDY_ROUND_COUNT = 10
_MAX_CALIBRATION_SAMPLES = 10_000
"""Enough to fit the calibration's two parameters."""


@dataclass(frozen=True)
class Ensemble:
    members: list[EnsembleMember]
    calibration: Calibration

    def combine_outputs(self, outputs: TrialOutputs) -> FloatArray:
        member_outputs = (outputs[member.trial] for member in self.members)
        return calibrate_probabilities(
            blend_probabilities(member_outputs, self.members), self.calibration
        )


def compute_selection_weights(
    labels: IntArray, groups: IntArray, settings: TrainSettings
) -> FloatArray:
    """Down-weight the samples of large groups, so that no group dominates model selection."""
    return compute_sample_weights(labels, groups, 0.25, settings.metric == "balanced_accuracy")


def compute_errors(probabilities: FloatArray, labels: IntArray, weights: FloatArray) -> FloatArray:
    """Return a vector whose squared norm is the weighted Brier score, and which blends linearly.

    Unlike log loss, that score is finite for a class that is absent from the training folds.
    """
    errors = probabilities.astype(float)
    errors[np.arange(len(labels)), labels] -= 1
    return (errors * np.sqrt(weights / weights.sum())[:, None]).ravel()


def compute_brier_score(probabilities: FloatArray, labels: IntArray, weights: FloatArray) -> float:
    return float(np.square(compute_errors(probabilities, labels, weights)).sum())


def find_best_temperature(
    probabilities: FloatArray, labels: IntArray, weights: FloatArray
) -> tuple[float, float]:
    """Return the temperature with the lowest Brier score, and that score."""
    return _find_minimum(
        lambda value: compute_brier_score(apply_temperature(probabilities, value), labels, weights),
        _TEMPERATURES,
    )


def _find_minimum(compute_loss: Callable[[float], float], grid: FloatArray) -> tuple[float, float]:
    """Return the value in `grid` with the lowest loss, and that loss, which must be unimodal."""

    @cache
    def get_loss(index: int) -> float:
        return compute_loss(grid[index])

    index = bisect_left(range(len(grid) - 1), True, key=lambda i: get_loss(i) <= get_loss(i + 1))
    return float(grid[index]), get_loss(index)


def fit_ensemble(
    configs: Mapping[int, PipelineConfig],
    outputs: TrialOutputs,
    labels: IntArray,
    groups: IntArray,
    settings: TrainSettings,
) -> Ensemble:
    """The result may have a single member."""
    weights = compute_selection_weights(labels, groups, settings)
    temperatures = {n: find_best_temperature(outputs[n], labels, weights)[0] for n in outputs}
    scaled_outputs = [apply_temperature(outputs[n], temperatures[n]) for n in outputs]
    if settings.adaptive:
        errors = np.array([compute_errors(output, labels, weights) for output in scaled_outputs])
        indices = select_greedily(errors, settings.max_members)
    else:
        indices = _select_within_standard_error(
            scaled_outputs, labels, weights, settings.max_members
        )
    selected = np.array(list(outputs))[indices].tolist()
    members = [
        EnsembleMember(
            recipe=configs[n], trial=n, weight=count / len(selected), temperature=temperatures[n]
        )
        for n, count in Counter(selected).most_common()
    ]
    blended = blend_probabilities((outputs[member.trial] for member in members), members)
    return Ensemble(members, fit_calibration(blended, labels, groups))


def select_greedily(errors: FloatArray, max_members: int) -> list[int]:
    """Forward selection of rows of `compute_errors`, with replacement (Caruana et al. 2004)."""
    products = np.einsum("ik,jk->ij", errors, errors)  # BLAS's sums would vary with its threads
    counts, total = np.zeros(len(errors)), 0.0
    selected, losses = [], []
    for size in range(1, _GREEDY_ROUND_COUNT + 1):
        totals = total + 2 * counts @ products + products.diagonal()
        if np.count_nonzero(counts) == max_members:
            totals[counts == 0] = np.inf
        selected.append(index := int(totals.argmin()))
        counts[index], total = counts[index] + 1, totals[index]
        losses.append(total / size**2)
    return selected[: np.argmin(np.round(losses, 6)) + 1]


def _select_within_standard_error(
    outputs: Sequence[FloatArray], labels: IntArray, weights: FloatArray, max_members: int
) -> list[int]:
    """Return the best outputs' indices, if their loss is within a standard error of the lowest."""
    losses = np.array([compute_brier_score(output, labels, weights) for output in outputs])
    ranked = np.argsort(losses, kind="stable")[:max_members]
    squared_errors = np.square(outputs[ranked[0]] - np.eye(outputs[0].shape[1])[labels]).sum(axis=1)
    max_loss = losses[ranked[0]] + squared_errors.std() / np.sqrt(len(labels))
    return ranked[losses[ranked] <= max_loss].tolist()


def fit_calibration(probabilities: FloatArray, labels: IntArray, groups: IntArray) -> Calibration:
    """Fit the top probability to the frequency of correct predictions.

    A new sample may belong to no known class. As in a Chinese restaurant process, a class of n
    samples loses a fraction alpha / (alpha + n) of its probability to similar, unseen classes. The
    samples of single-group classes give the Good-Turing estimate of how often those occur, which
    sets the minimum alpha.
    """
    step = len(labels) // _MAX_CALIBRATION_SAMPLES + 1
    indices = np.sort(np.random.default_rng(0).permutation(len(labels))[::step])
    subsample = probabilities[indices]
    is_correct = subsample.argmax(axis=1) == labels[indices]
    class_sizes = np.bincount(labels, minlength=probabilities.shape[1])
    untested_count = int(class_sizes[find_single_group_classes(labels, groups)].sum())
    min_alpha = max(untested_count, 1) / np.count_nonzero(class_sizes)

    def build_calibration(alpha: float, temperature: float) -> Calibration:
        return Calibration(temperature=temperature, doubt=alpha / (alpha + class_sizes))

    def compute_loss(alpha: float, temperature: float) -> float:
        calibrated = calibrate_probabilities(subsample, build_calibration(alpha, temperature))
        return np.square(calibrated.max(axis=1) - is_correct).mean()

    minima = {
        alpha: _find_minimum(partial(compute_loss, alpha), _CALIBRATION_TEMPERATURES)
        for alpha in np.geomspace(min_alpha, max(min_alpha, 15), 7)
    }
    alpha = min(minima, key=lambda alpha: minima[alpha][1])
    return build_calibration(alpha, minima[alpha][0])


def find_single_group_classes(labels: IntArray, groups: IntArray) -> IntArray:
    """No grouped split has such a class in both its training set and its test set."""
    pairs = np.unique(np.column_stack([labels, groups]), axis=0)
    return np.flatnonzero(np.bincount(pairs[:, 0]) == 1)
