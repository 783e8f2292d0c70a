"""The paper's report."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from paleoml.papers.dinosaur_tracks.network import EARLY_STOPPING_PATIENCE, MAX_EPOCHS
from paleoml.papers.dinosaur_tracks.splits import SplitResult
from paleoml.papers.reproduction import Reproduction
from paleoml.reporting import figures
from paleoml.reporting.image_figures import Panel, plot_gallery
from paleoml.reporting.page import Plot, Section, Table
from paleoml.sources.dinosaur_tracks import Tracks

_PUBLISHED_PERCENTAGES = {
    "Expert 1": (67, 3, 31),
    "Expert 2": (58, 25, 17),
    "Expert 3": (58, 25, 17),
    "Expert 4": (42, 44, 14),
    "Expert 5": (58, 22, 19),
    "The paper's network": (67, 22, 11),
}
"""Correct, ambiguous and wrong, from the paper's table 1."""
_DIFFERENCES = [
    "Optimism. The held-out tracks both stop the training and give the score, as in the paper. On "
    "a random split, most of them also share a publication, and often a trackway, with training "
    "tracks. The last column keeps each publication on one side.",
    "Tracks. These are DinoTracker's 662 ornithopod and 978 theropod silhouettes. By their names "
    "and counts most are the paper's, which also counted stegosaurs as ornithischian. Its 36 test "
    "tracks and its Lark Quarry outlines are not available, so those figures cannot be rechecked.",
    "Assumed, where the paper is silent: a fifth of the tracks held out; 3 × 3 convolutions "
    f"without padding; shifts of up to 5%; and a stop {EARLY_STOPPING_PATIENCE} epochs after the "
    f"least loss, or at epoch {MAX_EPOCHS}.",
    "Software. The network is trained by compiled loops of our own, with the arithmetic of "
    "Keras's layers and optimiser but other random numbers.",
]


def build_sections(
    reproduction: Reproduction, tracks: Tracks, splits: Sequence[SplitResult]
) -> list[Section]:
    scope = (
        "Means of five splits of each way."
        if reproduction.full
        else "One split of each way, so each figure has a standard error of 2 points or more. Set "
        "papers.dinosaur-tracks.full to true in params.yaml to run five."
    )
    summary = f"Paper: doi:10.1098/rsif.2022.0588. {scope}"
    return [
        Section("Side by side", [summary, Table(*reproduction.build_comparison_table())]),
        Section("Why the figures differ", _DIFFERENCES),
        _build_expert_section(reproduction),
        Section(
            "Learning",
            [_plot_learning_curves(splits[:2], metric) for metric in ("loss", "accuracy")],
        ),
        Section("Grad-CAM", [_plot_heatmaps(tracks, splits[0])]),
    ]


def _build_expert_section(reproduction: Reproduction) -> Section:
    rates = reproduction.comparisons[-3:]
    rows = {
        f"{name}, on the 36 test tracks": percentages
        for name, percentages in _PUBLISHED_PERCENTAGES.items()
    } | {
        "Our rerun, on a random split": tuple(100 * rate.same_protocol for rate in rates),
        "Our rerun, by publication": tuple(100 * (rate.groups_held_out or 0) for rate in rates),
    }
    cells = [
        [name, *(f"{value:.0f}%" for value in percentages)] for name, percentages in rows.items()
    ]
    text = "The first six rows are the paper's table 1. Ours are on other tracks."
    return Section(
        "Beside the experts", [text, Table(["", "Correct", "Ambiguous", "Wrong"], cells)]
    )


def _plot_learning_curves(splits: Sequence[SplitResult], metric: str) -> Plot:
    series = {
        f"{split.strategy}, {subset}": split.output.curves[prefix + metric]
        for split in splits
        for subset, prefix in (("training", ""), ("held out", "val_"))
    }
    epochs = range(1, max(map(len, series.values())) + 1)
    best_epochs = " and ".join(
        f"{split.best_epoch_index + 1} ({split.strategy})" for split in splits
    )
    figure = figures.plot_lines(epochs, series, "Epoch", metric.capitalize())
    return Plot(
        metric, figure, f"The networks are kept from epochs {best_epochs}; the paper's from 74."
    )


def _plot_heatmaps(tracks: Tracks, split: SplitResult) -> Plot:
    output, panels = split.output, []
    for test_index, heatmap in zip(output.heatmap_indices, output.heatmaps, strict=True):
        index = np.flatnonzero(split.is_test)[test_index]
        # The unpadded convolutions output 8 cells per axis, which cover pixels 15 to 79 of 100.
        aligned_heatmap = gaussian_filter(np.pad(np.kron(heatmap, np.ones((8, 8))), (15, 21)), 3)
        title = f"{tracks.makers[index]}: {output.scores[test_index]:.2f}"
        panels.append(Panel(title, np.uint8(255) * ~tracks.images[index], aligned_heatmap))
    caption = (
        "Held-out tracks from the lowest score (0, ornithopod) to the highest (1, theropod), with "
        "their given makers. Red marks where the last convolution speaks for the network's answer."
    )
    return Plot("grad-cam", plot_gallery(panels), caption)
