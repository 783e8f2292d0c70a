"""The paper's pipeline, folds and metrics. Its steps are those of the `teeth_*` candidates."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline

from paleoml.learn.candidates import teeth_oversamplers
from paleoml.learn.candidates.teeth_models import CLASSIFIERS, clone_with_seed
from paleoml.learn.candidates.teeth_scalers import SCALERS
from paleoml.learn.training.intervals import GroupCounts, compute_f1, compute_recall
from paleoml.utils.arrays import FloatArray, IntArray

SEED = 42
TRANSFORMS: dict[str, Callable[[FloatArray], FloatArray]] = {"raw": np.asarray, "log": np.log}


class GridConfig(NamedTuple):
    transform: str
    classifier: str
    oversampler: str
    scaler: str


def generate_paper_folds(labels: IntArray) -> Iterator[tuple[IntArray, IntArray]]:
    return StratifiedKFold(5, shuffle=True, random_state=SEED).split(labels, labels)


def oversample_classes(
    name: str, features: FloatArray, labels: IntArray
) -> tuple[FloatArray, IntArray]:
    return teeth_oversamplers.oversample_classes(name, features, labels, SEED)


def fit_pipeline(classifier: str, scaler: str, features: FloatArray, labels: IntArray) -> Pipeline:
    """Scale, then classify. The paper oversamples before both."""
    steps = SCALERS[scaler](len(features)), clone_with_seed(CLASSIFIERS[classifier], SEED)
    return make_pipeline(*steps).fit(features, labels)


def compute_paper_scores(labels: IntArray, predicted: IntArray) -> dict[str, float]:
    """Return support-weighted means over classes. A class that is never predicted has precision 1.

    `f1_as_published` follows scikit-learn 1.3.2, which the paper used. With `zero_division=1` it
    gave an F1 of 1, not 0, to a class with zero precision and zero recall (its issue 26965).
    """
    is_correct, groups = labels == predicted, np.zeros_like(labels)
    counts = GroupCounts.from_samples(labels, predicted, is_correct, groups).sum_by_class()
    support, hits, prediction_counts = counts
    f1 = compute_f1(counts)
    by_class = {
        "precision": np.where(prediction_counts > 0, hits / np.maximum(prediction_counts, 1), 1),
        "recall": compute_recall(counts),
        "f1": f1,
        "f1_as_published": np.where((hits == 0) & (prediction_counts > 0), 1, f1),
    }
    means = {name: float(np.average(values, weights=support)) for name, values in by_class.items()}
    return {"accuracy": float(is_correct.mean())} | means
