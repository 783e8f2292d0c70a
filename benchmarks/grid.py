"""The teeth paper's 480 results: agreement with the published ones, and speedup."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from benchmarks.common import TEETH_DIRECTORY, find_reference_directory, measure_time, print_table
from paleoml.execution.parallel import use_workers
from paleoml.learn.candidates import teeth_models
from paleoml.learn.candidates.teeth_scalers import SCALERS
from paleoml.papers.theropod_teeth import estimators, grid
from paleoml.papers.theropod_teeth.cleaning import CleanedTeeth
from paleoml.papers.theropod_teeth.estimators import GridConfig
from paleoml.papers.theropod_teeth.protocol import load_cleaned_levels

MERGE_KEYS = ["level", *GridConfig._fields]
PUBLISHED_NAMES = {
    "Random Forest": "forest",
    "Gradient Boosting": "boosting",
    "K-Nearest Neighbors": "knn",
    "Support Vector Machine": "svm",
    "Discriminant Analysis": "qda",
    "Neural Network": "network",
    "NoOversampling": "none",
    "RandomOverSampler": "random",
    "SMOTE": "smote",
    "BorderlineSMOTE": "borderline",
    "KMeansSMOTE": "kmeans",
    "NoScaler": "none",
    "StandardScaler": "standard",
    "RobustScaler": "robust",
    "QuantileTransformer": "quantile",
}
PLAIN_CLASSIFIERS = {
    "forest": RandomForestClassifier(random_state=estimators.SEED),
    "boosting": GradientBoostingClassifier(random_state=estimators.SEED),
    "knn": KNeighborsClassifier(5),
    "svm": SVC(),
    "qda": QuadraticDiscriminantAnalysis(reg_param=0.1),
}
PLAIN_SAMPLE = {
    ("genus", "none"): 80,
    ("clade", "random"): 80,
    ("genus", "smote"): 120,
    ("clade", "borderline"): 120,
}
"""A level and oversampler from each stratum, and how many of a classifier's 400 fits it has.

The strata are no oversampling, random oversampling, and the three kinds of SMOTE at each level.
"""


def main() -> None:
    levels = load_cleaned_levels(TEETH_DIRECTORY)
    with measure_time() as timer, use_workers(None):
        results = grid.run_grid(levels, dict.fromkeys(levels, grid.ALL_CONFIGS))
    table = pd.DataFrame([result.parameters | result.metrics for result in results])
    print(f"paleoml: {len(table)} results in {timer.seconds:.0f} s\n")
    compare_with_published(table)

    plain_seconds = time_plain_loop(levels)
    print_table(
        "A plain loop's seconds, extrapolated from one fit in 100", plain_seconds.to_frame().T
    )
    total_seconds = plain_seconds.sum()
    print(f"Plain: {total_seconds:.0f} s, or {total_seconds / timer.seconds:.1f} times paleoml's")


def compare_with_published(table: pd.DataFrame) -> None:
    directory = find_reference_directory("theropod-teeth")
    if directory is None:
        print("The authors' result tables are not beside PALEOML_MIRROR, so are not compared.\n")
        return
    columns = {"Method": "classifier", "Oversampler": "oversampler", "Scaler": "scaler"}
    published = pd.concat(
        pd.read_csv(path).assign(level=path.stem.split("-")[1], transform=path.stem.split("-")[2])
        for path in directory.glob("published-*.csv")
    )
    merged = table.merge(published.rename(columns=columns).replace(PUBLISHED_NAMES), on=MERGE_KEYS)
    difference = (merged.test_accuracy - merged.MeanAccuracy).groupby(merged.classifier)
    summary = difference.agg(
        results="size",
        mean="mean",
        mean_absolute=lambda values: values.abs().mean(),
        max_absolute=lambda values: values.abs().max(),
    )
    print_table("Accuracy, ours minus published", summary)


def time_plain_loop(levels: dict[str, CleanedTeeth]) -> pd.Series:
    """Time each classifier on `PLAIN_SAMPLE`. Fold, scaler and transform are cycled."""
    seconds = dict.fromkeys(teeth_models.CLASSIFIERS, 0.0)
    fit_keras_network(np.zeros((64, 7)), np.arange(64) % 2)  # warm-up, which imports Keras
    for index, ((level, sampler), fit_count) in enumerate(PLAIN_SAMPLE.items()):
        teeth = levels[level]
        train_indices, _ = list(estimators.generate_paper_folds(teeth.labels))[index]
        features = list(estimators.TRANSFORMS.values())[index % 2](teeth.values)
        for classifier in seconds:
            with measure_time() as timer:
                resampled, labels = estimators.oversample_classes(
                    sampler, features[train_indices], teeth.labels[train_indices]
                )
                scaler = list(SCALERS.values())[index](len(resampled)).fit(resampled)
                model = fit_plain_classifier(classifier, scaler.transform(resampled), labels)
                model.predict(scaler.transform(features))
            seconds[classifier] += fit_count * timer.seconds
    return pd.Series(seconds, name="seconds")


def fit_plain_classifier(classifier: str, features: np.ndarray, labels: np.ndarray) -> Any:
    if classifier == "network":
        return fit_keras_network(features, labels)
    return clone(PLAIN_CLASSIFIERS[classifier]).fit(features, labels)


def fit_keras_network(features: np.ndarray, labels: np.ndarray) -> Any:
    import keras

    keras.config.disable_interactive_logging()
    hidden_layers = [keras.layers.Dense(width, "relu") for width in (128, 64, 32)]
    model = keras.Sequential([*hidden_layers, keras.layers.Dense(int(labels.max()) + 1, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(
        features,
        labels,
        epochs=teeth_models.EPOCH_COUNT,
        batch_size=teeth_models.BATCH_SIZE,
        verbose=0,
    )
    return model
