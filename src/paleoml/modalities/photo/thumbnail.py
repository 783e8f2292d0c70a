"""Render a photograph as a grayscale thumbnail."""

import numpy as np
from PIL import Image, ImageOps

from paleoml.modalities.photo.transforms import convert_to_gray
from paleoml.utils.arrays import UInt8Array

_WIDTH, _HEIGHT = 192, 96


def render_thumbnail(image: UInt8Array, background: int = 255) -> UInt8Array:
    """Transpose the portrait `image` to landscape, and center it on `background`."""
    landscape = Image.fromarray(convert_to_gray(image).T)
    return np.asarray(ImageOps.pad(landscape, (_WIDTH, _HEIGHT), color=background))
