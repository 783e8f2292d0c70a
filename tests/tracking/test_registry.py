import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import mlflow
import numpy as np
import pandas as pd
import pytest

import paleoml
from paleoml.commands.model_loading import load_model
from paleoml.commands.restore import restore_store
from paleoml.exceptions import RegistryError
from paleoml.tracking import store
from paleoml.tracking.registry import open_registry
from tests.tables import generate_blobs, generate_teeth

SEPARABLE_FRAME = generate_blobs(180).assign(noise=np.random.default_rng(0).lognormal(size=180))


def train_model(frame, **settings):
    return paleoml.train(frame, "m", trials=1, candidates=["discriminant"], workers=1, **settings)


def get_production_number():
    return paleoml.models().query("aliases.str.contains('production')").version.item()


@pytest.fixture(scope="module")
def source_workspace(tmp_path_factory):
    """Six versions of `m`, none promoted. They have no reports, which would double the time."""
    shuffled = SEPARABLE_FRAME.assign(
        label=np.random.default_rng(0).permutation(SEPARABLE_FRAME.label)
    )
    directory = tmp_path_factory.mktemp("old é")
    with chdir(directory), patch("paleoml.pipeline.report.write_report"):
        results = [
            train_model(SEPARABLE_FRAME),
            train_model(SEPARABLE_FRAME, features=["b"]),
            train_model(SEPARABLE_FRAME[10:], features=["b"]),
            train_model(SEPARABLE_FRAME.add_prefix("other "), label="other label"),
            train_model(generate_blobs(300, noise_scale=1.3)),
            train_model(shuffled, ranges={"a": (0, 1)}, stop_on_error=False),
        ]
    assert [result.model for result in results] == [f"m/{number}" for number in range(1, 7)]
    return directory


@pytest.fixture
def versions(source_workspace):
    shutil.copytree(source_workspace, ".", dirs_exist_ok=True)


def test_copied_workspace_registers_in_its_own_store_and_rolls_back(versions, source_workspace):
    source_paths = set(source_workspace.rglob("*"))
    for version in (2, 1, 3, 3):
        paleoml.promote("m", version, force=True)
    assert train_model(SEPARABLE_FRAME).model == "m/7"
    assert get_production_number() == 3
    assert [paleoml.rollback("m"), paleoml.rollback("m")] == ["m/1", "m/2"]
    with pytest.raises(RegistryError, match="no earlier"):
        paleoml.rollback("m")
    with pytest.raises(RegistryError, match=r"no m/9\. .*: 7 @candidate, 6, 5, 4, 3, 2 @prod"):
        paleoml.promote("m", 9)
    first, last = (paleoml.predict(model, SEPARABLE_FRAME) for model in ("m/1", "m/7"))
    assert first.assign(model="m/7").equals(last)
    assert load_model("m/1").directory.is_relative_to(Path.cwd())
    assert set(source_workspace.rglob("*")) == source_paths


def test_chance_level_score_and_invalid_data_block_promotion_unless_forced(versions):
    with pytest.raises(RegistryError, match=r"failed validation.*does not beat the majority"):
        paleoml.promote("m")
    paleoml.promote("m", force=True)
    assert "failed validation" in paleoml.models().forced.iloc[-1]


def test_worse_version_is_blocked_on_same_or_new_folds(versions):
    paleoml.promote("m/1")
    for number, message in (
        (2, r"worse\. .* \(the same data and folds\)"),
        (3, r"worse\. .* scored again"),
        (4, "cannot be compared"),
    ):
        with pytest.raises(RegistryError, match=message):
            paleoml.promote("m", number)
    assert get_production_number() == 1


def test_version_is_promoted_despite_lower_score_on_harder_data(versions):
    paleoml.promote("m/2")
    assert load_model("m/5").card.primary_score < load_model("m/2").card.primary_score
    assert paleoml.promote("m/5").comparison.difference > 0


def test_registering_from_artifacts_is_idempotent(trained_workspace):
    shutil.copytree(trained_workspace / "artifacts", "artifacts")
    assert [str(version) for version in (*restore_store(), *restore_store())] == [
        "teeth/1",
        "teeth/1",
    ]
    assert (
        paleoml.predict("teeth", generate_teeth()).prediction == generate_teeth().taxon
    ).mean() > 0.9


def test_failed_training_preserves_previous_artifacts(versions):
    with pytest.raises(paleoml.PaleomlError, match="failed validation"):
        train_model(SEPARABLE_FRAME[:100], ranges={"a": (0, 1)})
    shutil.move("artifacts", "elsewhere/artifacts")
    with chdir("elsewhere"):
        assert [str(version) for version in restore_store()] == ["m/1"]


def test_direct_lookup_matches_mlflow_without_importing_it(versions):
    paleoml.promote("m", 2)
    with store.connect() as backend:
        backend.client.delete_model_version("m", "3")
    names = ["m", "m@candidate", "m@production", "m/1", "m/04"]
    script = (
        "import sys; from paleoml.commands.model_loading import load_model\n"
        "directories = [load_model(name).directory for name in sys.argv[1:]]\n"
        "print(*directories, 'mlflow' in sys.modules, sep='|')"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *names], text=True)
    with open_registry("m") as registry:
        expected = [str(registry.fetch_bundle(registry.find_version(name))) for name in names]
    assert output.strip().split("|") == [*expected, "False"]
    for name in ("m/3", "m/0", "m@staging", "m/" + "9" * 30):
        with pytest.raises(RegistryError):
            paleoml.predict(name, SEPARABLE_FRAME)


def test_corrupt_store_error_names_the_remedy():
    Path("mlruns").mkdir()
    Path("mlruns/mlflow.db").write_text("not a database" * 9)
    with pytest.raises(RegistryError, match="paleoml register"):
        paleoml.models()


def test_tracking_uri_overrides_the_workspace_store(trained_workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{trained_workspace}/mlruns/mlflow.db")
    assert get_production_number() == 1
    assert not Path("mlruns").exists()


def test_study_is_logged_as_parent_run_with_child_per_trial(trained_workspace):
    client = mlflow.MlflowClient(f"sqlite:///{trained_workspace}/mlruns/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("teeth").experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    children = [
        run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    ]
    candidates = sorted(run.data.params["candidate"] for run in children)
    assert candidates == ["extra_trees", *["kernel_discriminant"] * 3]
    assert parent.data.metrics["accuracy"] > parent.data.metrics["majority_accuracy"]
    assert len(parent.data.params["data_sha256"]) == 64
    report_paths = {file.path for file in client.list_artifacts(parent.info.run_id, "report")}
    assert {"report/index.html", "report/confusion.png"} <= report_paths


def test_pyfunc_predictions_match_predict(trained_workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{trained_workspace}/mlruns/mlflow.db")
    model = mlflow.pyfunc.load_model("models:/teeth@production")
    frame = generate_teeth(seed=1).astype({"CH": object})
    frame.loc[0, "CH"], frame.loc[1, "CBL"] = ">40", np.nan
    expected = paleoml.predict(trained_workspace / "artifacts/teeth/bundle", frame)
    pd.testing.assert_frame_equal(model.predict(frame), expected)
    assert model.predict(model.input_example).probability.between(0, 1).all()
