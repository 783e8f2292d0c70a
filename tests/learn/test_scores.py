import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from benchmarks.common import compute_paired_gain
from benchmarks.intervals import Scenario, simulate_scenario
from paleoml.learn.training.metrics import (
    compute_majority_scores,
    compute_reliability,
    compute_scores,
)


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities, labels = rng.dirichlet(np.ones(6), 300), rng.integers(6, size=300)
    predicted = probabilities.argmax(axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "f1_weighted": metrics.f1_score(labels, predicted, average="weighted"),
        "f1_macro": metrics.f1_score(labels, predicted, average="macro"),
        "top3": metrics.top_k_accuracy_score(labels, probabilities, k=3),
        "log_loss": metrics.log_loss(labels, probabilities),
    }
    actual = compute_scores(probabilities, labels, np.arange(300)).get_point_estimates()
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_calibration_error_is_the_difference_between_confidence_and_accuracy():
    labels = (np.arange(100) >= 60).astype(int)
    scores = compute_scores(np.tile([0.85, 0.15], (100, 1)), labels, np.arange(100))
    assert scores.calibration_error == pytest.approx(0.25)


def test_intervals_widen_for_grouped_samples():
    labels, probabilities = np.arange(400) // 200, np.tile([1.0, 0.0], (400, 1))
    ungrouped, grouped = (
        compute_scores(probabilities, labels, np.arange(400) // size) for size in (1, 25)
    )
    assert np.ptp(ungrouped.accuracy_interval) == pytest.approx(0.098, abs=0.015)
    assert np.ptp(grouped.accuracy_interval) == pytest.approx(0.49, abs=0.1)


def test_single_group_classes_do_not_inflate_the_balanced_accuracy_interval():
    labels = np.append(np.zeros(100, int), np.arange(1, 10))
    scores = compute_scores(np.eye(10)[np.zeros(109, int)], labels, np.arange(109))
    low, high = scores.balanced_accuracy_interval
    assert 0.08 < low < scores.balanced_accuracy == 0.1 < high < 0.5


@pytest.mark.parametrize("group_size", [1, 7])
@pytest.mark.parametrize(("correct_count", "group_count"), [(1, 1), (0, 4), (9, 10), (30, 50)])
def test_accuracy_interval_of_equal_groups_is_clopper_pearson(
    correct_count, group_count, group_size
):
    groups = np.repeat(np.arange(group_count), group_size)
    is_correct = groups < correct_count
    expected = pytest.approx(binomtest(correct_count, group_count).proportion_ci(), abs=1e-6)
    scores = compute_scores(np.tile([0.2, 0.8], (len(groups), 1)), is_correct.astype(int), groups)
    assert scores.accuracy_interval == expected
    assert compute_reliability(groups >= 0, is_correct, groups).accuracy_interval == expected


def test_small_perfect_score_has_a_lower_bound_set_by_the_group_count():
    groups = np.repeat(np.arange(12), 5)
    labels = groups % 4
    scores = compute_scores(0.01 + 0.96 * np.eye(4)[labels], labels, groups)
    for name in ("accuracy", "balanced_accuracy", "f1_weighted", "f1_macro", "top3"):
        assert scores.get_interval(name) == pytest.approx((0.025 ** (1 / 12), 1), abs=0.02), name
    assert scores.log_loss_interval[1] > 1
    assert scores.calibration_error_interval[1] > 0.2


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
@pytest.mark.parametrize(
    ("group_count", "class_count", "incorrect_group_count"),
    [(10, 2, 0), (10, 2, 1), (10, 3, 1), (20, 2, 3)],
)
def test_near_perfect_model_on_few_groups_beats_majority(
    group_count, class_count, incorrect_group_count, metric
):
    groups = np.repeat(np.arange(group_count), 3 + np.arange(group_count) % 5)
    labels = groups % class_count
    predicted = (labels + (groups < incorrect_group_count)) % class_count
    scores = compute_scores(np.eye(class_count)[predicted], labels, groups)
    assert scores.is_significantly_above(
        compute_majority_scores(labels, groups, class_count), metric
    )


def test_single_group_class_does_not_stop_a_good_model_from_beating_majority():
    labels, groups = np.append(np.arange(20) % 2, 2), np.arange(21)
    scores = compute_scores(np.eye(3)[labels % 2], labels, groups)
    assert scores.is_significantly_above(
        compute_majority_scores(labels, groups, 3), "balanced_accuracy"
    )


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario(3, 0.8, 3, "lognormal", "by group", "within groups", "exact"),
        Scenario(5, 0.02, 30, "equal", "mixed", "imbalanced", "overconfident"),
        Scenario(10, 0.95, 2, "lognormal", "by group", "imbalanced", "saturated"),
        Scenario(50, 0.99, 10, "singleton", "independent", "balanced", "underconfident"),
    ],
    ids=lambda scenario: f"{scenario.group_count} groups",
)
def test_every_interval_covers_the_true_score(scenario):
    coverage = simulate_scenario(scenario, repetition_count=150, seed=0).coverage
    assert len(coverage) == 9
    assert coverage.min() >= 0.92, coverage


def test_calibration_interval_covers_zero_for_a_calibrated_model():
    rng = np.random.default_rng(0)
    lower_bounds = []
    for _ in range(100):
        probabilities = rng.dirichlet(np.full(5, 0.3), 200)
        labels = rng.multinomial(1, probabilities).argmax(axis=1)
        scores = compute_scores(probabilities, labels, np.arange(200))
        lower_bounds.append(scores.calibration_error_interval[0])
    assert lower_bounds.count(0) >= 92


def test_intervals_of_many_groups_have_the_asymptotic_width():
    rng = np.random.default_rng(0)
    labels, is_correct = rng.integers(4, size=4000), rng.random(4000) < 0.7
    predicted = np.where(is_correct, labels, labels + rng.integers(1, 4, size=4000)) % 4
    scores = compute_scores(0.03 + 0.88 * np.eye(4)[predicted], labels, np.arange(4000))
    accuracy_width = 2 * 1.96 * np.sqrt(0.7 * 0.3 / 4000)
    for name in ("accuracy", "balanced_accuracy", "f1_weighted", "f1_macro", "calibration_error"):
        assert np.ptp(scores.get_interval(name)) == pytest.approx(accuracy_width, rel=0.05), name
    log_loss_width = accuracy_width * np.log(0.91 / 0.03)
    assert np.ptp(scores.log_loss_interval) == pytest.approx(log_loss_width, rel=0.05)


def test_every_interval_is_within_range_and_contains_its_score():
    rng = np.random.default_rng(0)
    for _ in range(100):
        sample_count, class_count, group_count = rng.integers(1, [30, 7, 10])
        concentrations = np.full(class_count, rng.choice([0.001, 1]))
        scores = compute_scores(
            rng.dirichlet(concentrations, sample_count),
            rng.integers(class_count, size=sample_count),
            3 * rng.integers(group_count, size=sample_count),
        )
        for name, value in scores.get_point_estimates().items():
            low, high = scores.get_interval(name)
            assert 0 <= low <= value <= high <= (35 if name == "log_loss" else 1), name


@pytest.mark.parametrize("classes", [None, np.arange(10) % 2])
def test_paired_gain_interval_does_not_collapse_for_equal_predictions(classes):
    gain = compute_paired_gain(np.ones(10), np.ones(10), np.arange(10), classes)
    assert -0.5 < gain["low"] < -0.2
    assert 0.2 < gain["high"] < 0.5
