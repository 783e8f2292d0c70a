"""Load a pretrained backbone, and export it to an ONNX file that all studies share."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from paleoml.exceptions import BundleError, SettingsError
from paleoml.execution.parallel import distribute_file
from paleoml.learn.deep.architectures.layers import Layers
from paleoml.learn.deep.architectures.onnx_layers import OnnxLayers
from paleoml.learn.deep.keras_export import convert_keras_model
from paleoml.modalities.backbones import (
    BACKBONES,
    BackboneVariant,
    compute_embeddings,
    find_local_weights,
)
from paleoml.modalities.protocols import ModalitySpec
from paleoml.modalities.registry import create_backbone_provider
from paleoml.utils.files import write_atomically
from paleoml.utils.formatting import format_list
from paleoml.utils.onnx_builder import ModelBuilder, declare_tensor
from paleoml.utils.onnx_tracing import Tracer

log = logging.getLogger(__name__)

_KERAS_BACKBONE = "efficientnet_b7"
"""Keras defines it, so it is converted instead of being built from `Layers`."""


def check_backbone_names(names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in BACKBONES]:
        raise SettingsError(
            f"backbones: {format_list(unknown)} is none of {format_list(BACKBONES)}."
        )


def ensure_backbones_exported(names: Sequence[str], spec: ModalitySpec[Any]) -> None:
    check_backbone_names(names)
    if names and not spec.backbone:
        raise SettingsError(f"Backbones are for images, not for the kind {spec.name}.")
    for name in names:
        ensure_backbone_exported(create_backbone_provider(spec).get_variant(name))


def ensure_backbone_exported(variant: BackboneVariant) -> Path:
    """Return the path of the variant's ONNX file, and copy that file to every worker."""
    path = variant.get_path()
    if not path.exists():
        log.info("Exporting %s to %s; this is done once.", variant.name, path)
        with write_atomically(path) as temporary_path:
            if variant.name == _KERAS_BACKBONE:
                _export_keras_model(variant, temporary_path)
            else:
                onnx.save(build_onnx_model(variant), temporary_path)
    distribute_file(path, partial(BackboneVariant.get_path, variant))
    return path


def build_backbone_model(variant: BackboneVariant) -> Any:
    """Return a Keras model that takes RGB levels, 0 to 255, and includes its input scaling."""
    from paleoml.learn.deep.architectures.keras_layers import KerasLayers
    from paleoml.learn.deep.tensorflow_setup import keras

    images = keras.Input((*variant.shape, 3))
    return keras.Model(images, _apply_variant(variant, KerasLayers(), images))


def build_onnx_model(variant: BackboneVariant) -> onnx.ModelProto:
    """Like `build_backbone_model`, except that an embedding may be quantized.

    The model runs on one image at a time, so that no output depends on the rest of the batch.
    """
    is_quantized = bool(BACKBONES[variant.name].quantized_from) and not variant.outputs_feature_maps
    layers = OnnxLayers(is_quantized=is_quantized)
    builder = ModelBuilder()
    images = Tracer(builder, "images", np.zeros((1, *variant.shape, 3), np.float32))
    outputs = images.map_rows(lambda image: _apply_variant(variant, layers, image[None])[0])
    images_info, outputs_info = (
        declare_tensor(x.name, np.float32, ["batch", *x.shape[1:]]) for x in (images, outputs)
    )
    return builder.finish_model(variant.name, [images_info], outputs_info, {})


def _apply_variant(variant: BackboneVariant, layers: Layers, images: Any) -> Any:
    features = _apply_backbone(variant.name, layers, images)
    if len(features.shape) == 4:
        return features if variant.outputs_feature_maps else layers.compute_mean(features, (1, 2))
    # A transformer outputs its class token, and then its patch tokens in row-major order.
    patches = features[:, 1:]
    if variant.outputs_feature_maps:
        grid_shape = (side // BACKBONES[variant.name].patch_size for side in variant.shape)
        return layers.reshape_samples(patches, (*grid_shape, features.shape[-1]))
    return layers.concatenate_channels([features[:, 0], layers.compute_mean(patches, (1,))])


def _export_keras_model(variant: BackboneVariant, path: Path) -> None:
    """Raise BundleError unless ONNX Runtime reproduces the Keras model's output."""
    model = build_backbone_model(variant)
    images = np.random.default_rng(0).integers(256, size=(2, *variant.shape, 3), dtype="u1")
    expected = np.asarray(model(images.astype(np.float32)))
    onnx.save(convert_keras_model(model), path)
    difference = np.abs(compute_embeddings(path, images) - expected).max()
    if difference > (tolerance := 1e-3 * np.abs(expected).max()):
        raise BundleError(
            f"The exported {variant.name}'s output differs from its Keras model's by "
            f"{difference:.3g}; the tolerance is {tolerance:.3g}."
        )


def _apply_backbone(name: str, layers: Layers, images: Any) -> Any:
    from paleoml.learn.deep.architectures.efficientnet import apply_efficientnet_b7
    from paleoml.learn.deep.architectures.loading import apply_pretrained
    from paleoml.learn.deep.weight_downloads import download_snapshot, download_with_retries

    backbone, directory = BACKBONES[name], find_local_weights(name)
    try:
        if name != _KERAS_BACKBONE:
            source_directory = directory or download_snapshot(backbone)
            return apply_pretrained(
                backbone.quantized_from or name, source_directory, layers, images
            )
        if directory:
            return apply_efficientnet_b7(_find_h5_file(directory), images)
        return download_with_retries(
            f"Keras's {backbone.source} ({backbone.download_megabytes} MB)",
            partial(apply_efficientnet_b7, None, images),
        )
    except Exception as error:  # the Hub's, its HTTP client's and Keras's have no common base
        raise SettingsError(
            f"Failed to load weights for backbone {name!r} from {directory or backbone.source} "
            f"({str(error).partition('\n')[0]}). Try again when online, put them in the directory "
            "that PALEOML_WEIGHTS names (see docs/photos.md), or use another backbone."
        ) from None


def _find_h5_file(directory: Path) -> Path:
    files = list(directory.glob("*.h5"))
    if len(files) != 1:
        raise ValueError(f"expected one .h5 file, found {len(files)}")
    return files[0]
