"""A study's tables for a paper: `held-out.csv` and `classes.csv`. See docs/publishing.md."""

from pathlib import Path

import numpy as np

from paleoml.inference.card import ModelCard
from paleoml.inference.examples import TrainingExamples
from paleoml.inference.history import TrainingHistory
from paleoml.inference.output import check_replaceable, write_columns
from paleoml.inference.prediction_sets import SET_SEPARATOR
from paleoml.inference.predictions import Columns, ResultCell, build_columns
from paleoml.inference.result_tables import read_header
from paleoml.learn.training.intervals import estimate_mean_interval
from paleoml.pipeline.outputs import StudyPaths
from paleoml.pipeline.trained_study import TrainedStudy
from paleoml.utils.arrays import BoolArray, IntArray

_HELD_OUT_HEADER = (
    *("id", "row", "group", "label"),
    *("prediction", "probability", "prediction_set", "label_quality"),
)
_CLASSES_HEADER = (
    *("class", "samples", "groups", "tested"),
    *(
        f"{score}{bound}"
        for score in ("recall", "precision", "set_coverage")
        for bound in ("", "_low", "_high")
    ),
    *("confused_with", "confused_count"),
)


def check_study_tables(paths: StudyPaths) -> None:
    """Raise InputError if either path is a user's file, or a copy to which they added a column."""
    _check_header(paths.held_out, _HELD_OUT_HEADER)
    _check_header(paths.classes, _CLASSES_HEADER)


def write_study_tables(study: TrainedStudy) -> None:
    check_study_tables(study.paths)
    bundle, history, paths = study.bundle, study.history, study.paths
    assert bundle.examples  # only an exported bundle can lack them
    held_out_columns = tabulate_held_out(bundle.card, history, bundle.examples)
    class_columns = tabulate_classes(bundle.card, history, bundle.examples)
    write_columns(held_out_columns, paths.held_out)
    write_columns(class_columns, paths.classes)


def tabulate_held_out(
    card: ModelCard, history: TrainingHistory, examples: TrainingExamples
) -> Columns:
    """Return a row per sample, by ascending label quality. An older history leaves some blanks."""
    blanks = [None] * len(history.labels)
    sets = [
        SET_SEPARATOR.join(card.classes[index] for index in members)
        for members in history.prediction_sets
    ]
    rows = list(
        zip(
            examples.ids.tolist(),
            history.data.rows if history.data else blanks,
            examples.groups.tolist(),
            [card.classes[label] for label in history.labels],
            [card.classes[label] for label in history.predicted],
            history.probability,
            sets or blanks,
            history.label_quality or blanks,
            strict=True,
        )
    )
    return build_columns(_HELD_OUT_HEADER, sorted(rows, key=lambda row: row[-1] or 0))


def tabulate_classes(
    card: ModelCard, history: TrainingHistory, examples: TrainingExamples
) -> Columns:
    labels, predicted = np.array(history.labels), np.array(history.predicted)
    groups = np.array(history.data.groups) if history.data else _number_groups(examples)
    is_correct = labels == predicted
    set_pairs = zip(history.labels, history.prediction_sets, strict=False)
    is_covered = np.array([label in members for label, members in set_pairs])
    rows = []
    for index, name in enumerate(card.classes):
        is_actual, is_tested = labels == index, name not in card.untested
        confusions = np.bincount(predicted[is_actual & ~is_correct], minlength=1)
        rows.append(
            [
                name,
                int(is_actual.sum()),
                len(np.unique(groups[is_actual])),
                "yes" if is_tested else "no",
                *_estimate_rate(is_correct, groups, is_actual & is_tested),
                *_estimate_rate(is_correct, groups, (predicted == index) & is_tested),
                *_estimate_rate(is_covered, groups, is_actual & is_tested & bool(is_covered.size)),
                card.classes[confusions.argmax()] if confusions.any() else None,
                int(confusions.max()),
            ]
        )
    return build_columns(_CLASSES_HEADER, rows)


def _estimate_rate(is_hit: BoolArray, groups: IntArray, is_scored: BoolArray) -> list[ResultCell]:
    """Return the rate and its 95% interval, or blanks if no sample is scored."""
    if not is_scored.any():
        return [None] * 3
    hits = is_hit[is_scored]
    values = (hits.mean(), *estimate_mean_interval(hits, groups[is_scored]))
    return [round(float(value), 4) for value in values]


def _number_groups(examples: TrainingExamples) -> IntArray:
    """Number the groups by name. A sample without a name is its own group."""
    indices = np.unique(examples.groups, return_inverse=True)[1]
    return np.where(examples.groups == "", len(indices) + np.arange(len(indices)), indices)


def _check_header(path: Path, header: tuple[str, ...]) -> None:
    check_replaceable(path, lambda path: tuple(read_header(path)) == header)
