"""Remove the effects of the microscope and the camera from a photograph."""

from functools import lru_cache

import numpy as np
from scipy import fft
from scipy.special import ndtri

from paleoml.modalities.photo.transforms import convert_to_gray, resize_to_width, split_into_tiles
from paleoml.utils.arrays import FloatArray, IntArray, UInt8Array

_TARGET_MEAN, _TARGET_STD = 128, 40
_PEAK_QUANTILE, _TARGET_PEAK = 0.995, 240
TILE_SIZE = 128
_TILE_COUNT = 4
_ITERATION_COUNT = 3


def normalize_exposure(image: UInt8Array) -> UInt8Array:
    """Scale intensities to a fixed mean."""
    return (image * (_TARGET_MEAN / max(image.mean(), 1))).round().clip(0, 255).astype(np.uint8)


def normalize_peak(image: UInt8Array) -> UInt8Array:
    """Scale intensities to a fixed high quantile.

    A fixed mean would saturate a bright specimen on a dark background.
    """
    gain = _TARGET_PEAK / max(np.quantile(convert_to_gray(image), _PEAK_QUANTILE), 1)
    return (image * gain).round().clip(0, 255).astype(np.uint8)


def equalize_image(image: UInt8Array) -> UInt8Array:
    """Return a column of grayscale tiles, all with one size, histogram and radial spectrum.

    All images then have equal brightness, contrast and sharpness, and differ only in the position
    and orientation of their edges. Spectrum and histogram are matched alternately, as in SHINE
    (Willenbockel et al. 2010).
    """
    crops = split_into_tiles(resize_to_width(convert_to_gray(image), TILE_SIZE), _TILE_COUNT)
    return np.vstack([_match_spectrum_and_histogram(crop) for crop in crops])


def equalize_tile(tile: UInt8Array) -> UInt8Array:
    """Equalize one square tile, keeping its size."""
    return _match_spectrum_and_histogram(convert_to_gray(tile))


def _match_spectrum_and_histogram(tile: UInt8Array) -> UInt8Array:
    # The DCT extends the tile by reflection; the DFT would add a discontinuity at each border.
    radii, bin_sizes, target_amplitudes, normal_quantiles = _compute_targets(len(tile))
    values = tile.astype(np.float32)
    for _ in range(_ITERATION_COUNT):
        spectrum = fft.dctn(values, norm="ortho")
        amplitudes = np.sqrt(np.bincount(radii.ravel(), spectrum.ravel() ** 2) / bin_sizes)
        gains = (target_amplitudes / (amplitudes + 1e-9)).astype(np.float32)
        values = fft.idctn(spectrum * gains[radii], norm="ortho")
        np.put(values, _sort_indices(values.ravel()), normal_quantiles)
    return (_TARGET_MEAN + _TARGET_STD * values).round().clip(0, 255).astype(np.uint8)


@lru_cache(maxsize=2)
def _compute_targets(size: int) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Return each coefficient's radius, each radius's count and amplitude, and the histogram."""
    radii = np.hypot(*np.indices((size, size))).round().astype(int)
    bins = np.arange(radii.max() + 1)
    amplitudes = np.exp(-((bins / (0.6 * size)) ** 2)) / (bins + 4) * (bins > 0)
    normal_quantiles = ndtri((np.arange(radii.size) + 0.5) / radii.size)
    return radii, np.bincount(radii.ravel()), amplitudes, normal_quantiles


def _sort_indices(values: FloatArray) -> IntArray:
    """A stable `argsort` of 16-bit levels, for which NumPy uses a radix sort."""
    levels = (values - values.min()) * (65_535 / max(np.ptp(values), 1e-9))
    return np.argsort(levels.astype(np.uint16), kind="stable")
