"""Compare a registered version with production, on the version's own held-out groups."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from paleoml.config.settings import Params, TrainSettings
from paleoml.datasets.dataset import Dataset
from paleoml.datasets.sample_tables import check_table_readable
from paleoml.exceptions import InputError
from paleoml.inference.card import ModelCard
from paleoml.inference.comparison import Comparison
from paleoml.inference.history import TrainingHistory
from paleoml.learn.training.metrics import compare_predictions
from paleoml.pipeline.outputs import load_json
from paleoml.tabular.raw_table import normalize_name_key
from paleoml.tracking.registry import ModelVersion, Registry
from paleoml.utils.arrays import IntArray
from paleoml.utils.formatting import format_list

log = logging.getLogger(__name__)


def compare_versions(
    registry: Registry,
    version: ModelVersion,
    production: ModelVersion,
    candidates: Sequence[Any] = (),
) -> Comparison:
    """Use the metric of `version`. Raise `PaleomlError` if the two cannot be compared.

    `candidates` define the user's estimators that a refit of `production` needs.
    """
    card, production_card = (
        ModelCard.load(registry.fetch_bundle(v)) for v in (version, production)
    )
    class_keys = set(map(normalize_name_key, card.classes))
    if missing_classes := [
        name for name in production_card.classes if normalize_name_key(name) not in class_keys
    ]:
        message = "%s does not know these classes of %s: %s."
        log.warning(message, version, production, format_list(missing_classes))
    if production_card.kind != card.kind:
        raise InputError(f"its kind is {production_card.kind!r}, not {card.kind!r}.")

    dataset = load_json(Dataset, registry.fetch_run_artifact(version, "dataset.json"))
    history = load_history(registry, version)
    is_refitted = (
        production_card.data.sha256 != card.data.sha256
        or production_card.data.folds_sha256 != card.data.folds_sha256
    )
    if is_refitted:
        log.info("The data or folds differ, so the recipe of %s is refitted on them.", production)
        production_predicted, groups = _refit_recipe(production_card, dataset, history, candidates)
    else:
        production_predicted = np.array(load_history(registry, production).predicted)
        groups = _restore_groups(dataset, card)
    comparison = compare_predictions(
        card.metric, dataset.labels, np.array(history.predicted), production_predicted, groups
    )
    return comparison.model_copy(update={"is_refitted": is_refitted})


def load_history(registry: Registry, version: ModelVersion) -> TrainingHistory:
    return load_json(TrainingHistory, registry.fetch_run_artifact(version, "history.json"))


def _refit_recipe(
    card: ModelCard, dataset: Dataset, history: TrainingHistory, candidates: Sequence[Any]
) -> tuple[IntArray, IntArray]:
    """Return the held-out predictions of the recipe of `card` on `dataset`, and the groups."""
    from paleoml.execution.parallel import use_workers
    from paleoml.learn.candidates import check_definition
    from paleoml.learn.training.baselines import predict_members

    params = Params.load()
    definitions = TrainSettings.parse({"candidates": candidates}).definitions
    settings = params.add_estimator_definitions(
        card.training.with_definitions(definitions), card.name
    )
    for member in card.members:
        check_definition(member.recipe, settings)
    with use_workers(params.workers):
        dataset = dataset.with_state(card.inputs)
        check_table_readable(dataset.modality, dataset.sample_table)
        folds = np.array(history.folds)
        probabilities = predict_members(card.members, dataset, folds, settings)
    return probabilities.argmax(axis=1), dataset.groups


def _restore_groups(dataset: Dataset, card: ModelCard) -> IntArray:
    """Return the training's groups. Sample files are read only if duplicates joined some groups."""
    indices: dict[str | int, int] = {}
    names = (name or index for index, name in enumerate(dataset.group_names))
    groups = np.array([indices.setdefault(name, len(indices)) for name in names])
    if len(indices) == card.data.groups:
        return groups
    check_table_readable(dataset.modality, dataset.sample_table)
    return dataset.groups
