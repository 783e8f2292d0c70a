"""Train the paper's network on random splits, and on splits grouped by publication."""

from dataclasses import dataclass

import numpy as np

from paleoml.execution.cache import hash_parts, map_cached, unwrap_result
from paleoml.learn.training.splitting import assign_folds
from paleoml.papers.dinosaur_tracks import network
from paleoml.papers.dinosaur_tracks.network import NetworkOutput
from paleoml.sources.dinosaur_tracks import Tracks
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

RANDOM, BY_PUBLICATION = "random", "by publication"
FOLD_COUNT = 5
SEED = 0


@dataclass(frozen=True)
class SplitResult:
    strategy: str
    """`RANDOM` or `BY_PUBLICATION`."""
    fold: int
    is_test: BoolArray
    output: NetworkOutput

    @property
    def best_epoch_index(self) -> int:
        return int(np.argmin(self.output.curves["val_loss"]))

    def get_best_epoch_value(self, metric: str) -> float:
        return self.output.curves[metric][self.best_epoch_index]


def encode_labels(tracks: Tracks) -> IntArray:
    return (np.array(tracks.makers) == "theropod").astype(np.int64)


def get_groups_by_strategy(tracks: Tracks) -> dict[str, IntArray]:
    publications = np.unique(tracks.publications, return_inverse=True)[1]
    return {RANDOM: np.arange(len(publications)), BY_PUBLICATION: publications}


def run_splits(tracks: Tracks, fold_count: int) -> list[SplitResult]:
    """Run each strategy's first `fold_count` folds. A fit takes minutes, so it is cached."""
    labels = encode_labels(tracks)
    splits = [
        (strategy, fold, assign_folds(labels, groups, FOLD_COUNT, SEED) == fold)
        for fold in range(fold_count)
        for strategy, groups in get_groups_by_strategy(tracks).items()
    ]
    test_masks = [is_test for *_, is_test in splits]
    data_digest = hash_parts(tracks.images.tobytes(), labels.tobytes(), str(SEED))
    results = map_cached(
        "",  # each network has its own bar, of epochs
        [hash_parts(data_digest, is_test.tobytes()) for is_test in test_masks],
        _train_and_serialize,
        lambda index: (tracks.images, labels, test_masks[index], index),
        min_parallel_count=2,
        batch_size=1,
    )
    return [
        SplitResult(*split, NetworkOutput.model_validate_json(unwrap_result(result)))
        for split, result in zip(splits, results, strict=True)
    ]


def compute_outcome_rates(scores: FloatArray, labels: IntArray, margin: float) -> dict[str, float]:
    """Return the class-balanced fractions of `correct`, `ambiguous` and `wrong` predictions.

    A score within `margin` of 0.5 is ambiguous. With `margin=0`, `correct` is balanced accuracy.
    """
    is_ambiguous, is_correct = np.abs(scores - 0.5) < margin, (scores > 0.5) == labels
    masks = {
        "correct": is_correct & ~is_ambiguous,
        "ambiguous": is_ambiguous,
        "wrong": ~is_correct & ~is_ambiguous,
    }
    weights = 1 / np.bincount(labels)[labels]
    return {name: float(np.average(mask, weights=weights)) for name, mask in masks.items()}


def _train_and_serialize(
    images: BoolArray, labels: IntArray, is_test: BoolArray, index: int
) -> bytes:
    return network.train_network(images, labels, is_test, SEED, index).model_dump_json().encode()
