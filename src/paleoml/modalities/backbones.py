"""Locate and run pretrained backbones as ONNX files. `learn.deep` exports them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paleoml.execution.cache import get_cache_directory, hash_parts
from paleoml.execution.parallel import get_thread_count
from paleoml.utils.files import hash_file, hash_source_code
from paleoml.utils.libraries import list_pinned_requirements


class Backbone(NamedTuple):
    source: str
    """A Hugging Face Hub repository, or the name of a model in `keras.applications`."""
    revision: str
    """The repository's commit hash. Empty for a Keras model, whose checksum Keras pins."""
    download_megabytes: int
    embedding_size: int
    patch_size: int = 0
    """For a vision transformer, the image height and width must be multiples of this."""
    quantized_from: str = ""
    """The backbone whose weights it has, if its linear layers multiply 8-bit integers."""


_DINOV2 = Backbone("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", 88, 768, 14)
BACKBONES = {
    "dinov2": _DINOV2,
    "dinov2_int8": _DINOV2._replace(quantized_from="dinov2"),
    "dinov2_base": Backbone(
        "facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", 346, 1536, 14
    ),
    "resnet50": Backbone(
        "timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef", 102, 2048
    ),
    "vgg16": Backbone("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", 553, 512),
    "vgg19": Backbone("timm/vgg19.tv_in1k", "6ee3e2c532177d3b28c99c0eb12b069f160879c7", 575, 512),
    "densenet201": Backbone(
        "timm/densenet201.tv_in1k", "8d2e0f14ef7363343a1a15d6535db01e161ab3a9", 81, 1920
    ),
    "efficientnet_b0": Backbone(
        "timm/efficientnet_b0.ra_in1k", "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a", 21, 1280
    ),
    "efficientnet_b7": Backbone("EfficientNetB7", "", 258, 2560),
}
DEFAULT_BACKBONE = "dinov2"
"""For a modality that recommends a backbone, unless the setting `backbones` is given."""
CONCATENATION_SEPARATOR = "+"
"""The feature set `resnet50+vgg16` is the concatenation of those backbones' embeddings."""
INPUT_SUFFIX = "-input"
"""The feature set `resnet50-input` is the image itself, for a member that holds that backbone."""
TILES_SUFFIX = "-tiles"
"""The feature set `resnet50-tiles` holds that backbone's embeddings of a large image's tiles."""
_EXPORT_CODE = (
    "modalities/backbones.py",
    "learn/deep/architectures",
    "learn/deep/backbone_export.py",
    "learn/deep/keras_export.py",
    "utils/onnx_builder.py",
    "utils/onnx_tracing.py",
)
_EXPORT_LIBRARIES = ("cv2", "keras", "numpy", "onnx", "tensorflow", "tf2onnx")


class BackboneVariant(NamedTuple):
    """A backbone exported for one input `shape`: (height, width)."""

    name: str
    shape: tuple[int, int]
    outputs_feature_maps: bool = False
    """Whether the output is the last feature maps instead of their pooled embedding."""

    def get_path(self, directory: Path | None = None) -> Path:
        """The default directory is in the cache, keyed by weights, export code and libraries."""
        size = "x".join(map(str, dict.fromkeys(self.shape)))
        filename = f"{'maps' if self.outputs_feature_maps else 'backbone'}-{self.name}-{size}.onnx"
        if directory:
            return directory / filename
        key = hash_parts(compute_weights_key(self.name), _compute_exporter_key())
        return get_cache_directory() / "backbones" / key[:16] / filename


@dataclass(frozen=True)
class BackboneProvider:
    """Runs backbones on square images. Their files are in `directory`, or else in the cache."""

    image_size: int
    directory: Path | None = None
    transformer_image_size: int | None = None

    def get_image_size(self, name: str) -> int:
        return (BACKBONES[name].patch_size and self.transformer_image_size) or self.image_size

    def get_variant(self, name: str) -> BackboneVariant:
        shape = self.get_image_size(name), self.get_image_size(name)
        return BackboneVariant(name, shape)

    def get_path(self, name: str) -> Path:
        return self.get_variant(name).get_path(self.directory)

    def compute_embeddings(self, name: str, images: NDArray[Any]) -> NDArray[np.float32]:
        return compute_embeddings(self.get_path(name), images)


def list_backbones(feature_set_names: Iterable[str]) -> list[str]:
    """Return the distinct backbones whose embeddings the feature sets hold, in order."""
    parts = (part for name in feature_set_names for part in name.split(CONCATENATION_SEPARATOR))
    names = dict.fromkeys(part.removesuffix(TILES_SUFFIX) for part in parts)
    return [name for name in names if name in BACKBONES]


def find_local_weights(name: str) -> Path | None:
    root, name = os.environ.get("PALEOML_WEIGHTS"), BACKBONES[name].quantized_from or name
    return Path(root, name) if root and Path(root, name).is_dir() else None


def hash_file_cached(file: Path) -> str:
    return _hash_file_version(file, file.stat().st_mtime_ns)


def compute_embeddings(file: Path, images: NDArray[Any]) -> NDArray[np.float32]:
    """`images` is RGB in [0, 255], shaped (images, height, width, 3). The model normalizes it."""
    session = _load_session(file, file.stat().st_mtime_ns, get_thread_count())
    return session.run(None, {session.get_inputs()[0].name: images.astype(np.float32)})[0]


def compute_weights_key(name: str) -> str:
    if directory := find_local_weights(name):
        files = sorted(path.name for path in directory.iterdir() if path.is_file())
        return hash_parts(*(f"{file} {hash_file_cached(directory / file)}" for file in files))
    return f"{BACKBONES[name].source} {BACKBONES[name].revision}"


def _compute_exporter_key() -> str:
    return hash_parts(
        hash_source_code(*_EXPORT_CODE), *list_pinned_requirements(*_EXPORT_LIBRARIES)
    )


@lru_cache
def _hash_file_version(file: Path, mtime_ns: int) -> str:
    return hash_file(file)


@lru_cache(maxsize=4)
def _load_session(file: Path, mtime_ns: int, thread_count: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    return onnxruntime.InferenceSession(file.read_bytes(), options)
