"""Layers that take their weights from a PyTorch checkpoint, by tensor name."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paleoml.learn.deep.architectures.layers import Activation, LayerNorm, Layers, Weights


@dataclass(frozen=True)
class Checkpoint:
    """Each `apply_*` method applies the PyTorch module `name` to the channels-last tensor `x`.

    Kernel sizes and channel counts are the shapes of the module's tensors.
    """

    config: dict[str, Any]
    tensors: dict[str, Weights]
    layers: Layers

    def get_tensor(self, name: str) -> Weights:
        if name not in self.tensors:
            raise ValueError(f"model.safetensors has no tensor '{name}'")
        return self.tensors[name].astype(np.float32, copy=False)

    def get_weights(self, name: str) -> tuple[Weights, Weights]:
        return self.get_tensor(f"{name}.weight"), self.get_tensor(f"{name}.bias")

    def get_layer_norm(self, name: str) -> LayerNorm:
        return LayerNorm(*self.get_weights(name), self.config["layer_norm_eps"])

    def apply_convolution(self, name: str, x: Any, stride: int = 1, *, padded: bool = True) -> Any:
        kernel = self.get_tensor(f"{name}.weight")
        bias = self.get_tensor(f"{name}.bias") if f"{name}.bias" in self.tensors else None
        padding = kernel.shape[-1] // 2 if padded else 0
        return self.layers.apply_convolution(x, kernel, bias, stride, padding)

    def apply_batch_norm(self, name: str, x: Any, activation: Activation | None = None) -> Any:
        statistics = (self.get_tensor(f"{name}.running_{suffix}") for suffix in ("mean", "var"))
        x = self.layers.apply_batch_norm(x, [*self.get_weights(name), *statistics])
        return self.layers.apply_activation(x, activation) if activation else x
