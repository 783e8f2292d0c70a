"""A meta-learner over several networks' probabilities."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

from paleoml.utils.arrays import FloatArray, IntArray

META_LEARNERS = {
    "random forest": RandomForestClassifier,
    "boosted trees": GradientBoostingClassifier,
}


def fit_meta_learner(
    learner_name: str,
    out_of_fold_probabilities: Sequence[FloatArray],
    labels: IntArray,
    seed: int,
    sample_weights: FloatArray | None = None,
) -> RandomForestClassifier | GradientBoostingClassifier:
    learner = META_LEARNERS[learner_name](n_estimators=100, random_state=seed)
    return learner.fit(np.hstack(out_of_fold_probabilities), labels, sample_weights)


def predict_stacked(
    learner_name: str,
    out_of_fold_probabilities: Sequence[FloatArray],
    labels: IntArray,
    test_probabilities: Sequence[FloatArray],
    seed: int = 0,
) -> FloatArray:
    """Fit a meta-learner to the networks' out-of-fold probabilities, and predict the test set."""
    learner = fit_meta_learner(learner_name, out_of_fold_probabilities, labels, seed)
    probabilities = np.zeros_like(test_probabilities[0])
    probabilities[:, learner.classes_] = learner.predict_proba(np.hstack(test_probabilities))
    return probabilities
