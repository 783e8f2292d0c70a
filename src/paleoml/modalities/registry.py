"""The registered modalities."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from paleoml.exceptions import InputError
from paleoml.modalities.backbones import BackboneProvider
from paleoml.modalities.measurements import MEASUREMENTS, add_measurements
from paleoml.modalities.protocols import BackboneInput, Modality, ModalitySpec
from paleoml.utils.formatting import format_list

MODALITIES = {
    "table": "paleoml.modalities.table.modality",
    "scan": "paleoml.modalities.scan.modality",
    "silhouette": "paleoml.modalities.silhouette.modality",
    "photo": "paleoml.modalities.photo.modality",
    "landmarks": "paleoml.modalities.landmarks.modality",
}
"""The module that defines each `SPEC`. It is imported on first use, with its libraries."""


def get_modality_spec(name: str) -> ModalitySpec[Any]:
    if name not in MODALITIES:
        raise InputError(f"kind must be one of {format_list(MODALITIES)}, got {name!r}.")
    return import_module(MODALITIES[name]).SPEC


def load_modality(
    name: str, state: BaseModel | Mapping[str, Any], backbone_directory: Path | None = None
) -> Modality:
    """Build a modality from its state. Backbones come from `backbone_directory`, or the cache."""
    spec = get_modality_spec(name)
    table_state = None
    if isinstance(state, Mapping):
        state = dict(state)
        table_state = state.pop(MEASUREMENTS, None)
    modality = spec.build_modality(
        spec.state_type.model_validate(state), create_backbone_provider(spec, backbone_directory)
    )
    if table_state is None:
        return modality
    return add_measurements(modality, load_modality("table", table_state))


def dump_state(modality: Modality) -> dict[str, Any]:
    """Return the `state` that `load_modality` takes, as JSON values."""
    state = modality.state.model_dump(mode="json")
    if modality.measurements:
        state[MEASUREMENTS] = dump_state(modality.measurements)
    return state


def create_backbone_provider(
    spec: ModalitySpec[Any], directory: Path | None = None
) -> BackboneProvider:
    backbone_input = spec.backbone or BackboneInput(image_size=0)
    return BackboneProvider(
        backbone_input.image_size,
        directory,
        backbone_input.transformer_image_size,
    )
