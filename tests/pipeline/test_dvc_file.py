"""The repository's dvc.yaml declares the code that each stage runs. Only `core` is run here."""

import json
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import grimp
import pytest
from dvc.repo import Repo
from ruamel.yaml import YAML

from paleoml.config.settings import Params, read_params_file
from paleoml.modalities.registry import MODALITIES
from paleoml.papers import PAPERS
from paleoml.pipeline.code_dependencies import RESULT_NEUTRAL_MODULES
from paleoml.pipeline.dvc_file import render_repository_file
from paleoml.pipeline.stages import run_stage

ROOT = Path(__file__).parents[2]
STUDY_STAGES = ("prepare", "validate", "train", "register", "report")
CORE_DIGEST = "artifacts/_core.sha256"


def run_dvc(*arguments):
    result = subprocess.run(["dvc", *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def copy_repository(select_entries):
    """Copy the pipeline into the working directory, and return its stages as DVC resolves them.

    `select_entries` filters the names of the studies and papers, those under `ready` included.
    """
    with chdir(ROOT):
        params = read_params_file()
    for section, ready_entries in params.pop("ready").items():
        entries = params[section] | ready_entries
        params[section] = {name: entries[name] for name in filter(select_entries, entries)}
    YAML(typ="safe").dump(params, Path("params.yaml"))
    shutil.copytree(ROOT / "src", "src", ignore=shutil.ignore_patterns("__pycache__"))
    with Repo.init(no_scm=True) as repository:
        shutil.copy(ROOT / ".dvc/config", ".dvc/config.local")
        shutil.copy(ROOT / "dvc.yaml", ".")
        return repository.index.stages


def test_committed_file_equals_the_rendering(monkeypatch):
    monkeypatch.chdir(ROOT)
    expected = render_repository_file(Params.load())
    assert Path("dvc.yaml").read_text("utf-8") == expected, "python -m paleoml.pipeline.dvc_file"


def test_workspace_file_is_the_repositorys_without_code_dependencies(cli):
    expected = YAML(typ="safe").load(ROOT / "dvc.yaml")
    del expected["stages"]["core"]
    for entry in expected["stages"].values():
        stage = entry.get("do", entry)
        stage["deps"] = [
            path for path in stage["deps"] if not path.startswith(("src/", CORE_DIGEST))
        ]
    cli("init")
    assert YAML(typ="safe").load(Path("dvc.yaml")) == expected


def list_entry_modules(stage_name, params):
    stage, _, name = stage_name.partition("@")
    modules = ["paleoml.commands.identify" if stage == "identify" else f"paleoml.pipeline.{stage}"]
    if stage == "reproduce":
        return [*modules, PAPERS[params.papers[name].method or name].protocol_module]
    return [*modules, MODALITIES[params.studies[name].prepare["kind"]]] if name else modules


def find_import_closure(graph, module_names):
    neutral_modules = {
        module
        for module in graph.modules
        if any(f"{module}.".startswith(f"{neutral}.") for neutral in RESULT_NEUTRAL_MODULES)
    }
    closure = set(module_names)
    pending = list(closure)
    for module in pending:
        imports = graph.find_modules_directly_imported_by(module) | {module.rpartition(".")[0]}
        pending += imports - closure - neutral_modules - {"paleoml"}
        closure.update(pending)
    return closure


def test_each_stage_depends_on_its_import_closure():
    core_stage, *stages = copy_repository(lambda _: True)
    graph, params = grimp.build_graph("paleoml", cache_dir=None), Params.load()
    assert len(stages) == 5 * len(params.studies) + len(params.papers) + len(params.finds) + 1
    for stage in stages:
        dependencies = [Path(file.def_path) for file in (*stage.deps, *core_stage.deps)]
        assert Path(CORE_DIGEST) in dependencies, stage.name
        assert all(path.exists() for path in dependencies if path.parts[0] == "src"), stage.name
        for module in find_import_closure(graph, list_entry_modules(stage.name, params)):
            path = Path("src", *module.split("."))
            path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
            is_docstring_only = path.read_text("utf-8").split('"""', 2)[::2] == ["", "\n"]
            assert is_docstring_only or any(map(path.is_relative_to, dependencies)), stage.name


@pytest.fixture(scope="module")
def locked_repository(tmp_path_factory):
    """A table study, a photo study and a paper of each, locked on stub data and outputs."""
    names = {"theropod-genus", "bone-marks", "theropod-teeth", "carnivore-marks"}
    directory = tmp_path_factory.mktemp("repository")
    with chdir(directory):
        stages = copy_repository(names.__contains__)
        for file in (file for stage in stages for file in (*stage.outs, *stage.deps)):
            if not (path := Path(file.def_path)).exists():
                path = path if path.suffix else path / "stub"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text("{}")
        run_stage("core", "")
        run_dvc("commit", "--force")
    return directory


def list_study_stages(study):
    return {f"{stage}@{study}" for stage in STUDY_STAGES}


def list_stage_instances(stage):
    return {f"{stage}@bone-marks", f"{stage}@theropod-genus"}


PHOTO_STAGES = list_study_stages("bone-marks") | {
    "identify@bone-marks",
    "reproduce@carnivore-marks",
}
TABLE_STAGES = list_study_stages("theropod-genus") | {"reproduce@theropod-teeth"}
PAGE_STAGES = {
    *list_stage_instances("validate"),
    *list_stage_instances("report"),
    *("identify@bone-marks", "index"),
}
TRACKING_STAGES = list_stage_instances("register") | list_stage_instances("report")
PAPER_STAGES = {"reproduce@carnivore-marks", "reproduce@theropod-teeth"}
COMMENT = ("\n", "\n# A comment.\n")


@pytest.mark.parametrize(
    ("name", "replacement", "expected_stages"),
    [
        ("modalities/photo/modality.py", COMMENT, PHOTO_STAGES),
        ("papers/theropod_teeth/__init__.py", COMMENT, {"reproduce@theropod-teeth"}),
        ("pipeline/prepare.py", COMMENT, list_stage_instances("prepare") | PAPER_STAGES),
        ("pipeline/register.py", COMMENT, list_stage_instances("register") | PAPER_STAGES),
        ("tracking/runs.py", COMMENT, TRACKING_STAGES | PAPER_STAGES),
        ("reporting/page.html", ("\n", "\n\n"), PAGE_STAGES | PAPER_STAGES),
        ("config/settings.py", COMMENT, {"core"}),
    ],
)
def test_source_change_invalidates_only_the_stages_that_run_it(
    locked_repository, name, replacement, expected_stages
):
    path = locked_repository / "src/paleoml" / name
    original = path.read_bytes()
    path.write_text(original.decode().replace(*replacement, 1), "utf-8")
    try:
        with chdir(locked_repository):
            assert json.loads(run_dvc("status", "--json")).keys() == expected_stages
    finally:
        path.write_bytes(original)


def test_core_change_invalidates_every_stage(locked_repository):
    shutil.copytree(locked_repository, ".", dirs_exist_ok=True)
    with Path("src/paleoml/config/settings.py").open("a") as stream:
        stream.write("# A comment.\n")
    with Repo() as repository:
        repository.reproduce("core")
        assert repository.status().keys() == PHOTO_STAGES | TABLE_STAGES | {"index"}
