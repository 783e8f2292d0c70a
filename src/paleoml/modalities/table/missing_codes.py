"""Recognize numbers that stand for a missing value, such as -999."""

import re
from collections import Counter

import numpy as np

from paleoml.tabular.raw_table import split_header_words
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

_REPEATED_NINE_CODES = [
    float("9" * digits + decimals) for digits in range(2, 8) for decimals in ("", ".9", ".99")
]
_OTHER_CODES = [-77.0, -88.0, -98.0, -777.0, -888.0, -998.0, -7777.0, -8888.0, -9998.0]
_LARGE_CODES = [*_REPEATED_NINE_CODES, *(-code for code in _REPEATED_NINE_CODES), *_OTHER_CODES]
_SMALL_CODES = [-1.0, -9.0]
CONVENTIONAL_CODES = np.sort([code for code in _LARGE_CODES if not 0 < code < 999])
"""The codes that are recognized even if the training data had none."""
_MIN_DISTINCT_COUNT = 5
_DISPERSION_HEADER = re.compile(r"\b(?:sd|std|stdev|se|cv|var|variance|range|diff|difference)\b")
"""These quantities are exactly 0 for a single value, however far that is from the rest."""


def infer_missing_codes(
    header: str, values: FloatArray, classes: IntArray, has_absent_marks: bool
) -> tuple[float, ...]:
    """Return a training column's codes. With `has_absent_marks`, 0 means an absent structure."""
    is_candidate = np.isin(values, [*_LARGE_CODES, *_SMALL_CODES])
    other_values = values[~is_candidate & ~np.isnan(values)]
    if not len(other_values):
        return ()
    low, high = other_values.min(), other_values.max()
    other_counts = np.unique(other_values, return_counts=True)[1]
    codes = []
    for value, count in Counter(values[is_candidate].tolist()).items():
        if value == -1:  # a real value on a scale such as -1, 0, 1
            is_code = low >= 0 and len(other_counts) >= _MIN_DISTINCT_COUNT
        else:
            is_outlier_or_mode = value > high or count > 3 * other_counts.max()
            is_repeated_code = value >= 999 and count >= 3 and is_outlier_or_mode
            is_code = is_repeated_code or is_extreme_outlier(value, low, high)
        if is_code:
            codes.append(value)
    if low == 0 and not (has_absent_marks or _DISPERSION_HEADER.search(split_header_words(header))):
        measured_values = np.where(np.isin(values, codes), np.nan, values)
        codes += [0.0] * _is_zero_a_code(measured_values, classes)
    return tuple(sorted(codes))


def detect_conventional_codes(values: FloatArray) -> BoolArray:
    """A binary search is several times as fast as `np.isin` with so few codes."""
    return CONVENTIONAL_CODES[CONVENTIONAL_CODES[:-1].searchsorted(values)] == values


def is_extreme_outlier(value: float, low: float, high: float) -> bool:
    """Whether `value` has the wrong sign, or lies a whole range beyond [`low`, `high`]."""
    margin = max(high - low, abs(low), abs(high))
    return bool(value < 0 <= low or not low - margin <= value <= high + margin)


def _is_zero_a_code(values: FloatArray, classes: IntArray) -> bool:
    """Zeros are codes if they are detached from a continuous scale, and typical of no class."""
    positive_values = values[values > 0]
    steps = np.diff(np.unique(positive_values))
    if len(steps) < 10 or positive_values.min() < 5 * np.median(steps):
        return False
    if not (positive_values % 1).any() and (values == 0).sum() > len(positive_values):
        return False  # a count of something that most samples lack
    # A scale whose values approach zero can also reach it.
    is_rare = (values == 0).sum() <= max(1, 0.02 * len(values))
    if positive_values.min() < (0.02 if is_rare else 0.2) * np.median(positive_values):
        return False
    zero_counts = np.bincount(classes, values == 0)
    value_counts = np.bincount(classes, ~np.isnan(values))
    # Typical means nearer to all of a class's values than to the whole column's zero fraction.
    min_zero_fraction = (1 + zero_counts.sum() / value_counts.sum()) / 2
    is_absent_in_class = zero_counts > min_zero_fraction * value_counts
    return bool(2 * zero_counts[is_absent_in_class].sum() < zero_counts.sum())
