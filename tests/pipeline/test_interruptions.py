"""Interrupted trainings and registrations."""

import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import chdir, closing
from unittest.mock import patch

import psutil
import pytest

import paleoml
from paleoml.commands.restore import restore_store
from paleoml.exceptions import InputError
from paleoml.learn.training import cross_validation
from paleoml.pipeline.stages import run_stage
from tests.servers import start_process, wait_until
from tests.training_runs import (
    create_client,
    create_empty_store,
    list_runs,
    prepare_study,
    train_study,
)

SETTINGS = {"trials": 4, "candidates": ["extra_trees"]}


@pytest.fixture(autouse=True)
def empty_store(empty_workspace):
    create_empty_store()


def train_and_count_fits():
    with patch.object(cross_validation, "fit_member", wraps=cross_validation.fit_member) as fit:
        return train_study(**SETTINGS), fit.call_count


@pytest.fixture(scope="module")
def uninterrupted_result(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("whole")), patch.dict(os.environ, PALEOML_CACHE="cache"):
        create_empty_store()
        return train_and_count_fits()


def count_rows(database_path, source):
    with closing(sqlite3.connect(database_path)) as database:
        return database.execute(f"SELECT count(*) FROM {source}").fetchone()[0]


def list_training_statuses():
    return [run.info.status for run in list_runs("training")]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_trials_are_live_and_an_interrupted_search_is_marked_and_resumed(
    signal_number, uninterrupted_result, monkeypatch
):
    expected_card, total_fit_count = uninterrupted_result
    monkeypatch.setenv("PALEOML_CACHE", "cache")
    prepare_study(workers=2, **SETTINGS)
    command = "paleoml stage train m"
    with start_process(*command.split(), stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: count_rows("mlruns/mlflow.db", "runs WHERE status = 'FINISHED'"))
        (parent,), first_trial = list_runs("training"), list_runs("trial")[0]
        descendants = psutil.Process(process.pid).children(recursive=True)
        (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
        stderr = process.communicate(timeout=20)[1]
        wait_until(
            lambda: not any(p.is_running() and p.status() != "zombie" for p in descendants), 10
        )
    assert parent.info.status == "RUNNING"
    assert first_trial.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert first_trial.data.metrics["trial_accuracy"] > 0.5
    assert signal_number == signal.SIGKILL or "Traceback" not in stderr, stderr
    assert list_training_statuses() == ["KILLED" if signal_number == signal.SIGINT else "RUNNING"]
    paleoml.models()
    assert list_training_statuses() == ["KILLED"]

    remaining_fit_count = total_fit_count - count_rows("cache/cache.db", "Cache")
    assert train_and_count_fits() == (expected_card, remaining_fit_count)
    assert list_training_statuses() == ["KILLED"]
    assert [run.info.status for run in list_runs("model")] == ["FINISHED"]


def test_bundle_is_not_registered_with_another_runs_history():
    train_study(trials=1)
    shutil.move("artifacts/m/history.json", "earlier.json")
    train_study(trials=2)
    shutil.move("earlier.json", "artifacts/m/history.json")
    with pytest.raises(InputError, match="different runs"):
        restore_store()


def test_restore_recovers_from_a_stale_lock_and_a_missing_candidate_alias():
    train_study(trials=1)
    run_stage("register", "m")
    client = create_client()
    client.delete_registered_model_alias("m", "candidate")
    client.create_registered_model("_locked m")
    restore_store()
    assert paleoml.promote("m") == "m/1"
    assert [model.name for model in client.search_registered_models()] == ["m"]
