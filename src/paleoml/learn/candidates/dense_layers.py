"""A trained stack of dense layers, evaluated in double precision in NumPy and in ONNX alike."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.utils.arrays import FloatArray


class DenseLayers(NamedTuple):
    layers: Sequence[tuple[FloatArray, FloatArray]]
    """Each layer's kernel and bias. The last outputs logits."""
    activation: Literal["relu", "swish"] = "relu"

    def predict_proba(self, x: FloatArray) -> FloatArray:
        *hidden_layers, (output_kernel, output_bias) = self.layers
        for kernel, bias in hidden_layers:
            x = x @ kernel + bias
            x = np.maximum(x, 0) if self.activation == "relu" else x * expit(x)
        return softmax(x @ output_kernel + output_bias, axis=1)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        *hidden_layers, output_layer = self.layers
        for layer in hidden_layers:
            x = graph.add_affine(x, *layer)
            if self.activation == "relu":
                x = graph.add_op("Max", x, 0.0)
            else:
                x = graph.add_op("Mul", x, graph.add_op("Sigmoid", x))
        return graph.add_op("Softmax", graph.add_affine(x, *output_layer))
