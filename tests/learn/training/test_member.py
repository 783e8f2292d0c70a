"""How a member weights its samples and joins its feature sets, on synthetic data."""

from dataclasses import replace

import numpy as np
import pytest

from paleoml.config.settings import TrainSettings
from paleoml.inference.card import PipelineConfig
from paleoml.learn.training.cross_validation import CrossValidation
from paleoml.learn.training.member import equalize_class_weights
from paleoml.learn.training.projection import fit_projection
from paleoml.learn.training.training_set import TrainingSet
from tests.tables import build_table_dataset, generate_blobs


@pytest.mark.parametrize(("group_size", "expected_ratio"), [(100, 1), (1, 1.5)])
def test_class_prior_is_kept_only_if_enough_groups_support_it(group_size, expected_ratio):
    labels, groups = np.repeat([0, 1], [300, 200]), np.arange(500) // group_size
    totals = np.bincount(labels, equalize_class_weights(np.ones(500), labels, groups))
    assert totals[0] / totals[1] == pytest.approx(expected_ratio, abs=0.06)


def test_joined_sets_have_equal_variance_and_covariates_their_weight():
    rng, labels = np.random.default_rng(0), np.arange(80) % 2
    blocks = [scale * rng.normal(size=(80, width)) for scale, width in ((1, 300), (50, 6), (9, 1))]
    training_sets = [TrainingSet.prepare(x, labels, np.arange(80), 0, False) for x in blocks]
    config = PipelineConfig(
        candidate="knn",
        representation="wide",
        joined_representations=("narrow",),
        covariates=("size",),
        covariate_weight=0.5,
        components=20,
    )

    center, matrix, rows = fit_projection(config, training_sets)

    assert rows == pytest.approx((np.hstack(blocks) - center) @ matrix, abs=1e-5)
    variances = rows.var(axis=0)
    assert np.add.reduceat(variances, [0, 20, 26]) == pytest.approx([20, 20, 5])
    training_sets[0] = training_sets[0].reduce_to_principal_axes()
    assert training_sets[0].imputed_features.size == 0
    assert np.array_equal(fit_projection(config, training_sets).rows, rows)


def test_modality_is_refitted_on_each_folds_training_samples():
    dataset, folds = build_table_dataset(generate_blobs(60)), np.arange(60) // 20
    modality, fitted_ids = dataset.modality, []

    def refit(samples):
        fitted_ids.append(set(samples.ids))
        return replace(modality, extract_features=lambda batch, _: np.ones((len(batch), 2)))

    vars(dataset)["modality"] = replace(modality, refit=refit)
    config = PipelineConfig(candidate="discriminant", representation="log")
    (output,) = CrossValidation(dataset, folds, TrainSettings()).predict_all_folds([config])

    ids = np.array(dataset.samples.ids)
    assert fitted_ids == [set(ids[folds != fold]) for fold in range(3)]
    assert output.max() < 0.4  # the refitted features are constant
