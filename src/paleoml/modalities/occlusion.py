"""Soft masks on a grid, for perturbing one region of an image at a time."""

import numpy as np

from paleoml.utils.arrays import FloatArray


def build_occlusion_masks(
    image_shape: tuple[int, ...], grid_shape: tuple[int, int], *, radius: float, exponent: int
) -> FloatArray:
    """Return one mask per grid cell, shaped (cells, height, width), with values in [0, 1].

    Along each axis a mask is exp(−(distance / radius) ** exponent), where the distance from the
    cell's center is measured in cells.
    """
    profiles = []
    for size, cell_count in zip(image_shape[:2], grid_shape, strict=True):
        positions = (np.arange(size) + 0.5) / size * cell_count - 0.5
        distances = positions - np.arange(cell_count)[:, None]
        profiles.append(np.exp(-((distances / radius) ** exponent)))
    return np.einsum("ay,bx->abyx", *profiles).reshape(-1, *image_shape[:2])
