"""Reproduce the paper: its two best forests, or with `full` its whole grid."""

from itertools import batched
from pathlib import Path
from statistics import fmean

from paleoml.config.settings import PaperSettings
from paleoml.execution.parallel import map_parallel
from paleoml.inference.output import write_columns
from paleoml.inference.predictions import build_columns
from paleoml.papers.reproduction import Comparison, ExperimentResult, Reproduction
from paleoml.papers.theropod_teeth import grid, sections
from paleoml.papers.theropod_teeth.best_forest import (
    BEST_CONFIGS,
    GROUP_SEEDS,
    ForestAnalysis,
    analyze_forest,
    score_with_individuals_held_out,
)
from paleoml.papers.theropod_teeth.cleaning import VARIABLES, CleanedTeeth, clean_workbook
from paleoml.papers.theropod_teeth.correlation import compute_correlations
from paleoml.reporting.page import Section
from paleoml.sources.theropod_teeth import CLADE, CLASS_COLUMN, GENUS, read_teeth
from paleoml.tabular.reading import read_table
from paleoml.utils.files import hash_file
from paleoml.utils.progress import show_progress

TITLE = "Theropod teeth: Marques et al. (2025), reproduced"
WORKBOOK_NAME = "crown-measurements.xlsx"

# From the paper's text and the result tables in its repository.
PUBLISHED = {
    "genus": {
        "accuracy": 0.7195,
        "f1_as_published": 0.7603,
        "top3_as_published": 0.985,
        "best": 0.738,
    },
    "clade": {
        "accuracy": 0.7149,
        "f1_as_published": 0.7207,
        "top3_as_published": 0.979,
        "best": 0.723,
    },
}
_DESCRIPTIONS = {
    "accuracy": "best forest's accuracy",
    "f1_as_published": "F1, as published",
    "f1": "F1, as defined",
    "top3_as_published": "top 3, training teeth included",
    "top3": "top 3, held-out teeth",
    "best": "best accuracy in the grid",
}


def load_cleaned_levels(data_directory: Path) -> dict[str, CleanedTeeth]:
    workbook = read_teeth(data_directory / WORKBOOK_NAME)
    return {level.name: clean_workbook(workbook, level) for level in (GENUS, CLADE)}


def run_protocol(
    settings: PaperSettings, output_directory: Path
) -> tuple[Reproduction, list[Section]]:
    levels = load_cleaned_levels(settings.data)
    requested = {
        level: grid.ALL_CONFIGS if settings.full else [BEST_CONFIGS[level]] for level in levels
    }
    results = grid.run_grid(levels, requested)
    jobs = [(teeth, BEST_CONFIGS[level]) for level, teeth in levels.items()]
    analyses = show_progress(map_parallel(analyze_forest, jobs), "Analyzing", len(jobs), "forest")
    forests = dict(zip(levels, list(analyses), strict=True))
    group_scores = _score_group_folds(levels)
    reproduction = Reproduction(
        title=TITLE,
        full=settings.full,
        comparisons=[
            comparison
            for level in levels
            for comparison in _build_comparisons(
                level, forests[level], results, group_scores[level]
            )
        ],
        results=results,
        data_sha256=hash_file(settings.data / WORKBOOK_NAME),
    )
    _write_tables(levels, results, output_directory)
    guimarota = read_table(settings.data / "guimarota.xlsx", "Folha1")
    return reproduction, sections.build_sections(reproduction, levels, forests, guimarota)


def _score_group_folds(levels: dict[str, CleanedTeeth]) -> dict[str, dict[str, float]]:
    """Return each level's best forest's mean scores over `GROUP_SEEDS`."""
    jobs = [
        (teeth, BEST_CONFIGS[level], seed)
        for level, teeth in levels.items()
        for seed in GROUP_SEEDS
    ]
    results = map_parallel(score_with_individuals_held_out, jobs)
    by_level = batched(
        show_progress(results, "Holding out individuals", len(jobs), "seed"),
        len(GROUP_SEEDS),
        strict=True,
    )
    return {
        level: {
            name: fmean(scores[name] for scores in by_seed) for name in ("accuracy", "f1", "top3")
        }
        for level, by_seed in zip(levels, by_level, strict=True)
    }


def _build_comparisons(
    level: str,
    forest: ForestAnalysis,
    results: list[ExperimentResult],
    group_scores: dict[str, float],
) -> list[Comparison]:
    metrics_by_name = {
        result.name: result.metrics for result in results if result.parameters["level"] == level
    }
    forest_metrics = metrics_by_name[" ".join([level, *forest.config])]
    same_protocol = {
        name: forest_metrics[f"test_{name}"] for name in ("accuracy", "f1_as_published", "f1")
    }
    same_protocol |= {"top3_as_published": forest.top3_with_training_rows, "top3": forest.top3}
    if len(metrics_by_name) > 1:
        same_protocol["best"] = max(
            metrics["test_accuracy"] for metrics in metrics_by_name.values()
        )
    return [
        Comparison(
            key=f"{level}.{name}",
            description=f"{level.capitalize()}: {_DESCRIPTIONS[name]}",
            published=PUBLISHED[level].get(name),
            same_protocol=value,
            groups_held_out=group_scores.get(name),
        )
        for name, value in same_protocol.items()
    ]


def _write_tables(
    levels: dict[str, CleanedTeeth], results: list[ExperimentResult], output_directory: Path
) -> None:
    for level, teeth in levels.items():
        label_names = [teeth.classes[label] for label in teeth.labels]
        cells = zip(
            label_names, teeth.table.get_column("Epoch"), *teeth.values.T.tolist(), strict=True
        )
        table = build_columns([CLASS_COLUMN, "Epoch", *VARIABLES], list(cells))
        write_columns(table, output_directory / f"cleaned-{level}.csv")
    pairs = [
        (level, transform, *pair)
        for level, teeth in levels.items()
        for transform, matrix in compute_correlations(teeth).items()
        for pair in matrix.list_pairs()
    ]
    write_columns(
        build_columns(["level", "transform", "variable_1", "variable_2", "pearson_r"], pairs),
        output_directory / "correlations.csv",
    )
    rows: list[dict[str, str | float]] = [
        {**result.parameters, **result.metrics} for result in results
    ]
    write_columns(
        {name: [row[name] for row in rows] for name in rows[0]}, output_directory / "results.csv"
    )
