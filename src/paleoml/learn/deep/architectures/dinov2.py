"""DINOv2 (Oquab et al. 2024) with the tensor names and config.json of Transformers' Dinov2Model."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from paleoml.learn.deep.architectures.checkpoint import Checkpoint


def apply_dinov2(checkpoint: Checkpoint, x: Any) -> Any:
    """The class token, and then the patch tokens in row-major order."""
    config, layers = checkpoint.config, checkpoint.layers
    x = checkpoint.apply_convolution(
        "embeddings.patch_embeddings.projection", x, config["patch_size"], padded=False
    )
    _, row_count, column_count, width = x.shape
    positions = checkpoint.get_tensor("embeddings.position_embeddings")[0]
    x = layers.embed_tokens(
        layers.reshape_samples(x, (row_count * column_count, width)),
        checkpoint.get_tensor("embeddings.cls_token"),
        _interpolate_positions(positions, row_count, column_count),
    )
    for index in range(config["num_hidden_layers"]):
        name = f"encoder.layer.{index}"
        for number, apply_branch in ((1, _apply_attention), (2, _apply_mlp)):
            branch = apply_branch(checkpoint, name, x)
            scale = checkpoint.get_tensor(f"{name}.layer_scale{number}.lambda1")
            x = x + layers.apply_layer_scale(branch, scale)
    return layers.apply_layer_norm(x, checkpoint.get_layer_norm("layernorm"))


def _interpolate_positions(
    positions: NDArray[Any], row_count: int, column_count: int
) -> NDArray[Any]:
    """Resize the square grid of position embeddings that follows the class token's.

    OpenCV's bicubic kernel is PyTorch's (a = −0.75). TensorFlow's is not (a = −0.5).
    """
    side = math.isqrt(len(positions) - 1)
    channels = positions[1:].T.reshape(-1, side, side).astype(np.float32)
    size = (column_count, row_count)
    resized = [cv2.resize(channel, size, interpolation=cv2.INTER_CUBIC) for channel in channels]
    return np.vstack([positions[:1], np.reshape(resized, (len(channels), -1)).T])


def _apply_attention(checkpoint: Checkpoint, name: str, x: Any) -> Any:
    layers, (_, token_count, width) = checkpoint.layers, x.shape
    head_count = checkpoint.config["num_attention_heads"]
    head_width = width // head_count
    projections = (
        checkpoint.get_weights(f"{name}.attention.attention.{projection}")
        for projection in ("query", "key", "value")
    )
    kernel, bias = map(np.concatenate, zip(*projections, strict=True))
    x = layers.apply_linear(x, kernel, bias, checkpoint.get_layer_norm(f"{name}.norm1"))
    x = layers.reshape_samples(x, (token_count, 3 * head_count, head_width))
    x = layers.transpose_axes(x, (0, 2, 1, 3))
    query, key, value = (x[:, index * head_count : (index + 1) * head_count] for index in range(3))
    scores = query @ layers.transpose_axes(key, (0, 1, 3, 2)) * head_width**-0.5
    heads = layers.transpose_axes(layers.apply_activation(scores, "softmax") @ value, (0, 2, 1, 3))
    merged = layers.reshape_samples(heads, (token_count, width))
    return layers.apply_linear(merged, *checkpoint.get_weights(f"{name}.attention.output.dense"))


def _apply_mlp(checkpoint: Checkpoint, name: str, x: Any) -> Any:
    layers, norm = checkpoint.layers, checkpoint.get_layer_norm(f"{name}.norm2")
    x = layers.apply_linear(x, *checkpoint.get_weights(f"{name}.mlp.fc1"), norm)
    x = layers.apply_activation(x, checkpoint.config["hidden_act"])
    return layers.apply_linear(x, *checkpoint.get_weights(f"{name}.mlp.fc2"))
