"""Augmented views of images, and a frozen backbone's cached feature maps of them."""

from collections.abc import Sequence
from typing import Any, Literal

import cv2
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from paleoml.execution.cache import hash_parts, map_cached, unwrap_result
from paleoml.learn.deep.backbone_export import ensure_backbone_exported
from paleoml.modalities.backbones import BackboneVariant, compute_embeddings, hash_file_cached
from paleoml.utils.arrays import FloatArray, UInt8Array

FeatureMaps = NDArray[np.float16]
"""Shape (images, views, rows, columns, channels)."""
AugmentationMode = Literal["plain", "moved", "relit", "mismatched"]
"""See `augment_image`. The spelling is hashed into each view's seed, so it affects results."""

_MAX_SHIFT_FRACTION = _MAX_ZOOM_FRACTION = _MAX_COLOR_JITTER = 0.2
_MAX_ROTATION_DEGREES, _MAX_SHEAR_DEGREES = 40, 0.2
"""Keras's `ImageDataGenerator`, which the papers used, reads their shear of 0.2 as degrees."""
_SHARPENING_KERNEL = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], np.float32)
_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def augment_image(
    image: UInt8Array, mode: AugmentationMode, rng: np.random.Generator
) -> NDArray[Any]:
    """`image` and the result are RGB levels, 0 to 255."""
    match mode:
        case "plain":
            return image
        case "moved":
            return _apply_random_affine(image, rng)
        case "relit":
            return _apply_color_jitter(_apply_random_affine(image, rng), rng)
        case "mismatched":
            # Cancels the backbone's input scaling, so that its first layer gets image / 255.
            return image / 255 * _IMAGENET_STD + _IMAGENET_MEAN


def list_view_modes(mode: AugmentationMode, augmented_count: int) -> list[AugmentationMode]:
    return ["plain", *[mode] * augmented_count]


def compute_feature_maps(
    images: Sequence[UInt8Array], backbone: BackboneVariant, modes: Sequence[AugmentationMode]
) -> FeatureMaps:
    """Each view is seeded by its image's pixels, so it is the same in every data set."""
    backbone_hash, view_count = hash_file_cached(ensure_backbone_exported(backbone)), len(modes)
    view_names = [f"{mode} {modes[:index].count(mode)}" for index, mode in enumerate(modes)]
    seeds = [hash_parts(image.tobytes(), name) for image in images for name in view_names]
    results = map_cached(
        f"Running {backbone.name}",
        [hash_parts(backbone_hash, seed) for seed in seeds],
        _compute_view_maps,
        lambda i: (backbone, images[i // view_count], modes[i % view_count], int(seeds[i], 16)),
    )
    maps = np.stack([safetensors.numpy.load(unwrap_result(result))["maps"] for result in results])
    return maps.reshape(len(images), view_count, *maps.shape[1:])


def _compute_view_maps(
    backbone: BackboneVariant, image: UInt8Array, mode: AugmentationMode, seed: int
) -> bytes:
    view = augment_image(image, mode, np.random.default_rng(seed))
    maps = compute_embeddings(backbone.get_path(), view[None])[0]
    return safetensors.numpy.save({"maps": maps.astype(np.float16)})


def _apply_random_affine(image: UInt8Array, rng: np.random.Generator) -> UInt8Array:
    """Rotate, shear, zoom, shift and randomly flip `image`, replicating its border."""
    size = np.array(image.shape[1::-1])
    angle, shear = np.radians(rng.uniform(-1, 1, 2) * (_MAX_ROTATION_DEGREES, _MAX_SHEAR_DEGREES))
    zoom = rng.uniform(1 - _MAX_ZOOM_FRACTION, 1 + _MAX_ZOOM_FRACTION, 2) * (
        int(rng.choice((-1, 1))),
        1,
    )
    rotation = [[np.cos(angle), -np.sin(angle + shear)], [np.sin(angle), np.cos(angle + shear)]]
    matrix, center = zoom * rotation, (size - 1) / 2
    offset = (
        center - matrix @ center + rng.uniform(-_MAX_SHIFT_FRACTION, _MAX_SHIFT_FRACTION, 2) * size
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    affine = np.column_stack([matrix, offset])
    return cv2.warpAffine(image, affine, size.tolist(), None, flags, cv2.BORDER_REPLICATE)


def _apply_color_jitter(image: UInt8Array, rng: np.random.Generator) -> FloatArray:
    """Per channel, scale the brightness and contrast, and sharpen with probability 0.5."""
    brightness, contrast = rng.uniform(1 - _MAX_COLOR_JITTER, 1 + _MAX_COLOR_JITTER, (2, 3))
    levels = (image * brightness).clip(0, 255)
    means = levels.mean(axis=(0, 1))
    levels = ((levels - means) * contrast + means).clip(0, 255)
    sharpened = cv2.filter2D(levels, -1, _SHARPENING_KERNEL)
    return np.where(rng.random(3) < 0.5, sharpened, levels).clip(0, 255)
