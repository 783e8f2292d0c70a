"""Train the paper's network on one split, as the paper did, and explain its predictions."""

import numpy as np
from pydantic import BaseModel

from paleoml.learn.deep.track_network import EARLY_STOPPING_PATIENCE, MAX_EPOCHS, TrackSettings
from paleoml.utils.arrays import BoolArray, IntArray
from paleoml.utils.progress import create_progress_bar

__all__ = ["EARLY_STOPPING_PATIENCE", "MAX_EPOCHS", "NetworkOutput", "train_network"]

_HEATMAP_COUNT = 8


class NetworkOutput(BaseModel, frozen=True):
    curves: dict[str, list[float]]
    """`loss`, `accuracy`, `val_loss` and `val_accuracy` by epoch."""
    scores: list[float]
    """For each test track, from 0 (ornithopod) to 1 (theropod)."""
    heatmap_indices: list[int]
    """The indices into `scores` that `heatmaps` explain, in order of increasing score."""
    heatmaps: list[list[list[float]]]


def undersample_classes(labels: IntArray, indices: IntArray, seed: int) -> IntArray:
    """Draw as many of `indices` from each class as the smaller class has."""
    rng, count = np.random.default_rng(seed), np.bincount(labels[indices]).min()
    by_class = [rng.choice(indices[labels[indices] == k], count, replace=False) for k in (0, 1)]
    return np.sort(np.concatenate(by_class))


def train_network(
    images: BoolArray,
    labels: IntArray,
    is_test: BoolArray,
    seed: int,
    index: int = 0,
    epochs: int = MAX_EPOCHS,
) -> NetworkOutput:
    """Both sides of the split are undersampled, and early stopping monitors the test side.

    `index` is the line of its progress bar, among those of concurrent calls.
    """
    from paleoml.learn.deep.track_training import LabeledImages, TrackNetwork

    inputs = images.astype(np.float32)
    subsets = (undersample_classes(labels, np.flatnonzero(m), seed) for m in (~is_test, is_test))
    training, validation = (
        LabeledImages(inputs[rows], labels[rows], np.ones(len(rows))) for rows in subsets
    )
    network = TrackNetwork(images.shape[1], 2, TrackSettings(seed, max_epochs=epochs))
    description = f"Network {index + 1}, unless it stops early"
    with create_progress_bar(description, epochs, unit="epoch", position=index, leave=False) as bar:
        curves = network.fit(training, validation, bar.update)
    scores = np.exp(network.predict_log_proba(inputs[is_test])[:, 1])
    ranks = np.linspace(0, len(scores) - 1, _HEATMAP_COUNT).astype(int)
    heatmap_indices = np.argsort(scores)[ranks]
    return NetworkOutput(
        curves=curves,
        scores=scores.tolist(),
        heatmap_indices=heatmap_indices.tolist(),
        heatmaps=network.compute_heatmaps(inputs[is_test][heatmap_indices]).round(3).tolist(),
    )
