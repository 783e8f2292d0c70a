"""The operations from which the backbones are built."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from numpy.typing import NDArray

type Weights = NDArray[Any]
type Activation = Literal["gelu", "relu", "sigmoid", "silu", "softmax"]

BATCH_NORM_EPSILON = 1e-5


class LayerNorm(NamedTuple):
    scale: Weights
    offset: Weights
    epsilon: float


class Layers(Protocol):
    """Tensors are batches in channels-last order, and support `shape`, slicing and arithmetic.

    Kernels are in PyTorch's layout, with the output channels first. Padding is symmetric.
    """

    def apply_convolution(
        self, x: Any, kernel: Weights, bias: Weights | None, stride: int = 1, padding: int = 0
    ) -> Any:
        """A `kernel` with one input channel is depthwise."""

    def apply_batch_norm(self, x: Any, weights: Sequence[Weights]) -> Any:
        """`weights` are the scale, the offset, the mean and the variance."""

    def apply_layer_norm(self, x: Any, norm: LayerNorm) -> Any: ...

    def apply_linear(
        self, x: Any, kernel: Weights, bias: Weights, norm: LayerNorm | None = None
    ) -> Any:
        """`norm` is applied first."""

    def apply_layer_scale(self, x: Any, scale: Weights) -> Any: ...

    def apply_activation(self, x: Any, name: Activation) -> Any: ...

    def apply_max_pooling(self, x: Any, size: int, stride: int, padding: int = 0) -> Any:
        """With `padding`, `x` must be non-negative."""

    def apply_average_pooling(self, x: Any, size: int) -> Any: ...

    def embed_tokens(self, patches: Any, class_token: Weights, positions: Weights) -> Any:
        """Prepend `class_token` to `patches`, and add the position embeddings."""

    def compute_mean(self, x: Any, axes: tuple[int, ...], keepdims: bool = False) -> Any: ...

    def concatenate_channels(self, tensors: Sequence[Any]) -> Any: ...

    def reshape_samples(self, x: Any, shape: tuple[int, ...]) -> Any:
        """`shape` omits the batch axis."""

    def transpose_axes(self, x: Any, axes: tuple[int, ...]) -> Any: ...
