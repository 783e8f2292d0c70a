"""EfficientNet (Tan and Le 2019): B0 with timm's tensor names, and B7 from Keras's applications."""

import math
from pathlib import Path
from typing import Any

from paleoml.learn.deep.architectures.checkpoint import Checkpoint
from paleoml.learn.deep.architectures.layers import Activation

_B0_BLOCK_COUNTS = (1, 2, 2, 3, 3, 4, 1)
_B0_STRIDES = (1, 2, 2, 2, 1, 2, 1)
_SQUEEZE_EXCITATION: dict[str, Activation] = {"reduce": "silu", "expand": "sigmoid"}
_IMAGENET_STD = (0.229, 0.224, 0.225)


def apply_efficientnet_b0(checkpoint: Checkpoint, x: Any) -> Any:
    x = checkpoint.apply_convolution("conv_stem", x, stride=2)
    x = checkpoint.apply_batch_norm("bn1", x, "silu")
    for stage, (block_count, stride) in enumerate(zip(_B0_BLOCK_COUNTS, _B0_STRIDES, strict=True)):
        name, expands = f"blocks.{stage}", stage > 0
        x = _apply_block(checkpoint, f"{name}.0", x, stride, expands)
        for block in range(1, block_count):
            x = x + _apply_block(checkpoint, f"{name}.{block}", x, 1, expands)
    return checkpoint.apply_batch_norm("bn2", checkpoint.apply_convolution("conv_head", x), "silu")


def apply_efficientnet_b7(weights_file: Path | None, images: Any) -> Any:
    """`images` are RGB levels, 0 to 255. Without `weights_file`, Keras downloads the weights."""
    from paleoml.learn.deep.tensorflow_setup import keras

    model = keras.applications.EfficientNetB7(
        include_top=False, weights=str(weights_file or "imagenet"), input_shape=images.shape[1:]
    )
    if weights_file is None:
        return model(images)
    # The ImageNet weights store the standard deviation as the Normalization layer's variance.
    # Keras corrects that with a second Rescaling layer, but only if weights="imagenet".
    normalized = model.get_layer("stem_conv_pad").input
    correction = keras.layers.Rescaling([1 / math.sqrt(std) for std in _IMAGENET_STD])
    x = correction(keras.Model(model.input, normalized)(images))
    return keras.Model(normalized, model.output)(x)


def _apply_block(checkpoint: Checkpoint, name: str, x: Any, stride: int, expands: bool) -> Any:
    """An inverted bottleneck with squeeze-and-excitation, without its residual connection."""
    norm_names = (f"{name}.bn{number}" for number in (1, 2, 3))
    if expands:
        x = checkpoint.apply_convolution(f"{name}.conv_pw", x)
        x = checkpoint.apply_batch_norm(next(norm_names), x, "silu")
    x = checkpoint.apply_convolution(f"{name}.conv_dw", x, stride)
    x = checkpoint.apply_batch_norm(next(norm_names), x, "silu")
    gate = checkpoint.layers.compute_mean(x, (1, 2), keepdims=True)
    for suffix, activation in _SQUEEZE_EXCITATION.items():
        gate = checkpoint.apply_convolution(f"{name}.se.conv_{suffix}", gate)
        gate = checkpoint.layers.apply_activation(gate, activation)
    x = x * gate
    x = checkpoint.apply_convolution(f"{name}.{'conv_pwl' if expands else 'conv_pw'}", x)
    return checkpoint.apply_batch_norm(next(norm_names), x)
