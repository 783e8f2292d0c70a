"""Blur one region of a photograph at a time, for occlusion analysis."""

from typing import Any

import cv2
import numpy as np

from paleoml.modalities.occlusion import build_occlusion_masks
from paleoml.modalities.photo.thumbnail import render_thumbnail
from paleoml.modalities.photo.transforms import IMAGE_WIDTH
from paleoml.utils.arrays import FloatArray, UInt8Array

_GRID_SHAPE = (4, 3)
_BLUR_SIGMA = 0.12 * IMAGE_WIDTH


def blur_region(image: UInt8Array, region_index: int) -> UInt8Array:
    """The mask and the blur are smooth, so they are computed at `IMAGE_WIDTH` and upsampled."""
    size = width, height = image.shape[1::-1]
    overview_size = IMAGE_WIDTH, round(IMAGE_WIDTH * height / width)
    overview: Any = cv2.resize(image, overview_size)  # the blur removes its aliasing
    weights = cv2.resize(_build_masks(overview)[region_index].astype(np.float32), size)
    blurred = cv2.resize(cv2.GaussianBlur(overview, (0, 0), _BLUR_SIGMA), size)
    return np.asarray(cv2.blendLinear(blurred, image, weights, 1 - weights))


def render_regions(overview: UInt8Array) -> FloatArray:
    """Return each region's mask over the thumbnail."""
    masks = (255 * _build_masks(overview)).astype(np.uint8)
    return np.array([render_thumbnail(mask, background=0) for mask in masks]) / 255


def _build_masks(overview: UInt8Array) -> FloatArray:
    return build_occlusion_masks(overview.shape, _GRID_SHAPE, radius=0.6, exponent=6)
