"""Stratified folds that never split a group."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from paleoml.exceptions import InputError
from paleoml.utils.arrays import IntArray

_MAX_OPTIMIZED_GROUP_COUNT = 1_000
"""With more groups, `StratifiedGroupKFold` is slow, and round-robin folds are balanced too."""


def assign_folds(labels: IntArray, groups: IntArray, fold_count: int, seed: int) -> IntArray:
    """Return each sample's fold, numbered from 0. Small data sets get fewer than `fold_count`."""
    group_count, max_class_size = len(np.unique(groups)), int(np.bincount(labels).max())
    fold_count = min(fold_count, group_count, max_class_size)
    folds = np.zeros(len(labels), dtype=np.int64)
    if group_count > _MAX_OPTIMIZED_GROUP_COUNT:
        folds = _assign_folds_round_robin(labels, groups, fold_count, seed)
    elif fold_count >= 2:
        folds = _assign_folds_stratified(labels, groups, fold_count, seed)
    nonempty_folds, folds = np.unique(folds, return_inverse=True)
    if len(nonempty_folds) < 2:
        raise InputError(
            "Nothing can be held out: cross-validation needs at least 2 groups (got "
            f"{group_count}) and a class with at least 2 samples (got {max_class_size}). "
            "Check --label and --group, and whether duplicate samples join the groups into one."
        )
    return folds


def _assign_folds_stratified(
    labels: IntArray, groups: IntArray, fold_count: int, seed: int
) -> IntArray:
    folds = np.zeros(len(labels), dtype=np.int64)
    splitter = StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique")
        for fold, (_, test_indices) in enumerate(splitter.split(labels, labels, groups)):
            folds[test_indices] = fold
    return folds


def _assign_folds_round_robin(
    labels: IntArray, groups: IntArray, fold_count: int, seed: int
) -> IntArray:
    """Assign groups to folds round-robin, sorted by class and descending size."""
    _, first_indices, group_indices, sizes = np.unique_all(groups)
    tie_breakers = np.random.default_rng(seed).random(len(sizes))
    order = np.lexsort((tie_breakers, -sizes, labels[first_indices]))
    return np.argsort(order)[group_indices] % fold_count
