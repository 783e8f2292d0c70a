"""The paper's 21 searches, scored by the paper's cross-validation and by nested ones."""

from dataclasses import dataclass

import numpy as np
from sklearn.pipeline import make_pipeline

from paleoml.learn.selection.methods import CLASSIFIERS, SEARCHES
from paleoml.learn.training.splitting import assign_folds
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

PRIMARY_METHOD = ("1-NN", "best-first")
"""The classifier and search of the paper's best result."""


@dataclass(frozen=True)
class TaskData:
    features: FloatArray
    labels: IntArray
    genera: IntArray | None
    """None if the genus is the label, and so cannot be held out."""


@dataclass(frozen=True)
class SelectionResult:
    subset: BoolArray
    """The mask of selected features."""
    accuracies: dict[str, float]
    """By scoring method: `as_reported`, `nested` and, given genera, `genera_held_out`."""


def run_selection(teeth: TaskData, classifier: str, search: str) -> SelectionResult:
    estimator = CLASSIFIERS[classifier]
    selector = SEARCHES[search](estimator).fit(teeth.features, teeth.labels)

    def compute_nested_accuracy(groups: IntArray, seed: int) -> float:
        folds = assign_folds(teeth.labels, groups, 5, seed)
        correct_count = 0
        for is_test in (folds == fold for fold in np.unique(folds)):
            model = make_pipeline(SEARCHES[search](estimator), estimator)
            model.fit(teeth.features[~is_test], teeth.labels[~is_test])
            correct_count += np.sum(model.predict(teeth.features[is_test]) == teeth.labels[is_test])
        return correct_count / len(folds)

    seeds = (0,) if search == "repeated" else (0, 1, 2)
    groups_by_method = {"nested": np.arange(len(teeth.labels)), "genera_held_out": teeth.genera}
    accuracies = {"as_reported": selector.score_} | {
        name: float(np.mean([compute_nested_accuracy(groups, seed) for seed in seeds]))
        for name, groups in groups_by_method.items()
        if groups is not None
    }
    return SelectionResult(selector.support_, accuracies)
