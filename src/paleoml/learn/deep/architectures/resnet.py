"""ResNet50 (He et al. 2016) with timm's tensor names, and the stride on the 3 × 3 convolution."""

from typing import Any

from paleoml.learn.deep.architectures.checkpoint import Checkpoint

_BLOCK_COUNTS = (3, 4, 6, 3)


def apply_resnet50(checkpoint: Checkpoint, x: Any) -> Any:
    x = checkpoint.apply_convolution("conv1", x, stride=2)
    x = checkpoint.apply_batch_norm("bn1", x, "relu")
    x = checkpoint.layers.apply_max_pooling(x, 3, stride=2, padding=1)
    for stage, block_count in enumerate(_BLOCK_COUNTS, start=1):
        for block in range(block_count):
            name, shortcut = f"layer{stage}.{block}", x
            stride = 2 if block == 0 and stage > 1 else 1
            if block == 0:
                shortcut = checkpoint.apply_convolution(f"{name}.downsample.0", x, stride)
                shortcut = checkpoint.apply_batch_norm(f"{name}.downsample.1", shortcut)
            x = checkpoint.apply_convolution(f"{name}.conv1", x)
            x = checkpoint.apply_batch_norm(f"{name}.bn1", x, "relu")
            x = checkpoint.apply_convolution(f"{name}.conv2", x, stride)
            x = checkpoint.apply_batch_norm(f"{name}.bn2", x, "relu")
            x = checkpoint.apply_convolution(f"{name}.conv3", x)
            x = checkpoint.apply_batch_norm(f"{name}.bn3", x)
            x = checkpoint.layers.apply_activation(shortcut + x, "relu")
    return x
