"""Build a backbone, with its input scaling, from a directory of a Hub repository's files."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from paleoml.learn.deep.architectures.checkpoint import Checkpoint
from paleoml.learn.deep.architectures.densenet import apply_densenet201
from paleoml.learn.deep.architectures.dinov2 import apply_dinov2
from paleoml.learn.deep.architectures.efficientnet import apply_efficientnet_b0
from paleoml.learn.deep.architectures.layers import Layers
from paleoml.learn.deep.architectures.resnet import apply_resnet50
from paleoml.learn.deep.architectures.vgg import apply_vgg

_DINOV2_BASE_HIDDEN_SIZE = 768
_ARCHITECTURES = {
    "dinov2": apply_dinov2,
    "dinov2_base": apply_dinov2,
    "resnet50": apply_resnet50,
    "vgg16": apply_vgg,
    "vgg19": apply_vgg,
    "densenet201": apply_densenet201,
    "efficientnet_b0": apply_efficientnet_b0,
}


def apply_pretrained(name: str, directory: Path, layers: Layers, images: Any) -> Any:
    """The last features of `images`, which are RGB levels, 0 to 255."""
    config = json.loads((directory / "config.json").read_bytes())
    # A deeper variant has all the tensors of a shallower one, so it would load without an error.
    if (architecture := _get_architecture(config)) != name:
        raise ValueError(f"config.json has the architecture {architecture!r}, not {name!r}")
    tensors = safetensors.numpy.load_file(directory / "model.safetensors")
    scaled_images = _rescale_images(directory, config, images)
    return _ARCHITECTURES[name](Checkpoint(config, tensors, layers), scaled_images)


def _get_architecture(config: dict[str, Any]) -> str | None:
    """Transformers gives every size of DINOv2 one `model_type`; `hidden_size` tells them apart."""
    architecture = config.get("architecture", config.get("model_type"))
    is_base = architecture == "dinov2" and config.get("hidden_size") == _DINOV2_BASE_HIDDEN_SIZE
    return "dinov2_base" if is_base else architecture


def _rescale_images(directory: Path, config: dict[str, Any], images: Any) -> Any:
    """(level × factor − mean) / std, with the values that timm or Transformers would use."""
    if "pretrained_cfg" in config:
        factor = 1 / 255
        mean, std = config["pretrained_cfg"]["mean"], config["pretrained_cfg"]["std"]
    else:
        processor = json.loads((directory / "preprocessor_config.json").read_bytes())
        rescales, normalizes = (processor.get(key, True) for key in ("do_rescale", "do_normalize"))
        factor = processor.get("rescale_factor", 1 / 255) if rescales else 1
        mean, std = (processor["image_mean"], processor["image_std"]) if normalizes else (0, 1)
    scale, offset = (np.divide(value, std, dtype=np.float32) for value in (factor, mean))
    return images * scale - offset
