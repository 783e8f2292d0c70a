"""A format-1 workspace opens whole: its MLflow store, artifacts, params.yaml and dvc.yaml."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

import paleoml
from paleoml.tracking import location, migrations
from paleoml.tracking.packaging import save_model
from paleoml.tracking.sqlite_backend import SqliteBackend
from tests.formats.archive import extract_workspace
from tests.servers import start_server

EXPECTED_FILE_SUFFIXES = {"teeth/1": "1", "teeth/2": "2", "teeth": "2", "ungrouped": "ungrouped"}
PREDICT_WITH_MLFLOW = """
import sys
from joblib.externals.loky import get_reusable_executor
import mlflow, pandas

def get_package_path():
    import paleoml
    return paleoml.__file__

for index, model_uri in enumerate(sys.argv[1:]):
    model = mlflow.pyfunc.load_model(model_uri)
    model.predict(pandas.read_csv("finds.csv")).to_json(f"actual-{index}.json", orient="records")
assert get_reusable_executor(1).submit(get_package_path).result() == get_package_path()
print(get_package_path())
"""


@pytest.fixture(autouse=True)
def released_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(extract_workspace(tmp_path))


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_released_predictions(actual, model):
    expected = pd.read_json(f"../answers-{EXPECTED_FILE_SUFFIXES[model]}.json")
    notes = actual.note.str.replace("no prediction sets until this model is trained again; ", "")
    actual, columns = actual.assign(note=notes), ["id", "prediction", "verdict", "note"]
    assert actual[columns].to_numpy().tolist() == expected[columns].to_numpy().tolist()
    np.testing.assert_allclose(actual.filter(regex="^p_"), expected.filter(regex="^p_"), atol=1e-6)


def test_every_version_predicts_as_released():
    assert paleoml.models().aliases.tolist() == ["", "candidate, production", "candidate"]
    for model in EXPECTED_FILE_SUFFIXES:
        assert_released_predictions(paleoml.predict(model, "finds.csv"), model)


def check_mlflow_predictions(model_uris, *, import_paleoml):
    """Load each URI in one new process, and compare it with the released model that is its key."""
    script = ("import paleoml" if import_paleoml else "") + PREDICT_WITH_MLFLOW
    environment = os.environ | {"MLFLOW_TRACKING_URI": location.get_tracking_uri()}
    output = run_command(sys.executable, "-c", script, *model_uris.values(), env=environment)
    assert (output.strip() == paleoml.__file__) == import_paleoml
    for index, model in enumerate(model_uris):
        assert_released_predictions(pd.read_json(f"actual-{index}.json"), model)


def read_wrappers():
    paths = sorted(location.ARTIFACT_DIRECTORY.glob("*/models/*/artifacts/pyfunc_model.py"))
    assert len(paths) == 3
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize("import_paleoml", [True, False])
def test_mlflow_loads_migrated_and_new_models_in_one_process(import_paleoml):
    paleoml.models()
    new_model = save_model(Path("artifacts/ungrouped/bundle"), Path("new").resolve())
    model_uris = {"teeth/1": "models:/teeth/1", "teeth": "models:/teeth@production"}
    check_mlflow_predictions(model_uris | {"ungrouped": new_model}, import_paleoml=import_paleoml)


def test_models_on_a_server_are_migrated(monkeypatch):
    with closing(sqlite3.connect(location.DATABASE_PATH)) as database:
        dump = "\n".join(database.iterdump())
    with closing(sqlite3.connect("team.db")) as database:
        original_root = "file:///srv/lab/workspace/mlruns/artifacts"
        database.executescript(dump.replace(original_root, "mlflow-artifacts:"))
    command = ["mlflow", "server", "--backend-store-uri", "sqlite:///team.db", "--workers", 1]
    command += ["--artifacts-destination", location.ARTIFACT_DIRECTORY]
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    with start_server(*command) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        paleoml.models()
        check_mlflow_predictions({"teeth": "models:/teeth@production"}, import_paleoml=True)


def test_failed_migration_is_resumed_and_then_changes_nothing(monkeypatch, caplog):
    def list_models_as_new_process():
        migrations._migrated_uris.clear()
        return paleoml.models()

    def fail_write(*arguments, **options):
        raise PermissionError("read-only")

    original_wrappers = read_wrappers()
    with monkeypatch.context() as patch:
        patch.setattr(LocalArtifactRepository, "log_artifact", fail_write)
        assert len(list_models_as_new_process()) == 3
    assert "Failed to migrate teeth/1" in caplog.text
    assert read_wrappers() == original_wrappers

    with monkeypatch.context() as patch:
        patch.setattr(SqliteBackend, "set_version_tag", fail_write)
        list_models_as_new_process()
    migrated_wrappers = read_wrappers()
    assert set(migrated_wrappers.values()).isdisjoint(original_wrappers.values())

    list_models_as_new_process()
    assert read_wrappers() == migrated_wrappers
    monkeypatch.delattr(migrations, "_replace_wrapper")  # tagged versions are not inspected
    list_models_as_new_process()


def test_migration_skips_edited_and_missing_wrappers(caplog):
    edited_path, missing_path, crlf_path = read_wrappers()
    edited_source = edited_path.read_bytes() + b"# edited\n"
    edited_path.write_bytes(edited_source)
    shutil.rmtree(missing_path.parent)
    crlf_path.write_bytes(crlf_path.read_bytes().replace(b"\n", b"\r\n"))
    paleoml.models()
    assert (edited_path.read_bytes(), missing_path.exists()) == (edited_source, False)
    assert b"load_predictor" in crlf_path.read_bytes()
    assert "Failed to migrate" not in caplog.text


def test_versions_can_be_rolled_back_and_promoted():
    assert paleoml.rollback("teeth") == "teeth/1"
    assert_released_predictions(paleoml.predict("teeth", "finds.csv"), "teeth/1")
    result = paleoml.promote("teeth", 2)
    assert (result, result.comparison.is_refitted) == ("teeth/2", True)
    assert paleoml.promote("ungrouped") == "ungrouped/1"


def test_artifacts_refill_an_empty_store_and_are_reported(cli):
    Path("mlruns").rename("../removed-store")
    assert cli("register").stdout.split() == ["teeth/1", "ungrouped/1"]
    assert_released_predictions(paleoml.predict("teeth", "finds.csv"), "teeth/2")
    assert cli("report").exit_code == 0
    assert Path("reports/teeth/classes.csv").read_text().startswith("class,samples,groups")


def test_released_pipeline_retrains():
    released = json.loads(Path("reports/teeth/metrics.json").read_text())
    run_command("git", "init", "--quiet")
    run_command("dvc", "repro", "--force", "report@teeth")
    retrained = json.loads(Path("reports/teeth/metrics.json").read_text())
    assert retrained["accuracy"] == pytest.approx(released["accuracy"], abs=0.02)
    assert paleoml.promote("teeth", force=True) == "teeth/3"
    assert paleoml.rollback("teeth") == "teeth/2"
