"""The registered track ensemble on random and publication folds, against the paper's network."""

import numpy as np
import pandas as pd

from benchmarks.common import (
    TRACK_DIRECTORY,
    compute_paired_gain,
    load_study_bundle,
    load_study_dataset,
    print_table,
)
from paleoml.execution.parallel import use_workers
from paleoml.inference.blending import blend_probabilities
from paleoml.learn.training.baselines import predict_members
from paleoml.learn.training.cross_validation import CrossValidation
from paleoml.learn.training.splitting import assign_folds
from paleoml.papers.dinosaur_tracks import splits
from paleoml.sources.dinosaur_tracks import TWO_CLASSES

AMBIGUOUS_FRACTION = 0.22
"""The fraction of test tracks that the paper's network leaves ambiguous."""


@use_workers(None)
def main() -> None:
    card, dataset = load_study_bundle("tracks").card, load_study_dataset("tracks")
    labels, settings, tracks = (
        dataset.labels,
        card.training,
        TWO_CLASSES.read_tracks(TRACK_DIRECTORY),
    )
    rows = {}
    for strategy, groups in (
        (splits.RANDOM, dataset.duplicate_ids),
        (splits.BY_PUBLICATION, dataset.groups),
    ):
        folds = assign_folds(labels, groups, settings.folds, settings.seed)
        scores = predict_members(card.members, dataset, folds, settings)[:, 1]
        margins = np.abs(scores - 0.5)
        is_confident = margins > np.quantile(margins, AMBIGUOUS_FRACTION)
        rows[strategy] = {
            "balanced_accuracy": splits.compute_outcome_rates(scores, labels, margin=0)["correct"],
            "wrong_with_22%_ambiguous": np.mean(is_confident & ((scores > 0.5) != labels)),
        }
    print_table("The registered ensemble, on the folds of its card", pd.DataFrame(rows).T)

    configs, gains = [member.recipe for member in card.members], {}
    for split in splits.run_splits(tracks, 1):
        groups = splits.get_groups_by_strategy(tracks)[split.strategy]
        folds = assign_folds(labels, groups, splits.FOLD_COUNT, splits.SEED)
        predictions = CrossValidation(dataset, folds, settings).predict_folds(configs, [split.fold])
        scores = blend_probabilities((each.probabilities[0] for each in predictions), card.members)[
            :, 1
        ]
        test_labels = labels[split.is_test]
        hits = (scores > 0.5) == test_labels
        paper_hits = (np.array(split.output.scores) > 0.5) == test_labels
        gains[split.strategy] = compute_paired_gain(
            hits, paper_hits, groups[split.is_test], test_labels
        )
    print_table("Balanced accuracy on the test fold of the paper's network", pd.DataFrame(gains).T)
