"""Plot correlation matrices."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from paleoml.utils.arrays import FloatArray


def plot_correlations(panels: Mapping[str, tuple[Sequence[str], FloatArray]]) -> Figure:
    """Plot the lower triangle of each (variable names, coefficients), side by side."""
    figure = Figure(figsize=(4 * len(panels) + 0.8, 4), layout="constrained")
    subplots = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, (names, coefficients)) in zip(subplots, panels.items(), strict=True):
        triangle = np.where(np.tri(len(names) - 1), coefficients[1:, :-1], np.nan)
        image = axes.imshow(triangle, cmap="RdBu_r", vmin=-1, vmax=1)
        axes.set_title(title)
        axes.set_xticks(range(len(triangle)), names[:-1])
        axes.set_yticks(range(len(triangle)), names[1:])
        axes.spines[:].set_visible(False)
        for row, column in np.argwhere(~np.isnan(triangle)):
            value = triangle[row, column]
            color = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:z.2f}", color=color, size=9, ha="center", va="center")
    figure.colorbar(image, ax=subplots, label="Pearson's r", shrink=0.8)
    return figure
