"""A logged model's ONNX flavor, which it has beside the pyfunc flavor."""

import logging
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx.external_data_helper import set_external_data

from paleoml.exceptions import BundleError
from paleoml.inference.bundle import Bundle
from paleoml.inference.onnx_model import build_onnx_model
from paleoml.tracking.references import BUNDLE_ARTIFACT_PATH

log = logging.getLogger(__name__)

_ONNX_FILENAME = "model.onnx"
_MIN_SHARED_FILE_BYTES = 2**23
_MIN_SHARED_TENSOR_BYTES = 1024
"""Shape inference needs the values of small tensors, and cannot read external data."""


def write_onnx_flavor(model_directory: Path, bundle: Bundle) -> dict[str, object]:
    """Write `model.onnx`, and return the entries to add to the manifest's `flavors`."""
    try:
        onnx_model = build_onnx_model(bundle)
    except BundleError as error:  # too large for one file
        log.warning("The logged model has no ONNX flavor. %s", error)
        return {}
    for path in (model_directory / BUNDLE_ARTIFACT_PATH).glob("*.onnx"):
        if path.stat().st_size >= _MIN_SHARED_FILE_BYTES:
            share_weights(onnx_model, model_directory, path)
    (model_directory / _ONNX_FILENAME).write_bytes(onnx_model.SerializeToString())
    flavor = {
        "onnx_version": onnx.__version__,
        "data": _ONNX_FILENAME,
        "providers": ["CPUExecutionProvider"],
    }
    return {"onnx": flavor}


def share_weights(onnx_model: onnx.ModelProto, model_directory: Path, source_path: Path) -> None:
    """Replace each weight that the ONNX file `source_path` holds too by a reference to its bytes.

    This keeps a backbone from being stored twice. `source_path` is within `model_directory`.
    """
    offsets = dict(_locate_weights(source_path.read_bytes()))
    location = source_path.relative_to(model_directory).as_posix()
    for tensor in onnx_model.graph.initializer:
        if (weights := tensor.raw_data) in offsets:
            set_external_data(tensor, location, offsets[weights], len(weights))
            tensor.ClearField("raw_data")


def _locate_weights(content: bytes) -> Iterator[tuple[bytes, int]]:
    offset = 0
    for tensor in onnx.load_from_string(content).graph.initializer:
        if len(weights := tensor.raw_data) >= _MIN_SHARED_TENSOR_BYTES:
            offset = content.index(weights, offset)
            yield weights, offset
