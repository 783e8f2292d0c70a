"""A photograph's embeddings in ONNX, from its upright image with normalized exposure.

`texture` has no graph. It is computed in float32, whose rounding depends on the order in which
OpenCV and NumPy add, and a tree would turn a different rounding into a different branch.
"""

from functools import partial

import numpy as np

from paleoml.data.samples import SampleBatch
from paleoml.exceptions import InputError
from paleoml.modalities.backbones import BACKBONES, INPUT_SUFFIX, TILES_SUFFIX, BackboneProvider
from paleoml.modalities.file_decoding import load_arrays
from paleoml.modalities.onnx_features import FeatureGraph, ModelInput, trace_embeddings
from paleoml.modalities.photo.embedding import FLIP_STEPS
from paleoml.modalities.photo.features import PhotoState, prepare_image, prepare_tiles
from paleoml.modalities.photo.modality import DECODER
from paleoml.modalities.photo.tiles import TILE_COUNT, get_center_slices, pool_tile_features
from paleoml.modalities.photo.transforms import IMAGE_WIDTH, MAX_TILE_COUNT, convert_to_rgb
from paleoml.modalities.protocols import Modality
from paleoml.utils.arrays import UInt8Array
from paleoml.utils.onnx_tracing import Traced

_FIXED_POINT_SCALE = 2**22
"""Pillow rounds the weights with which it resamples 8-bit images to multiples of its inverse."""


def build_feature_graph(
    modality: Modality, backbones: BackboneProvider, name: str
) -> FeatureGraph | None:
    state = PhotoState.model_validate(modality.state.model_dump())
    exposure = "a 99.5th percentile of 240" if state.augment else "a mean level of 128"
    image = ModelInput(
        name="image",
        description=f"the RGB photograph in portrait orientation, scaled to {exposure}",
        dtype=np.uint8,
        sample_shape=["height", IMAGE_WIDTH, 3],
        compute_values=partial(_load_images, state),
    )
    if name in BACKBONES:
        trace = _trace_augmented_embedding if state.augment else _trace_unaugmented_embedding
        return FeatureGraph(image, partial(trace, backbones, name))
    if name.endswith(INPUT_SUFFIX):
        return FeatureGraph(image, _trace_resized_levels)
    if (backbone := name.removesuffix(TILES_SUFFIX)) in BACKBONES:
        tiles = ModelInput(
            name="tiles",
            description=f"the RGB photograph's tiles, native ones first, scaled to {exposure}",
            dtype=np.uint8,
            sample_shape=[TILE_COUNT // state.tile_step, IMAGE_WIDTH, IMAGE_WIDTH, 3],
            compute_values=partial(_load_tiles, state),
        )
        return FeatureGraph(tiles, partial(_trace_tile_embeddings, backbones, backbone))
    return None


def _load_tiles(state: PhotoState, samples: SampleBatch) -> UInt8Array:
    decoded = load_arrays(DECODER, samples.content)
    return np.array([list(map(convert_to_rgb, prepare_tiles(state, arrays))) for arrays in decoded])


def _load_images(state: PhotoState, samples: SampleBatch) -> UInt8Array:
    decoded = load_arrays(DECODER, samples.content)
    images = [convert_to_rgb(prepare_image(state, arrays["image"])) for arrays in decoded]
    if len(set(map(len, images))) > 1:
        raise InputError(
            "Photographs with different aspect ratios cannot share a batch. Pass one at a time."
        )
    return np.array(images)


def _trace_resized_levels(images: Traced) -> Traced:
    return _trace_resized(images, IMAGE_WIDTH).reshape(0, -1).astype(np.float64)


def _trace_tile_embeddings(backbones: BackboneProvider, name: str, tiles: Traced) -> Traced:
    crops = tiles[:, :, *get_center_slices(backbones.get_image_size(name))]
    return pool_tile_features(trace_embeddings(backbones, name, crops).astype(np.float64))


def _trace_augmented_embedding(backbones: BackboneProvider, name: str, images: Traced) -> Traced:
    overview = _trace_resized(images, backbones.get_image_size(name))[:, None]
    flips = [overview[:, :, ::y_step, ::x_step] for y_step, x_step in FLIP_STEPS]
    transposed_indices = np.arange(IMAGE_WIDTH**2).reshape(IMAGE_WIDTH, IMAGE_WIDTH).T
    tiles = _trace_tiles(images).reshape(0, 0, -1, 3)[:, :, transposed_indices]
    views: Traced = np.concatenate(
        [*flips, _trace_resized(tiles, backbones.get_image_size(name))], axis=1
    )
    embeddings = trace_embeddings(backbones, name, views).astype(np.float64)
    return embeddings.sum(axis=1) / views.get_length(1)


def _trace_unaugmented_embedding(backbones: BackboneProvider, name: str, images: Traced) -> Traced:
    overview = _trace_resized(images, backbones.get_image_size(name))[:, None]
    tiles = _trace_resized(_trace_tiles(images), backbones.get_image_size(name))
    crops = np.concatenate([overview, tiles], axis=1)
    embeddings = trace_embeddings(backbones, name, crops).astype(np.float64)
    return (embeddings[:, 0] + embeddings[:, 1:].sum(axis=1) / tiles.get_length(1)) / 2


def _trace_tiles(images: Traced) -> Traced:
    """`split_into_tiles` for a batch of any height. Returns (samples, tiles, width, width, 3)."""
    height, width = images.get_length(1), images.shape[2]
    count = np.minimum(np.ceil(height / width - 0.1), MAX_TILE_COUNT)
    spaced_tops = count.build_range() * ((height - width) / (count - 1))
    tops = np.rint(np.where(count > 1, spaced_tops, (height - width) / 2))
    return images[:, tops.astype(np.int64)[:, None] + np.arange(width)]


def _trace_resized(images: Traced, size: int) -> Traced:
    """`resize_for_backbone` for images shaped (..., height, width, 3)."""
    kept_axes = [0] * (len(images.shape) - 2)
    rows = _trace_resampled(images, size).reshape(*kept_axes, -1)
    return _trace_resampled(rows, size).reshape(*kept_axes, size, 3)


def _trace_resampled(levels: Traced, length: int) -> Traced:
    """Pillow's bicubic filter along axis −2, level for level, which ONNX's `Resize` is not."""
    source_length = levels.get_length(-2)
    scale = source_length / length
    centers = (np.arange(length)[:, None] + 0.5) * scale
    x = abs((source_length.build_range() - centers + 0.5) * (1 / np.maximum(scale, 1)))
    outer_lobe = np.where(x < 2, (((x - 5) * x + 8) * x - 4) * -0.5, 0)
    weights: Traced = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, outer_lobe)
    weights = weights / weights.sum(axis=1, keepdims=True)
    fixed_point = np.sign(weights) * np.floor(abs(weights) * _FIXED_POINT_SCALE + 0.5)
    return np.floor(fixed_point @ levels / _FIXED_POINT_SCALE + 0.5).clip(0, 255).astype(np.uint8)
