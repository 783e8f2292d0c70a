"""The paper's best forest at each level, with the paper's analyses of it."""

from dataclasses import dataclass

import numpy as np
from sklearn.inspection import permutation_importance
from sklearn.metrics import top_k_accuracy_score
from sklearn.pipeline import Pipeline

from paleoml.learn.training.splitting import assign_folds
from paleoml.papers.theropod_teeth import estimators
from paleoml.papers.theropod_teeth.cleaning import VARIABLES, CleanedTeeth
from paleoml.papers.theropod_teeth.estimators import GridConfig
from paleoml.utils.arrays import FloatArray, IntArray

BEST_CONFIGS = {
    "genus": GridConfig("raw", "forest", "random", "standard"),
    "clade": GridConfig("log", "forest", "random", "quantile"),
}
GROUP_SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class ForestAnalysis:
    """The paper takes its top-3, tree and identifications from its last fold's forest."""

    config: GridConfig
    last_pipeline: Pipeline
    probabilities: FloatArray
    """Out-of-fold probabilities, shaped (teeth, classes)."""
    top3_with_training_rows: float
    top3: float
    importances: FloatArray
    """Permutation importance on test teeth, shaped (variables, folds)."""

    def predict_proba(self, values: FloatArray) -> FloatArray:
        return self.last_pipeline.predict_proba(
            estimators.TRANSFORMS[self.config.transform](values)
        )

    def describe_first_splits(self) -> list[str]:
        """Describe the first tree's top two levels, with original and scaled thresholds."""
        tree = self.last_pipeline[-1].estimators_[0].tree_
        descriptions = []
        for node in (0, tree.children_left[0], tree.children_right[0]):
            feature, scaled_threshold = tree.feature[node], tree.threshold[node]
            row = np.full((1, len(VARIABLES)), scaled_threshold)
            value = self.last_pipeline[0].inverse_transform(row)[0, feature]
            threshold = np.exp(value) if self.config.transform == "log" else value
            descriptions.append(
                f"{VARIABLES[feature]} ≤ {threshold:.3g} (scaled: {scaled_threshold:.3f})"
            )
        return descriptions


def analyze_forest(teeth: CleanedTeeth, config: GridConfig) -> ForestAnalysis:
    features, labels = estimators.TRANSFORMS[config.transform](teeth.values), teeth.labels
    probabilities = np.zeros((len(features), len(teeth.classes)))
    importances = []
    for train_indices, test_indices in estimators.generate_paper_folds(labels):
        forest = _fit_forest(config, features[train_indices], labels[train_indices])
        probabilities[test_indices] = forest.predict_proba(features[test_indices])
        importance = permutation_importance(
            forest, features[test_indices], labels[test_indices], random_state=estimators.SEED
        )
        importances.append(importance.importances_mean)
    return ForestAnalysis(
        config=config,
        last_pipeline=forest,
        probabilities=probabilities,
        top3_with_training_rows=compute_paper_top3(forest.predict_proba(features), labels),
        top3=compute_paper_top3(probabilities, labels),
        importances=np.array(importances).T,
    )


def assign_individual_folds(teeth: CleanedTeeth, seed: int) -> IntArray:
    return assign_folds(teeth.labels, teeth.individuals, 5, seed)


def score_with_individuals_held_out(
    teeth: CleanedTeeth, config: GridConfig, seed: int
) -> dict[str, float]:
    """Score `config` on the pooled predictions of five stratified group folds."""
    features, labels = estimators.TRANSFORMS[config.transform](teeth.values), teeth.labels
    folds = assign_individual_folds(teeth, seed)
    probabilities = np.zeros((len(features), len(teeth.classes)))
    for is_test in (folds == fold for fold in np.unique(folds)):
        forest = _fit_forest(config, features[~is_test], labels[~is_test])
        probabilities[np.ix_(is_test, forest.classes_)] = forest.predict_proba(features[is_test])
    scores = estimators.compute_paper_scores(labels, probabilities.argmax(axis=1))
    return scores | {"top3": compute_paper_top3(probabilities, labels)}


def compute_paper_top3(probabilities: FloatArray, labels: IntArray) -> float:
    """Top-3 accuracy, where a label with probability 0 is an error even if it ties for third.

    A forest's votes can tie. Ties go to the higher class index, as in scikit-learn; a model
    card's `top3` gives them to the lower one, so that it agrees with `argmax`.
    """
    has_votes = (probabilities[np.arange(len(labels)), labels] > 0).astype(float)
    classes = np.arange(probabilities.shape[1])
    hit_count = top_k_accuracy_score(
        labels, probabilities, k=3, normalize=False, sample_weight=has_votes, labels=classes
    )
    return float(hit_count / len(labels))


def _fit_forest(config: GridConfig, features: FloatArray, labels: IntArray) -> Pipeline:
    resampled = estimators.oversample_classes(config.oversampler, features, labels)
    return estimators.fit_pipeline(config.classifier, config.scaler, *resampled)
