"""A photograph's backbone features: the views that are embedded, and how they are pooled."""

from collections.abc import Iterable

import numpy as np

from paleoml.modalities.backbones import BackboneProvider
from paleoml.modalities.photo.transforms import (
    IMAGE_WIDTH,
    convert_to_rgb,
    resize_image,
    split_into_tiles,
)
from paleoml.utils.arrays import FloatArray, UInt8Array

FLIP_STEPS = ((1, 1), (-1, 1))
"""The slice steps along the height and the width of each flip. Further flips gain nothing."""


def compute_augmented_embedding(
    backbones: BackboneProvider, name: str, image: UInt8Array
) -> FloatArray:
    """Average the embeddings of the resized image, its vertical flip and its undistorted tiles.

    The tiles are transposed, so that a square image's only tile is not a repeat of a flip.
    """
    overview = resize_for_backbone(image, backbones.get_image_size(name))
    flips = (overview[::y_step, ::x_step] for y_step, x_step in FLIP_STEPS)
    tiles = (tile.swapaxes(0, 1) for tile in split_into_tiles(image))
    return embed_views(backbones, name, [*flips, *tiles]).mean(axis=0)


def compute_unaugmented_embedding(
    backbones: BackboneProvider, name: str, image: UInt8Array
) -> FloatArray:
    """Average the resized image's embedding with the mean embedding of its undistorted tiles."""
    overview, *tiles = embed_views(backbones, name, [image, *split_into_tiles(image)])
    return (overview + np.mean(tiles, axis=0)) / 2


def embed_views(backbones: BackboneProvider, name: str, views: Iterable[UInt8Array]) -> FloatArray:
    batch = np.array([resize_for_backbone(view, backbones.get_image_size(name)) for view in views])
    return backbones.compute_embeddings(name, batch).astype(float)


def resize_for_backbone(image: UInt8Array, size: int = IMAGE_WIDTH) -> UInt8Array:
    """The width is resized first, as in `onnx_features`. Pillow's own order varies by shape."""
    return convert_to_rgb(resize_image(resize_image(image, len(image), size), size, size))
