"""What a training records in MLflow and in the Optuna storage, and how `register` completes it."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import numpy as np
import optuna
import pytest
from mlflow.exceptions import MlflowException
from optuna.storages.journal import JournalFileBackend, JournalStorage

from paleoml.config.settings import TrainSettings
from paleoml.inference.history import TrainingHistory
from paleoml.learn.candidates import ESTIMATOR_SPECS
from paleoml.learn.training import cross_validation
from paleoml.learn.training.callbacks import TrainingContext
from paleoml.learn.training.search import run_search
from paleoml.learn.training.study_storage import StudyStorageCallback
from paleoml.pipeline.outputs import get_git_commit, is_git_dirty, load_json
from paleoml.pipeline.stages import run_stage
from paleoml.tracking.sqlite_backend import SqliteBackend
from tests.tables import build_table_dataset
from tests.training_runs import DATA, create_client, create_empty_store, list_runs, train_study

JOURNAL = Path("mlruns/optuna.log")
DATASET = build_table_dataset(DATA)


@pytest.fixture(autouse=True)
def empty_store(empty_workspace):
    create_empty_store()


def load_studies():
    storage = JournalStorage(JournalFileBackend(str(JOURNAL)))
    names = optuna.get_all_study_names(storage)
    return {name: optuna.load_study(study_name=name, storage=storage).trials for name in names}


def search_with_storage(trial_count, **settings):
    """Return the stored study's name."""
    settings = TrainSettings(trials=trial_count, adaptive=True, folds=3, **settings)
    folds = np.arange(len(DATA)) // 3 % 3
    callback = StudyStorageCallback(JOURNAL)
    callback.on_training_start(
        TrainingContext(model_name="m", dataset=DATASET, settings=settings, fold_count=3)
    )
    validation = cross_validation.CrossValidation(DATASET, folds, settings)
    run_search(validation, [ESTIMATOR_SPECS["discriminant"]], [callback])
    return callback.study_name


def run_git(*arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments]
    return subprocess.check_output(command, text=True).strip()


def commit_workspace():
    run_git("init", "--quiet")
    run_git("add", "--all")
    run_git("commit", "--quiet", "--allow-empty", "--message", "start")
    return run_git("rev-parse", "HEAD")


def summarize_runs(name):
    """Return what a live run and a replayed run have in common."""
    client = create_client()
    (parent,), children = list_runs("model", name), list_runs("trial", name)
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    assert client.get_model_version(name, "1").run_id == parent.info.run_id
    curve = client.get_metric_history(parent.info.run_id, "best_brier")
    return {
        "runs": [
            (run.info.run_name, run.info.status, run.data.params, run.data.metrics)
            for run in (parent, *children)
        ],
        "durations": [round(run.info.end_time - run.info.start_time) for run in children],
        "weights": [run.data.metrics["weight"] for run in children],
        "members": [int(r.info.run_name[:2]) for r in children if r.data.tags["state"] == "member"],
        "curve": sorted((metric.step, metric.value) for metric in curve),
    }


def test_register_completes_the_live_run_or_replays_an_equal_one():
    name, commit = "m.é", commit_workspace()
    card = train_study(name, trials=11, adaptive=True)
    run_stage("register", name)
    live = summarize_runs(name)
    trials = load_json(TrainingHistory, Path("artifacts", name, "history.json")).trials

    expected_durations = pytest.approx([1000 * trial.seconds for trial in trials], abs=1)
    assert live.pop("durations") == expected_durations
    assert live["members"] == sorted(member.trial for member in card.members)
    assert sum(live["weights"]) == pytest.approx(1)
    losses = [trial.metrics.get("brier", np.inf) for trial in trials]
    assert live["curve"] == list(enumerate(np.minimum.accumulate(losses)))

    (parent,) = list_runs("model", name)
    model = create_client().get_logged_model(parent.outputs.model_outputs[0].model_id)
    for tags in (parent.data.tags, model.tags):  # params.yaml is untracked
        assert (tags["mlflow.source.git.commit"], tags["mlflow.source.git.dirty"]) == (
            commit,
            "true",
        )

    stored_trials = load_studies()[parent.data.tags["optuna_study"]]
    assert [1000 * trial.duration.total_seconds() for trial in stored_trials] == expected_durations
    assert stored_trials[0].params["candidate"] == "discriminant"
    assert list(stored_trials[0].intermediate_values) == [1, 2, 5]
    assert stored_trials[0].value == losses[0]
    assert "mlruns" not in run_git("status", "--porcelain")

    shutil.copytree("artifacts", "fresh/artifacts")
    shutil.copy("params.yaml", "fresh")
    os.chdir("fresh")
    create_empty_store()
    run_stage("register", name)
    replayed = summarize_runs(name)
    assert replayed.pop("durations") == expected_durations
    assert replayed == live


def test_failed_fits_mark_their_trials_and_the_run():
    with (
        patch.object(cross_validation, "fit_member", side_effect=ValueError("singular matrix")),
        patch.dict(os.environ, PALEOML_CACHE="cache"),
        pytest.raises(cross_validation.FitError),
    ):
        train_study(trials=2)
    for run in (runs := list_runs("training") + list_runs("trial")):
        assert "singular matrix" in run.data.tags["mlflow.note.content"]
    assert [run.info.status for run in runs] == ["FAILED"] * 3
    (stored_trials,) = load_studies().values()
    assert [trial.state.name for trial in stored_trials] == ["FAIL"] * 2


def test_each_failing_store_warns_once_and_register_logs_the_run(caplog):
    JOURNAL.write_text("not a journal\n" * 2)
    error = MlflowException("request to http://name:secret@server failed")
    with patch.object(SqliteBackend, "terminate_run", side_effect=[error, None]) as terminate:
        train_study(trials=3)
    assert (caplog.text.count("Training continues"), "secret" in caplog.text) == (2, False)
    assert terminate.call_args.args[1] == "FAILED"
    run_stage("register", "m")
    (parent,) = list_runs("model")
    assert parent.data.tags["replayed"] == "true"


def test_more_trials_continue_the_study_and_equal_a_single_search(monkeypatch):
    monkeypatch.setenv("PALEOML_CACHE", "cache")
    with patch.object(cross_validation, "fit_member", wraps=cross_validation.fit_member) as fit:
        name = search_with_storage(11)
        first_trials = load_studies()[name]
        fit.reset_mock()
        with JOURNAL.open("a") as stream:
            stream.write('{"op_code":4,"wor')  # as a full disk leaves it
        assert search_with_storage(22) == name
    (trials,) = load_studies().values()
    assert (len(trials), trials[:11]) == (22, first_trials)
    assert {trial.state.name for trial in trials} == {"COMPLETE", "PRUNED"}
    assert 0 < fit.call_count <= sum(max(trial.intermediate_values) for trial in trials[11:])

    monkeypatch.setenv("PALEOML_CACHE", mkdtemp(dir="."))
    assert (search_with_storage(22), load_studies()) == (name, {name: trials})


def test_other_settings_or_search_space_start_another_study(monkeypatch):
    name = search_with_storage(3)
    original_trials = load_studies()[name]
    assert search_with_storage(3, seed=1) != name

    spec = ESTIMATOR_SPECS["discriminant"]

    def suggest_params(trial):  # only the third trial changes
        return spec.suggest_params(trial) if trial.number < 2 else {}

    monkeypatch.setitem(ESTIMATOR_SPECS, spec.name, replace(spec, suggest_params=suggest_params))
    assert search_with_storage(4) == f"{name}-2"
    studies = load_studies()
    assert (studies[name], len(studies[f"{name}-2"])) == (original_trials, 4)


def test_concurrent_searches_store_each_trial_once():
    with ThreadPoolExecutor() as pool:
        names = set(pool.map(search_with_storage, [4, 6, 5]))
    assert {name: len(trials) for name, trials in load_studies().items()} == {names.pop(): 6}


@pytest.mark.parametrize(
    ("filename", "expected"),
    [
        ("params.yaml", True),
        ("data.csv", True),
        ("new_estimator.py", True),
        ("dvc.lock", False),
        ("reports/metrics.json", False),
        ("predictions.csv", False),
    ],
)
def test_dirty_flag_ignores_outputs(filename, expected):
    Path("reports").mkdir()
    for name in ("params.yaml", "data.csv", "dvc.lock", "reports/metrics.json"):
        Path(name).write_text("committed")
    commit_workspace()
    Path(filename).write_text("changed")
    assert is_git_dirty() == expected


def test_repository_that_ignores_the_workspace_gives_no_commit():
    Path(".gitignore").write_text("/*\n!/.gitignore\n!/tracked/\n")
    commit = commit_workspace()
    for directory, expected in {".": commit, "tracked": commit, "ignored": None}.items():
        Path(directory).mkdir(exist_ok=True)
        with chdir(directory):
            assert get_git_commit() == expected
