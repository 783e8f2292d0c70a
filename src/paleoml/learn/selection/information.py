"""Information gain of a numeric feature, discretized as by Fayyad and Irani (1993)."""

import numpy as np
from scipy.special import entr

from paleoml.utils.arrays import FloatArray, IntArray


def compute_information_gain(values: FloatArray, labels: IntArray) -> float:
    """In bits; 0 if no split meets the minimum description length (MDL) criterion."""
    distinct_values, value_indices = np.unique(values, return_inverse=True)
    counts = np.zeros((len(distinct_values), labels.max() + 1))
    np.add.at(counts, (value_indices, labels), 1)
    total_gain, intervals = 0.0, [counts]
    while intervals:
        interval = intervals.pop()
        if split := _find_mdl_split(interval):
            index, gain = split
            total_gain += gain * interval.sum() / len(labels)
            intervals += np.split(interval, [index])
    return total_gain


def _find_mdl_split(counts: FloatArray) -> tuple[int, float] | None:
    """Return the index and gain of the best split of `counts`, shaped (values, classes)."""
    if len(counts) < 2:
        return None
    totals, left_counts = counts.sum(axis=0), counts.cumsum(axis=0)[:-1]
    children = np.array([left_counts, totals - left_counts])
    child_entropies, parent_entropy = _compute_entropy(children), _compute_entropy(totals)
    sample_count, class_count = totals.sum(), int(np.count_nonzero(totals))
    gains = parent_entropy - (children.sum(axis=2) * child_entropies).sum(axis=0) / sample_count
    best = int(gains.argmax())
    child_bits = np.count_nonzero(children[:, best], axis=1) @ child_entropies[:, best]
    saved_bits = class_count * parent_entropy - child_bits
    cost = np.log2(sample_count - 1) + np.log2(3.0 ** min(class_count, 600) - 2) - saved_bits
    return (best + 1, float(gains[best])) if gains[best] > max(cost / sample_count, 0) else None


def _compute_entropy(counts: FloatArray) -> FloatArray:
    """In bits, along the last axis. `scipy.stats.entropy` spends most of its time on checks."""
    return entr(counts / counts.sum(axis=-1, keepdims=True)).sum(axis=-1) / np.log(2)
