"""The repository's own dvc.yaml, run by DVC on a synthetic study."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from dvc.repo import Repo
from PIL import Image, ImageFilter

from tests.photos import save_marks
from tests.tables import generate_blobs

ROOT = Path(__file__).parents[2]
PARAMS = """
prepare: {max_missing: 0.15}
validate: {min_class_size: 5}
train: {trials: 40, candidates: [discriminant]}
workers: 1
studies:
  blobs:
    prepare: {data: data/blobs.csv, kind: table}
    validate: {}
    train: {trials: 2}
papers: {}
"""
GATED_STUDIES = """
  gaps: {prepare: {data: data/gaps.csv, kind: table}, validate: {}, train: {}}
  marks: {prepare: {data: data/marks, kind: photo}, validate: {}, train: {}}
"""


def run_command(command, check=True):
    result = subprocess.run(command.split(), capture_output=True, text=True, check=False)
    assert not (check and result.returncode), result.stderr
    return result.stdout + result.stderr


def list_executed_stages(command="dvc repro"):
    return re.findall(r"Running stage '(\w+)@", run_command(command))


@pytest.fixture
def repository():
    """Commands that run no stage use DVC in this process, which saves importing it for each."""
    for name in ("dvc.yaml", ".dvcignore", ".gitignore"):
        shutil.copy(ROOT / name, name)
    shutil.copytree(ROOT / "src", "src", ignore=shutil.ignore_patterns("__pycache__"))
    Path("params.yaml").write_text(PARAMS)
    Path("data").mkdir()
    for command in ("init", "config user.name test", "config user.email test@localhost"):
        run_command(f"git {command}")
    Repo.init().close()
    shutil.copy(ROOT / ".dvc" / "config", ".dvc")
    with Repo() as repository:
        yield repository


def test_pipeline_reruns_only_the_affected_stages(repository):
    generate_blobs(noise_scale=0.4).to_csv("data/blobs.csv", index=False)
    repository.add("data")
    for command in ("git add .", "git commit -m start"):
        run_command(command)

    assert list_executed_stages() == ["prepare", "validate", "train", "register", "report"]
    assert repository.reproduce() == []
    assert json.loads(Path("reports/blobs/metrics.json").read_text())["accuracy"] > 0.6
    assert "blobs/metrics.json" in str(repository.metrics.show())
    assert "blobs: confusions" in str(repository.plots.show())
    assert Path("artifacts/blobs/offending-rows.csv").read_text() == "code,row,id,column,value\n"
    client = mlflow.MlflowClient(f"sqlite:///{Path.cwd()}/mlruns/mlflow.db")
    tags = client.get_run(client.get_model_version("blobs", "1").run_id).data.tags
    assert tags["mlflow.source.git.commit"] == run_command("git rev-parse HEAD").strip()

    Path("params.yaml").write_text(
        PARAMS.replace("size: 5", "size: 6").replace("workers: 1", "workers: 2")
    )
    notes = Path("artifacts/blobs/data-docs/notes.txt")
    notes.write_text("mine")
    assert (list_executed_stages(), notes.read_text()) == (["validate"], "mine")

    params_path = Path("params.yaml")
    params_path.write_text(params_path.read_text().replace("table", "table, citation: A. Author"))
    assert "the model is not trained again" in run_command("dvc repro")
    assert "A. Author" in Path("artifacts/blobs/report/index.html").read_text("utf-8")
    assert "blobs/report" in Path("artifacts/index.html").read_text("utf-8")

    for command in ("git add .", "git commit -m results"):
        run_command(command)
    assert list_executed_stages("dvc exp run -S train.trials=1") == ["train", "register", "report"]
    assert len(json.loads(Path("artifacts/blobs/history.json").read_text())["trials"]) == 1


def test_gaps_and_blur_stop_the_pipeline_and_name_the_rows(repository):
    frame = generate_blobs()
    frame.loc[10:59, ["b", "c"]] = np.nan
    frame.to_csv("data/gaps.csv", index=False)
    save_marks("data/marks", 3)
    blurred_paths = sorted(Path("data/marks").glob("*/1.png"))
    for path in blurred_paths:
        Image.open(path).filter(ImageFilter.GaussianBlur(4)).save(path)
    params = re.sub(r"(?s)\n  blobs:.*\n(?=papers)", GATED_STUDIES, PARAMS)
    Path("params.yaml").write_text(params)

    output = run_command("dvc repro --keep-going", check=False)
    assert set(re.findall(r"failed to run: paleoml stage (\w+ \w+)", output)) == {
        "validate gaps",
        "validate marks",
    }
    assert re.search(r"\[sparse-row\] .*: row 12 \(2 of 3 missing\), .* and 42 more", output)
    assert re.search(r"\[blurred\] .*cut/1\.png", output)
    for study, code, expected_rows in (
        ("gaps", "sparse-row", range(12, 62)),
        ("marks", "blurred", [path.relative_to("data/marks").as_posix() for path in blurred_paths]),
    ):
        path = Path("artifacts", study, "offending-rows.csv")
        assert str(path) in output
        offenders = pd.read_csv(path)
        assert set(offenders.row[offenders.code == code]) == set(expected_rows)
    assert "Running stage 'train@" not in output
    assert not Path("mlruns").exists()
