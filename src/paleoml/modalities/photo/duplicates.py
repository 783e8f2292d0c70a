"""Detect near-duplicate photographs by the correlation of their low-resolution gradients."""

from itertools import product

import numpy as np

from paleoml.modalities.photo.transforms import convert_to_gray, resize_image
from paleoml.utils.arrays import FloatArray, IntArray, UInt8Array
from paleoml.utils.neighbors import find_close_pairs

_SIGNATURE_SIZE = 32
_MAX_DISTANCE = 0.2**0.5
"""Between the signatures of duplicates. It corresponds to a correlation of 0.9."""


def compute_signature(image: UInt8Array) -> FloatArray:
    """Return the downsampled vertical gradient, as a unit vector.

    The gradient omits the shading and the straight groove that many images share.
    """
    downsampled = resize_image(
        convert_to_gray(image).astype(np.float32), _SIGNATURE_SIZE + 1, _SIGNATURE_SIZE
    )
    gradient = np.diff(downsampled, axis=0).ravel().astype(float)
    return gradient / (np.linalg.norm(gradient) + 1e-9)


def find_duplicate_pairs(signatures: FloatArray) -> IntArray:
    """Compare all four flips, since re-encoding an evenly lit image can change its orientation."""
    grids = signatures.reshape(-1, _SIGNATURE_SIZE, _SIGNATURE_SIZE)
    flips = (
        (y_step * grids[:, ::y_step, ::x_step]).reshape(signatures.shape)
        for y_step, x_step in product((1, -1), repeat=2)
    )
    pairs = np.vstack([find_close_pairs(signatures, flip, _MAX_DISTANCE) for flip in flips])
    return pairs[signatures[pairs[:, 0]].any(axis=1)]  # vertical stripes have a zero signature
