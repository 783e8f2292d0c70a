"""Figures that show images of samples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from paleoml.inference.explanations import MIN_HEATMAP_LIMIT, SampleExplanation
from paleoml.reporting.figures import create_figure, format_label
from paleoml.utils.arrays import FloatArray, UInt8Array

HEATMAP_LABEL = "Probability lost when the region {perturbation}"
_MAX_COLUMN_COUNT = 4
_MAX_TITLE_LENGTH = 34


@dataclass(frozen=True)
class Panel:
    title: str
    image: UInt8Array
    heatmap: FloatArray | None = None
    """An overlay of any resolution: red if positive, blue if negative."""


def plot_gallery(
    panels: Sequence[Panel], title: str = "", colorbar_label: str = "", min_limit: float = 0
) -> Figure:
    """The heatmaps share a symmetric color scale, which extends at least to `min_limit`."""
    row_count = math.ceil(len(panels) / _MAX_COLUMN_COUNT)
    column_count = min(len(panels), _MAX_COLUMN_COUNT)
    row_height = 0.45 + 2.05 * np.divide(*panels[0].image.shape)
    size = (2.2 * max(column_count, 3), row_height * row_count + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    subplots = figure.subplots(row_count, column_count, squeeze=False).ravel()
    limit = max([min_limit, *(np.abs(p.heatmap).max() for p in panels if p.heatmap is not None)])
    for axes in subplots:
        axes.set_axis_off()
    for axes, panel in zip(subplots, panels, strict=False):
        lines = [format_label(_shorten_middle(line)) for line in panel.title.splitlines()]
        # Without `y`, each draw would lay out the hidden ticks to position the title.
        axes.set_title("\n".join(lines), fontsize=9, y=1)
        style = {"extent": (0, 1, 0, np.divide(*panel.image.shape)), "interpolation": "bilinear"}
        if panel.heatmap is not None:
            mappable = axes.imshow(panel.heatmap, cmap="RdBu_r", vmin=-limit, vmax=limit, **style)
        rgba = np.zeros((*panel.image.shape, 4))  # black, with the image's darkness as alpha
        rgba[..., 3] = (1 - panel.image / 255) * (0.9 if panel.heatmap is None else 0.45)
        axes.imshow(rgba, **style)
    if colorbar_label:
        colorbar = figure.colorbar(
            mappable, ax=subplots, label=colorbar_label, location="bottom", shrink=0.6, aspect=40
        )
        ticks = [-limit, 0, limit]
        colorbar.set_ticks(ticks, labels=[f"{100 * tick:.3g}%" for tick in ticks])
    figure.suptitle(format_label(title, 90), fontsize=11)
    return figure


def _shorten_middle(text: str) -> str:
    """Keep both ends, since file names differ at either and probabilities stand at the end."""
    half = _MAX_TITLE_LENGTH // 2
    return text if len(text) <= _MAX_TITLE_LENGTH else f"{text[: half - 1]}…{text[-half:]}"


def plot_explanation(explanation: SampleExplanation, title: str, perturbation: str) -> Figure:
    """Plot a sample's thumbnail, its occlusion heatmap, and its nearest training samples."""
    assert explanation.thumbnail is not None
    heatmap = explanation.occlusion.compute_heatmap() if explanation.occlusion else None
    panels = [
        Panel("What the model saw", explanation.thumbnail),
        Panel("What mattered", explanation.thumbnail, heatmap),
    ]
    panels += [
        Panel(f"{neighbor.id}\n{neighbor.label}, {neighbor.distance:.2f} away", neighbor.thumbnail)
        for neighbor in explanation.neighbors
        if neighbor.thumbnail is not None
    ]
    colorbar_label = "" if heatmap is None else HEATMAP_LABEL.format(perturbation=perturbation)
    return plot_gallery(panels, title, colorbar_label, MIN_HEATMAP_LIMIT)


def plot_contours(depths: FloatArray, silhouettes: Mapping[str, UInt8Array]) -> Figure:
    """Plot the silhouettes' outlines over `depths`, which are fractions of the maximum depth."""
    figure, axes = create_figure(7, 5.5)
    axes.set_axis_off()
    image = axes.imshow(depths, cmap="Greys", vmin=0, vmax=1.6)
    for index, (name, silhouette) in enumerate(silhouettes.items()):
        axes.contour(silhouette, [127], colors=f"C{index}", linewidths=1.2)
        axes.plot([], color=f"C{index}", label=name)
    figure.legend(loc="outside right upper", frameon=False)
    colorbar = figure.colorbar(image, location="bottom", shrink=0.5, format=PercentFormatter(1, 0))
    colorbar.ax.set(xlim=(0, 1), xlabel="Depth")
    return figure
