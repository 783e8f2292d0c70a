"""The state of the `photo` modality, and each feature set of one decoded photograph."""

import numpy as np
from pydantic import BaseModel

from paleoml.modalities.backbones import BACKBONES, INPUT_SUFFIX, TILES_SUFFIX, BackboneProvider
from paleoml.modalities.photo import (
    duplicates,
    embedding,
    equalization,
    quality,
    texture,
    thumbnail,
    tiles,
    transforms,
)
from paleoml.modalities.protocols import Arrays
from paleoml.utils.arrays import FloatArray, UInt8Array

TILE_TEXTURE_NAME = "texture" + TILES_SUFFIX


class PhotoState(BaseModel, frozen=True):
    least_sharpness: float
    """The minimum sharpness of a confident prediction. Blurred training images lower it."""
    equalise: bool = False
    """Whether features are computed from equalized images, as in the `equalised` ablation."""
    augment: bool = False
    """Whether backbones see flips too, and images scaled by their peak instead of their mean."""
    tile: bool = False
    """Whether the training images are large enough for the `-tiles` feature sets."""
    tile_step: int = 1
    """The `-tiles` feature sets use the tiles whose index is a multiple of this."""
    view_size: int = transforms.IMAGE_WIDTH
    """The height and width of the views that a vision transformer embeds."""


def compute_features(
    backbones: BackboneProvider, state: PhotoState, arrays: Arrays, name: str
) -> Arrays:
    image = arrays["image"]
    if name == "thumbnail":
        return {name: thumbnail.render_thumbnail(image)}
    if name in BACKBONES:
        return {name: _compute_embedding(backbones, state, name, image)}
    if name.endswith(TILES_SUFFIX):
        return {name: _compute_tile_features(backbones, name, prepare_tiles(state, arrays))}
    if name.endswith(INPUT_SUFFIX):
        return {name: embedding.resize_for_backbone(prepare_image(state, image))}
    normalize = equalization.equalize_image if state.equalise else equalization.normalize_exposure
    image = normalize(image)
    features = {"texture": texture.compute_texture_features(image)}
    if state.equalise:  # decoding measured only the original
        features["quality"] = np.array(list(quality.compute_quality_measures(image).values()))
    return features | {"signature": duplicates.compute_signature(image)}


def prepare_image(state: PhotoState, image: UInt8Array) -> UInt8Array:
    """Return `image` at the exposure that a backbone sees, or equalized."""
    if state.equalise:
        return equalization.equalize_image(image)
    if state.augment:
        return equalization.normalize_peak(image)
    return equalization.normalize_exposure(image)


def prepare_tiles(state: PhotoState, arrays: Arrays) -> list[UInt8Array]:
    """Return the tiles scaled by one gain, or equalized. A small image has no decoded tiles."""
    views = arrays["tiles"] if "tiles" in arrays else tiles.sample_tiles(arrays["image"])
    views = views[:: state.tile_step]
    if state.equalise:
        return list(map(equalization.equalize_tile, views))
    return np.split(equalization.normalize_peak(np.concatenate(list(views))), len(views))


def _compute_embedding(
    backbones: BackboneProvider, state: PhotoState, name: str, image: UInt8Array
) -> FloatArray:
    if state.equalise:  # without flips, since every training pays for this second embedding
        resized = transforms.resize_to_width(image, equalization.TILE_SIZE)
        views = map(equalization.equalize_tile, transforms.split_into_tiles(resized))
        return embedding.embed_views(backbones, name, views).mean(axis=0)
    if state.augment:
        return embedding.compute_augmented_embedding(backbones, name, prepare_image(state, image))
    return embedding.compute_unaugmented_embedding(backbones, name, prepare_image(state, image))


def _compute_tile_features(
    backbones: BackboneProvider, name: str, views: list[UInt8Array]
) -> FloatArray:
    if name == TILE_TEXTURE_NAME:
        rows = np.array([texture.compute_texture_features(v, texture.FINE_SIGMAS) for v in views])
    else:
        backbone = name.removesuffix(TILES_SUFFIX)
        center = tiles.get_center_slices(backbones.get_image_size(backbone))
        rows = embedding.embed_views(backbones, backbone, (view[center] for view in views))
    return tiles.pool_tile_features(rows[None])[0]
