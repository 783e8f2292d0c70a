import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from paleoml.learn.selection import (
    BestFirstSearch,
    GainRatioTree,
    NaiveBayes,
    RangeNeighbours,
    RankSearch,
    build_subset_scorer,
)
from paleoml.learn.selection.information import compute_information_gain

CLASSIFIERS = [NaiveBayes(), NaiveBayes(kernel=True), GainRatioTree(), RangeNeighbours(3)]


def generate_table(row_count=90, feature_count=12, seed=0):
    """Three classes; features 3 and 7 each separate one class from the others."""
    labels = np.arange(row_count) % 3
    x = np.random.default_rng(seed).normal(size=(row_count, feature_count))
    x[:, [3, 7]] += 5 * np.column_stack([labels == 0, labels == 1])
    return x, labels


def assert_scores_match(estimator, reference, x, labels, cv):
    splits, toggles = list(cv.split(x)), np.arange(x.shape[1])
    subset = np.isin(toggles, [1, 3, 4])
    expected = [
        cross_val_score(reference, x[:, subset ^ (toggles == f)], labels, cv=splits).mean()
        for f in toggles
    ]
    scorer = build_subset_scorer(estimator, x, labels, splits)
    assert scorer(subset, toggles) == pytest.approx(expected)


@parametrize_with_checks(
    [*CLASSIFIERS, RankSearch(NaiveBayes(), 3), BestFirstSearch(NaiveBayes(), 3)]
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=str)
def test_subset_scorer_matches_refitting_with_ties_and_a_single_sample_class(estimator):
    x, labels = generate_table(47)
    x, labels[0], x[:, 5] = x.round(), 3, 1
    assert_scores_match(estimator, estimator, x, labels, KFold(4, shuffle=True, random_state=0))


@pytest.mark.parametrize(
    ("estimator", "reference"),
    [
        (NaiveBayes(), GaussianNB()),
        (RangeNeighbours(5), make_pipeline(MinMaxScaler(), KNeighborsClassifier(5))),
    ],
)
@pytest.mark.parametrize("cv", [KFold(4), ShuffleSplit(2, random_state=0)])
def test_scores_match_scikit_learn_without_ties(estimator, reference, cv):
    assert_scores_match(estimator, reference, *generate_table(), cv)


@pytest.mark.parametrize("estimator", [*CLASSIFIERS, RidgeClassifier()], ids=str)
@pytest.mark.parametrize("search", [RankSearch, BestFirstSearch])
def test_a_search_finds_the_informative_features(search, estimator):
    x, labels = generate_table(feature_count=8)
    selector = search(estimator, cv=GroupKFold(3)).fit(x, labels, groups=np.arange(90) // 5)
    assert {3, 7} <= set(selector.get_support(indices=True))
    assert selector.support_.sum() <= 4
    assert selector.score_ > 0.95


def test_best_first_finds_a_pair_that_ranking_cannot():
    x = np.random.default_rng(0).uniform(-1, 1, (150, 10))
    labels = x[:, 8] * x[:, 9] > 0
    search = BestFirstSearch(RangeNeighbours(), starts=5).fit(x, labels)
    assert search.support_[[8, 9]].all()
    assert search.score_ > RankSearch(RangeNeighbours()).fit(x, labels).score_ + 0.15


def test_search_score_on_noise_is_optimistic_and_nested_score_is_at_chance():
    x, labels = np.random.default_rng(0).normal(size=(60, 100)), np.arange(60) % 2
    search = BestFirstSearch(RangeNeighbours())
    assert search.fit(x, labels).score_ > 0.8
    assert cross_val_score(make_pipeline(search, RangeNeighbours()), x, labels).mean() < 0.65


def test_information_gain_counts_only_splits_that_meet_the_mdl_criterion():
    values = np.arange(60.0)
    assert compute_information_gain(values, np.arange(60) // 20) == pytest.approx(np.log2(3))
    assert compute_information_gain(values, np.arange(60) % 2) == 0


def test_tree_keeps_the_informative_split_and_prunes_noise():
    x = np.arange(100.0)[:, None]
    labels = (x[:, 0] >= 50) ^ np.isin(np.arange(100), [10, 31, 77])
    assert GainRatioTree().fit(x, labels).predict(x + 0.4).tolist() == [False] * 50 + [True] * 50
