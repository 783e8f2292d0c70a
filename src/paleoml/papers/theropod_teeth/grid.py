"""The paper's grid: 6 classifiers × 5 oversamplers × 4 scalers × raw and log, at each level."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product

import numpy as np

from paleoml.execution.parallel import map_parallel
from paleoml.learn.candidates.teeth_models import CLASSIFIERS, clone_with_seed
from paleoml.learn.candidates.teeth_oversamplers import OVERSAMPLERS
from paleoml.learn.candidates.teeth_scalers import SCALERS
from paleoml.papers.reproduction import ExperimentResult
from paleoml.papers.theropod_teeth import estimators
from paleoml.papers.theropod_teeth.cleaning import CleanedTeeth
from paleoml.papers.theropod_teeth.estimators import GridConfig
from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.progress import create_progress_bar

ALL_CONFIGS = [
    GridConfig(*choices)
    for choices in product(estimators.TRANSFORMS, CLASSIFIERS, OVERSAMPLERS, SCALERS)
]


def run_grid(
    levels: Mapping[str, CleanedTeeth], requested: Mapping[str, Sequence[GridConfig]]
) -> list[ExperimentResult]:
    """Return the mean scores of each level's `requested` configurations on the paper's folds.

    A job is one oversampled training fold, with all the classifiers and scalers that use it.
    """
    batches: dict[tuple[str, str, str], list[GridConfig]] = defaultdict(list)
    for level, configs in requested.items():
        for config in configs:
            batches[level, config.transform, config.oversampler].append(config)
    jobs = [
        (level, (levels[level].values, levels[level].labels, train_indices, test_indices, configs))
        for (level, *_), configs in batches.items()
        for train_indices, test_indices in estimators.generate_paper_folds(levels[level].labels)
    ]
    fold_scores: dict[tuple[str, GridConfig], list[dict[str, float]]] = defaultdict(list)
    with create_progress_bar("Grid", len(jobs), unit="fold") as progress_bar:
        for (level, _), scores in zip(
            jobs, map_parallel(_run_fold, (job for _, job in jobs)), strict=True
        ):
            for config, metrics in scores.items():
                fold_scores[level, config].append(metrics)
            progress_bar.update()
    return [
        _build_result(level, config, fold_scores[level, config])
        for level, configs in requested.items()
        for config in configs
    ]


def _run_fold(
    values: FloatArray,
    labels: IntArray,
    train_indices: IntArray,
    test_indices: IntArray,
    configs: Sequence[GridConfig],
) -> dict[GridConfig, dict[str, float]]:
    features = estimators.TRANSFORMS[configs[0].transform](values)
    resampled, resampled_labels = estimators.oversample_classes(
        configs[0].oversampler, features[train_indices], labels[train_indices]
    )

    @cache
    def scale_features(name: str) -> tuple[FloatArray, FloatArray]:
        scaler = SCALERS[name](len(resampled))
        return scaler.fit_transform(resampled), scaler.transform(features)

    scores = {}
    for config in dict.fromkeys(map(_get_equivalent_config, configs)):
        scaled_training, scaled_features = scale_features(config.scaler)
        classifier = clone_with_seed(CLASSIFIERS[config.classifier], estimators.SEED)
        predicted = classifier.fit(scaled_training, resampled_labels).predict(scaled_features)
        scores[config] = {
            f"{subset}_{name}": value
            for subset, indices in (("test", test_indices), ("train", train_indices))
            for name, value in estimators.compute_paper_scores(
                labels[indices], predicted[indices]
            ).items()
        }
    return {config: scores[_get_equivalent_config(config)] for config in configs}


def _get_equivalent_config(config: GridConfig) -> GridConfig:
    """Up to rounding, trees are invariant to linear scaling, so three scalers share one fit."""
    if config.classifier in ("forest", "boosting") and config.scaler != "quantile":
        return config._replace(scaler="standard")
    return config


def _build_result(
    level: str, config: GridConfig, fold_scores: list[dict[str, float]]
) -> ExperimentResult:
    metrics = {
        name: float(np.mean([scores[name] for scores in fold_scores])) for name in fold_scores[0]
    }
    metrics["test_accuracy_sd"] = float(np.std([scores["test_accuracy"] for scores in fold_scores]))
    return ExperimentResult(
        name=" ".join([level, *config]),
        parameters={"level": level, **config._asdict()},
        metrics=metrics,
    )
