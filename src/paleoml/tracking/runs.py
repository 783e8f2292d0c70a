"""Complete a training's run with its files and logged model, and register that model."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from paleoml.execution.cache import hash_parts
from paleoml.inference.bundle import Bundle
from paleoml.inference.card import CARD_FILENAME
from paleoml.inference.history import TrainingHistory
from paleoml.tracking.artifacts import stage_artifacts
from paleoml.tracking.backend import Backend, DatasetRecord, LoggedModel, Metric, get_timestamp
from paleoml.tracking.packaging import build_column_spec, save_model
from paleoml.tracking.registry import ModelVersion, Registry
from paleoml.tracking.run_lifecycle import ensure_experiment, get_source_tags
from paleoml.tracking.training_run import (
    build_card_parameters,
    build_provenance_tags,
    replay_training,
)


def log_study(
    backend: Backend, bundle: Bundle, history: TrainingHistory, artifact_paths: Sequence[Path]
) -> ModelVersion:
    """Log `artifact_paths` to the training's run. If the store has none, replay `history` first."""
    card, card_sha256 = bundle.card, bundle.card_sha256
    experiment_id = ensure_experiment(backend, card.name)
    tags = build_provenance_tags(
        card.data.sha256, card.data.synthetic, history.git_commit, history.git_dirty
    )
    run_id = _find_training_run(backend, experiment_id, card_sha256) or replay_training(
        backend, card, card_sha256, history.trials, tags
    )
    with stage_artifacts(backend.get_run(run_id).artifact_uri) as directory:
        for path in (bundle.directory / CARD_FILENAME, *artifact_paths):
            path.copy_into(directory)
    model = _log_model(backend, experiment_id, run_id, bundle, tags)
    return Registry(backend).register_version(card, model, run_id, card_sha256)


def _find_training_run(backend: Backend, experiment_id: str, card_sha256: str) -> str | None:
    """Equal trainings have equal cards, so prefer the newest run that has no model yet."""
    tags = {"card_sha256": card_sha256, "role": "model"}
    runs = backend.search_runs(experiment_id, "FINISHED", tags)
    return min(runs, key=lambda run: bool(run.model_ids)).id if runs else None


def _log_model(
    backend: Backend, experiment_id: str, run_id: str, bundle: Bundle, tags: Mapping[str, str]
) -> LoggedModel:
    card = bundle.card
    model = backend.create_logged_model(
        experiment_id,
        f"{card.name.replace('.', '_')}-{bundle.card_sha256[:8]}",  # MLflow rejects a dot
        run_id,
        {key: str(value) for key, value in build_card_parameters(card).items()},
        {**tags, **get_source_tags(), "card_sha256": bundle.card_sha256},
    )
    with stage_artifacts(model.artifact_uri) as directory:
        save_model(bundle.directory, directory)
    timestamp = get_timestamp()
    metrics = [Metric(key, value, timestamp) for key, value in card.collect_metrics().items()]
    backend.finalize_logged_model(model.id, run_id, _describe_dataset(bundle), metrics)
    return model


def _describe_dataset(bundle: Bundle) -> DatasetRecord:
    """The schema has the columns that the model reads, then the label and the group."""
    data, input_schema = bundle.card.data, bundle.modality.input_schema
    columns = {
        name: build_column_spec(
            "double" if name in input_schema.numeric_columns else "string", name, is_required
        )
        for name, is_required in input_schema.columns.items()
    }
    columns |= {
        name: build_column_spec("string", name) for name in (data.label, data.group) if name
    }
    schema = json.dumps({"mlflow_colspec": list(columns.values())})
    return DatasetRecord(
        # MLflow keeps the first schema of a name and digest, even an absent one.
        name=f"{bundle.card.name}-data-{hash_parts(schema)[:6]}",
        digest=data.sha256[:32],
        source_type="local",
        source=json.dumps({"uri": "dataset.json"}),
        schema=schema,
        profile=json.dumps({"num_rows": data.samples}),
    )
