"""Plots for reports. Each `plot_*` function takes numbers and returns a figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from paleoml.inference.result_images import build_exif
from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.files import write_atomically

_BLUE, _GRAY = "#1f6fa8", "#9aa5b1"
_MAX_LABELED_CLASS_COUNT = 60
_MAX_COLORED_CLASS_COUNT = 10


class TrialPoint(NamedTuple):
    number: int
    estimator_name: str
    loss: float
    is_member: bool


def create_figure(width: float = 6.4, height: float = 3.8) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save_figure(figure: Figure, path: Path) -> None:
    _freeze_layout(figure, dpi=110)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=figure.dpi, pil_kwargs={"exif": build_exif()})


def save_png_and_svg(figure: Figure, png_path: Path) -> None:
    _freeze_layout(figure, dpi=130)
    figure.savefig(png_path, dpi=figure.dpi)
    with (
        rc_context({"svg.hashsalt": "paleoml", "svg.fonttype": "none"}),
        # Given a path, Matplotlib would write the system's line endings.
        png_path.with_suffix(".svg").open("wb") as stream,
    ):
        figure.savefig(stream, format="svg", metadata={"Date": None})


def _freeze_layout(figure: Figure, dpi: int) -> None:
    """While a figure has a layout engine, even "none", `savefig` draws it twice."""
    figure.set_dpi(dpi)
    if layout_engine := figure.get_layout_engine():
        layout_engine.execute(figure)
        figure.set_layout_engine(None)


def format_label(text: str, max_length: int = 45) -> str:
    """Truncate a user's text, and escape `$` so that Matplotlib does not parse it as mathtext."""
    return (text if len(text) <= max_length else f"{text[: max_length - 1]}…").replace("$", r"\$")


def plot_bars(estimates: Mapping[str, tuple[float, float, float]], x_label: str) -> Figure:
    """Plot a horizontal bar for each (value, low, high), with fractions shown as percentages."""
    figure, axes = create_figure(height=0.9 + 0.35 * len(estimates))
    values, lows, highs = np.array(list(estimates.values())).T
    errors = np.maximum([values - lows, highs - values], 0) if (highs > lows).any() else None
    names = [format_label(name) for name in estimates]
    axes.barh(range(len(names)), values, xerr=errors, color=_BLUE, height=0.6, tick_label=names)
    axes.invert_yaxis()
    axes.set_xlabel(x_label)
    axes.xaxis.set_major_formatter(PercentFormatter(1, None if highs.max() < 0.2 else 0))
    return figure


def plot_confusion_matrix(labels: IntArray, predicted: IntArray, classes: Sequence[str]) -> Figure:
    """Color cells by row fraction, but print counts, which `ConfusionMatrixDisplay` cannot."""
    counts = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(counts, (labels, predicted), 1)
    width = float(np.clip(3.5 + 0.17 * len(classes), 4.5, 12))
    figure, axes = create_figure(width, width - 0.4)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Predicted", ylabel="True")
    if len(classes) <= _MAX_LABELED_CLASS_COUNT:
        font_size = 10 if len(classes) <= 12 else 7
        names = [format_label(name) for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=font_size)
        axes.set_yticks(range(len(names)), names, fontsize=font_size)
        for row, column in np.argwhere(counts):
            is_dark = fractions[row, column] > 0.55
            _annotate_cell(axes, column, row, str(counts[row, column]), font_size - 1, is_dark)
    return figure


def plot_calibration_curve(
    probabilities: FloatArray, accuracies: FloatArray, counts: IntArray
) -> Figure:
    figure, axes = create_figure(4.6, 4.2)
    axes.plot([0, 1], [0, 1], color=_GRAY, linestyle="--")
    sizes = 15 + 200 * counts / counts.max()
    axes.scatter(probabilities, accuracies, s=sizes, color=_BLUE, clip_on=False)
    _set_percent_axes(axes, "Stated probability", "Share right")
    return figure


def plot_coverage_curve(
    coverages: FloatArray, accuracies: FloatArray, target_accuracy: float
) -> Figure:
    figure, axes = create_figure()
    axes.axhline(target_accuracy, color=_GRAY, linestyle="--")
    axes.plot(coverages, accuracies, color=_BLUE, clip_on=False)
    _set_percent_axes(axes, "Samples answered, surest first", "Share right")
    return figure


def plot_trials(trials: Sequence[TrialPoint]) -> Figure:
    figure, axes = create_figure(7.2)
    for name in dict.fromkeys(trial.estimator_name for trial in trials):
        points = [(trial.number, trial.loss) for trial in trials if trial.estimator_name == name]
        axes.scatter(*np.transpose(points), label=name.replace("_", " "))
    x, y = np.transpose([(trial.number, trial.loss) for trial in trials if trial.is_member])
    axes.scatter(x, y, s=150, facecolors="none", edgecolors="black", label="in the model")
    axes.set(xlabel="Trial", ylabel="Brier score (lower is better)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def plot_class_scatter(
    points: FloatArray, labels: IntArray, classes: Sequence[str], axis_labels: Sequence[str]
) -> Figure:
    """The largest classes get a color and a marker each, and the rest are gray."""
    figure, axes = create_figure(7.6, 5)
    largest_labels = np.argsort(-np.bincount(labels), kind="stable")[:_MAX_COLORED_CLASS_COUNT]
    size = float(np.clip(6_000 / len(points), 7, 32))
    style: dict[str, Any] = {
        "s": size,
        "alpha": 0.75,
        "linewidths": 0,
        "rasterized": len(points) > 3_000,
    }
    names = [format_label(classes[label], 30) for label in largest_labels]
    handles = [
        axes.scatter(*points[labels == label].T, marker="osD^v"[rank % 5], **style)
        for rank, label in enumerate(largest_labels)
    ]
    if (is_remaining := ~np.isin(labels, largest_labels)).any():
        handles.append(axes.scatter(*points[is_remaining].T, color="#cfd5db", zorder=0, **style))
        names.append(f"{len(classes) - len(largest_labels)} smaller classes")
    axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1])
    marker_scale = (40 / size) ** 0.5
    figure.legend(
        handles, names, loc="outside right upper", frameon=False, markerscale=marker_scale
    )
    return figure


def plot_heatmaps(
    panels: Mapping[str, FloatArray], rows: Sequence[str], columns: Sequence[str], quantity: str
) -> Figure:
    """Plot matrices of fractions, shaped (rows, columns), side by side on one color scale."""
    size = (2.6 + 0.42 * len(columns) * len(panels), 1.6 + 0.22 * len(rows))
    figure = Figure(figsize=size, layout="constrained")
    low, high = np.nanmin(list(panels.values())), np.nanmax(list(panels.values()))
    subplots = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, values) in zip(subplots, panels.items(), strict=True):
        image = axes.imshow(values, cmap="viridis", vmin=low, vmax=high, aspect="auto")
        axes.set_title(title, fontsize=10)
        axes.set_xticks(range(len(columns)), columns, rotation=90, fontsize=8)
        axes.set_yticks(range(len(rows)), rows, fontsize=8)
        for (row, column), value in np.ndenumerate(values):
            _annotate_cell(axes, column, row, f"{100 * value:.0f}", 8, value < (low + high) / 2)
    figure.colorbar(image, ax=subplots, label=quantity, format=PercentFormatter(1, 0), shrink=0.5)
    return figure


def plot_tree_splits(conditions: Sequence[str]) -> Figure:
    """Plot the top of a binary tree from its nodes in breadth-first order; `yes` leads left.

    scikit-learn's `plot_tree` cannot show thresholds in the units of the unscaled measurements.
    """
    depth = len(conditions).bit_length()
    figure, axes = create_figure(7.2, 0.9 * depth)
    axes.set(xlim=(0, 1), ylim=(0.5 - depth, 0.5))
    axes.set_axis_off()

    def locate_node(node: int) -> tuple[float, float]:
        level = (node + 1).bit_length() - 1
        return (node + 1.5) / 2**level - 1, -level

    box = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": _BLUE}
    centered: dict[str, Any] = {"ha": "center", "va": "center"}
    for node, condition in enumerate(conditions):
        axes.text(*locate_node(node), format_label(condition), bbox=box, **centered)
        if node:
            x, y = np.transpose([locate_node(node), locate_node((node - 1) // 2)])
            axes.plot(x, y, color=_GRAY, zorder=0)
            branch = "yes" if node % 2 else "no"
            axes.text(x.mean(), y.mean(), branch, backgroundcolor="white", fontsize=8, **centered)
    return figure


def plot_lines(
    x: Sequence[float], series: Mapping[str, Sequence[float]], x_label: str, y_label: str
) -> Figure:
    """A series may be shorter than `x`."""
    figure, axes = create_figure(7.2)
    for name, values in series.items():
        axes.plot(x[: len(values)], values, label=format_label(name), marker="o" * (len(x) < 20))
    axes.set(xlabel=x_label, ylabel=y_label)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _annotate_cell(axes: Axes, x: int, y: int, text: str, font_size: int, is_dark: bool) -> None:
    color = "white" if is_dark else "black"
    axes.text(x, y, text, color=color, size=font_size, ha="center", va="center", in_layout=False)


def _set_percent_axes(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=x_label, ylabel=y_label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
