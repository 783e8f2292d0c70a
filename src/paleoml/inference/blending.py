"""Combine the ensemble members' probabilities, calibrate them, and derive verdicts."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import numpy as np

from paleoml.data.samples import Verdict
from paleoml.inference.card import Calibration, EnsembleMember
from paleoml.utils.arrays import FloatArray, IntArray

_EPSILON = 1e-6


def apply_temperature(probabilities: FloatArray, temperature: float) -> FloatArray:
    """Apply temperature scaling along the last axis: above 1 it flattens, below 1 it sharpens."""
    powered = (probabilities.astype(float) + _EPSILON) ** (1 / temperature)
    return powered / powered.sum(axis=-1, keepdims=True)


def calibrate_probabilities(probabilities: FloatArray, calibration: Calibration) -> FloatArray:
    """Apply the temperature, then mix with the uniform distribution. No ranking changes."""
    scaled = apply_temperature(probabilities, calibration.temperature)
    smoothing_weights = (scaled * calibration.doubt).sum(axis=-1, keepdims=True)
    return (1 - smoothing_weights) * scaled + smoothing_weights / probabilities.shape[-1]


def blend_probabilities(
    outputs: Iterable[FloatArray], members: Sequence[EnsembleMember]
) -> FloatArray:
    """Return the weighted mean of the members' temperature-scaled outputs."""
    weighted_outputs = [
        member.weight * apply_temperature(output, member.temperature)
        for output, member in zip(outputs, members, strict=True)
    ]
    return reduce(np.add, weighted_outputs)


def assign_calibration_bins(top_probabilities: FloatArray) -> IntArray:
    """Return the index of each probability among ten bins of equal width."""
    return np.minimum((top_probabilities * 10).astype(np.int64), 9)


def compute_verdicts(
    probabilities: FloatArray, input_verdicts: IntArray, threshold: float | None
) -> IntArray:
    """Return CONFIDENT where the top probability reaches `threshold`, and AMBIGUOUS elsewhere.

    A worse input verdict takes precedence.
    """
    is_confident = probabilities.max(axis=1) >= (np.inf if threshold is None else threshold)
    return np.maximum(input_verdicts, np.where(is_confident, Verdict.CONFIDENT, Verdict.AMBIGUOUS))


def build_parent_matrix(
    classes: Sequence[str], parents: Mapping[str, str]
) -> tuple[list[str], FloatArray]:
    """Return the parent classes, and the one-hot matrix shaped (classes, parent classes)."""
    names, indices = np.unique([parents[name] for name in classes], return_inverse=True)
    return names.tolist(), np.eye(len(names))[indices]
