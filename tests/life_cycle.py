"""`check_life_cycle`: the contract that takes a candidate from its search to the server."""

import json
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from paleoml.commands.model_loading import load_model
from paleoml.config.settings import Params
from paleoml.datasets.sample_tables import load_sample_table
from paleoml.execution.parallel import use_workers
from paleoml.inference.bundle import Bundle
from paleoml.inference.history import TrainingHistory
from paleoml.pipeline.outputs import StudyPaths, load_json
from paleoml.pipeline.prepare import read_dataset
from paleoml.pipeline.train import train_into_staging
from paleoml.server.app import create_app
from paleoml.server.model_pool import ModelPool
from paleoml.tabular.raw_table import RawTable
from paleoml.tracking import store
from paleoml.tracking.runs import log_study


def check_life_cycle(data, candidate, **settings):
    """Assert that `candidate` is tuned, in MLflow, registered, exported with parity, and served.

    `data` is a table's path or a directory, and `settings` are keywords of `paleoml.train`. The
    study is named after the candidate, so several can share one workspace and its MLflow store.
    Validation and the report are skipped. Returns the registered `Bundle` and its history.
    """
    settings = {"trials": 2, "folds": 2, "candidates": [candidate]} | settings
    study, paths = Params().create_study(candidate, **settings), StudyPaths.for_study(candidate)
    with use_workers(1):
        dataset = read_dataset(study.prepare, Path(data))
        card = train_into_staging(study, dataset, [], paths)
    history = load_json(TrainingHistory, paths.history)

    assert [trial.number for trial in history.trials if trial.failed] == [], card.findings
    assert len({json.dumps(trial.recipe.parameters) for trial in history.trials}) > 1
    assert {member.recipe.candidate for member in card.members} == {candidate}
    assert history.export_difference <= 1e-4

    with store.connect() as backend:
        version = log_study(backend, Bundle(paths.bundle), history, [paths.history])
        experiment_id = backend.client.get_experiment_by_name(candidate).experiment_id
        trial_runs = backend.client.search_runs([experiment_id], "tags.role = 'trial'")
    assert [run.data.params["candidate"] for run in trial_runs] == [candidate] * study.train.trials

    bundle = load_model(f"{candidate}@candidate")
    assert bundle.card == card
    _check_served_prediction(str(version), bundle)
    return bundle, history


def _check_served_prediction(model, bundle):
    row = bundle.modality.input_schema.example_row
    with TestClient(create_app(ModelPool([model])), "http://127.0.0.1") as client:
        response = client.post(f"/models/{bundle.card.name}/predict", json={"rows": [row]})
    (prediction,) = response.json()["predictions"]
    table = load_sample_table(bundle.modality.spec, RawTable.from_frame(pd.DataFrame([row])))
    (probabilities,) = bundle.predict_proba(bundle.modality.read_samples(table))
    assert prediction["prediction"] == bundle.card.classes[probabilities.argmax()]
    assert prediction["probability"] == pytest.approx(probabilities.max(), abs=1e-4)
