"""The packages of requirements-deploy.lock are enough to predict and serve a table bundle."""

import os
import re
import subprocess
from importlib.metadata import packages_distributions
from pathlib import Path

import pandas as pd
import pytest

from tests.servers import http, start_server
from tests.tables import generate_teeth

ROOT = Path(__file__).parents[1]
HIDE_MODULES = """
import sys
sys.modules.update(dict.fromkeys({names!r}))
"""


def read_pins(name):
    return dict(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / name).read_text(), re.MULTILINE))


@pytest.fixture
def environment(tmp_path):
    """Environment variables under which importing any other installed package fails."""
    allowed_distributions = {"paleoml", *read_pins("requirements-deploy.lock")}
    hidden_modules = [
        module
        for module, distributions in packages_distributions().items()
        if allowed_distributions.isdisjoint(
            re.sub(r"[_.]", "-", name).lower() for name in distributions
        )
    ]
    assert {"mlflow", "scipy", "sklearn", "tensorflow"} <= set(hidden_modules)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(HIDE_MODULES.format(names=hidden_modules))
    return os.environ | {"PYTHONPATH": str(tmp_path / "site")}


def test_deployment_pins_match_the_tested_pins():
    assert read_pins("requirements-deploy.lock").items() <= read_pins("requirements.lock").items()


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_predict_reads_every_table_format(bundle, environment, suffix):
    frame = generate_teeth(seed=1)[:3].astype(str)
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(f"finds.{suffix}", index=False)
    command = [
        "paleoml",
        "predict",
        bundle,
        f"finds.{suffix}",
        "-o",
        "out.xlsx",
        "--explain",
        "why",
    ]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert pd.read_excel("out.xlsx", engine="calamine").id.tolist() == frame.tooth.tolist()


def test_serve_predicts_and_explains(bundle, environment):
    rows = {"rows": [{"CBL": 4.1, "CBW": 1.8, "CH": 9.3, "DC": 31}]}
    with start_server("paleoml", "serve", bundle, env=environment) as server:
        body = http.post(f"{server.url}/models/teeth/predict", json=rows).json()
        assert body["predictions"][0]["prediction"] == "Synthetic needle"
        assert http.post(f"{server.url}/models/teeth/explain", json=rows).json()["nearest"]
        for route in ("", "docs", "health", "metrics", "models"):
            assert http.get(f"{server.url}/{route}").ok


def test_training_names_the_missing_package(environment):
    generate_teeth().to_csv("teeth.csv", index=False)
    command = ["paleoml", "train", "teeth.csv", "--name", "teeth", "--label", "taxon"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "docs/install.md" in result.stderr


def test_export_names_the_missing_package(bundle, environment):
    command = ["paleoml", "export", bundle, "-o", "copy"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, Path("copy").exists()) == (1, False)
    assert "needs the package onnx," in result.stderr
