"""A user's own workspace, with its DVC experiments, and shared through a DVC remote."""

import json
import os
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

import paleoml
from paleoml.commands.model_loading import resolve_model
from paleoml.commands.workspace import add_study, init_workspace
from paleoml.tracking import store
from paleoml.tracking.registry import Registry
from tests.photos import save_marks
from tests.tables import generate_blobs


def run_shell(command):
    result = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read_accuracy():
    return json.loads(Path("reports/blobs/metrics.json").read_text())["accuracy"]


def get_candidate_number():
    """As MLflow has it, without the check for an applied experiment."""
    with store.connect() as backend:
        return Registry(backend).get_aliases()["blobs"]["candidate"]


@pytest.fixture(scope="module")
def source_workspace(tmp_path_factory):
    """A workspace whose study `blobs` has been reproduced and committed."""
    with chdir(tmp_path_factory.mktemp("source")):
        generate_blobs(noise_scale=0.5).to_csv("my data é.csv", index=False)
        init_workspace(Path("mine"))
        os.chdir("mine")
        Path("params.yaml").write_text(
            Path("params.yaml").read_text().replace("workers: null", "workers: 1")
        )
        add_study(Path("../my data é.csv"), "blobs", trials=1, candidates=["discriminant"])
        run_shell("git config user.name test && git config user.email test@localhost")
        run_shell("dvc repro && git add . && git commit -m first")
        return Path.cwd()


@pytest.fixture
def workspace(source_workspace):
    os.chdir(shutil.copytree(source_workspace, "mine"))


def test_experiments_use_the_workspace_store_and_move_candidate_once_applied(workspace, cli):
    data = generate_blobs()
    # As in a format-1 workspace, whose store `dvc exp apply` would delete as untracked.
    Path(".gitignore").write_text(Path(".gitignore").read_text().replace("/mlruns/\n", ""))
    Path("mlruns/.gitignore").write_text("*\n!.gitignore\n")
    assert run_shell("git commit -qam 'format 1' && git status --short") == "?? mlruns/\n"
    # The store has been copied, so the first experiment must also update its artifact locations.
    run_shell("dvc exp run --temp -n temporary -S train.seed=1 register@blobs")
    run_shell("dvc exp run --queue -n queued -S train.seed=2 register@blobs")
    run_shell("dvc exp run --run-all")
    run_shell("dvc exp run -n in-place -S train.seed=3 register@blobs")

    names = ["temporary", "queued", "in-place"]
    models = paleoml.models()
    assert models.experiment.tolist() == ["", *names]
    assert models.aliases.tolist() == ["candidate", "", "", ""]
    with store.connect() as backend:
        runs = backend.client.search_runs([backend.find_experiment("blobs").id])
        Registry(backend).repair_candidate_alias("blobs")
    assert {(run.data.tags.get("dvc.experiment"), run.data.tags["role"]) for run in runs} == {
        (name, role) for name in (None, *names) for role in ("model", "trial")
    }
    assert resolve_model("blobs")[1] == 1
    result = cli("promote", "blobs")
    assert result.stdout == "blobs/1 is in production.\n"
    assert "blobs/4, from the unapplied experiment in-place" in result.stderr
    assert (paleoml.promote("blobs/2"), get_candidate_number()) == ("blobs/2", 1)
    assert (paleoml.predict("blobs", data).prediction == data.label).mean() > 0.6

    assert (cli("stage", "report", "blobs").exit_code, get_candidate_number()) == (0, 4)
    run_shell("dvc exp apply temporary")
    assert (cli("register").stdout, get_candidate_number()) == ("blobs/2\n", 2)
    run_shell("dvc exp apply queued")
    assert (resolve_model("blobs@candidate")[1], get_candidate_number()) == (3, 3)
    run_shell("git checkout HEAD -- dvc.lock params.yaml && dvc checkout")
    assert paleoml.promote("blobs") == "blobs/1"


def test_results_are_shared_and_an_old_commit_is_restored(workspace, cli, tmp_path):
    run_shell(f"dvc remote add -d lab {tmp_path}/remote && dvc push")
    run_shell("git commit -am 'a remote'")
    first_accuracy, data = read_accuracy(), Path("data/blobs/my data é.csv")
    generate_blobs(240, noise_scale=0.3).to_csv(data, index=False)
    run_shell("dvc repro && dvc push && git commit -am 'a new batch'")
    second_accuracy = read_accuracy()

    run_shell("git clone . ../theirs")
    os.chdir("../theirs")
    assert "Running stage" not in run_shell("dvc pull && dvc repro")
    assert cli("register").stdout == "blobs/1\n"
    assert (len(cli("predict", "blobs", data).read_table()), read_accuracy()) == (
        240,
        second_accuracy,
    )
    run_shell("git checkout HEAD~1 && dvc pull")
    assert (len(pd.read_csv(data)), read_accuracy(), first_accuracy != second_accuracy) == (
        120,
        first_accuracy,
        True,
    )
    card = json.loads(Path("artifacts/blobs/bundle/card.json").read_text())
    assert round(card["scores"]["accuracy"], 4) == first_accuracy


def test_add_validates_before_copying_and_copies_the_label_table(cli):
    save_marks("marks", 2)
    files = [path.relative_to("marks") for path in Path("marks").rglob("*.png")]
    pd.DataFrame({"file": files, "agent": [file.parent for file in files]}).to_csv("labels.csv")
    add_arguments = ("add", "marks", "--name", "marks", "--labels", "labels.csv", "--label")
    assert "paleoml init" in cli(*add_arguments, "agent").stderr
    cli("init")
    assert ("no column" in cli(*add_arguments, "maker").stderr, Path("data").exists()) == (
        True,
        False,
    )
    assert cli(*add_arguments, "agent").exit_code == cli("stage", "prepare", "marks").exit_code == 0
    assert "has a study" in cli(*add_arguments, "agent").stderr
    Path("labels.csv").rename("marks/labels.csv")
    inner_label_arguments = ("--name", "again", "--labels", "marks/labels.csv", "--label", "agent")
    assert (
        cli("add", "marks", *inner_label_arguments).exit_code
        == cli("stage", "prepare", "again").exit_code
        == 0
    )
    assert "already" in cli("init").stderr


def test_failed_add_reports_its_cause_and_can_be_retried(cli):
    generate_blobs().to_csv("blobs.csv", index=False)
    cli("init")
    Path("params.yaml").write_text(
        Path("params.yaml").read_text().replace("studies: {}", "studies:")
    )
    Path("data").mkdir()
    Path("data/notes.txt").write_text("kept in git")
    run_shell("git add data")
    assert "'-' in place of '.'" in cli("add", "blobs.csv", "--name", "blobs.v2").stderr
    assert "already tracked" in cli("add", "blobs.csv", "--name", "blobs").stderr
    run_shell("git rm -r --cached data")
    assert cli("add", "blobs.csv", "--name", "blobs").exit_code == 0
    assert "kind: table" in Path("params.yaml").read_text()
