"""Color conversion, orientation, resizing and tiling of photographs."""

import math

import cv2
import numpy as np
from PIL import Image

from paleoml.exceptions import InputError
from paleoml.utils.arrays import IntArray, UInt8Array

IMAGE_WIDTH = 224
_MIN_WIDTH = 16
_MAX_ASPECT_RATIO = 100
MAX_TILE_COUNT = 12


def convert_to_gray(image: UInt8Array) -> UInt8Array:
    return image if image.ndim == 2 else np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def convert_to_rgb(image: UInt8Array) -> UInt8Array:
    return image if image.ndim == 3 else np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB))


def normalize_orientation(image: UInt8Array) -> UInt8Array:
    """Flip and transpose `image` to portrait, with its darker sides at the left and the top.

    The result is invariant to mirroring and to rotation by multiples of 90°.
    """
    short_side, long_side = sorted(image.shape[:2])
    if short_side < _MIN_WIDTH or long_side > _MAX_ASPECT_RATIO * short_side:
        raise InputError(
            f"it is {short_side} by {long_side} pixels, and must be at least {_MIN_WIDTH} wide and "
            f"at most {_MAX_ASPECT_RATIO} times as long"
        )
    gray = convert_to_gray(image)
    y_moment, x_moment = (_compute_moment(gray.sum(axis=axis, dtype=np.int64)) for axis in (1, 0))
    for axis in np.flatnonzero([y_moment < 0, x_moment < 0]).tolist():
        image = np.asarray(cv2.flip(image, axis))  # NumPy copies RGB pixels far more slowly
    is_landscape = (len(gray), abs(y_moment)) < (gray.shape[1], abs(x_moment))
    return np.ascontiguousarray(cv2.transpose(image) if is_landscape else image)


def _compute_moment(profile: IntArray) -> int:
    """Return the first moment about the center or, if that is 0, the difference of the halves.

    Integer arithmetic makes it exactly antisymmetric under reversal of `profile`.
    """
    offsets = np.arange(1 - len(profile), len(profile), 2)
    return int(profile @ offsets or profile @ np.sign(offsets))


def resize_image(image: UInt8Array, height: int, width: int) -> UInt8Array:
    source = Image.fromarray(np.ascontiguousarray(image))
    return np.asarray(source.resize((width, height), Image.Resampling.BICUBIC))


def resize_to_width(image: UInt8Array, width: int = IMAGE_WIDTH) -> UInt8Array:
    return resize_image(image, round(width * len(image) / image.shape[1]), width)


def split_into_tiles(image: UInt8Array, count: int | None = None) -> list[UInt8Array]:
    """Return evenly spaced square crops; by default, enough to cover all but 0.1 of a tile."""
    height, width = image.shape[:2]
    count = count or min(math.ceil(height / width - 0.1), MAX_TILE_COUNT)
    tops = np.linspace(0, height - width, count) if count > 1 else [(height - width) / 2]
    return [image[round(top) :][:width] for top in tops]
