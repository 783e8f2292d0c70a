import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

from paleoml.config.settings import TrainSettings
from paleoml.inference.blending import (
    apply_temperature,
    blend_probabilities,
    calibrate_probabilities,
)
from paleoml.inference.card import PipelineConfig
from paleoml.learn.training.ensemble import (
    Ensemble,
    compute_brier_score,
    compute_selection_weights,
    find_best_temperature,
    fit_calibration,
    fit_ensemble,
)

LABELS, GROUPS = np.arange(300) % 3, np.arange(300)


def simulate_output(signal, seed):
    """Probabilities from unit normal noise, with `signal` added to the true class's logit."""
    logits = signal * np.eye(3)[LABELS] + np.random.default_rng(seed).normal(size=(300, 3))
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def fit_outputs(outputs, groups=GROUPS, **settings) -> Ensemble:
    configs = {n: PipelineConfig(candidate=f"trial {n}", representation="log") for n in outputs}
    return fit_ensemble(configs, outputs, LABELS, groups, TrainSettings(**settings))


def get_weights(ensemble: Ensemble):
    return {member.trial: member.weight for member in ensemble.members}


def test_brier_score_matches_scikit_learn():
    probabilities, weights = simulate_output(1, seed=0), 1.0 + LABELS
    expected = brier_score_loss(LABELS, probabilities, sample_weight=weights)
    assert compute_brier_score(probabilities, LABELS, weights) == pytest.approx(expected)


def test_selection_weights_discount_large_groups_and_follow_the_metric():
    labels, groups = np.repeat([0, 1], [17, 1]), np.repeat([0, 1, 2], [16, 1, 1])
    weights = compute_selection_weights(labels, groups, TrainSettings())
    assert weights[[0, 16]] / weights[17] == pytest.approx([16**-0.25, 1])
    weights = compute_selection_weights(labels, groups, TrainSettings(metric="balanced_accuracy"))
    assert weights[:17].sum() == pytest.approx(weights[17])


def test_best_temperature_minimizes_the_brier_score():
    # A temperature of 2 gives (2/3, 1/3), which are the observed frequencies.
    probabilities, labels = np.tile([0.8, 0.2], (3, 1)), np.array([0, 0, 1])
    assert find_best_temperature(probabilities, labels, np.ones(3)) == pytest.approx((2, 4 / 9))


@pytest.mark.parametrize("adaptive", [False, True])
def test_a_much_better_trial_is_the_only_member(adaptive):
    outputs = {3: simulate_output(-1, seed=0), 7: simulate_output(3, seed=1)}
    (member,) = fit_outputs(outputs, adaptive=adaptive).members
    assert (member.trial, member.recipe.candidate, member.weight) == (7, "trial 7", 1)
    assert member.temperature == find_best_temperature(outputs[7], LABELS, np.ones(300))[0] < 1


@pytest.mark.parametrize("adaptive", [False, True])
def test_trials_are_compared_at_their_best_temperatures(adaptive):
    outputs = {0: simulate_output(1.5, seed=0), 1: apply_temperature(simulate_output(3, seed=0), 8)}
    assert get_weights(fit_outputs(outputs, adaptive=adaptive, max_members=1)) == {1: 1}


def test_non_adaptive_selection_averages_the_trials_within_one_standard_error():
    # The losses of trials 0 and 1 are 1.2 and 0.9 standard errors above the best.
    outputs = {n: simulate_output(signal, seed=0) for n, signal in enumerate((1.4, 1.42, 1.5))}
    assert get_weights(fit_outputs(outputs, adaptive=False)) == {2: 0.5, 1: 0.5}
    assert get_weights(fit_outputs(outputs, adaptive=False, max_members=1)) == {2: 1}


def test_adaptive_selection_weights_complementary_trials_by_their_skill():
    outputs = {0: simulate_output(1.2, seed=0), 1: simulate_output(1.8, seed=1)}
    weights = get_weights(fit_outputs(outputs, adaptive=True))
    assert list(weights) == [1, 0]
    assert weights[1] > weights[0]
    assert sum(weights.values()) == pytest.approx(1)


def test_adaptive_selection_stops_at_the_round_with_the_lowest_loss():
    """Each trial is uniform on a different third of the samples, so equal weights are best."""
    outputs = {
        n: np.where((n == GROUPS // 100)[:, None], 1 / 3, np.eye(3)[LABELS]) for n in range(3)
    }
    assert get_weights(fit_outputs(outputs, adaptive=True)) == dict.fromkeys(range(3), 1 / 3)


@pytest.mark.parametrize("max_members", [2, 3])
def test_adaptive_selection_respects_max_members(max_members):
    outputs = {seed: simulate_output(1, seed) for seed in range(5)}
    assert len(fit_outputs(outputs, adaptive=True, max_members=max_members).members) == max_members


def test_a_large_group_does_not_decide_the_selection():
    groups = np.maximum(GROUPS, 179)  # one group of 180 samples, and 120 singletons
    in_large_group = (groups == 179)[:, None]
    accurate, uniform = np.eye(3)[LABELS], np.full((300, 3), 1 / 3)
    outputs = {
        0: np.where(in_large_group, accurate, uniform),
        1: np.where(in_large_group, uniform, accurate),
    }
    assert get_weights(fit_outputs(outputs, groups, max_members=1)) == {1: 1}


def test_ensemble_calibrates_the_blend_of_its_members():
    outputs = {seed: simulate_output(1, seed) for seed in range(3)}
    ensemble = fit_outputs(outputs, adaptive=True)
    blended = blend_probabilities(
        [outputs[member.trial] for member in ensemble.members], ensemble.members
    )
    assert ensemble.calibration == fit_calibration(blended, LABELS, GROUPS)
    expected = calibrate_probabilities(blended, ensemble.calibration)
    assert np.array_equal(ensemble.combine_outputs(outputs), expected)
