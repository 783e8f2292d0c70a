"""The paper's report."""

from collections import Counter
from collections.abc import Mapping
from itertools import product

import numpy as np

from paleoml.learn.candidates.teeth_models import CLASSIFIERS
from paleoml.learn.candidates.teeth_oversamplers import OVERSAMPLERS
from paleoml.learn.candidates.teeth_scalers import SCALERS
from paleoml.papers.reproduction import Reproduction
from paleoml.papers.theropod_teeth import estimators
from paleoml.papers.theropod_teeth.best_forest import ForestAnalysis
from paleoml.papers.theropod_teeth.cleaning import VARIABLES, CleanedTeeth, parse_measurements
from paleoml.papers.theropod_teeth.correlation import compute_correlations
from paleoml.reporting import figures
from paleoml.reporting.correlation_figures import plot_correlations
from paleoml.reporting.page import Plot, Section, Table
from paleoml.tabular.raw_table import RawTable
from paleoml.utils.arrays import FloatArray

_DIFFERENCES = [
    "F1. The authors used scikit-learn 1.3.2, which gave an F1 of 1 instead of 0 to a class with "
    "zero precision and zero recall (scikit-learn issue 26965, since corrected). The fault lay in "
    "the library, and accuracy is unaffected. We give F1 both ways.",
    "Top 3. The published figure is for the whole data set, four fifths of which trained the "
    "forest. The figure for held-out teeth is the one to expect of a new tooth.",
    "Individuals. Random folds put teeth from one skull on both sides of the split. The last "
    "column keeps each individual whole: five stratified group folds, predictions pooled, mean of "
    "seeds 0, 1 and 2. Classes known from one individual then count as errors. The individuals are "
    "model-labelled, from the catalogue numbers.",
]
_GRID_DIFFERENCES = (
    "Where we depart from the authors' code: gradient boosting and the network are the same "
    "algorithms in compiled loops of our own, so they break ties and draw random numbers "
    "differently; the network is seeded; a linear scaler changes no split of a tree, so one forest "
    "and one boosted model serve for no, standard and robust scaling; and training scores are for "
    "the real training teeth, without the oversampled ones."
)


def build_sections(
    reproduction: Reproduction,
    levels: Mapping[str, CleanedTeeth],
    forests: Mapping[str, ForestAnalysis],
    guimarota: RawTable,
) -> list[Section]:
    sizes = " ".join(
        f"{level.capitalize()}: {len(teeth.labels):,} teeth in {len(teeth.classes)} classes, from "
        f"{teeth.individuals.max() + 1} individuals."
        for level, teeth in levels.items()
    )
    citation = "Paper: doi:10.7717/peerj.19116. Measurements: Hendrickx et al. (2023)."
    return [
        Section(
            "Side by side", [f"{citation} {sizes}", Table(*reproduction.build_comparison_table())]
        ),
        Section("Why the figures differ", _DIFFERENCES),
        _build_correlation_section(levels),
        _build_grid_section(reproduction, list(levels)),
        *(_build_forest_section(level, teeth, forests[level]) for level, teeth in levels.items()),
        _build_guimarota_section(guimarota, levels, forests),
    ]


def _build_correlation_section(levels: Mapping[str, CleanedTeeth]) -> Section:
    plots = [
        Plot(
            f"{level}-correlation",
            plot_correlations(compute_correlations(teeth)),
            f"{level.capitalize()}: Pearson's r over {len(teeth.labels):,} teeth, with the "
            "variables in the order of a hierarchical clustering.",
        )
        for level, teeth in levels.items()
    ]
    text = (
        "The paper keeps correlated variables, such as a ratio and its terms, since trees are "
        "insensitive to them. It publishes no coefficients. The authors' code computes them before "
        "the last step of cleaning; these are for the teeth that the models are trained on, and "
        "are also in correlations.csv."
    )
    return Section("Correlation between the variables", [text, *plots])


def _build_grid_section(reproduction: Reproduction, levels: list[str]) -> Section:
    if not reproduction.full:
        hint = "Set papers.theropod-teeth.full to true in params.yaml to run all 480 combinations."
        return Section("The grid", [f"Only the two best forests were run. {hint}"])
    metrics = {result.name: result.metrics for result in reproduction.results}
    rows = list(product(CLASSIFIERS, OVERSAMPLERS))

    def plot_heatmap(metric: str, quantity: str) -> Plot:
        panels = {
            f"{level}, {transform}": np.array(
                [
                    [
                        metrics[" ".join([level, transform, *row, scaler])][metric]
                        for scaler in SCALERS
                    ]
                    for row in rows
                ]
            )
            for level, transform in product(levels, estimators.TRANSFORMS)
        }
        figure = figures.plot_heatmaps(
            panels, [", ".join(row) for row in rows], list(SCALERS), quantity
        )
        caption = (
            f"{quantity} in percent, by classifier and oversampler (rows) and scaler (columns)."
        )
        return Plot(f"grid-{metric}", figure, caption)

    plots = [
        plot_heatmap("test_accuracy", "Accuracy"),
        plot_heatmap("test_f1_as_published", "F1 as published"),
    ]
    return Section("The grid", [_GRID_DIFFERENCES, *plots])


def _build_forest_section(level: str, teeth: CleanedTeeth, forest: ForestAnalysis) -> Section:
    predicted = forest.probabilities.argmax(axis=1)
    is_wrong = predicted != teeth.labels
    errors = Counter(zip(teeth.labels[is_wrong], predicted[is_wrong], strict=True))
    confusions = [
        [
            teeth.classes[label],
            teeth.classes[prediction],
            f"{count} of {np.sum(teeth.labels == label)}",
        ]
        for (label, prediction), count in errors.most_common(10)
    ]
    ranking = sorted(
        zip(VARIABLES, forest.importances, strict=True), key=lambda pair: -pair[1].mean()
    )
    importances = {
        name: (by_fold.mean(), by_fold.min(), by_fold.max()) for name, by_fold in ranking
    }
    config = forest.config
    return Section(
        f"The best forest for {level}",
        [
            f"Variables: {config.transform}. Oversampler: {config.oversampler}. "
            f"Scaler: {config.scaler}.",
            Plot(
                f"{level}-confusion",
                figures.plot_confusion_matrix(teeth.labels, predicted, teeth.classes),
                "Held-out teeth of the paper's five folds. Colour is the share of the true class.",
            ),
            Table(["The commonest confusions: true class", "Taken for", "Teeth"], confusions),
            Plot(
                f"{level}-importance",
                figures.plot_bars(importances, "Accuracy lost when the variable is shuffled"),
                "Permutation importance on held-out teeth: the mean and range of the five folds. "
                "Only four variables are independent, so related ones share their importance.",
            ),
            Plot(
                f"{level}-tree",
                figures.plot_tree_splits(forest.describe_first_splits()),
                "The first splits of the first tree in the last fold's forest.",
            ),
        ],
    )


def _recompute_ratios(values: FloatArray) -> FloatArray:
    """Recompute CBR, CHR and DDL by their definitions in the training data."""
    columns = dict(zip(VARIABLES, values.T, strict=True))
    columns["CBR"] = columns["CBW"] / columns["CBL"]
    columns["CHR"] = columns["CH"] / columns["CBL"]
    columns["DDL"] = 5 / columns["DC"]
    return np.column_stack([columns[name] for name in VARIABLES])


def _build_guimarota_section(
    table: RawTable, levels: Mapping[str, CleanedTeeth], forests: Mapping[str, ForestAnalysis]
) -> Section:
    published_values = parse_measurements(table)
    specimens = zip(
        table.get_column("Inventory number"),
        table.get_column("Classification position"),
        strict=True,
    )
    row_labels = [f"{number} (labelled {label})" for number, label in specimens]
    tables = []
    for level, forest in forests.items():
        predictions = [
            [
                _format_top_classes(row, levels[level].classes)
                for row in forest.predict_proba(values)
            ]
            for values in (published_values, _recompute_ratios(published_values))
        ]
        header = [level.capitalize(), "As given", "With the ratios recomputed"]
        tables.append(Table(header, list(zip(row_labels, *predictions, strict=True))))
    text = (
        "In the authors' file for these four teeth, CHR is CBL/CH where the training teeth have "
        "CH/CBL, and DDL is not 5/DC. Here are the last fold's forests on the values as given, "
        "as in the paper, and with the ratios recomputed from CBL, CBW, CH and DC."
    )
    return Section("The Guimarota teeth", [text, *tables])


def _format_top_classes(probabilities: FloatArray, classes: list[str]) -> str:
    top_indices = np.argsort(-probabilities, kind="stable")[:3]
    return ", ".join(f"{classes[index]} {probabilities[index]:.2f}" for index in top_indices)
