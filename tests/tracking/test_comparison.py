"""The error rates of the paired comparison, on simulated held-out predictions."""

from itertools import product

import numpy as np
import pytest

from paleoml.learn.training.metrics import compare_predictions, compute_scores

METRICS = ("accuracy", "balanced_accuracy")
REPETITION_COUNT = 200
CLASS_FREQUENCIES = [0.55, 0.3, 0.1, 0.05]


def draw_groups(rng, group_count, mean_size):
    """Return labels and groups. Each group has one class, and sizes are geometric."""
    groups = np.repeat(np.arange(group_count), rng.geometric(1 / mean_size, group_count))
    return rng.choice(4, group_count, p=CLASS_FREQUENCIES)[groups], groups


def draw_correctness(rng, groups, group_correlation, model_correlation):
    """Return two standard normal scores per sample, correlated within groups and between models."""

    def draw_scores():
        group_effects = rng.normal(size=groups.max() + 1)[groups]
        noise = rng.normal(size=len(groups))
        return np.sqrt(group_correlation) * group_effects + np.sqrt(1 - group_correlation) * noise

    shared = np.sqrt(model_correlation) * draw_scores()
    return [shared + np.sqrt(1 - model_correlation) * draw_scores() for _ in range(2)]


def simulate_thresholds(rng, group_count, mean_size, correlations, thresholds=(0.84, 0.84)):
    """A sample is correct below its model's threshold: 0.84 gives 80%, and 0 gives 50%."""
    labels, groups = draw_groups(rng, group_count, mean_size)
    scores = draw_correctness(rng, groups, *correlations)
    predictions = [(labels + (s > t)) % 4 for s, t in zip(scores, thresholds, strict=True)]
    return labels, *predictions, groups


def simulate_skewed_errors(rng, group_count, mean_size):
    """Both score 90%: one fails on whole groups, and the other on scattered samples."""
    labels, groups = draw_groups(rng, group_count, mean_size)
    errors = (rng.random(group_count)[groups] < 0.1, rng.random(len(groups)) < 0.1)
    return labels, *((labels + is_error) % 4 for is_error in errors), groups


def simulate_cross_validation(rng, group_count, mean_size):
    """Nearest centroids on two equally informative feature sets, so that folds share errors."""
    labels, groups = draw_groups(rng, group_count, mean_size)
    indicators, predictions = np.eye(4)[labels], np.zeros((2, len(labels)), dtype=int)
    for predicted in predictions:
        noise = rng.normal(size=(group_count, 4))[groups] + rng.normal(size=indicators.shape)
        features = 2.5 * indicators + noise
        for is_test in (groups % 5 == fold for fold in range(5)):
            counts = indicators[~is_test].sum(axis=0)[:, None]
            centroids = indicators[~is_test].T @ features[~is_test] / np.maximum(counts, 1)
            distances = np.linalg.norm(features[is_test, None] - centroids, axis=2)
            predicted[is_test] = distances.argmin(axis=1)
    return labels, *predictions, groups


def measure_verdict_rates(verdicts, simulate, *arguments):
    """Return, for each metric, the fraction of repetitions whose verdict is one of `verdicts`."""
    rng = np.random.default_rng(0)
    draws = [simulate(rng, *arguments) for _ in range(REPETITION_COUNT)]
    return [
        np.mean([compare_predictions(metric, *draw).verdict in verdicts for draw in draws])
        for metric in METRICS
    ]


def test_equally_good_models_are_rarely_called_different():
    scenarios = [
        (simulate_thresholds, (0.3, 0.0)),
        (simulate_thresholds, (0.9, 0.7)),
        (simulate_skewed_errors,),
        (simulate_cross_validation,),
    ]
    rates = [
        measure_verdict_rates(("better", "worse"), simulate, group_count, mean_size, *arguments)
        for (simulate, *arguments), group_count, mean_size in product(
            scenarios, (8, 30, 100, 400), (1, 6)
        )
    ]
    print(f"Called different: at most {np.max(rates):.1%}, {np.mean(rates):.1%} on average.")
    assert np.max(rates) <= 0.1


@pytest.mark.parametrize(("group_count", "mean_size"), [(300, 1), (200, 6)])
def test_clearly_worse_model_is_called_worse(group_count, mean_size):
    arguments = (group_count, mean_size, (0.5, 0.5), (0, 0.84))
    rates = measure_verdict_rates(("worse",), simulate_thresholds, *arguments)
    print(f"50% against 80% in {group_count} groups is called worse: {rates}.")
    assert min(rates) >= 0.9


@pytest.mark.parametrize("metric", METRICS)
def test_comparison_matches_the_scores_and_is_antisymmetric(metric):
    draw = simulate_thresholds(np.random.default_rng(0), 200, 3, (0.5, 0.5), (0.84, 0))
    labels, better, worse, groups = draw
    forward = compare_predictions(metric, labels, better, worse, groups)
    backward = compare_predictions(metric, labels, worse, better, groups)
    assert [forward.score, forward.production_score] == [
        getattr(compute_scores(np.eye(4)[predicted], labels, groups), metric)
        for predicted in (better, worse)
    ]
    assert (forward.verdict, backward.verdict) == ("better", "worse")
    assert forward.interval == pytest.approx([-bound for bound in reversed(backward.interval)])
