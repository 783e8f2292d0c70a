"""Scoring subsets of the molars' 100 features, against `cross_val_score`."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from benchmarks.common import MOLAR_DIRECTORY, measure_time, print_table
from paleoml.execution.parallel import use_workers
from paleoml.learn.selection import NaiveBayes, RangeNeighbours, build_subset_scorer
from paleoml.learn.selection.scoring import split_round_robin
from paleoml.modalities.registry import load_modality
from paleoml.sources.primate_molars import DIET, read_molars

CLASSIFIER_PAIRS = {
    "1-NN": (RangeNeighbours(1), make_pipeline(MinMaxScaler(), KNeighborsClassifier(1))),
    "5-NN": (RangeNeighbours(5), make_pipeline(MinMaxScaler(), KNeighborsClassifier(5))),
    "naive Bayes": (NaiveBayes(), GaussianNB()),
}


def main() -> None:
    molars = DIET.select_labeled_rows(read_molars(MOLAR_DIRECTORY))
    modality = load_modality("scan", {"template": []})
    with use_workers(None):
        features = modality.extract_features(modality.read_samples(molars), "features")
    labels = np.unique(molars.get_column("diet"), return_inverse=True)[1]
    splits = split_round_robin(labels, 10, np.random.RandomState(0))
    feature_indices = np.arange(features.shape[1])
    base_masks = [
        np.random.default_rng(size).permutation(len(feature_indices)) < size for size in (3, 10, 30)
    ]
    subsets = [
        base_mask ^ (feature_indices == feature)
        for base_mask in base_masks
        for feature in feature_indices
    ]

    def cross_validate_subsets(estimator: BaseEstimator) -> list[float]:
        return [
            cross_val_score(estimator, features[:, subset], labels, cv=splits).mean()
            for subset in subsets
        ]

    rows = {}
    for name, (classifier, sklearn_classifier) in CLASSIFIER_PAIRS.items():
        # A warm-up, for JIT compilation.
        build_subset_scorer(classifier, features, labels, splits)(base_masks[0], feature_indices)
        with measure_time() as batched_timer:
            score_subsets = build_subset_scorer(classifier, features, labels, splits)
            scores = np.concatenate(
                [score_subsets(base_mask, feature_indices) for base_mask in base_masks]
            )
        with measure_time() as unbatched_timer:
            for base_mask in base_masks:
                for feature in feature_indices:
                    score_subsets(base_mask, feature_indices[feature : feature + 1])
        with measure_time() as sklearn_timer:
            expected = cross_validate_subsets(sklearn_classifier)
        rows[name] = {
            "cross_val_score_ms": 1000 * sklearn_timer.seconds / len(subsets),
            "speedup": sklearn_timer.seconds / batched_timer.seconds,
            "unbatched_speedup": sklearn_timer.seconds / unbatched_timer.seconds,
            "same_as_own_classifier": np.isclose(scores, cross_validate_subsets(classifier)).mean(),
            "same_as_scikit_learns": np.isclose(scores, expected).mean(),
        }
    print_table(f"{len(subsets)} subsets, ten folds of {len(labels)} teeth", pd.DataFrame(rows).T)
