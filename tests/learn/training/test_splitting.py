import numpy as np
import pytest

from paleoml.exceptions import InputError
from paleoml.learn.training import splitting
from paleoml.learn.training.splitting import assign_folds

GROUPS = np.random.default_rng(0).permutation(np.repeat(np.arange(60), 4))
LABELS = np.minimum(GROUPS % 6, 2)


@pytest.fixture(params=[60, 59], ids=["stratified", "round-robin"])
def each_algorithm(request, monkeypatch):
    monkeypatch.setattr(splitting, "_MAX_OPTIMIZED_GROUP_COUNT", request.param)


@pytest.mark.usefixtures("each_algorithm")
def test_each_group_is_in_one_fold():
    folds = assign_folds(LABELS, GROUPS, 5, seed=0)
    assert len(set(zip(GROUPS, folds, strict=True))) == 60


@pytest.mark.usefixtures("each_algorithm")
def test_each_fold_has_the_same_class_counts():
    folds = assign_folds(LABELS, GROUPS, 5, seed=0)
    assert [np.bincount(LABELS[folds == fold]).tolist() for fold in range(5)] == [[8, 8, 32]] * 5


@pytest.mark.usefixtures("each_algorithm")
def test_seed_determines_the_folds():
    first, repeated, reseeded = (assign_folds(LABELS, GROUPS, 5, seed) for seed in (0, 0, 1))
    assert np.array_equal(first, repeated)
    assert (first != reseeded).mean() > 0.5


def test_round_robin_sorts_groups_by_class_and_descending_size(monkeypatch):
    monkeypatch.setattr(splitting, "_MAX_OPTIMIZED_GROUP_COUNT", 0)
    sizes, group_labels = [1, 2, 3, 4, 5], [0, 1, 0, 0, 1]
    groups, labels = np.repeat([10, 20, 30, 40, 50], sizes), np.repeat(group_labels, sizes)
    assert np.array_equal(assign_folds(labels, groups, 3, 0), np.repeat([2, 1, 1, 0, 0], sizes))


@pytest.mark.parametrize(
    ("labels", "groups", "expected_fold_count"),
    [
        (np.arange(30) % 2, np.arange(30) // 10, 3),
        (np.arange(30) % 2, np.arange(30) // 15, 2),
        (np.array([0, 0, 0, 0, 1, 1, 2]), np.arange(7), 4),
    ],
)
def test_fold_count_is_limited_by_group_count_and_largest_class(
    labels, groups, expected_fold_count
):
    assert set(assign_folds(labels, groups, 5, seed=0)) == set(range(expected_fold_count))


@pytest.mark.parametrize(
    ("labels", "groups", "message"),
    [
        ([0, 0, 1, 1], [0, 0, 0, 0], r"2 groups \(got 1\)"),
        ([0, 1, 2], [0, 1, 2], r"2 samples \(got 1\)"),
    ],
)
def test_data_that_cannot_be_split_is_rejected(labels, groups, message):
    with pytest.raises(InputError, match=message):
        assign_folds(np.array(labels), np.array(groups), 5, seed=0)
