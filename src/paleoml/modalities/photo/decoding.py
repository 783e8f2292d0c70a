"""Decode a photograph's pages, and convert them to 8 bits."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from paleoml.data.sample_file import SampleFile
from paleoml.modalities.rasters import Raster, normalize_range, read_rasters
from paleoml.modalities.rasters import estimate_white_level as estimate_white_level
from paleoml.utils.arrays import UInt8Array

_MIN_PEAK_FRACTION = 1 / 8
"""Floating-point pixels that stay below this fraction of the white level have another scale."""


def read_pages(file: SampleFile) -> tuple[int, Iterator[NDArray[Any]]]:
    """Return the page count, and each page at its stored bit depth: 2D if grayscale, else RGB."""
    page_count, rasters = read_rasters(file)
    return page_count, map(_convert_to_intensities, rasters)


def read_first_page(file: SampleFile) -> tuple[UInt8Array, list[str]]:
    """Return the first page in 8 bits, and the warnings from decoding it."""
    page_count, rasters = read_rasters(file)
    raster = next(rasters)
    pixels, warnings = _convert_to_intensities(raster), list(raster.warnings)
    if page_count > 1:
        warnings.append(
            f"used the first of its {page_count} pages, which `paleoml stack` can merge"
        )
    return convert_to_uint8(pixels, estimate_white_level(pixels)), warnings


def convert_to_uint8(pixels: NDArray[Any], white_level: int) -> UInt8Array:
    if pixels.dtype == np.uint8:
        return pixels
    return (pixels * np.float32(255 / white_level)).round().clip(0, 255).astype(np.uint8)


def _convert_to_intensities(raster: Raster) -> NDArray[Any]:
    """Return opaque pixels in which 0 is black."""
    pixels = raster.pixels
    if pixels.dtype.kind == "f":
        pixels = _rescale_floats(pixels)
    if raster.alpha is not None:
        pixels = _remove_transparency(pixels, raster.alpha)
    if pixels.dtype.kind == "i" and pixels.min() < 0:
        pixels = _remove_sign(pixels)
    return _merge_equal_channels(pixels)


def _rescale_floats(pixels: NDArray[Any]) -> NDArray[Any]:
    """Floats span 0 to 1, or a sensor's integer range. Any other range is min-max normalized."""
    with np.errstate(all="ignore"):
        pixels = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
        low, peak = np.quantile(pixels[::3, ::3], (0.02, 0.98))
        white_level = 1 if peak < 2 else estimate_white_level(pixels)
        if low < 0 or peak < _MIN_PEAK_FRACTION * white_level:
            return normalize_range(pixels)
        return pixels.clip(0, 1) * 255 if white_level == 1 else pixels


def _remove_sign(pixels: NDArray[Any]) -> NDArray[Any]:
    """Black is the data type's minimum, unless all values are near 0, as in CT or a difference."""
    type_minimum, minimum = np.iinfo(pixels.dtype).min, int(pixels.min())
    is_near_zero = max(-minimum, int(pixels.max())) < -type_minimum // 4
    return pixels.astype(np.float32) - (minimum if is_near_zero else type_minimum)


def _remove_transparency(pixels: NDArray[Any], alpha: UInt8Array) -> NDArray[Any]:
    """Crop the transparent border, and fill other transparent pixels with the mean color."""
    left, top, right, bottom = Image.fromarray(alpha).getbbox() or (0, 0, None, None)
    channels, alpha = (np.atleast_3d(array[top:bottom, left:right]) for array in (pixels, alpha))
    is_opaque = alpha >= alpha.max() / 2
    mean_color = channels.mean(axis=(0, 1), where=is_opaque).astype(pixels.dtype)
    return np.where(is_opaque, channels, mean_color)


def _merge_equal_channels(pixels: NDArray[Any]) -> NDArray[Any]:
    is_gray = pixels.ndim == 3 and all((row[:, 0] == row.T).all() for row in pixels)
    return pixels[..., 0].copy() if is_gray else pixels
