"""Resolve `train.refit` to the recipes of a stored model."""

import logging
from pathlib import Path

from paleoml.config.settings import Params, TrainSettings
from paleoml.datasets.dataset import Dataset
from paleoml.exceptions import SettingsError
from paleoml.inference.card import CARD_FILENAME, ModelCard
from paleoml.modalities.registry import load_modality
from paleoml.tracking.lookup import find_registered_bundle
from paleoml.tracking.references import Reference

log = logging.getLogger(__name__)

_INHERITED_SETTINGS = ("metric", "confidence", "max_members")


def resolve_refit(settings: TrainSettings, dataset: Dataset) -> TrainSettings:
    """Return settings whose trials are the members of the model `refit`, if that is set."""
    if not settings.refit:
        return settings
    reference, card = _load_card(settings.refit)
    if card.kind != dataset.modality_name:
        raise SettingsError(
            f"train.refit: {reference} has kind {card.kind!r}, but the data has kind "
            f"{dataset.modality_name!r}."
        )
    _warn_of_different_inputs(reference, card, dataset)
    log.info("Refitting the members of %s, without a search.", reference)
    inherited = {
        name: getattr(card.training, name)
        for name in _INHERITED_SETTINGS
        if name not in settings.model_fields_set
    }
    settings = Params.load().add_estimator_definitions(settings, card.name)
    return settings.model_copy(
        update=inherited | {"refit": reference, "backbones": card.training.backbones}
    ).with_recipes([member.recipe.model_dump() for member in card.members])


def _load_card(model: str) -> tuple[str, ModelCard]:
    """Return `model` with any alias replaced by its version, and its card."""
    if Path(model, CARD_FILENAME).is_file():
        return model, ModelCard.load(Path(model))
    bundle = find_registered_bundle(model)
    reference = f"{Reference.parse(model).name}/{bundle.version_number}"
    return reference, ModelCard.load(bundle.directory)


def _warn_of_different_inputs(reference: str, card: ModelCard, dataset: Dataset) -> None:
    previous_inputs = load_modality(card.kind, card.inputs).input_schema.description
    if previous_inputs != (inputs := dataset.modality.input_schema.description):
        log.warning(
            "%s learned from %s, but the refit learns from %s. To keep the inputs, pass the same "
            "`features` and `derived`.",
            reference,
            previous_inputs,
            inputs,
        )
