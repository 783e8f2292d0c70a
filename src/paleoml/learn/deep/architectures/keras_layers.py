"""`Layers` in Keras, for training. Importing this module imports TensorFlow."""

from collections.abc import Sequence
from typing import Any

from paleoml.learn.deep.architectures.layers import (
    BATCH_NORM_EPSILON,
    Activation,
    LayerNorm,
    Weights,
)
from paleoml.learn.deep.tensorflow_setup import keras


class TokenEmbedding(keras.layers.Layer):
    """Prepends the class token to the patch tokens, and adds the position embeddings."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        _, patch_count, width = input_shape
        self.class_token = self.add_weight(shape=(1, 1, width), initializer="zeros")
        self.positions = self.add_weight(shape=(1 + patch_count, width), initializer="zeros")

    def call(self, patches: Any) -> Any:
        class_tokens = keras.ops.tile(self.class_token, (keras.ops.shape(patches)[0], 1, 1))
        return keras.ops.concatenate([class_tokens, patches], axis=1) + self.positions


class LayerScale(keras.layers.Layer):
    """Multiplies each channel by a learned factor."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.scale = self.add_weight(shape=input_shape[-1:], initializer="ones")

    def call(self, x: Any) -> Any:
        return x * self.scale


class KerasLayers:
    def apply_convolution(
        self, x: Any, kernel: Weights, bias: Weights | None, stride: int = 1, padding: int = 0
    ) -> Any:
        filter_count, input_count, _, size = kernel.shape
        # With a stride, Keras's padding="same" is not symmetric.
        mode = "same" if stride == 1 and padding == size // 2 else "valid"
        if padding and mode == "valid":
            x = keras.layers.ZeroPadding2D(padding)(x)
        biases = [] if bias is None else [bias]
        options = {"strides": stride, "padding": mode, "use_bias": bool(biases)}
        if input_count == 1:
            layer = keras.layers.DepthwiseConv2D(size, **options)
            return _apply_layer(layer, x, kernel.transpose(2, 3, 0, 1), *biases)
        layer = keras.layers.Conv2D(filter_count, size, **options)
        return _apply_layer(layer, x, kernel.transpose(2, 3, 1, 0), *biases)

    def apply_batch_norm(self, x: Any, weights: Sequence[Weights]) -> Any:
        layer = keras.layers.BatchNormalization(epsilon=BATCH_NORM_EPSILON)
        return _apply_layer(layer, x, *weights)

    def apply_layer_norm(self, x: Any, norm: LayerNorm) -> Any:
        layer = keras.layers.LayerNormalization(epsilon=norm.epsilon)
        return _apply_layer(layer, x, norm.scale, norm.offset)

    def apply_linear(
        self, x: Any, kernel: Weights, bias: Weights, norm: LayerNorm | None = None
    ) -> Any:
        x = self.apply_layer_norm(x, norm) if norm else x
        return _apply_layer(keras.layers.Dense(len(kernel)), x, kernel.T, bias)

    def apply_layer_scale(self, x: Any, scale: Weights) -> Any:
        return _apply_layer(LayerScale(), x, scale)

    def apply_activation(self, x: Any, name: Activation) -> Any:
        return keras.layers.Activation(name)(x)

    def apply_max_pooling(self, x: Any, size: int, stride: int, padding: int = 0) -> Any:
        x = keras.layers.ZeroPadding2D(padding)(x) if padding else x
        return keras.layers.MaxPooling2D(size, stride)(x)

    def apply_average_pooling(self, x: Any, size: int) -> Any:
        return keras.layers.AveragePooling2D(size)(x)

    def embed_tokens(self, patches: Any, class_token: Weights, positions: Weights) -> Any:
        return _apply_layer(TokenEmbedding(), patches, class_token, positions)

    def compute_mean(self, x: Any, axes: tuple[int, ...], keepdims: bool = False) -> Any:
        return keras.ops.mean(x, axes, keepdims)

    def concatenate_channels(self, tensors: Sequence[Any]) -> Any:
        return keras.layers.Concatenate()(tensors)

    def reshape_samples(self, x: Any, shape: tuple[int, ...]) -> Any:
        return keras.ops.reshape(x, (-1, *shape))

    def transpose_axes(self, x: Any, axes: tuple[int, ...]) -> Any:
        return keras.ops.transpose(x, axes)


def _apply_layer(layer: Any, x: Any, *weights: Weights) -> Any:
    """Call `layer` on `x`, which builds it, and then assign its `weights`."""
    output = layer(x)
    layer.set_weights(weights)
    return output
