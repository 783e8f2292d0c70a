"""Orientation patches (Evans et al. 2007): connected regions whose aspect is in one sector."""

import numpy as np

from paleoml.utils.arrays import FloatArray, IntArray

_MIN_HORIZONTAL_NORM = 1e-9


def compute_aspects(normal_x: FloatArray, normal_y: FloatArray) -> FloatArray:
    """Return each normal's azimuth in degrees from +x, or NaN if the normal is vertical."""
    is_sloped = np.hypot(normal_x, normal_y) > _MIN_HORIZONTAL_NORM
    return np.where(is_sloped, np.degrees(np.arctan2(normal_y, normal_x)), np.nan)


def assign_sectors(
    aspects: FloatArray, sector_count: int, offset_degrees: FloatArray | float
) -> FloatArray:
    """Return each aspect's sector index, or NaN. Sector 0 starts at `offset_degrees`."""
    indices = np.floor((aspects - offset_degrees) * (sector_count / 360))
    return indices - sector_count * np.floor(indices / sector_count)


def compute_patch_sizes(sectors: FloatArray, adjacent_pairs: IntArray) -> IntArray:
    """Return the number of faces or cells in each patch. `adjacent_pairs` indexes `sectors`."""
    from paleoml.modalities.scan.union_find import label_regions  # Numba is slow to import

    sizes = np.bincount(label_regions(sectors, adjacent_pairs)[~np.isnan(sectors)])
    return sizes[sizes > 0]
