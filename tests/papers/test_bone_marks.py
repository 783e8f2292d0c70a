"""Both papers' methods on synthetic marks, with a small random network as the backbone."""

import json
import re
import shutil
from collections import Counter
from contextlib import chdir
from pathlib import Path

import pytest
from PIL import Image, ImageFilter

import paleoml
from paleoml.commands.restore import restore_store
from paleoml.config.settings import PaperSettings, Params
from paleoml.data.labeling import label_by_pattern
from paleoml.exceptions import InputError, SettingsError, ValidationError
from paleoml.learn.deep import backbone_export
from paleoml.learn.deep.transfer import fine_tuning
from paleoml.papers import PaperSpec, get_paper_spec
from paleoml.papers.bone_marks import reassessment
from paleoml.papers.bone_marks.library import ImageLibrary
from paleoml.pipeline.reproduce import run_reproduce_stage
from paleoml.tabular.raw_table import RawTable
from paleoml.tracking import store
from tests.photos import apply_stub_backbone, save_marks

AGENTS = ("cut", "trampling", "tooth pit")
OPTIONS = {
    "folder": "known",
    "views": 1,
    "head": {"epochs": 12, "optimiser": "adam", "units": 32, "batch": 8},
}
CARNIVORE_ENTRY = {
    "method": "carnivore-marks",
    "data": "marks",
    "full": True,
    "options": OPTIONS | {"trials": 3, "fine_tuning_epochs": 6, "published": {"resnet50": 0.88}},
    "train": {"candidates": ["discriminant"], "backbones": [], "trials": 2, "folds": 2},
}
OUTPUT_DIRECTORY = Path("artifacts/_papers/mine")


@pytest.fixture(scope="module", autouse=True)
def use_small_backbone_and_two_folds(tmp_path_factory):
    build_folds = ImageLibrary.build_folds

    def build_two_folds(library, _fold_count, **options):
        return build_folds(library, 2, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PALEOML_CACHE", str(tmp_path_factory.mktemp("stub-cache")))
        patch.setattr(backbone_export, "_apply_backbone", apply_stub_backbone)
        patch.setattr(ImageLibrary, "build_folds", build_two_folds)
        yield


def run_stage(validate=None, **overrides):
    params = {"validate": validate, "papers": {"mine": CARNIVORE_ENTRY | overrides}}
    run_reproduce_stage(Params.parse(params), "mine")


@pytest.fixture(scope="module")
def reproduced_workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reproduced")
    with chdir(directory):
        save_marks("marks/known", 14, agents=AGENTS)
        OUTPUT_DIRECTORY.mkdir(parents=True)
        (OUTPUT_DIRECTORY / "notes.txt").write_text("a user's file")
        run_stage({"min_class_size": 15})
    return directory


@pytest.fixture
def workspace_copy(reproduced_workspace):
    """The data and the stage's outputs without the store, as after a DVC cache hit."""
    for name in ("marks", "artifacts"):
        shutil.copytree(reproduced_workspace / name, name)


def list_runs(experiment_name, role):
    with store.connect() as backend:
        experiment_id = backend.client.get_experiment_by_name(experiment_name).experiment_id
        return backend.client.search_runs([experiment_id], f"tags.role = '{role}'")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_carnivore_methods_learn_synthetic_marks(reproduced_workspace):
    metrics = json.loads((reproduced_workspace / "reports/_papers/mine.json").read_text())
    methods = ("resnet50", "efficientnet_b0", "random_forest", "boosted_trees", "tuned")
    assert min(metrics[f"{key}.groups_held_out"] for key in methods) > 0.7
    for key in ("without_smallest", "searched", "fine_tuned"):
        assert metrics[f"{key}.same_protocol"] > 0.5
    assert metrics["resnet50.published"] == 0.88


def test_report_shows_the_registered_model_and_the_findings(reproduced_workspace):
    directory = reproduced_workspace / OUTPUT_DIRECTORY
    page = (directory / "index.html").read_text()
    assert "Tuned discriminant, registered as _paper-mine" in page
    assert "dense_head, stacking, fine_tuning had no trial" in page
    assert "<code>small-class</code>" in page
    assert "Grad-CAM" in page
    linked_paths = re.findall(r'href="([^#]+?)"', page)
    assert [(directory / path).is_file() for path in linked_paths] == [True, True]
    assert (directory / "notes.txt").read_text() == "a user's file"


def test_results_and_trials_are_logged_with_parameters(reproduced_workspace, monkeypatch):
    monkeypatch.chdir(reproduced_workspace)
    (paper_run,) = list_runs("paper mine", "paper")
    results = {run.info.run_name: run for run in list_runs("paper mine", "result")}
    assert len(results) == 7
    for run in results.values():
        assert run.data.params.items() >= {"split": "75/25", "units": "32"}.items()
    assert results["efficientnet_b0"].data.params["backbone"] == "efficientnet_b0"
    assert results["boosted_trees"].data.params["meta_learner"] == "boosted trees"
    with store.connect() as backend:
        losses = backend.client.get_metric_history(results["resnet50"].info.run_id, "loss")
        report_files = backend.client.list_artifacts(paper_run.info.run_id, "report")
    assert [metric.step for metric in losses] == list(range(1, 13))
    assert {Path(file.path).suffix for file in report_files} == {".html", ".json", ".png", ".svg"}

    trials = list_runs("paper mine", "trial")
    assert [run.data.tags["mlflow.parentRunId"] for run in trials] == [paper_run.info.run_id] * 3
    best_trial = min(trials, key=lambda run: run.data.metrics["brier"])
    for key in ("backbone", "activation", "optimiser"):
        assert best_trial.data.params[key] == results["searched"].data.params[key]
    tuning_trials = list_runs("_paper-mine", "trial")
    assert [run.data.params["candidate"] for run in tuning_trials] == ["discriminant"] * 2


def test_files_refill_an_empty_store_once_and_the_model_predicts(workspace_copy):
    versions = [*restore_store(), *restore_store()]
    assert list(map(str, versions)) == ["_paper-mine/1"] * 2
    assert len(list_runs("paper mine", "paper")) == 1
    assert len(list_runs("_paper-mine", "trial")) == 2
    assert paleoml.promote("_paper-mine") == "_paper-mine/1"
    save_marks("finds", 4, seed=1, agents=["cut"])
    assert Counter(paleoml.predict("_paper-mine", "finds").prediction)["cut"] >= 3

    # Format 1 has neither a study's files, nor a manifest, nor these keys.
    results = json.loads((OUTPUT_DIRECTORY / "results.json").read_text())
    del results["model"], results["trials"]
    (format_1_directory := OUTPUT_DIRECTORY.with_name("old")).mkdir()
    (format_1_directory / "results.json").write_text(json.dumps(results))
    assert restore_store() == versions[:1]
    assert len(list_runs("paper old", "result")) == 7


def test_validation_error_stops_the_paper_before_any_fit(workspace_copy, monkeypatch):
    monkeypatch.delattr(PaperSpec, "load_protocol")
    Image.open(path := "marks/known/cut/1.png").filter(ImageFilter.GaussianBlur(6)).save(path)
    expected_files = read_files(OUTPUT_DIRECTORY)
    with pytest.raises(ValidationError, match=r"\[blurred\].*cut/1\.png"):
        run_stage({"severity": {"blurred": "error"}})
    changed_files = read_files(OUTPUT_DIRECTORY).items() ^ expected_files.items()
    assert {path.parts[3] for path, _ in changed_files} == {"data-docs"}
    assert not Path("mlruns").exists()


def test_entry_overrides_the_shared_validation_and_the_declared_training():
    overrides = {"validate": {"min_class_size": 2}, "train": {"seed": 7}}
    settings = PaperSettings.parse(CARNIVORE_ENTRY | overrides)
    declaration = get_paper_spec("mine", settings).declare_study(settings)
    study = declaration.build_study("mine", settings, {"min_class_size": 9, "stop_on_error": False})
    assert (study.validate.min_class_size, study.validate.stop_on_error) == (2, False)
    assert (study.train.seed, study.train.max_members) == (7, 1)
    with pytest.raises(SettingsError, match="cannot name a study"):
        Params().create_study(study.name)
    with pytest.raises(SettingsError, match="'a@b' cannot name"):
        declaration.build_study("a@b", settings, {})


def test_fine_tuning_trains_convolutions_but_not_batch_normalization(monkeypatch):
    trainable_weights_by_phase = []

    def record_trainable_weights(model, task):
        trainable_weights_by_phase.append(
            {weight.name for weight in model.layers[0].trainable_weights}
        )
        return {}

    monkeypatch.setattr(fine_tuning, "_fit_with_augmentation", record_trainable_weights)
    monkeypatch.setattr(fine_tuning, "predict_probabilities", lambda *_: [])
    backbone = backbone_export.BackboneVariant("resnet50", (40, 40), outputs_feature_maps=True)
    fine_tuning.fine_tune(
        fine_tuning.FineTuningTask(fine_tuning.HeadSettings(), backbone, [], [], [], 2, [])
    )
    assert trainable_weights_by_phase == [set(), {"kernel", "bias"}]


def run_reassessment(**options):
    save_marks("marks/known", 14, agents=AGENTS)
    settings = PaperSettings(data="marks", full=True, options=OPTIONS | options)
    return reassessment.run_protocol(settings, Path())


def test_reassessment_stages_learn_synthetic_marks():
    save_marks("marks/elsewhere", 4, seed=1, agents=(*AGENTS, "tooth score"))
    maml = {"shots": 4, "width": 32, "dropout": 0.1, "tasks": 20, "epochs": 12, "rate": 0.01}
    reproduction, sections = run_reassessment(external="elsewhere", maml=[maml])
    results = {result.name: result for result in reproduction.results}
    for key in ("baseline", "relit", "four_folds", "maml_4", "external"):
        assert results[key].metrics["accuracy"] > 0.6, key
    assert results["mismatched"].metrics["log_loss"] > 2 * results["baseline"].metrics["log_loss"]
    assert len({frozenset(result.parameters.items()) for result in results.values()}) == 6
    assert results["maml_4"].parameters["shots"] == "4"
    (external_section,) = (section for section in sections if "External" in section.title)
    assert ["tooth score/1.png", "–"] in [row[:2] for row in external_section.blocks[1].rows]


def test_external_images_must_not_overlap_training_images():
    with pytest.raises(InputError, match="also trained on"):
        run_reassessment(external="known/cut")


@pytest.fixture
def ready_params(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    return Params.parse(Params.load().ready)


def test_ready_paper_options_match_their_studies(ready_params: Params):
    for name in ("carnivores", "ds1", "ds2", "ds3"):
        paper = ready_params.get_paper(name)
        actual = get_paper_spec(name, paper).declare_study(paper).prepare
        expected = ready_params.get_study(name).prepare
        for key in ("data", "kind", "pattern", "rename"):
            assert getattr(actual, key) == getattr(expected, key)


@pytest.mark.parametrize(
    ("name", "expected_classes"),
    [
        ("ds1", {"cut", "crocodile"}),
        ("ds2", {"cut", "tooth score", "trampling"}),
        ("ds3", {"cut", "tooth score", "trampling"}),
    ],
)
def test_ready_patterns_label_archive_file_names(
    ready_params: Params, reference, name, expected_classes
):
    file_index = (reference / "image-quality" / f"{name.upper()}_File_Index.txt").read_text()
    files = re.findall(r"[^\\\n]+\.bmp", file_index)
    settings = ready_params.get_study(name).prepare
    table = label_by_pattern(RawTable(name, ["file"], [files], [0] * len(files)), settings.pattern)
    labels = {settings.rename.get(label, label) for label in table.get_column("class")}
    assert labels - {""} == expected_classes
