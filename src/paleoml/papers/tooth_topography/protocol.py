"""Run the paper's method on the primate molars: its best search, or with `full` all 21."""

from itertools import product
from pathlib import Path

import numpy as np

from paleoml.config.settings import PaperSettings
from paleoml.execution.cache import hash_parts
from paleoml.execution.parallel import map_parallel
from paleoml.inference.output import write_columns
from paleoml.learn.selection.methods import CLASSIFIERS, SEARCHES
from paleoml.modalities.registry import load_modality
from paleoml.modalities.scan.features import ELEVATION_FEATURE_NAMES
from paleoml.papers.reproduction import Comparison, ExperimentResult, Reproduction
from paleoml.papers.tooth_topography import sections
from paleoml.papers.tooth_topography.feature_selection import (
    PRIMARY_METHOD,
    SelectionResult,
    TaskData,
    run_selection,
)
from paleoml.reporting.page import Section
from paleoml.sources.primate_molars import read_molars
from paleoml.utils.progress import create_progress_bar

TITLE = "Tooth topography: the method of Plyusnin et al. (2008), on other teeth"
TASKS = ("diet", "family", "genus")
PUBLISHED_DIET_ACCURACY = 0.93
"""The accuracy of the paper's best diet classifier for single teeth, a 1-NN."""


def run_protocol(
    settings: PaperSettings, output_directory: Path
) -> tuple[Reproduction, list[Section]]:
    molars, modality = read_molars(settings.data), load_modality("scan", {"template": []})
    samples = modality.read_samples(molars)
    features = modality.extract_features(samples, "features")
    feature_columns = dict(zip(ELEVATION_FEATURE_NAMES, features.T.tolist(), strict=True))
    write_columns({"id": list(samples.ids), **feature_columns}, output_directory / "features.csv")

    # A tooth of unknown genus is a group of its own.
    pairs = zip(molars.get_column("genus"), samples.ids, strict=True)
    genera = np.unique([genus or sample_id for genus, sample_id in pairs], return_inverse=True)[1]
    task_data = {}
    for task in TASKS:
        label_names = np.array(molars.get_column(task))
        is_labeled = label_names != ""
        labels = np.unique(label_names[is_labeled], return_inverse=True)[1]
        task_data[task] = TaskData(
            features[is_labeled], labels, None if task == "genus" else genera[is_labeled]
        )

    methods = list(product(CLASSIFIERS, SEARCHES)) if settings.full else [PRIMARY_METHOD]
    runs = [(task, *method) for task in TASKS for method in methods]
    selections = {}
    with create_progress_bar("Searching", len(runs), unit="search") as progress_bar:
        jobs = [(task_data[task], classifier, search) for task, classifier, search in runs]
        for run, selection in zip(runs, map_parallel(run_selection, jobs), strict=True):
            selections[run] = selection
            progress_bar.update()
    reproduction = Reproduction(
        title=TITLE,
        full=settings.full,
        comparisons=[
            comparison
            for task in TASKS
            for comparison in _build_comparisons(task, selections[task, *PRIMARY_METHOD])
        ],
        results=[_build_result(*run, selection) for run, selection in selections.items()],
        data_sha256=hash_parts(*(sample.digest for sample in samples.content)),
    )
    return reproduction, sections.build_sections(reproduction, task_data, selections)


def _build_comparisons(task: str, selection: SelectionResult) -> list[Comparison]:
    descriptions = {
        "as_reported": "the cross-validation that chose the features",
        "nested": "nested",
    }
    return [
        Comparison(
            key=f"{task}.{scoring}",
            description=f"{task.capitalize()}: {description}",
            published=PUBLISHED_DIET_ACCURACY
            if (task, scoring) == ("diet", "as_reported")
            else None,
            same_protocol=selection.accuracies[scoring],
            groups_held_out=selection.accuracies.get("genera_held_out")
            if scoring == "nested"
            else None,
        )
        for scoring, description in descriptions.items()
    ]


def _build_result(
    task: str, classifier: str, search: str, selection: SelectionResult
) -> ExperimentResult:
    return ExperimentResult(
        name=f"{task} {classifier} {search}",
        parameters={"task": task, "classifier": classifier, "search": search},
        metrics={f"accuracy_{scoring}": value for scoring, value in selection.accuracies.items()}
        | {"features": selection.subset.sum()},
    )
