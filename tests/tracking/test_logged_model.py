"""A logged MLflow model: its metadata, its ONNX flavor, and its copy of paleoml."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import mlflow
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import yaml

from paleoml.execution import fingerprints
from paleoml.inference.bundle import Bundle
from paleoml.inference.onnx_model import build_onnx_model
from paleoml.modalities.registry import MODALITIES, get_modality_spec
from paleoml.tracking import packaging
from paleoml.tracking.onnx_flavor import share_weights
from paleoml.utils.libraries import list_pinned_requirements

PARSERS = {"": yaml.safe_load, ".yaml": yaml.safe_load, ".json": json.loads}
PREDICT_WITH_LOGGED_CODE = """
import sys, mlflow

model = mlflow.pyfunc.load_model(sys.argv[1])
print(len(model.predict(model.input_example)), sys.modules["paleoml"].__file__)
"""


@pytest.mark.parametrize("modality_name", MODALITIES)
def test_requirements_cover_the_imports_of_each_modality(modality_name):
    requirements = (*packaging._REQUIREMENTS, *get_modality_spec(modality_name).requirements)
    declared_pins = {f"{name}=={version(name)}" for name in requirements}
    roots = [MODALITIES[modality_name], "paleoml.tracking"]
    imported_packages = {
        imported_name.partition(".")[0]
        for module_name in fingerprints._find_dependencies(roots)
        if module_name.startswith((f"paleoml.modalities.{modality_name}", "paleoml.inference"))
        for imported_name in fingerprints.list_imports(module_name)
    }
    assert {"numpy", "onnxruntime"} <= imported_packages
    libraries = imported_packages - sys.stdlib_module_names - {"paleoml", "pydantic_core"}
    imported_pins = {pin.replace("_", "-") for pin in list_pinned_requirements(*libraries)}
    assert imported_pins - declared_pins == set()


def test_logged_model_predicts_with_its_own_copy_of_the_package(trained_workspace):
    (manifest_path,) = trained_workspace.glob("mlruns/**/MLmodel")
    command = [sys.executable, "-c", PREDICT_WITH_LOGGED_CODE, manifest_path.parent]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUTF8": "1"}
    output = subprocess.check_output(command, env=environment, encoding="utf-8")
    row_count, package_path = output.strip().split(" ", 1)
    assert row_count == "1"
    assert Path(package_path).is_relative_to(manifest_path.parent)


def test_logged_model_has_its_name_metrics_dataset_report_and_onnx_flavor(
    trained_workspace, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{trained_workspace}/mlruns/mlflow.db")
    client, bundle = mlflow.MlflowClient(), Bundle(trained_workspace / "artifacts/teeth/bundle")
    run = client.get_run(client.get_model_version("teeth", "1").run_id)
    model = client.get_logged_model(run.outputs.model_outputs[0].model_id)
    dataset = run.inputs.dataset_inputs[0].dataset

    assert model.name == f"teeth-{bundle.card_sha256[:8]}"
    assert {metric.key: metric.value for metric in model.metrics} == bundle.card.collect_metrics()
    assert {(metric.dataset_name, metric.dataset_digest) for metric in model.metrics} == {
        (dataset.name, bundle.card.data.sha256[:32])
    }
    types = {c["name"]: c["type"] for c in json.loads(dataset.schema)["mlflow_colspec"]}
    assert (types["CH"], types["taxon"], types["individual"]) == ("double", "string", "string")
    assert types["CHR"] == "double"
    report_files = client.list_logged_model_artifacts(model.model_id, "report")
    assert "report/index.html" in [file.path for file in report_files]
    assert mlflow.onnx.load_model("models:/teeth@production") == build_onnx_model(bundle)


def test_model_files_equal_those_that_mlflow_saves(trained_workspace):
    def read_files(directory):
        paths = (path for path in directory.rglob("*") if path.is_file())
        return {
            path.relative_to(directory).as_posix(): PARSERS.get(path.suffix, bytes)(
                path.read_bytes()
            )
            for path in paths
            if "__pycache__" not in path.parts
        }

    bundle = Bundle(trained_workspace / "artifacts/teeth/bundle")
    actual = read_files(packaging.save_model(bundle.directory, Path("actual")))
    mlflow.pyfunc.save_model(
        "expected",
        python_model=str(packaging.WRAPPER_PATH),
        artifacts={"bundle": str(bundle.directory)},
        code_paths=["actual/code/paleoml"],
        signature=mlflow.models.Model.load("actual").signature,
        input_example=pd.DataFrame([bundle.modality.input_schema.example_row]),
        conda_env=actual["conda.yaml"],
    )
    expected = read_files(Path("expected"))
    del actual["model.onnx"], actual["MLmodel"]["flavors"]["onnx"]
    del expected["MLmodel"]["model_id"], expected["MLmodel"]["prompts"]  # both are null
    for manifest in (actual["MLmodel"], expected["MLmodel"]):
        del manifest["model_uuid"], manifest["utc_time_created"], manifest["model_size_bytes"]
        flavor = manifest["flavors"]["python_function"]
        del flavor["model_code_path"], flavor["artifacts"]["bundle"]["uri"]  # MLflow's are absolute
    assert actual == expected


def test_shared_weights_are_stored_once_and_load():
    weights = np.random.default_rng(0).normal(size=(200, 200)).astype(np.float32)
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> g (float[200] x) => (float[200] y) '
        "{ y = MatMul(x, w) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    Path("bundle").mkdir()
    onnx.save(model, "bundle/backbone.onnx")
    share_weights(model, Path(), Path("bundle/backbone.onnx"))
    onnx.save(model, "model.onnx")

    assert Path("model.onnx").stat().st_size < 1000
    onnx.checker.check_model("model.onnx")
    for source in ("model.onnx", onnx.load("model.onnx").SerializeToString()):
        (output,) = onnxruntime.InferenceSession(source).run(None, {"x": weights[0]})
        np.testing.assert_allclose(output, weights[0] @ weights, atol=1e-3)
