"""Convert between a closed curve and the mask of its filled shape."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from paleoml.modalities.silhouette.annotation_removal import EIGHT_CONNECTIVITY
from paleoml.modalities.silhouette.curves import (
    ComplexArray,
    compute_edges,
    compute_signed_area,
    convert_to_points,
    normalize_polygon,
)
from paleoml.utils.arrays import UInt8Array

_MASK_SIZE = 160
_SUPERSAMPLING_FACTOR = 4
_MIN_MAIN_COMPONENT_FRACTION = 0.95
_CLOSING_RADII = (2, 4, 8, 16, 32, 64)
"""In pixels. They are tried in order to join a shape's components."""


def rasterize_curve(curve: ComplexArray) -> UInt8Array:
    """Return a mask like `preprocess_drawing`'s: centered, and fitting at any rotation."""
    edges = compute_edges(curve)
    curve = curve - np.average(2 * curve + edges, weights=(curve.conj() * edges).imag) / 3
    size = _SUPERSAMPLING_FACTOR * _MASK_SIZE
    pixels = curve.conj() / (1.04 * np.abs(curve).max()) * size / 2 + size / 2 * (1 + 1j)
    image = Image.new("L", (size, size))
    ImageDraw.Draw(image).polygon(convert_to_points(pixels).ravel().tolist(), 255)
    return np.asarray(image.reduce(_SUPERSAMPLING_FACTOR))


def is_connected(mask: UInt8Array) -> bool:
    """Whether one connected component is nearly the whole shape."""
    labels, _ = ndimage.label(mask > 127, EIGHT_CONNECTIVITY)
    areas = np.bincount(labels.ravel())[1:]
    return bool(areas.max() >= _MIN_MAIN_COMPONENT_FRACTION * areas.sum())


def trace_outline(mask: UInt8Array) -> ComplexArray:
    """Return the normalized outer contour of `mask`, whose components are first joined."""
    from skimage.measure import find_contours

    padded = np.pad(mask, 1) if is_connected(mask) else _join_components(mask)
    contours = find_contours(padded, 127.5, fully_connected="high")
    polygons = (contour[:, 1] - 1j * contour[:, 0] for contour in contours)
    return normalize_polygon(max(polygons, key=lambda vertices: abs(compute_signed_area(vertices))))


def _join_components(mask: UInt8Array) -> UInt8Array:
    """Dilate until connected, then erode by less, which keeps the bridges."""
    for radius in _CLOSING_RADII:
        distances = ndimage.distance_transform_edt(np.pad(mask, radius + 2) <= 127)
        depths = ndimage.distance_transform_edt(distances <= radius)
        if is_connected(joined := np.uint8(255) * (depths > 0.7 * radius)):
            break
    return joined
