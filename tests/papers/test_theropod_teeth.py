import json
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support

from paleoml.config.settings import PaperSettings
from paleoml.learn.candidates.teeth_models import CLASSIFIERS
from paleoml.papers.theropod_teeth import estimators, grid
from paleoml.papers.theropod_teeth.best_forest import compute_paper_top3
from paleoml.papers.theropod_teeth.correlation import compute_correlations
from paleoml.papers.theropod_teeth.estimators import GridConfig
from paleoml.papers.theropod_teeth.protocol import PUBLISHED, load_cleaned_levels
from paleoml.pipeline.paper_registration import register_paper
from paleoml.pipeline.reproduce import reproduce_paper
from paleoml.sources.theropod_teeth import GENUS
from paleoml.tabular.raw_table import normalize_text


@pytest.fixture(scope="module")
def levels(mirror):
    return load_cleaned_levels(mirror / "theropod-teeth")


@pytest.mark.parametrize(("level", "individual_count"), [("genus", 417), ("clade", 499)])
def test_cleaned_tables_equal_the_authors_tables(levels, reference, level, individual_count):
    expected, actual = pd.read_csv(reference / f"theropod-teeth/cleaned-{level}.csv"), levels[level]
    assert [actual.classes[label] for label in actual.labels] == list(
        map(normalize_text, expected.iloc[:, 0])
    )
    assert actual.table.get_column("Epoch") == expected.Epoch.tolist()
    assert actual.values == pytest.approx(expected.iloc[:, 2:].to_numpy(), rel=1e-12)
    assert actual.individuals.max() + 1 == individual_count


def test_correlations_equal_those_of_the_authors_table(levels, reference):
    table = pd.read_csv(reference / "theropod-teeth/cleaned-genus.csv").iloc[:, 2:]
    matrices = compute_correlations(levels["genus"])
    for transform, values in {"raw": table, "log": np.log(table)}.items():
        expected = values.corr()
        for first, second, coefficient in matrices[transform].list_pairs():
            assert coefficient == pytest.approx(expected.loc[first, second])
        assert sorted(matrices[transform].variables) == sorted(table.columns)


def test_best_forests_match_published_scores(mirror):
    train = {"candidates": ["teeth_qda"], "trials": 1, "folds": 2}
    reproduce_paper("theropod-teeth", PaperSettings(data=mirror / "theropod-teeth", train=train))
    metrics = json.loads(Path("reports/_papers/theropod-teeth.json").read_text())
    for level, published in PUBLISHED.items():
        for name in ("accuracy", "f1_as_published", "top3_as_published"):
            assert metrics[f"{level}.{name}.same_protocol"] == pytest.approx(
                published[name], abs=0.003
            )
    assert metrics["genus.f1.same_protocol"] == pytest.approx(0.7086, abs=0.003)
    assert metrics["genus.accuracy.groups_held_out"] == pytest.approx(0.5, abs=0.01)
    page = Path("artifacts/_papers/theropod-teeth/index.html").read_text()
    assert (
        "Saurornitholestes lateral 0.31, Troodon lateral 0.23, Masiakasaurus lateral 0.13" in page
    )
    assert "Correlation between the variables" in page
    assert len(pd.read_csv("artifacts/_papers/theropod-teeth/correlations.csv")) == 2 * 2 * 21

    register_paper("theropod-teeth")
    client = mlflow.MlflowClient(f"sqlite:///{Path.cwd()}/mlruns/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("paper theropod-teeth").experiment_id])
    assert sorted(run.data.tags["role"] for run in runs) == ["paper", "result", "result"]


def test_one_grid_config_per_classifier_matches_published_accuracy(levels, reference):
    files = reference.glob("theropod-teeth/published-clade-log*.csv")
    published = pd.concat(map(pd.read_csv, files)).query(
        "Scaler == 'RobustScaler' and Oversampler == 'NoOversampling'"
    )
    configs = [GridConfig("log", name, "none", "robust") for name in CLASSIFIERS]
    actual = [
        result.metrics["test_accuracy"] for result in grid.run_grid(levels, {"clade": configs})
    ]
    methods = ["Random Forest", "Gradient Boosting", "K-Nearest Neighbors"]
    methods += ["Support Vector Machine", "Discriminant Analysis", "Neural Network"]
    assert actual == pytest.approx(
        published.set_index("Method").MeanAccuracy[methods].tolist(), abs=0.02
    )
    assert len(set(grid.ALL_CONFIGS)) == 240


def test_genus_adapter_keeps_unserrated_teeth_and_drops_families(mirror):
    table, _ = GENUS.read_study_table(mirror / "theropod-teeth" / "crown-measurements.xlsx")
    assert table.get_column("DC").count("/") > 40
    assert not any("idae" in str(name) for name in table.get_column("Class"))


def test_published_f1_is_one_for_a_class_with_only_false_positives():
    labels, predicted = np.array([0, 0, 0, 1, 2, 3]), np.array([0, 0, 1, 0, 2, 2])
    scores = estimators.compute_paper_scores(labels, predicted)
    expected = precision_recall_fscore_support(
        labels, predicted, average="weighted", zero_division=1
    )
    assert [scores[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
    assert scores["f1_as_published"] == pytest.approx(scores["f1"] + 1 / 6)


@pytest.mark.parametrize(
    ("probabilities", "expected_by_label"),
    [([0.4, 0.4, 0.1, 0.1], [1, 1, 0, 1]), ([0.5, 0.5, 0, 0], [1, 1, 0, 0])],
)
def test_paper_top3_breaks_ties_toward_higher_classes_with_votes(probabilities, expected_by_label):
    rows = np.array([probabilities])
    assert [compute_paper_top3(rows, np.array([label])) for label in range(4)] == expected_by_label
