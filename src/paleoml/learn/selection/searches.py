"""Wrapper searches for the feature subset with the best cross-validated accuracy."""

import heapq
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from paleoml.learn.selection.information import compute_information_gain
from paleoml.learn.selection.scoring import (
    SubsetScorer,
    apply_toggles,
    build_subset_scorer,
    split_round_robin,
)
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray


class SubsetScore(NamedTuple):
    """Sorts best first: by error, and then by size."""

    error: float
    feature_count: int
    mask: bytes

    def decode_mask(self) -> BoolArray:
        return np.frombuffer(self.mask, dtype=bool).copy()


class _SubsetSearch(SelectorMixin, MetaEstimatorMixin, BaseEstimator, ABC):
    """`cv` is a number of stratified folds, or anything that `cross_val_score` accepts.

    After fitting, `score_` is the accuracy that selected `support_`. It is therefore optimistic:
    to evaluate a search, cross-validate a pipeline that contains it.
    """

    def __init__(self, estimator: Any, cv: Any = 10, random_state: Any = 0) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    @abstractmethod
    def _find_best_subset(
        self, scorer: SubsetScorer, x: FloatArray, labels: IntArray, rng: np.random.RandomState
    ) -> SubsetScore: ...

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        x, targets = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(targets)
        labels = np.unique(targets, return_inverse=True)[1]
        rng = check_random_state(self.random_state)
        if not isinstance(self.cv, int):
            splits = check_cv(self.cv).split(x, labels, groups)
        elif groups is None and self.cv >= 2:
            splits = split_round_robin(labels, self.cv, rng)
        else:
            raise ValueError(f"cv must be >= 2 or, with groups, a group splitter; got {self.cv}.")
        scorer = build_subset_scorer(self.estimator, x, labels, list(splits))
        best = self._find_best_subset(scorer, x, labels, rng)
        self.score_, self.support_ = 1 - best.error, best.decode_mask()
        return self

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class RankSearch(_SubsetSearch):
    """Rank the features by information gain, and select the best prefix of that ranking."""

    def _find_best_subset(
        self, scorer: SubsetScorer, x: FloatArray, labels: IntArray, rng: np.random.RandomState
    ) -> SubsetScore:
        gains = np.array([compute_information_gain(column, labels) for column in x.T])
        subset, scores = np.zeros(len(gains), dtype=bool), []
        for feature in np.argsort(-gains.round(12), kind="stable"):
            scores += _score_toggles(scorer, subset, np.array([feature]))
            subset[feature] = True
        return min(scores)


class BestFirstSearch(_SubsetSearch):
    """Add or remove one feature at a time, always expanding the best unexpanded subset.

    A search stops after `patience` expansions without improvement. It starts from the empty
    subset or, with `starts`, from each of that many subsets of random size and composition.
    """

    def __init__(
        self,
        estimator: Any,
        cv: Any = 10,
        random_state: Any = 0,
        starts: int | None = None,
        patience: int = 5,
    ) -> None:
        super().__init__(estimator, cv, random_state)
        self.starts = starts
        self.patience = patience

    def _find_best_subset(
        self, scorer: SubsetScorer, x: FloatArray, labels: IntArray, rng: np.random.RandomState
    ) -> SubsetScore:
        feature_count = x.shape[1]
        initial_subsets = [
            rng.permutation(feature_count) <= rng.randint(feature_count)
            for _ in range(self.starts or 0)
        ] or [np.zeros(feature_count, dtype=bool)]
        return min(self._search_from_subset(scorer, subset) for subset in initial_subsets)

    def _search_from_subset(self, scorer: SubsetScorer, initial_subset: BoolArray) -> SubsetScore:
        features = np.arange(len(initial_subset))
        # Feature 0 is flipped twice, which scores the initial subset itself.
        (best,) = _score_toggles(scorer, initial_subset ^ (features == 0), features[:1])
        frontier, visited, stale_count = [best], {best.mask}, 0
        while frontier and stale_count < self.patience:
            neighbors = _score_toggles(scorer, heapq.heappop(frontier).decode_mask(), features)
            unvisited = [neighbor for neighbor in neighbors if neighbor.mask not in visited]
            visited.update(neighbor.mask for neighbor in unvisited)
            frontier = heapq.nsmallest(self.patience, frontier + unvisited)
            if frontier and (frontier[0].error, frontier[0].feature_count) < (
                best.error,
                best.feature_count,
            ):
                best, stale_count = frontier[0], 0
            else:
                stale_count += 1
        return best


def _score_toggles(
    scorer: SubsetScorer, subset: BoolArray, toggled_feature_indices: IntArray
) -> list[SubsetScore]:
    masks = apply_toggles(subset, toggled_feature_indices)
    sizes = masks.sum(axis=1)
    errors = np.where(sizes, (1 - scorer(subset, toggled_feature_indices)).round(12), np.inf)
    return list(map(SubsetScore, errors.tolist(), sizes.tolist(), map(bytes, masks), strict=True))
