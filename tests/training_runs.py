"""Run the `train` stage of a synthetic study `m`, without validation, and read its runs."""

import json
from pathlib import Path

from mlflow import MlflowClient

from paleoml.data.findings import Finding
from paleoml.datasets.dataset import Dataset
from paleoml.pipeline.outputs import StudyPaths, save_json
from paleoml.pipeline.stages import run_stage
from paleoml.tracking import location, store
from tests.tables import build_table_dataset, generate_blobs

DATA = generate_blobs(noise_scale=0.5)


def prepare_study(name="m", workers=1, **settings):
    """Write the inputs of the `train` stage. The default candidate is `discriminant`."""
    study = {"train": {"candidates": ["discriminant"]} | settings}
    Path("params.yaml").write_text(json.dumps({"workers": workers, "studies": {name: study}}))
    paths = StudyPaths.for_study(name)
    save_json(build_table_dataset(DATA), Dataset, paths.dataset)
    save_json([], list[Finding], paths.validation)


def train_study(name="m", **settings):
    prepare_study(name, **settings)
    return run_stage("train", name)


def create_empty_store():
    with store.connect():
        pass


def create_client():
    return MlflowClient(*[location.get_tracking_uri()] * 2)


def list_runs(role, name="m"):
    """Return the study's runs with this `role` tag, ordered by name."""
    client = create_client()
    experiment = client.get_experiment_by_name(name)
    runs = (
        client.search_runs([experiment.experiment_id], f"tags.role = '{role}'")
        if experiment
        else []
    )
    return sorted(runs, key=lambda run: run.info.run_name)
