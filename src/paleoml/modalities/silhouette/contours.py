"""Trace a track's outlines in a height map: at given depths, and along its steepest wall."""

from typing import Literal

import numpy as np
from scipy import ndimage
from skimage.filters import apply_hysteresis_threshold
from skimage.segmentation import watershed

from paleoml.exceptions import InputError
from paleoml.utils.arrays import BoolArray, FloatArray

Relief = Literal["auto", "impression", "cast"]

_FULL_DEPTH_QUANTILE = 0.995
_MIN_PEAK_DEPTH = 0.5
"""A depression that does not reach this fraction of the full depth is not part of the track."""


def compute_depths(heights: FloatArray, relief: Relief = "auto") -> tuple[FloatArray, list[str]]:
    """Return each cell's depth below the ground as a fraction of the full depth, and warnings.

    The ground is the quadric that best fits the scan's border. `heights` is NaN outside the scan.
    """
    is_background = _find_background(heights)
    is_valid = np.isfinite(heights) & ~is_background
    border_distances = ndimage.distance_transform_cdt(np.pad(is_valid, 1))[1:-1, 1:-1]
    is_border = is_valid & (border_distances <= 0.05 * max(heights.shape) + 1)
    if is_border.sum() < 20 or is_border.sum() == is_valid.sum():
        raise InputError("it is too small or too narrow to hold a track with ground around it")
    y, x = np.indices(heights.shape) / max(heights.shape) - 0.5
    terms, is_inlier = np.dstack([is_valid, x, y, x * y, x**2 + y**2]), is_border
    for _ in range(5):  # trimmed least squares, since a toe or a crack may reach the border
        residuals = heights - terms @ np.linalg.lstsq(terms[is_inlier], heights[is_inlier])[0]
        threshold = np.quantile(np.abs(residuals[is_border]), 0.7)
        is_inlier = is_border & (np.abs(residuals) <= threshold)
    residuals = ndimage.gaussian_filter(np.where(is_valid, residuals, 0), max(heights.shape) / 300)
    low, high = np.quantile(residuals[is_valid], [1 - _FULL_DEPTH_QUANTILE, _FULL_DEPTH_QUANTILE])
    is_cast = high > -low if relief == "auto" else relief == "cast"
    full_depth = high if is_cast else -low
    if full_depth <= 1e-6 * np.abs(heights[is_valid]).max():
        raise InputError("it is flat: there is no track in it")
    conditions = {
        "its plain backdrop is left out": is_background.any(),
        "it stands above its ground, so it is read as a cast": is_cast and relief == "auto",
        "it rises about as far as it sinks, so check the map, and see --relief": (
            relief == "auto" and min(high, -low) > 0.5 * full_depth
        ),
        "its ground is nearly as rough as the track is deep": (
            residuals[is_border].std() > 0.2 * full_depth
        ),
    }
    warnings = [message for message, applies in conditions.items() if applies]
    return residuals / (high if is_cast else low), warnings


def _find_background(heights: FloatArray) -> BoolArray:
    """Mark the minimum or maximum value, if it occupies a corner and ends at a discontinuity."""
    corners = heights[[0, 0, -1, -1], [0, -1, 0, -1]]
    extremes = np.nanmin(heights, initial=np.inf), np.nanmax(heights, initial=-np.inf)
    for value in np.intersect1d(corners, extremes):
        is_background = heights == value
        is_surface = np.isfinite(heights) & ~is_background
        is_boundary = is_surface & ndimage.binary_dilation(is_background)
        if is_background.mean() > 0.01 and is_boundary.any():
            height_range = np.ptp(heights[is_surface])
            if np.median(np.abs(heights[is_boundary] - value)) > 0.15 * height_range > 0:
                return is_background
    return np.zeros(heights.shape, dtype=bool)


def segment_at_depth(depths: FloatArray, min_depth: float) -> BoolArray:
    return apply_hysteresis_threshold(depths, min_depth, max(min_depth, _MIN_PEAK_DEPTH))


def segment_at_steepest_wall(depths: FloatArray) -> BoolArray:
    """Apply a watershed to the gradient magnitude, seeded by the track's floor and the ground."""
    markers = segment_at_depth(depths, 0.6) + 2 * ~segment_at_depth(depths, 0.1)
    return watershed(np.hypot(*np.gradient(depths)), markers) == 1
