"""What a user would write without paleoml: a 40-trial Optuna search over a random forest."""

import sys

import optuna
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score


def search_forest(path: str, trial_count: int) -> RandomForestClassifier:
    """The forest has scikit-learn's default of 100 trees, and the folds run on all cores."""
    features = pd.read_csv(path)
    labels, groups = features.pop("taxon"), features.pop("specimen")
    folds = list(StratifiedGroupKFold(5).split(features, labels, groups))

    def score_trial(trial: optuna.Trial) -> float:
        forest = RandomForestClassifier(
            max_depth=trial.suggest_int("max_depth", 3, 30),
            max_features=trial.suggest_float("max_features", 0.1, 0.6),
            min_samples_leaf=trial.suggest_int("min_samples_leaf", 1, 10),
            random_state=0,
        )
        return cross_val_score(forest, features, labels, cv=folds, n_jobs=-1).mean()

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(score_trial, trial_count)
    return RandomForestClassifier(**study.best_params, n_jobs=-1).fit(features, labels)


if __name__ == "__main__":
    search_forest(sys.argv[1], int(sys.argv[2]))
