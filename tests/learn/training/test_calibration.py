"""Fitting a calibration, and applying it with `inference.blending`."""

import numpy as np
import pytest

from paleoml.data.samples import Verdict
from paleoml.inference.blending import (
    apply_temperature,
    assign_calibration_bins,
    blend_probabilities,
    build_parent_matrix,
    calibrate_probabilities,
    compute_verdicts,
)
from paleoml.inference.card import Calibration, EnsembleMember, PipelineConfig
from paleoml.learn.training import ensemble
from paleoml.learn.training.ensemble import find_single_group_classes, fit_calibration


def test_temperature_above_one_softens_and_below_one_sharpens():
    probabilities = np.array([[[0.8, 0.2], [0.5, 0.5]]])
    assert apply_temperature(probabilities, 2)[0, :, 0] == pytest.approx([2 / 3, 0.5], abs=1e-5)
    assert apply_temperature(probabilities, 0.5)[0, :, 0] == pytest.approx([16 / 17, 0.5], abs=1e-5)


def test_temperature_softens_a_probability_of_zero():
    assert apply_temperature(np.array([1.0, 0.0]), 3)[1] == pytest.approx(0.01 / 1.01, rel=1e-4)


def test_calibration_applies_temperature_and_then_smooths_by_the_expected_weight():
    calibration = Calibration(temperature=2, doubt=[0.3, 0.0])
    # Temperature gives (2/3, 1/3), so 0.3 * 2/3 of the probability becomes uniform.
    expected = 0.8 * np.array([[2 / 3, 1 / 3]]) + 0.1
    assert calibrate_probabilities(np.array([[0.8, 0.2]]), calibration) == pytest.approx(
        expected, abs=1e-5
    )


def test_blending_applies_each_members_temperature_and_weight():
    config = PipelineConfig(candidate="knn", representation="log")
    members = [
        EnsembleMember(recipe=config, trial=0, weight=0.75, temperature=2),
        EnsembleMember(recipe=config, trial=1, weight=0.25, temperature=1),
    ]
    blended = blend_probabilities([np.array([[0.8, 0.2]]), np.array([[0.4, 0.6]])], members)
    assert blended == pytest.approx(np.array([[0.6, 0.4]]), abs=1e-5)


def test_calibration_bins_are_deciles_that_include_one():
    assert assign_calibration_bins(np.array([0, 0.09, 0.1, 0.59, 0.9, 1])).tolist() == [
        0,
        0,
        1,
        5,
        9,
        9,
    ]


def test_verdict_is_the_worse_of_the_input_verdict_and_the_threshold_test():
    probabilities = np.array([[0.1, 0.9], [0.89, 0.11], [1, 0], [0.5, 0.5]])
    inputs = np.array([Verdict.CONFIDENT] * 2 + [Verdict.AMBIGUOUS, Verdict.UNFAMILIAR])
    others = [Verdict.AMBIGUOUS, Verdict.AMBIGUOUS, Verdict.UNFAMILIAR]
    assert compute_verdicts(probabilities, inputs, 0.9).tolist() == [Verdict.CONFIDENT, *others]
    assert compute_verdicts(probabilities, inputs, None).tolist() == [Verdict.AMBIGUOUS, *others]


def test_parent_matrix_sums_the_probabilities_of_sibling_classes():
    names, matrix = build_parent_matrix(["a", "b", "c"], {"c": "y", "b": "x", "a": "y"})
    assert names == ["x", "y"]
    assert np.array([0.5, 0.3, 0.2]) @ matrix == pytest.approx([0.3, 0.7])


@pytest.mark.parametrize("max_sample_count", [10_000, 1_500])
@pytest.mark.parametrize("exponent", [0.5, 2])
def test_fitted_calibration_undoes_a_known_distortion(exponent, max_sample_count, monkeypatch):
    monkeypatch.setattr(ensemble, "_MAX_CALIBRATION_SAMPLES", max_sample_count)
    rng = np.random.default_rng(0)
    true_probabilities = rng.dirichlet(np.full(3, 0.5), 2_000)
    labels = rng.multinomial(1, true_probabilities).argmax(axis=1)
    distorted = apply_temperature(true_probabilities, 1 / exponent)
    calibration = fit_calibration(distorted, labels, np.arange(2_000))
    assert calibration.temperature == pytest.approx(exponent, rel=0.2)


@pytest.mark.parametrize(("last_class_group_count", "expected_alpha"), [(2, 1 / 3), (1, 6 / 3)])
def test_single_group_classes_set_the_minimum_smoothing(last_class_group_count, expected_alpha):
    """The predictions are perfect, so the minimum is chosen. Classes 2 and 4 have no samples."""
    class_sizes = np.array([30, 12, 0, 6, 0])
    labels = np.repeat(np.arange(5), class_sizes)
    groups = np.append(np.arange(42), 42 + np.arange(6) % last_class_group_count)
    calibration = fit_calibration(np.eye(5)[labels], labels, groups)
    assert calibration.doubt == pytest.approx(expected_alpha / (expected_alpha + class_sizes))


def test_smoothing_grows_for_a_small_class_whose_confident_predictions_are_wrong():
    labels = np.repeat([0, 1], [200, 4])
    predicted = np.repeat([0, 1], [196, 8])
    calibration = fit_calibration(np.eye(2)[predicted], labels, np.arange(204))
    assert calibration.doubt[1] > 0.5  # the minimum is 0.11


def test_single_group_classes_are_counted_by_distinct_group():
    labels, groups = np.array([0, 0, 1, 1, 3]), np.array([7, 7, 7, 8, 9])
    assert find_single_group_classes(labels, groups).tolist() == [0, 3]
