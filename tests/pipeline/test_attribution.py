"""A changed `citation` or `licence` reaches the card, the report and the registry without a fit."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

import paleoml
from paleoml.commands.model_loading import load_model
from paleoml.inference.card import ModelCard
from paleoml.pipeline import train
from paleoml.pipeline.stages import run_stage
from tests.tables import generate_blobs
from tests.training_runs import create_empty_store

BUNDLE = Path("artifacts/m/bundle")
HISTORY = Path("artifacts/m/history.json")
CITATION = {"citation": "A. Author 2020"}


class TrainingStartedError(Exception):
    pass


def run_through_train(prepare=None, validate=None, train=None):
    study = {
        "prepare": {"data": "blobs.csv"} | (prepare or {}),
        "validate": validate or {},
        "train": {"trials": 1} | (train or {}),
    }
    Path("params.yaml").write_text(json.dumps({"workers": 1, "studies": {"m": study}}))
    HISTORY.unlink(missing_ok=True)  # as DVC does
    for stage in ("prepare", "validate", "train"):
        run_stage(stage, "m")


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained")
    with chdir(directory):
        generate_blobs(noise_scale=0.4).to_csv("blobs.csv", index=False)
        create_empty_store()
        run_through_train()
    return directory


@pytest.fixture(autouse=True)
def forbid_training(trained_directory, monkeypatch):
    """Copy the trained workspace. Any further training raises TrainingStartedError."""

    def raise_error(*_):
        raise TrainingStartedError

    shutil.copytree(trained_directory, ".", dirs_exist_ok=True)
    monkeypatch.setattr(train, "train_into_staging", raise_error)


def test_changed_attribution_is_published_without_training():
    previous_card, previous_history = ModelCard.load(BUNDLE), json.loads(HISTORY.read_bytes())
    (BUNDLE / "notes.txt").write_text("mine")
    run_through_train(CITATION)
    run_through_train(CITATION | {"licence": "CC0"})
    for stage in ("register", "report"):
        run_stage(stage, "m")

    registered_bundle = load_model("m")
    provenance = previous_card.data.model_copy(update=CITATION | {"licence": "CC0"})
    assert registered_bundle.card == previous_card.model_copy(update={"data": provenance})
    assert json.loads(HISTORY.read_bytes())["trials"] == previous_history["trials"]
    assert len(paleoml.predict("m", "blobs.csv")) == 120
    run_page, model_page = Path("mlruns").rglob("report/index.html")
    for page in (Path("artifacts/m/report/index.html"), run_page, model_page):
        assert CITATION["citation"] in page.read_text("utf-8")
    assert (len(list(BUNDLE.glob(".*"))), (BUNDLE / "notes.txt").read_text()) == (1, "mine")
    assert not list(Path("mlruns").rglob(".history-*"))


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"prepare": CITATION | {"features": ["a", "b"]}},
        {"prepare": CITATION, "validate": {"min_class_size": 50}},
        {"prepare": CITATION, "train": {"adaptive": True}},
    ],
    ids=["forced", "data", "findings", "settings"],
)
def test_any_other_run_trains(sections):
    with pytest.raises(TrainingStartedError):
        run_through_train(**sections)


def test_changed_code_trains(monkeypatch):
    monkeypatch.setattr(train, "compute_fingerprint", lambda module_name: module_name)
    with pytest.raises(TrainingStartedError):
        run_through_train(CITATION)


def test_damaged_bundle_trains():
    (BUNDLE / "examples.npz").write_text("damaged")
    with pytest.raises(TrainingStartedError):
        run_through_train(CITATION)
