"""DenseNet201 (Huang et al. 2017) with timm's tensor names."""

from typing import Any

from paleoml.learn.deep.architectures.checkpoint import Checkpoint

_LAYER_COUNTS = (6, 12, 48, 32)


def apply_densenet201(checkpoint: Checkpoint, x: Any) -> Any:
    def apply_preactivated_convolution(name: str, suffix: str, x: Any) -> Any:
        x = checkpoint.apply_batch_norm(f"features.{name}.norm{suffix}", x, "relu")
        return checkpoint.apply_convolution(f"features.{name}.conv{suffix}", x)

    x = checkpoint.apply_convolution("features.conv0", x, stride=2)
    x = checkpoint.apply_batch_norm("features.norm0", x, "relu")
    x = checkpoint.layers.apply_max_pooling(x, 3, stride=2, padding=1)
    for block, layer_count in enumerate(_LAYER_COUNTS, start=1):
        for layer in range(1, layer_count + 1):
            name = f"denseblock{block}.denselayer{layer}"
            bottleneck = apply_preactivated_convolution(name, "1", x)
            new_features = apply_preactivated_convolution(name, "2", bottleneck)
            x = checkpoint.layers.concatenate_channels([x, new_features])
        if block < len(_LAYER_COUNTS):
            x = apply_preactivated_convolution(f"transition{block}", "", x)
            x = checkpoint.layers.apply_average_pooling(x, 2)
    return checkpoint.apply_batch_norm("features.norm5", x, "relu")
