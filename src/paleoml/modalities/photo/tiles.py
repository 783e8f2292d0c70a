"""Sample a fixed number of tiles from a large photograph, whose fine texture resizing loses."""

import math

import numpy as np

from paleoml.modalities.photo.transforms import IMAGE_WIDTH, resize_image
from paleoml.utils.arrays import FloatArray, UInt8Array

MIN_TILED_WIDTH = 2 * IMAGE_WIDTH
"""Tiles are searched if the median training image is at least this wide."""
_NATIVE_COUNT, _COARSE_COUNT = 8, 4
TILE_COUNT = _NATIVE_COUNT + _COARSE_COUNT
_COARSE_FACTOR = 3
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def sample_tiles(image: UInt8Array) -> UInt8Array:
    """Return tiles of `IMAGE_WIDTH` pixels: first at native scale, then downsampled.

    `image` is in portrait orientation. One that is narrower than a crop gives crops of its width.
    """
    crops = [
        *_sample_crops(image, IMAGE_WIDTH, _NATIVE_COUNT),
        *_sample_crops(image, _COARSE_FACTOR * IMAGE_WIDTH, _COARSE_COUNT),
    ]
    return np.array([resize_image(crop, IMAGE_WIDTH, IMAGE_WIDTH) for crop in crops])


def get_center_slices(size: int) -> tuple[slice, slice]:
    """Return the slices that crop a tile to `size`. Unlike resizing, that keeps its scale."""
    margin = (IMAGE_WIDTH - size) // 2
    return slice(margin, margin + size), slice(margin, margin + size)


def pool_tile_features(features: FloatArray) -> FloatArray:
    """Concatenate each scale's mean. `features` is shaped (samples, tiles, features).

    The tiles are those of `sample_tiles`, or an evenly spaced subset that starts with the first.
    """
    native_count = math.ceil(features.shape[1] * _NATIVE_COUNT / TILE_COUNT)
    scales = features[:, :native_count], features[:, native_count:]
    return np.hstack([scale.sum(axis=1) / scale.shape[1] for scale in scales])


def _sample_crops(image: UInt8Array, size: int, count: int) -> list[UInt8Array]:
    """Square crops on a Fibonacci lattice, which covers an image of any aspect ratio evenly."""
    height, width = image.shape[:2]
    size, indices = min(size, width), np.arange(count)
    tops = (indices + 0.5) / count * (height - size)
    lefts = (0.5 + indices * _GOLDEN_RATIO) % 1 * (width - size)
    corners = np.rint([tops, lefts]).astype(int).T
    return [image[top : top + size, left : left + size] for top, left in corners]
