"""VGG16 and VGG19 (Simonyan and Zisserman 2015) with timm's tensor names."""

from typing import Any

from paleoml.learn.deep.architectures.checkpoint import Checkpoint

_CONVOLUTION_COUNTS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}


def apply_vgg(checkpoint: Checkpoint, x: Any) -> Any:
    module_index = 0  # ReLU and pooling modules have indices too
    for convolution_count in _CONVOLUTION_COUNTS[checkpoint.config["architecture"]]:
        for _ in range(convolution_count):
            x = checkpoint.apply_convolution(f"features.{module_index}", x)
            x = checkpoint.layers.apply_activation(x, "relu")
            module_index += 2
        x = checkpoint.layers.apply_max_pooling(x, 2, stride=2)
        module_index += 1
    return x
