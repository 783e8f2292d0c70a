"""Run the paper's protocol on one split per strategy, or with `full` on all five."""

from pathlib import Path

import numpy as np

from paleoml.config.settings import PaperSettings
from paleoml.execution.cache import hash_parts
from paleoml.inference.output import write_columns
from paleoml.inference.predictions import build_columns
from paleoml.papers.dinosaur_tracks import network, sections
from paleoml.papers.dinosaur_tracks.splits import (
    BY_PUBLICATION,
    FOLD_COUNT,
    RANDOM,
    SEED,
    SplitResult,
    compute_outcome_rates,
    encode_labels,
    run_splits,
)
from paleoml.papers.reproduction import Comparison, ExperimentResult, Reproduction
from paleoml.reporting.page import Section
from paleoml.sources.dinosaur_tracks import TWO_CLASSES
from paleoml.utils.arrays import IntArray

TITLE = "Dinosaur tracks: the network of Lallensack et al. (2022)"
_PUBLISHED_METRICS = {
    "validation_accuracy": ("Accuracy on the balanced split that stops the training", 0.83),
    "balanced_accuracy": ("Balanced accuracy on all held-out tracks", None),
    "correct": ("With 0.4 to 0.6 ambiguous: correct (published: on 36 other tracks)", 0.67),
    "ambiguous": ("With 0.4 to 0.6 ambiguous: ambiguous", 0.22),
    "wrong": ("With 0.4 to 0.6 ambiguous: wrong", 0.11),
}
"""The description and published value of each metric."""


def run_protocol(
    settings: PaperSettings, output_directory: Path
) -> tuple[Reproduction, list[Section]]:
    tracks = TWO_CLASSES.read_tracks(settings.data)
    labels = encode_labels(tracks)
    splits = run_splits(tracks, FOLD_COUNT if settings.full else 1)
    rows = [
        (tracks.files[index], tracks.makers[index], split.strategy, split.fold, track_score)
        for split in splits
        for index, track_score in zip(
            np.flatnonzero(split.is_test), split.output.scores, strict=True
        )
    ]
    write_columns(
        build_columns(("id", "maker", "split", "fold", "score"), rows),
        output_directory / "scores.csv",
    )
    results = [_build_result(split, labels) for split in splits]

    def average_metric(strategy: str, key: str) -> float:
        selected = [result for result in results if result.parameters["split"] == strategy]
        return float(np.mean([result.metrics[key] for result in selected]))

    comparisons = [
        Comparison(
            key=key,
            description=description,
            published=published,
            same_protocol=average_metric(RANDOM, key),
            groups_held_out=average_metric(BY_PUBLICATION, key),
        )
        for key, (description, published) in _PUBLISHED_METRICS.items()
    ]
    reproduction = Reproduction(
        title=TITLE,
        full=settings.full,
        comparisons=comparisons,
        results=results,
        data_sha256=hash_parts(tracks.images.tobytes(), *tracks.files),
    )
    return reproduction, sections.build_sections(reproduction, tracks, splits)


def _build_result(split: SplitResult, labels: IntArray) -> ExperimentResult:
    scores, test_labels = np.array(split.output.scores), labels[split.is_test]
    metrics = {
        "validation_accuracy": split.get_best_epoch_value("val_accuracy"),
        "validation_loss": split.get_best_epoch_value("val_loss"),
        "balanced_accuracy": compute_outcome_rates(scores, test_labels, 0)["correct"],
        "best_epoch": split.best_epoch_index + 1,
    }
    return ExperimentResult(
        name=f"{split.strategy} {split.fold}",
        parameters={
            "split": split.strategy,
            "fold": str(split.fold),
            "seed": str(SEED),
            "max_epochs": str(network.MAX_EPOCHS),
            "early_stopping_patience": str(network.EARLY_STOPPING_PATIENCE),
        },
        metrics=metrics | compute_outcome_rates(scores, test_labels, 0.1),
        curves=split.output.curves,
    )
