"""95% confidence intervals for scores of samples that are independent only between groups.

Each bound adds one pseudo-group to the data: all incorrect for the lower bound, and all correct
for the upper. The bound is a quantile of the beta distribution that has the augmented score as
its mean and the leave-one-group-out jackknife variance. For the accuracy of singleton groups this
is exactly the Clopper-Pearson interval. benchmarks/intervals.py measures the coverage.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaincinv

from paleoml.inference.card import Interval
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

type ClassMetric = Callable[[FloatArray], FloatArray]
"""Maps each column of (support, hits, prediction count) to a value in [0, 1]."""

_TAIL_PROBABILITY = 0.025
_TRUE_POSITIVE = np.array([[1.0], [1.0], [1.0]])
_FALSE_NEGATIVE = np.array([[1.0], [0.0], [0.0]])
_FALSE_POSITIVE = np.array([[0.0], [0.0], [1.0]])
_EPSILON = 1e-12


def compute_recall(counts: FloatArray) -> FloatArray:
    support, hits, _ = counts
    return hits / np.maximum(support, _EPSILON)


def compute_f1(counts: FloatArray) -> FloatArray:
    support, hits, prediction_count = counts
    return 2 * hits / np.maximum(support + prediction_count, _EPSILON)


@dataclass(frozen=True)
class GroupCounts:
    """A sparse table with one cell for each (group, class) pair that occurs."""

    groups: IntArray
    """Each cell's group index; the indices are consecutive from 0."""
    classes: IntArray
    counts: FloatArray
    """Shape (3, cell count): support, hits and prediction count."""

    @classmethod
    def from_samples(
        cls, labels: IntArray, predicted: IntArray, hits: FloatArray | BoolArray, groups: IntArray
    ) -> Self:
        """`hits` is each sample's credit, in [0, 1]."""
        class_count = max(labels.max(), predicted.max()) + 1
        offsets = np.unique(groups, return_inverse=True)[1] * class_count
        keys, cells = np.unique([offsets + labels, offsets + predicted], return_inverse=True)
        counts = [
            np.bincount(indices, weights, len(keys))
            for indices, weights in ((cells[0], None), (cells[0], hits), (cells[1], None))
        ]
        return cls(keys // class_count, keys % class_count, np.array(counts, dtype=float))

    def sum_by_class(self) -> FloatArray:
        return np.array([np.bincount(self.classes, row) for row in self.counts])

    def add_group(self, classes: IntArray, counts: FloatArray) -> GroupCounts:
        return GroupCounts(
            np.append(self.groups, np.full(len(classes), self.groups[-1] + 1)),
            np.append(self.classes, classes),
            np.hstack([self.counts, counts]),
        )


def average_classes(totals: FloatArray, metric: ClassMetric, *, macro: bool) -> float:
    """Average `metric` over the classes with support: equally if `macro`, else by support."""
    weights = totals[0] > 0 if macro else totals[0]
    return float(metric(totals) @ weights / weights.sum())


def estimate_class_interval(table: GroupCounts, metric: ClassMetric, *, macro: bool) -> Interval:
    """The interval of `average_classes`.

    Each bound is the more extreme of two: with a pseudo-group that has the data's class
    frequencies, and with one that lies in the class where it changes the score most.
    """
    totals = table.sum_by_class()
    classes = np.flatnonzero(totals[0])
    mixed_sizes = _compute_pseudo_group_size(table) * totals[0, classes] / totals[0].sum()
    sizes = np.full(len(classes), mixed_sizes.sum())
    if macro:
        sizes = np.bincount(table.classes, table.counts[0] ** 2)[classes] / totals[0, classes]

    def compute_changes(counts: FloatArray) -> FloatArray:
        return _compute_changes(totals, classes, counts, metric, macro=macro)

    def compute_bound(indices: IntArray, counts: FloatArray, *, upper: bool) -> float:
        return _compute_bound(table.add_group(indices, counts), metric, macro=macro, upper=upper)

    worst = compute_changes(_FALSE_NEGATIVE * sizes).argmin()
    false_positive_changes = compute_changes(_FALSE_POSITIVE * sizes[worst])
    false_positive_changes[worst] = np.inf
    error_classes = classes[[worst, false_positive_changes.argmin()]]
    errors = np.hstack([_FALSE_NEGATIVE, _FALSE_POSITIVE]) * sizes[worst]
    low = min(
        compute_bound(classes, (_FALSE_NEGATIVE + _FALSE_POSITIVE) * mixed_sizes, upper=False),
        compute_bound(error_classes, errors, upper=False),
    )
    best = compute_changes(_TRUE_POSITIVE * sizes).argmax()
    high = max(
        compute_bound(classes, _TRUE_POSITIVE * mixed_sizes, upper=True),
        compute_bound(classes[[best]], _TRUE_POSITIVE * sizes[best], upper=True),
    )
    return low, high


def estimate_mean_interval(
    values: FloatArray | BoolArray,
    groups: IntArray,
    value_range: Interval = (0, 1),
    pseudo_values: Interval | None = None,
    weights: FloatArray | None = None,
) -> Interval:
    """The interval of the mean of `values`, which lie in `value_range`, weighted by `weights`.

    `pseudo_values` are the pseudo-group's means for the two bounds (default: `value_range`).
    """
    minimum, span = value_range[0], value_range[1] - value_range[0]
    indices = np.unique(groups, return_inverse=True)[1]
    weights = np.ones(len(indices)) if weights is None else weights
    sizes = np.bincount(indices, weights)
    sums = np.bincount(indices, weights * (values - minimum) / span)
    group_indices = np.arange(len(sizes))
    table = GroupCounts(group_indices, np.zeros_like(group_indices), np.array([sizes, sums, sizes]))
    size = _compute_pseudo_group_size(table)

    def compute_bound(pseudo_value: float, *, upper: bool) -> float:
        counts = size * np.array([[1], [(pseudo_value - minimum) / span], [1]])
        augmented = table.add_group(table.classes[:1], counts)
        return minimum + span * _compute_bound(augmented, compute_recall, macro=False, upper=upper)

    low, high = pseudo_values or value_range
    return compute_bound(low, upper=False), compute_bound(high, upper=True)


def _compute_pseudo_group_size(table: GroupCounts) -> float:
    """The mean size of a sample's group, which large groups dominate as they do the score."""
    sizes = np.bincount(table.groups, table.counts[0])
    return float(sizes @ sizes / sizes.sum())


def _compute_changes(
    totals: FloatArray, classes: IntArray, counts: FloatArray, metric: ClassMetric, *, macro: bool
) -> FloatArray:
    """The score's change for each column of `counts`, if it alone is added to its class's totals.

    The denominator stays fixed: the class count if `macro`, else the total support.
    """
    before = totals[:, classes]
    after = before + counts
    if macro:
        return (metric(after) - metric(before)) * (before[0] > 0) / np.count_nonzero(totals[0])
    mean = average_classes(totals, metric, macro=False)
    changes = after[0] * (metric(after) - mean) - before[0] * (metric(before) - mean)
    return changes / totals[0].sum()


def _compute_bound(table: GroupCounts, metric: ClassMetric, *, macro: bool, upper: bool) -> float:
    """One bound, from a `table` that includes its pseudo-group."""
    totals = table.sum_by_class()
    mean = average_classes(totals, metric, macro=macro)
    changes = _compute_changes(totals, table.classes, -table.counts, metric, macro=macro)
    # 1 - leverage is the jackknife's (n - 1) / n for unequal groups. In a macro average it is
    # taken within each class, which may have few groups even if the data set has many.
    if macro:
        leverage = table.counts[0] / np.maximum(totals[0, table.classes], _EPSILON)
        # With few groups in a class, F1 is biased: correct that only where it widens the interval.
        bias = float(changes @ (1 - leverage))
        mean = float(np.clip(mean - (min(bias, 0) if upper else max(bias, 0)), 0, 1))
        changes *= np.sqrt(1 - leverage)
        # A single-group class cannot be jackknifed. It gets the Bernoulli variance at the mean
        # value of all such classes and one pseudo-class.
        is_single_group = leverage == 1
        values = metric(totals)[table.classes[is_single_group]]
        pooled = (values.sum() + upper) / (len(values) + 1)
        std = np.sqrt(pooled * (1 - pooled)) / np.count_nonzero(totals[0])
        changes[is_single_group] = np.copysign(std, pooled - values)
        deviations = np.bincount(table.groups, changes)
    else:
        leverage = np.bincount(table.groups, table.counts[0]) / totals[0].sum()
        deviations = np.bincount(table.groups, changes) / np.sqrt(1 - leverage)
    # With this factor, the variance of n singleton groups is that of Beta(hits, errors).
    variance = float(deviations @ deviations) * (len(deviations) - 1) / (len(deviations) + 1)
    if variance < _EPSILON**2 or not 0 < mean < 1:
        return mean
    concentration = max(mean * (1 - mean) / variance - 1, _EPSILON)
    quantile = 1 - _TAIL_PROBABILITY if upper else _TAIL_PROBABILITY
    return float(betaincinv(mean * concentration, (1 - mean) * concentration, quantile))
