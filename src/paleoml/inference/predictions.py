"""A batch of predictions, and its result columns, which every interface shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from paleoml.data.samples import Verdict
from paleoml.inference.prediction_sets import format_sets
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

ResultCell = str | float | None
Columns = dict[str, list[ResultCell]]

RANK_COLUMNS = (
    ("prediction", "probability"),
    ("second", "second_probability"),
    ("third", "third_probability"),
)
COLUMN_TYPES: dict[str, type[str | float]] = {
    "id": str,
    **{name: kind for pair in RANK_COLUMNS for name, kind in zip(pair, (str, float), strict=True)},
    "verdict": str,
    "note": str,
    "prediction_set": str,
    "set_size": int,
    "parent": str,
    "parent_probability": float,
    "parent_set": str,
    "model": str,
}
"""The result columns in order, before the one `p_<class>` column per class."""
VERDICT_NAMES = tuple(verdict.name.lower() for verdict in Verdict)


def build_columns(header: Sequence[str], rows: Sequence[Sequence[ResultCell]]) -> Columns:
    return {name: [row[index] for row in rows] for index, name in enumerate(header)}


@dataclass(frozen=True)
class ParentPredictions:
    classes: Sequence[str]
    probabilities: FloatArray
    """(samples, parent classes): the sums of their classes' probabilities."""
    sets: BoolArray


@dataclass(frozen=True)
class PredictionBatch:
    ids: Sequence[str]
    classes: Sequence[str]
    probabilities: FloatArray
    """(samples, classes); NaN for an unreadable sample."""
    verdicts: IntArray
    notes: Sequence[str]
    sets: BoolArray
    """(samples, classes) membership; all False if unreadable, or if the model has no set rule."""
    parents: ParentPredictions | None
    model: str
    """`NAME/version`, or the start of the card's hash."""

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Join batches of one model."""
        parents = [batch.parents for batch in batches if batch.parents]
        return cls(
            [sample_id for batch in batches for sample_id in batch.ids],
            batches[0].classes,
            np.vstack([batch.probabilities for batch in batches]),
            np.concatenate([batch.verdicts for batch in batches]),
            [note for batch in batches for note in batch.notes],
            np.vstack([batch.sets for batch in batches]),
            ParentPredictions(
                parents[0].classes,
                np.vstack([batch.probabilities for batch in parents]),
                np.vstack([batch.sets for batch in parents]),
            )
            if parents
            else None,
            batches[0].model,
        )

    def select(self, indices: IntArray) -> Self:
        parents = self.parents
        return replace(
            self,
            ids=[self.ids[index] for index in indices],
            probabilities=self.probabilities[indices],
            verdicts=self.verdicts[indices],
            notes=[self.notes[index] for index in indices],
            sets=self.sets[indices],
            parents=parents
            and replace(
                parents, probabilities=parents.probabilities[indices], sets=parents.sets[indices]
            ),
        )

    @property
    def unreadable_count(self) -> int:
        return int((self.verdicts == Verdict.UNREADABLE).sum())

    def to_columns(self) -> Columns:
        """Return one entry per sample in each column, with None where there is no prediction."""
        columns: Columns = {name: [None] * len(self.ids) for name in COLUMN_TYPES}
        columns |= {
            "id": list(self.ids),
            **_build_rank_columns(self.probabilities, self.classes, RANK_COLUMNS),
            "verdict": [VERDICT_NAMES[verdict] for verdict in self.verdicts.tolist()],
            "note": list(self.notes),
            "prediction_set": [*format_sets(self.sets, self.probabilities, self.classes)],
            "set_size": [size or None for size in self.sets.sum(axis=1).tolist()],
            "model": [self.model] * len(self.ids),
        }
        if parents := self.parents:
            names = [("parent", "parent_probability")]
            columns |= _build_rank_columns(parents.probabilities, parents.classes, names)
            columns["parent_set"] = [
                *format_sets(parents.sets, parents.probabilities, parents.classes)
            ]
        for name, cells in zip(self.classes, _convert_to_cells(self.probabilities), strict=True):
            columns[f"p_{name}"] = cells
        return columns


def _build_rank_columns(
    probabilities: FloatArray, classes: Sequence[str], column_names: Sequence[tuple[str, str]]
) -> Columns:
    """`column_names` has a (class, probability) pair per rank. Ranks past `classes` are omitted."""
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, : len(column_names)]
    values = probabilities[np.arange(len(order))[:, None], order]
    values[values == 0] = np.nan  # a class that priors rule out has no rank
    names = np.where(np.isnan(values), np.array(None), np.array(classes, dtype=object)[order])
    ranks = zip(column_names, names.T.tolist(), _convert_to_cells(values), strict=False)
    columns: Columns = {}
    for (class_column, probability_column), class_cells, probability_cells in ranks:
        columns |= {class_column: class_cells, probability_column: probability_cells}
    return columns


def _convert_to_cells(probabilities: FloatArray) -> list[list[ResultCell]]:
    """Return a list per column of `probabilities`."""
    cells = probabilities.T.round(9)  # further digits depend on the other rows of the batch
    is_missing = np.isnan(cells)
    return (np.where(is_missing, np.array(None), cells) if is_missing.any() else cells).tolist()
