"""Route each key of the flat `validate` section to the modalities that declare it."""

from typing import Any

from paleoml.config.settings import Settings, ValidateSettings
from paleoml.modalities.protocols import ModalitySpec
from paleoml.modalities.registry import MODALITIES, get_modality_spec

_ERROR_PREFIX = "validate."


def resolve_validation_settings(spec: ModalitySpec[Any], settings: ValidateSettings) -> Settings:
    """Return the modality's own settings. The section is shared, so other keys are skipped."""
    declared_keys = spec.validation_settings_type.model_fields
    values = {k: value for k, value in (settings.model_extra or {}).items() if k in declared_keys}
    return spec.validation_settings_type.parse(values, _ERROR_PREFIX)


def check_validation_settings(settings: ValidateSettings) -> None:
    """Raise `SettingsError` for an invalid value, or for a key that no modality declares."""
    remaining_values = dict(settings.model_extra or {})
    for name in MODALITIES:
        if remaining_values:  # importing a modality is slow
            for key, _ in resolve_validation_settings(get_modality_spec(name), settings):
                remaining_values.pop(key, None)
    Settings.parse(remaining_values, _ERROR_PREFIX)
