"""`Layers` as standard ONNX operators, in the patterns that ONNX Runtime fuses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto

from paleoml.learn.deep.architectures.layers import (
    BATCH_NORM_EPSILON,
    Activation,
    LayerNorm,
    Weights,
)
from paleoml.utils.onnx_tracing import Traced, Tracer

_MAX_QUANTIZED_WEIGHT = 64
"""Without VNNI, x86 adds two products of uint8 and int8 in 16 bits, which larger weights exceed."""
_MIN_RELATIVE_RANGE = 0.05


@dataclass(frozen=True)
class OnnxLayers:
    """Tensors are `Tracer`s of one sample."""

    is_quantized: bool = False
    """Whether linear layers multiply 8-bit integers. All samples of a batch then share a scale."""

    def apply_convolution(
        self, x: Traced, kernel: Weights, bias: Weights | None, stride: int = 1, padding: int = 0
    ) -> Traced:
        weights = [kernel] if bias is None else [kernel, bias]
        window = kernel.shape[-1], stride, padding
        group_count = x.shape[-1] // kernel.shape[1]
        return self._slide_window("Conv", x, len(kernel), *window, *weights, group=group_count)

    def apply_batch_norm(self, x: Traced, weights: Sequence[Weights]) -> Traced:
        planes = self.transpose_axes(x, (0, 3, 1, 2))
        planes = _add_node("BatchNormalization", planes, *weights, epsilon=BATCH_NORM_EPSILON)
        return self.transpose_axes(planes, (0, 2, 3, 1))

    def apply_layer_norm(self, x: Traced, norm: LayerNorm) -> Traced:
        return _add_node("LayerNormalization", x, norm.scale, norm.offset, epsilon=norm.epsilon)

    def apply_linear(
        self, x: Traced, kernel: Weights, bias: Weights, norm: LayerNorm | None = None
    ) -> Traced:
        if norm:
            kernel, bias = kernel * norm.scale, bias + kernel @ norm.offset
            x = _add_node("LayerNormalization", x, np.ones_like(norm.scale), epsilon=norm.epsilon)
        if self.is_quantized:
            return _multiply_quantized(x, kernel) + bias
        return _add_node("MatMul", x, kernel.T, shape=(*x.shape[:-1], len(kernel))) + bias

    def apply_layer_scale(self, x: Traced, scale: Weights) -> Traced:
        return x * scale

    def apply_activation(self, x: Traced, name: Activation) -> Traced:
        match name:
            case "gelu":
                return x * (_add_node("Erf", x / 2**0.5) + 1) * 0.5
            case "silu":
                return x * _add_node("Sigmoid", x)
            case _:
                return _add_node(name.capitalize(), x)

    def apply_max_pooling(self, x: Traced, size: int, stride: int, padding: int = 0) -> Traced:
        return self._slide_window("MaxPool", x, x.shape[-1], size, stride, padding)

    def apply_average_pooling(self, x: Traced, size: int) -> Traced:
        return self._slide_window("AveragePool", x, x.shape[-1], size, size, 0)

    def embed_tokens(self, patches: Traced, class_token: Weights, positions: Weights) -> Traced:
        padded = _add_node("Pad", patches, [0, 1, 0, 0, 0, 0], shape=(1, *positions.shape))
        return padded + np.vstack([positions[:1] + class_token[0], positions[1:]])

    def compute_mean(self, x: Traced, axes: tuple[int, ...], keepdims: bool = False) -> Traced:
        shape = x.example.mean(axes, keepdims=keepdims).shape
        return _add_node("ReduceMean", x, axes, shape=shape, keepdims=keepdims)

    def concatenate_channels(self, tensors: Sequence[Traced]) -> Traced:
        return np.concatenate(tensors, axis=-1)

    def reshape_samples(self, x: Traced, shape: tuple[int, ...]) -> Traced:
        return x.reshape(0, *shape)

    def transpose_axes(self, x: Traced, axes: tuple[int, ...]) -> Traced:
        return _add_node("Transpose", x, shape=x.example.transpose(axes).shape, perm=axes)

    def _slide_window(
        self,
        op_type: str,
        x: Traced,
        channel_count: int,
        size: int,
        stride: int,
        padding: int,
        *weights: Weights,
        **attributes: Any,
    ) -> Traced:
        """These operators are channels-first. ONNX Runtime cancels adjacent transpositions."""
        sides = ((side + 2 * padding - size) // stride + 1 for side in x.shape[1:3])
        attributes |= {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [padding] * 4}
        planes = self.transpose_axes(x, (0, 3, 1, 2))
        planes = _add_node(
            op_type, planes, *weights, shape=(1, channel_count, *sides), **attributes
        )
        return self.transpose_axes(planes, (0, 2, 3, 1))


def _multiply_quantized(x: Traced, kernel: Weights) -> Traced:
    """Return about `x @ kernel.T`, with one scale for `x` and one for each output channel.

    As in SmoothQuant (Xiao et al. 2023), input channels are first rescaled to share their range
    between `x` and `kernel`. Only the weights decide the factors, so no calibration data is needed.
    """
    input_ranges = _compute_ranges(kernel / _compute_ranges(kernel, axis=1), axis=0)
    factors = np.sqrt(np.maximum(input_ranges, _MIN_RELATIVE_RANGE * input_ranges.mean()))
    x, kernel = x * factors.ravel(), kernel / factors
    weight_scales = _compute_ranges(kernel, axis=1) / _MAX_QUANTIZED_WEIGHT
    weights = np.rint(kernel / weight_scales).astype(np.int8)

    builder = x.builder
    levels, scale, zero_point = outputs = list(map(builder.create_name, ["x", "scale", "zero"]))
    builder.add_named_node("DynamicQuantizeLinear", [x.name], outputs)
    product = builder.add_node("MatMulInteger", levels, weights.T, zero_point)
    product = builder.add_node("Cast", product, to=TensorProto.FLOAT)
    product = builder.add_node(
        "Mul", product, builder.add_node("Mul", scale, weight_scales.ravel())
    )
    return Tracer(builder, product, np.zeros((*x.shape[:-1], len(kernel)), np.float32))


def _compute_ranges(matrix: Weights, axis: int) -> Weights:
    """The largest magnitude along `axis`, which is positive even for pruned channels."""
    return np.abs(matrix).max(axis, keepdims=True, initial=1e-20)


def _add_node(
    op_type: str, x: Traced, *constants: Any, shape: Sequence[int] = (), **attributes: Any
) -> Traced:
    """The output's `shape` defaults to that of `x`."""
    name = x.builder.add_node(op_type, x.name, *constants, **attributes)
    return Tracer(x.builder, name, np.zeros(shape or x.shape, np.float32))
