"""Focus stacking: merge exposures of one field, focused at different depths, into one image."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from paleoml.exceptions import InputError
from paleoml.modalities.photo.transforms import convert_to_gray, convert_to_rgb
from paleoml.utils.arrays import FloatArray, UInt8Array

_MIN_PYRAMID_SIZE = 16
_ALIGNMENT_SIZES = (160, 800)
_MIN_CORRELATION = 0.5


def stack_exposures(exposures: Iterable[tuple[str, UInt8Array]]) -> UInt8Array:
    """Keep the Laplacian pyramid coefficients with the most local energy (Burt and Adelson 1985).

    Refocusing also shifts and scales the field, so each (name, image) in `exposures` is first
    aligned to the previous one. Only two images are in memory at a time.
    """
    remaining = iter(exposures)
    _, previous = next(remaining)
    *best_bands, lowpass = _build_laplacian_pyramid(convert_to_rgb(previous))
    best_energies, lowpasses = list(map(_compute_local_energy, best_bands)), [lowpass]
    transform, has_color, size = np.eye(3), previous.ndim == 3, previous.shape[1::-1]
    for name, image in remaining:
        if image.shape[1::-1] != size:
            raise InputError(
                f"{name} must have the first image's size, {size[0]} by {size[1]} pixels, "
                f"got {image.shape[1]} by {image.shape[0]}."
            )
        transform = _estimate_affine_transform(previous, image, name) @ transform
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        aligned = cv2.warpAffine(
            convert_to_rgb(image), transform[:2], size, None, flags, cv2.BORDER_REFLECT
        )
        *bands, lowpass = _build_laplacian_pyramid(np.asarray(aligned))
        for best_band, best_energy, band in zip(best_bands, best_energies, bands, strict=True):
            is_sharper = (energy := _compute_local_energy(band)) > best_energy
            best_band[is_sharper], best_energy[is_sharper] = band[is_sharper], energy[is_sharper]
        lowpasses.append(lowpass)
        previous, has_color = image, has_color or image.ndim == 3
    merged = np.mean(lowpasses, axis=0)
    for band in reversed(best_bands):
        merged = _upsample_like(merged, band) + band
    result = merged.round().clip(0, 255).astype(np.uint8)
    return result if has_color else convert_to_gray(result)


def _estimate_affine_transform(fixed: UInt8Array, moving: UInt8Array, name: str) -> FloatArray:
    """Return the 3 × 3 map from pixels of `fixed` to those of `moving`, fitted coarse to fine."""
    matrix = np.eye(3)
    for size in _ALIGNMENT_SIZES:
        factor = min(1, size / max(fixed.shape[:2]))
        pair = [
            cv2.resize(
                convert_to_gray(image), None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA
            )
            for image in (fixed, moving)
        ]
        scaling = np.diag([factor, factor, 1])
        initial = (scaling @ matrix @ np.linalg.inv(scaling))[:2].astype(np.float32)
        try:
            correlation, warp = cv2.findTransformECC(pair[0], pair[1], initial, cv2.MOTION_AFFINE)
        except cv2.error:
            correlation = 0
        if correlation < _MIN_CORRELATION:
            raise InputError(
                f"{name} does not show the same field as the previous image: their correlation is "
                f"below {_MIN_CORRELATION}. Pass the exposures of one field, in order of depth."
            )
        matrix = np.linalg.inv(scaling) @ np.vstack([warp, [0, 0, 1]]) @ scaling
    return matrix


def _build_laplacian_pyramid(image: UInt8Array) -> list[FloatArray]:
    """Return the band-pass levels from fine to coarse, followed by the low-pass residual."""
    levels: list[Any] = [np.asarray(image, np.float32)]
    while min(levels[-1].shape[:2]) > _MIN_PYRAMID_SIZE:
        levels.append(np.asarray(cv2.pyrDown(levels[-1])))
    return [*(fine - _upsample_like(coarse, fine) for fine, coarse in pairwise(levels)), levels[-1]]


def _upsample_like(coarse: FloatArray, fine: FloatArray) -> FloatArray:
    return np.asarray(cv2.pyrUp(coarse, dstsize=fine.shape[1::-1]))


def _compute_local_energy(band: FloatArray) -> FloatArray:
    return np.asarray(cv2.GaussianBlur(np.square(band).sum(axis=2), (0, 0), 2))
