"""The teeth paper's oversamplers, which raise each class to the size of the largest."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from imblearn.over_sampling import SMOTE, BorderlineSMOTE, KMeansSMOTE, RandomOverSampler

from paleoml.utils.arrays import FloatArray, IntArray

OVERSAMPLERS: dict[str, Callable[..., Any] | None] = {
    "none": None,
    "random": RandomOverSampler,
    "smote": partial(SMOTE, k_neighbors=4),
    "borderline": partial(BorderlineSMOTE, k_neighbors=4),
    "kmeans": partial(KMeansSMOTE, cluster_balance_threshold=0.01),
}
_MIN_CLASS_SIZE = 6
"""SMOTE needs 5 rows of each class, and BorderlineSMOTE 11 rows in all."""


def oversample_classes(
    name: str, x: FloatArray, labels: IntArray, seed: int
) -> tuple[FloatArray, IntArray]:
    """A class that is too small to interpolate has its rows repeated first.

    `kmeans` falls back to `smote` if a class has no usable cluster.
    """
    if not (create_sampler := OVERSAMPLERS[name]):
        return x, labels
    if name != "random":
        classes, class_sizes = np.unique(labels, return_counts=True)
        min_sizes = dict(zip(classes, np.maximum(class_sizes, _MIN_CLASS_SIZE), strict=True))
        sampler = RandomOverSampler(sampling_strategy=min_sizes, random_state=seed)
        x, labels = sampler.fit_resample(x, labels)
    try:
        with warnings.catch_warnings(), np.errstate(invalid="raise"):
            warnings.filterwarnings("ignore", "Number of distinct clusters")
            return create_sampler(random_state=seed).fit_resample(x, labels)
    except RuntimeError, FloatingPointError:  # no cluster, or only clusters of duplicate rows
        if name != "kmeans":
            raise
        return oversample_classes("smote", x, labels, seed)
