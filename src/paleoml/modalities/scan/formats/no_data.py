"""Detect the sentinel values that scanners and GIS tools write for missing coordinates."""

import numpy as np

from paleoml.utils.arrays import BoolArray, FloatArray

_MAX_MAGNITUDE = 1e30
"""Exceeded by Surfer's blank value, 1.70141e38, and by the limits of single precision."""
_SENTINELS = (
    999,
    999.25,
    999.9,
    999.99,
    999.999,
    9999,
    9999.9,
    9999.99,
    9999.999,
    32767,
    32768,
    65535,
    99999,
    999999,
    9999999,
)
"""Magnitudes: either sign occurs."""


def find_no_data(values: FloatArray) -> BoolArray:
    """Mark non-finite values, and sentinels that are further from the rest than those span.

    A sentinel near the other values is a coordinate, such as -999 in a scan in micrometres.
    """
    is_missing = ~(np.abs(values) < _MAX_MAGNITUDE)
    is_sentinel = np.isin(np.abs(values), _SENTINELS)
    others = values[~is_missing & ~is_sentinel]
    if others.size:
        span = np.ptp(others)
        is_sentinel &= (values < others.min() - span) | (values > others.max() + span)
    return is_missing | is_sentinel
