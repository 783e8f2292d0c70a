"""The paper's report."""

from collections.abc import Mapping

import numpy as np

from paleoml.learn.selection.methods import CLASSIFIERS, SEARCHES
from paleoml.modalities.scan.features import ELEVATION_FEATURE_NAMES
from paleoml.papers.reproduction import Reproduction
from paleoml.papers.tooth_topography.feature_selection import (
    SelectionResult,
    TaskData,
)
from paleoml.reporting import figures
from paleoml.reporting.page import Plot, Section, Table
from paleoml.utils.arrays import FloatArray

type Selections = Mapping[tuple[str, str, str], SelectionResult]
"""By task, classifier and search."""

_TOP_FEATURE_COUNT = 10
_SCORING_LABELS = {
    "as_reported": "as reported",
    "nested": "nested",
    "genera_held_out": "genera held out",
}
_DIFFERENCES = [
    "Other teeth. The paper's scans are not available, so its figures cannot be rechecked. Its 93% "
    "is for 42 upper teeth of several orders of mammals, in four diets. Ours are for the lower "
    "molars of primates and their relatives of Boyer et al. (2011), whose diets are "
    "model-labelled.",
    "Selection. The paper reports the ten-fold cross-validation that guided the search, as was "
    "usual then. The best of thousands of subsets is partly luck. The nested figure repeats the "
    "whole search within each of five outer folds, and scores teeth that it never saw.",
    "Genera. Teeth of one genus share a diet and a family. The last column keeps each genus within "
    "one outer fold. Outer folds are pooled, and averaged over seeds 0, 1 and 2 (seed 0 alone for "
    "the repeated search).",
    "Where we depart from the authors' programs: crowns are oriented automatically; elevation "
    "models are drawn from the meshes, not interpolated; the classifiers and searches are our own, "
    "after Weka's; and one ten-fold split scores every subset. Our copy of the paper lacks its "
    "equations, so the cell size, the depth of the sections and the convolution are assumptions.",
]


def build_sections(
    reproduction: Reproduction, task_data: Mapping[str, TaskData], selections: Selections
) -> list[Section]:
    sizes = " ".join(
        f"{task.capitalize()}: {len(teeth.labels)} teeth in {teeth.labels.max() + 1} classes."
        for task, teeth in task_data.items()
    )
    summary = f"Paper: doi:10.1371/journal.pone.0001742. Best-first search with 1-NN. {sizes}"
    return [
        Section("Side by side", [summary, Table(*reproduction.build_comparison_table())]),
        Section("Why the figures differ", _DIFFERENCES),
        _build_search_section(list(task_data), selections, reproduction.full),
        _build_feature_section(
            {task: _compute_feature_frequencies(task, selections) for task in task_data}
        ),
    ]


def _build_search_section(tasks: list[str], selections: Selections, full: bool) -> Section:
    title = "Seven classifiers by three searches"
    if not full:
        hint = "Set papers.tooth-topography.full to true in params.yaml to run them all."
        return Section(title, [f"Only the paper's best combination was run. {hint}"])
    plots = []
    for task in tasks:
        panels = {
            label: np.array(
                [
                    [
                        selections[task, classifier, search].accuracies[scoring]
                        for search in SEARCHES
                    ]
                    for classifier in CLASSIFIERS
                ]
            )
            for scoring, label in _SCORING_LABELS.items()
            if scoring in selections[task, "tree", "rank"].accuracies
        }
        figure = figures.plot_heatmaps(panels, list(CLASSIFIERS), list(SEARCHES), "Accuracy")
        plots.append(Plot(f"{task}-searches", figure, f"{task.capitalize()}: accuracy in percent."))
    rows = []
    for search in SEARCHES:
        search_selections = [
            selection for (_, _, name), selection in selections.items() if name == search
        ]
        accuracies = [selection.accuracies for selection in search_selections]
        means = [
            np.mean([row[scoring] for row in accuracies if scoring in row])
            for scoring in _SCORING_LABELS
        ]
        subset_size = np.mean([selection.subset.sum() for selection in search_selections])
        rows.append([search, f"{subset_size:.1f}", *(f"{mean:.1%}" for mean in means)])
    header = ["Means by search", "Features", *map(str.capitalize, _SCORING_LABELS.values())]
    return Section(title, [*plots, Table(header, rows)])


def _compute_feature_frequencies(task: str, selections: Selections) -> FloatArray:
    """Return each feature's mean weight in the selected subsets, whose weights sum to 1."""
    subsets = np.array(
        [selection.subset for run, selection in selections.items() if run[0] == task]
    )
    return (subsets / subsets.sum(axis=1, keepdims=True)).mean(axis=0)


def _build_feature_section(frequencies: Mapping[str, FloatArray]) -> Section:
    top_features = {
        task: [
            index
            for index in np.argsort(-values, kind="stable")[:_TOP_FEATURE_COUNT].tolist()
            if values[index]
        ]
        for task, values in frequencies.items()
    }
    tables = [
        Table(
            [task.capitalize(), "ID", "P"],
            [
                [ELEVATION_FEATURE_NAMES[index], index + 1, f"{frequencies[task][index]:.2f}"]
                for index in indices
            ],
        )
        for task, indices in top_features.items()
    ]
    overlap = [
        [
            task,
            *(
                "–" if other_task == task else len({*indices} & {*top_features[other_task]})
                for other_task in top_features
            ),
        ]
        for task, indices in top_features.items()
    ]
    text = (
        "As in the paper's tables 1 to 6: the features with the greatest mean share (P) of the "
        "chosen subsets, and how many of them the tasks have in common."
    )
    return Section(
        "The features chosen", [text, *tables, Table(["Overlap", *top_features], overlap)]
    )
