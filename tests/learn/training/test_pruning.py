"""Which trials an adaptive search continues."""

import numpy as np

from paleoml.learn.training.pruning import BlendRace
from tests.tables import build_table_dataset, generate_blobs, train_quick_bundle


def test_weaker_trial_continues_only_if_its_errors_differ():
    best, independent = np.random.default_rng(0).normal(size=(2, 1000))
    race = BlendRace()
    assert race.is_improvement(best)
    race.add_trial(best)

    assert not race.is_improvement(1.05 * best)
    assert race.is_improvement(1.5 * independent)
    race.add_trial(1.5 * independent)
    assert not race.is_improvement(1.6 * independent)


def test_named_estimators_are_scored_and_later_trials_change_no_pruning():
    dataset = build_table_dataset(generate_blobs())
    settings = {"candidates": ("discriminant", "knn"), "adaptive": True}
    short, long = (train_quick_bundle(dataset, trials=n, **settings)[1].trials for n in (11, 16))

    assert [(t.recipe.candidate, t.pruned) for t in short[:2]] == [
        ("discriminant", False),
        ("knn", False),
    ]
    assert any(trial.pruned for trial in short)
    assert [(t.recipe, t.metrics) for t in short] == [(t.recipe, t.metrics) for t in long[:11]]
