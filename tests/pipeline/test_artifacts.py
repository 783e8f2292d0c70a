"""`artifacts/NAME` holds one training, and keeps a user's files."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, chdir
from itertools import count
from pathlib import Path

import mlflow
import pytest
from filelock import FileLock

import paleoml
from paleoml.commands.restore import restore_store
from paleoml.exceptions import InputError, RegistryError, ValidationError
from paleoml.inference.card import ModelCard
from paleoml.pipeline import all_stages
from paleoml.pipeline.outputs import StudyPaths
from paleoml.pipeline.ownership import write_manifest
from paleoml.reporting import samples
from paleoml.reporting.page import Section
from tests.servers import HOST, find_free_port, start_process, wait_until
from tests.tables import generate_blobs

STUDY = Path("artifacts/m")
DATA = generate_blobs(noise_scale=0.4)


def train_model(data=DATA, **settings):
    return paleoml.train(data, "m", candidates=["discriminant"], trials=1, workers=1, **settings)


@pytest.fixture(scope="module")
def trainings(tmp_path_factory):
    """Copies of `artifacts/` after each of two trainings, in `0` and `1`."""
    directory = tmp_path_factory.mktemp("trainings")
    with chdir(directory):
        for seed in (0, 1):
            train_model(seed=seed)
            shutil.copytree("artifacts", str(seed))
    return directory


@pytest.fixture
def trained_artifacts(trainings):
    shutil.copytree(trainings / "0", "artifacts")


def read_files(directory):
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def read_attached_report(version, name="m"):
    client = mlflow.MlflowClient(*[f"sqlite:///{Path.cwd()}/mlruns/mlflow.db"] * 2)
    run_id = client.get_model_version(name, str(version)).run_id
    if not client.list_artifacts(run_id, "report"):
        return None
    return Path(client.download_artifacts(run_id, "report/index.html")).read_text("utf-8")


def convert_to_format_1():
    """Remove what format 1 lacks: the manifests and the page's metadata."""
    for manifest in STUDY.rglob(".paleoml-files.json"):
        manifest.unlink()
    (STUDY / "report/methods.txt").unlink()
    page = STUDY / "report/index.html"
    additions = rb'<meta name="(generator|paleoml).*\n| data-label="[^"]*"'
    page.write_bytes(re.sub(additions, b"", page.read_bytes()))
    (STUDY / "data-docs/index.html").write_text(
        "<title>Data Docs created by Great Expectations</title>"
    )


@pytest.mark.parametrize("is_format_1", [False, True])
def test_training_keeps_user_files_and_removes_its_outdated_files(trained_artifacts, is_format_1):
    outdated_path = STUDY / "data-docs/expectations/m.html"
    outdated_path.parent.mkdir()
    outdated_path.touch()
    write_manifest(STUDY / "data-docs")
    if is_format_1:
        convert_to_format_1()
    names = ["notes.txt", "report/errors.png", "report/drafts/a.svg", "data-docs/static/a.html"]
    user_paths = [STUDY / name for name in (*names, "bundle/notes.txt")]
    for path in user_paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("private remark")
    DATA.assign(label=DATA.label.str.upper()).to_csv(STUDY / "report/table.csv", index=False)

    card = train_model(STUDY / "report/table.csv").card
    assert [path.read_text() for path in user_paths] == ["private remark"] * 5
    assert (STUDY / "report/table.csv").exists()
    assert not outdated_path.exists()
    assert not list(STUDY.rglob("*.user-*"))
    assert "notes.txt" not in card.files
    logged = read_files("mlruns/artifacts")
    assert b"private remark" not in logged.values()
    assert not [name for name in logged if name.endswith("table.csv")]
    assert "CLASS 0" in read_attached_report(1)


def test_report_removes_an_outdated_figure_and_renames_an_edited_one(
    trained_artifacts, cli, monkeypatch
):
    monkeypatch.setattr(samples, "build_morphospace_section", lambda *_: Section("Morphospace", []))
    (STUDY / "report/scores.svg").write_text("edited")
    result = cli("report")
    assert "scores.user-1.svg" in result.stderr
    assert (STUDY / "report/scores.user-1.svg").read_text() == "edited"
    assert "<svg" in (STUDY / "report/scores.svg").read_text("utf-8")
    assert not list(STUDY.glob("report/morphospace.*"))


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("artifacts/index.html", "stage index"),
        ("artifacts/index.html", "train a.csv --name new"),
        ("reports/m/metrics.json", "stage report m"),
        ("reports/m/confusion.csv", "stage report m"),
        ("reports/m/classes.csv", "stage report m"),
        ("reports/new/held-out.csv", "train a.csv --name new"),
        ("reports/_papers/theropod-teeth.json", "stage reproduce theropod-teeth"),
        ("artifacts/new/dataset.json", "train a.csv --name new"),
        ("artifacts/new/offending-rows.csv", "train a.csv --name new"),
        ("artifacts/m/offending-rows.csv", "stage validate m"),
        ("artifacts/new/report", "train a.csv --name new"),
    ],
)
def test_user_file_at_a_fixed_output_path_is_refused(trained_artifacts, cli, name, command):
    DATA.to_csv("a.csv", index=False)
    Path("params.yaml").write_text("{studies: {m: {}}, papers: {theropod-teeth: {data: data}}}")
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('{"site": "quarry"}')
    result = cli(*command.split())
    assert (result.exit_code, str(path) in result.stderr) == (1, True)
    assert path.read_text() == '{"site": "quarry"}'


def test_report_stage_registers_nothing_but_the_command_does(trained_artifacts, cli):
    (STUDY / "registered.json").unlink()
    assert "`paleoml register` logs it" in cli("stage", "report", "m").stderr
    assert (len(paleoml.models()), (STUDY / "registered.json").exists()) == (0, False)
    cli("report")
    assert "with seed 0" in read_attached_report(1)
    assert cli("stage", "report", "m").exit_code == 0  # replaces its own metrics


def test_register_names_the_damaged_file_in_artifacts(trained_artifacts, cli):
    (STUDY / "bundle/familiarity.npz").write_text("damaged")
    assert str(STUDY / "bundle/familiarity.npz") in cli("register").stderr


@pytest.mark.parametrize("is_format_1", [False, True])
def test_only_the_bundles_own_report_is_attached_and_indexed(
    trainings, trained_artifacts, cli, is_format_1
):
    if is_format_1:
        convert_to_format_1()
    restore_store()
    assert "with seed 0" in read_attached_report(1)
    cli("stage", "index")
    assert "m/report" in Path("artifacts/index.html").read_text("utf-8")

    shutil.rmtree(STUDY / "bundle")
    shutil.copytree(trainings / "1/m/bundle", STUDY / "bundle")
    shutil.copy(trainings / "1/m/history.json", STUDY)
    assert "paleoml report m" in cli("register").stderr
    assert read_attached_report(2) is None
    cli("stage", "index")
    assert "m/report" not in Path("artifacts/index.html").read_text("utf-8")
    cli("report")
    assert "with seed 1" in read_attached_report(2)


def test_failed_validation_changes_no_file_of_the_previous_training(trained_artifacts):
    expected = read_files(STUDY)
    with pytest.raises(ValidationError, match=r"_data-docs.offending-rows\.csv"):
        train_model(ranges={"a": (0, 1)})
    assert read_files(STUDY) == expected
    assert Path("artifacts/_data-docs/index.html").exists()
    assert Path("artifacts/_data-docs/offending-rows.csv").read_text().count("out-of-range") == 120


def test_report_and_index_are_written_when_mlflow_does_not_answer(
    trained_artifacts, cli, monkeypatch
):
    cli("stage", "index")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{HOST}:{find_free_port()}")
    with pytest.raises(RegistryError, match="does not answer"):
        train_model(seed=1)
    assert "with seed 1" in (STUDY / "report/index.html").read_text("utf-8")
    assert not (STUDY / "registered.json").exists()
    score = ModelCard.load(STUDY / "bundle").scores.describe("accuracy")
    assert score in Path("artifacts/index.html").read_text("utf-8")


def test_interrupted_report_leaves_no_previous_report(trained_artifacts, cli, monkeypatch):
    def raise_interrupt(*_, **_options):
        raise KeyboardInterrupt

    cli("stage", "index")
    monkeypatch.setattr("paleoml.pipeline.report.write_report", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_model(seed=1)
    assert ModelCard.load(STUDY / "bundle").training.seed == 1
    assert not (STUDY / "report").exists()
    assert "m/report" not in Path("artifacts/index.html").read_text("utf-8")


def test_publishing_never_mixes_trainings_and_rolls_back(trainings, trained_artifacts, monkeypatch):
    """The directory after each rename is what a kill at that moment would leave."""
    (STUDY / "report/notes.txt").write_text("mine")
    old_files, move = read_files(STUDY), Path.move
    shutil.copytree(trainings / "1", "staged")
    for manifest in Path("staged").rglob(".paleoml-files.json"):
        manifest.unlink()
    new_files = read_files("staged/m")
    move_numbers = count(1)

    def move_and_check(source, target):
        move(source, target)
        files = read_files(STUDY)
        assert files["report/notes.txt"] == b"mine"
        if not files.items() <= old_files.items():
            for name in files.keys() - {"report/notes.txt", "data-docs/.paleoml-files.json"}:
                assert files[name] == new_files[name], name
        if "history.json" in files:
            assert {"dataset.json", "bundle/card.json", "bundle/examples.npz"} <= files.keys()
        if next(move_numbers) == len(old_files) + 10:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "move", move_and_check)
    arguments = (StudyPaths.for_study("m", Path("staged")), StudyPaths.for_study("m"))
    with pytest.raises(KeyboardInterrupt):
        all_stages._publish_training(*arguments)
    assert read_files(STUDY) == old_files
    Path("staged/m/data-docs/.paleoml-files.json").unlink()
    all_stages._publish_training(*arguments)
    assert read_files(STUDY)["history.json"] == new_files["history.json"]


def test_train_stage_removes_the_previous_report(trained_artifacts, cli):
    settings = "{trials: 1, seed: 1, candidates: [discriminant]}"
    Path("params.yaml").write_text(f"workers: 1\ntrain: {settings}\nstudies: {{m: {{}}}}")
    assert cli("stage", "train", "m").exit_code == 0
    assert not (STUDY / "report").exists()
    assert not (STUDY / "registered.json").exists()


def test_register_refuses_the_validation_of_another_run(trained_artifacts):
    finding = {"code": "out-of-range", "message": "Row 2.", "severity": "warning"}
    (STUDY / "validation.json").write_text(json.dumps([finding]))
    with pytest.raises(InputError, match=r"validation\.json are from different runs"):
        restore_store()


def test_register_is_idempotent_when_the_directory_differs_in_case(trained_artifacts):
    STUDY.rename("artifacts/M")
    assert [str(version) for version in (*restore_store(), *restore_store())] == ["m/1", "m/1"]


def test_concurrent_trainings_register_distinct_versions():
    """Both processes wait for a lock held here, so that they publish at the same time."""
    script = (
        "import sys, paleoml; seed = int(sys.argv[1]); "
        "options = dict(candidates=['discriminant'], trials=1, workers=1, seed=seed); "
        "trained = paleoml.train('a.csv', 'M', **options); "
        "print(trained.model, trained.card.training.seed)"
    )
    DATA.to_csv("a.csv", index=False)
    with ExitStack() as stack:
        with FileLock("artifacts/.locks/m.lock"):
            processes = []
            for seed in (0, 1):
                log = stack.enter_context(Path(f"{seed}.log").open("w"))
                options = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
                command = (sys.executable, "-c", script, seed)
                processes.append(stack.enter_context(start_process(*command, **options)))
            for seed, process in enumerate(processes):
                log_path = Path(f"{seed}.log")
                wait_until(lambda p=process, f=log_path: p.poll() is not None or is_waiting(f), 300)
                assert is_waiting(log_path)
        results = [process.communicate(timeout=300)[0].split() for process in processes]
    assert [seed for _, seed in results] == ["0", "1"]
    assert sorted(model for model, _ in results) == ["M/1", "M/2"]
    for model, seed in results:
        assert f"with seed {seed}" in read_attached_report(model[-1], "M")
    assert [str(version) for version in restore_store()] == ["M/2"]
    page = Path("artifacts/M/report/index.html").read_text("utf-8")
    assert page == read_attached_report(2, "M")


def is_waiting(log_path):
    return b"Waiting for another paleoml process" in log_path.read_bytes()
