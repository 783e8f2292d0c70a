"""paleoml's training against the paper's forest, on outer folds of its 909 and 1,119 teeth.

Each outer fold runs the whole search on its training individuals and exports a bundle, which then
predicts the test teeth. No test tooth affects model selection.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.common import (
    TEETH_DIRECTORY,
    load_study_bundle,
    print_table,
    train_temporary_bundle,
    use_empty_cache,
)
from benchmarks.outer_folds import align_probabilities, train_outer_folds
from paleoml.config.settings import Params
from paleoml.data.samples import Verdict
from paleoml.datasets.building import build_dataset
from paleoml.datasets.dataset import Dataset
from paleoml.execution.parallel import use_workers
from paleoml.learn.training.baselines import score_members
from paleoml.learn.training.metrics import compute_scores
from paleoml.modalities.registry import get_modality_spec
from paleoml.papers.theropod_teeth import best_forest
from paleoml.papers.theropod_teeth.cleaning import CleanedTeeth
from paleoml.papers.theropod_teeth.estimators import generate_paper_folds
from paleoml.papers.theropod_teeth.protocol import PUBLISHED, load_cleaned_levels
from paleoml.sources.theropod_teeth import CORE_VARIABLES
from paleoml.tabular.raw_table import RawTable


@use_workers(None)
def main() -> None:
    rows = []
    for level, teeth in load_cleaned_levels(TEETH_DIRECTORY).items():
        for seed in best_forest.GROUP_SEEDS:
            rows.append({"level": level, "seed": seed} | score_outer_folds(level, teeth, seed))
            print(rows[-1], flush=True)
        accuracy, published = score_paper_folds(level, teeth), PUBLISHED[level]["best"]
        print(f"{level}, on the paper's folds: {accuracy:.4f} (the paper's best: {published})")
    table = pd.DataFrame(rows).drop(columns="seed")
    print_table("Means over seeds", table.groupby("level", sort=False).mean().T)


def build_level_dataset(level: str, table: RawTable) -> Dataset:
    settings = Params.load().get_study(f"theropod-{level}").prepare
    return build_dataset(table, settings, get_modality_spec("table"))


@use_empty_cache()
def score_outer_folds(level: str, teeth: CleanedTeeth, seed: int) -> dict[str, float]:
    folds, table = best_forest.assign_individual_folds(teeth, seed), teeth.table
    dataset = build_level_dataset(level, table)
    settings = Params.load().get_study(f"theropod-{level}").train.model_copy(update={"seed": seed})
    core_table = replace(
        table, header=list(CORE_VARIABLES), columns=list(map(table.get_column, CORE_VARIABLES))
    )
    probabilities, core_probabilities = np.zeros((2, len(folds), len(teeth.classes)))
    is_confident = np.zeros(len(folds), dtype=bool)
    fit_seconds = []
    for fold in train_outer_folds(dataset, settings, folds):
        indices, predictions = fold.test_indices, fold.predict(fold.test_table)
        core_predictions = fold.predict(core_table.select_rows(indices))
        probabilities[indices] = align_probabilities(predictions, teeth.classes)
        core_probabilities[indices] = align_probabilities(core_predictions, teeth.classes)
        is_confident[indices] = predictions.verdicts == Verdict.CONFIDENT
        fit_seconds.append(fold.seconds)

    scores = compute_scores(probabilities, teeth.labels, teeth.individuals)
    is_correct = probabilities.argmax(axis=1) == teeth.labels
    forest_config = best_forest.BEST_CONFIGS[level]
    forest_scores = best_forest.score_with_individuals_held_out(teeth, forest_config, seed)
    return {
        "papers_forest": forest_scores["accuracy"],
        "accuracy": scores.accuracy,
        "accuracy_low": scores.accuracy_interval[0],
        "accuracy_high": scores.accuracy_interval[1],
        "core_only": float(np.mean(core_probabilities.argmax(axis=1) == teeth.labels)),
        "top3": scores.top3,
        "papers_forest_top3": forest_scores["top3"],
        "calibration_error": scores.calibration_error,
        "confident_share": float(is_confident.mean()),
        "confident_accuracy": float(is_correct[is_confident].mean()),
        "card_accuracy": train_temporary_bundle(dataset, settings).card.scores.accuracy,
        "seconds_a_fit": float(np.mean(fit_seconds)),
    }


def score_paper_folds(level: str, teeth: CleanedTeeth) -> float:
    """Return the accuracy of the registered ensemble, refitted on the paper's random folds."""
    folds = np.zeros(len(teeth.labels), dtype=int)
    for fold, (_, test_indices) in enumerate(generate_paper_folds(teeth.labels)):
        folds[test_indices] = fold
    card = load_study_bundle(f"theropod-{level}").card
    dataset = build_level_dataset(level, teeth.table)
    return score_members(card.members, dataset, folds, card.training).accuracy
