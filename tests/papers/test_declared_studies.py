"""Each paper's declared study, on a few synthetic samples of its kind."""

from pathlib import Path

import optuna
import pytest

from paleoml.config.settings import PaperSettings, Params, PrepareSettings
from paleoml.learn.training.search_space import enqueue_trials, select_estimator_specs
from paleoml.papers import PAPERS
from paleoml.pipeline.prepare import read_dataset
from paleoml.tabular.raw_table import RawTable
from tests.photos import save_marks
from tests.tables import generate_teeth

ROOT = Path(__file__).parents[2]


def read_synthetic_dataset(kind):
    if kind == "table":
        return read_dataset(PrepareSettings(label="taxon"), RawTable.from_frame(generate_teeth()))
    if kind == "photo":
        save_marks("marks", 2)
        return read_dataset(PrepareSettings(data="marks", kind=kind))
    data = ROOT / "tests/formats/1" / kind / "finds"
    pattern = r"(?P<class>bunodont|carnassial)" if kind == "scan" else None
    return read_dataset(PrepareSettings(data=data, kind=kind, pattern=pattern))


def build_study(name, full):
    settings = PaperSettings(data="data", full=full)
    declaration = PAPERS[name].declare_study(settings)
    return declaration, declaration.build_study(name, settings, {})


@pytest.mark.parametrize("name", PAPERS)
def test_candidates_suit_the_kind_and_full_schedules_each(name):
    declaration, study = build_study(name, full=True)
    dataset = read_synthetic_dataset(study.prepare.kind)
    specs, _ = select_estimator_specs(study.train, dataset)
    enqueue_trials(optuna_study := optuna.create_study(), specs, dataset, study.train)
    scheduled_names = {trial.user_attrs["scheduled_estimator"] for trial in optuna_study.trials}
    assert scheduled_names - {None} == set(declaration.candidates)

    _, default_study = build_study(name, full=False)
    assert select_estimator_specs(default_study.train, dataset)[0]
    assert default_study.train.trials < study.train.trials


@pytest.mark.parametrize(
    ("paper_name", "study_name"),
    [
        ("theropod-teeth", "theropod-genus"),
        ("tooth-topography", "molar-diet"),
        ("dinosaur-tracks", "tracks"),
        ("carnivore-marks", "bone-marks"),
        ("mark-reassessment", "bone-marks"),
    ],
)
def test_shipped_papers_read_the_samples_of_a_shipped_study(monkeypatch, paper_name, study_name):
    monkeypatch.chdir(ROOT)
    params = Params.load()
    actual = PAPERS[paper_name].declare_study(params.get_paper(paper_name)).prepare
    keys = {"data", "kind", "adapter", "pattern", "label", "group"}
    expected = params.get_study(study_name).prepare
    assert actual.model_dump(include=keys) == expected.model_dump(include=keys)
