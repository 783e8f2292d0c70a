"""A user's own priors: `--classes` and `--priors`. See docs/identifications.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self

import numpy as np

from paleoml.data.label_columns import read_names
from paleoml.datasets.context_columns import normalize_context_key, read_numbers
from paleoml.exceptions import InputError
from paleoml.inference.card import ModelCard
from paleoml.inference.class_weights import ClassWeights
from paleoml.tabular.raw_table import RawTable, normalize_name_key, normalize_text
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray
from paleoml.utils.formatting import format_list
from paleoml.utils.limits import check_limit

AGE_COLUMN = "age"
MAX_PRIOR_ROWS = 10_000
_RESERVED_COLUMNS = ("class", "weight", "share", "min_age", "max_age")
_MIN_TYPO_SIMILARITY = 0.9


def select_classes(card: ModelCard, names: Sequence[str]) -> BoolArray:
    """Mark the classes that `names` lists, directly or by parent. An empty list marks all."""
    class_indices = _index_classes(card) if names else {}
    is_selected = np.full(len(card.classes), not names)
    for name in names:
        if (indices := class_indices.get(normalize_name_key(name))) is None:
            candidates = get_close_matches(name, card.classes, 5) or card.classes
            raise InputError(
                f"classes names {name!r}, which is neither a class nor a parent of this model. "
                f"Its classes include {format_list(candidates, 30)}."
            )
        is_selected[indices] = True
    return is_selected


@dataclass(frozen=True)
class PriorTable:
    """Each array has one entry per row of `table`."""

    table: RawTable
    class_weights: list[dict[int, float]]
    """By class index; empty if the model does not know the row's class."""
    min_ages: FloatArray
    max_ages: FloatArray
    """Both are infinite where the cell is empty."""
    warnings: list[str]

    @classmethod
    def from_table(cls, table: RawTable, card: ModelCard) -> Self:
        check_limit(table.origin, "rows", len(table), MAX_PRIOR_ROWS, ".")
        row_classes, warnings = _resolve_classes(table, card)
        min_ages = _read_optional_numbers(table, "min_age", -np.inf)
        max_ages = _read_optional_numbers(table, "max_age", np.inf)
        _reject_rows(table, min_ages > max_ages, "min_age must not exceed max_age")
        class_weights = _read_class_weights(table, row_classes, card)
        return cls(table, class_weights, min_ages, max_ages, warnings)

    @property
    def condition_columns(self) -> list[str]:
        """The columns that are matched with the input's, if it has them."""
        reserved_indices = set(map(self.table.find_column, _RESERVED_COLUMNS))
        return [n for i, n in enumerate(self.table.header) if n and i not in reserved_indices]

    @property
    def has_ages(self) -> bool:
        return bool(np.isfinite([self.min_ages, self.max_ages]).any())

    def compute_weights(self, samples: RawTable, is_selected: BoolArray) -> ClassWeights:
        """A class gets the weight of its most specific matching row, and 0 without one."""
        names = [name for name in self.condition_columns if samples.find_column(name) is not None]
        row_codes = np.zeros((len(self.table), len(names)), dtype=np.int64)
        sample_codes = np.zeros((len(samples), len(names)))
        for index, name in enumerate(names):
            codes = {"": 0}
            row_codes[:, index] = _encode_values(self.table, name, codes)
            sample_codes[:, index] = _encode_values(samples, name, codes)
        ages = read_numbers(samples, AGE_COLUMN) if self.has_ages else np.zeros(len(samples))
        is_missing = np.column_stack([(sample_codes == 0) & row_codes.any(axis=0), np.isnan(ages)])
        keys, key_indices = np.unique(
            np.column_stack([sample_codes, np.nan_to_num(ages)]), axis=0, return_inverse=True
        )
        weights = self._match_rows(row_codes, keys, len(is_selected))[key_indices] * is_selected
        is_matched = weights.any(axis=1) & ~is_missing.any(axis=1)
        weights[~is_matched] = is_selected
        notes = [""] * len(samples)
        for row in np.flatnonzero(~is_matched):
            missing_names = np.array([*names, AGE_COLUMN])[is_missing[row]].tolist()
            reason = f"no {missing_names[0]} is given" if missing_names else "no row allows a class"
            notes[row] = f"{reason}, so the priors are not used"
        weights /= weights.max(axis=1, keepdims=True)
        return ClassWeights(weights, weights == 0, is_matched | ~is_selected.all(), notes)

    def _match_rows(self, row_codes: IntArray, keys: FloatArray, class_count: int) -> FloatArray:
        """Return class weights for each row of `keys`: its value codes, and then its age."""
        has_age = np.isfinite(self.min_ages) | np.isfinite(self.max_ages)
        condition_counts = (row_codes > 0).sum(axis=1) + has_age
        # On a tie, a row for one class overrides its parent's, and then the larger weight wins.
        precedences = [
            (count, -len(weights), max(weights.values(), default=0))
            for count, weights in zip(condition_counts.tolist(), self.class_weights, strict=True)
        ]
        weights, codes, ages = np.zeros((len(keys), class_count)), keys[:, :-1], keys[:, -1]
        for row in sorted(range(len(precedences)), key=precedences.__getitem__):
            is_match = ((codes == row_codes[row]) | (row_codes[row] == 0)).all(axis=1)
            is_match &= (self.min_ages[row] <= ages) & (ages <= self.max_ages[row])
            for class_index, weight in self.class_weights[row].items():
                weights[is_match, class_index] = weight
        return weights


def _index_classes(card: ModelCard) -> dict[str, list[int]]:
    """Return the class indices by the key of each parent and class."""
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(card.classes):
        indices.setdefault(normalize_name_key(card.parents.get(name, name)), []).append(index)
    return indices | {normalize_name_key(name): [index] for index, name in enumerate(card.classes)}


def _resolve_classes(table: RawTable, card: ModelCard) -> tuple[list[list[int]], list[str]]:
    """Return each row's class indices. A faunal list may name taxa that the model lacks."""
    names = list(map(normalize_text, table.get_column("class")))
    _reject_rows(table, np.array(names) == "", "the class is empty")
    class_indices = _index_classes(card)
    row_classes = [class_indices.get(normalize_name_key(name), []) for name in names]
    listed_indices = {index for indices in row_classes for index in indices}
    unlisted = [name for index, name in enumerate(card.classes) if index not in listed_indices]
    unknown = sorted({n for n, indices in zip(names, row_classes, strict=True) if not indices})
    if not listed_indices:
        raise InputError(
            f"{table.origin}: column 'class' ({format_list(unknown, 3)}) names none of this "
            f"model's classes: {format_list(card.classes, 30)}."
        )
    for name in unknown:
        if matches := get_close_matches(name, unlisted, 1, _MIN_TYPO_SIMILARITY):
            raise InputError(
                f"{table.origin} lists {name!r}, which this model does not know, and omits its "
                f"class {matches[0]!r}. Correct the name, or list that class with a weight of 0."
            )
    messages = (
        ("lists classes that this model cannot identify", unknown),
        ("has no row for these classes, so it rules them out", unlisted),
    )
    return row_classes, [f"{table.origin} {m}: {format_list(v)}." for m, v in messages if v]


def _read_class_weights(
    table: RawTable, row_classes: Sequence[Sequence[int]], card: ModelCard
) -> list[dict[int, float]]:
    """A `weight` multiplies the training prior, and a `share` replaces it."""
    has_shares = table.find_column("share") is not None
    if has_shares and table.find_column("weight") is not None:
        raise InputError(f"{table.origin} has both 'weight' and 'share'. Keep one of them.")
    column = "share" if has_shares else "weight"
    values = _read_optional_numbers(table, column, np.nan if has_shares else 1)
    _reject_rows(table, ~(values >= 0), f"{column} must be a number of at least 0")
    if has_shares:
        if card.pooling is None:
            raise InputError(f"{table.origin}: 'share' needs this model to be trained again.")
        training_shares = np.array(card.pooling.class_shares)
        values /= [training_shares[list(indices)].sum() or 1 for indices in row_classes]
    return list(map(dict.fromkeys, row_classes, values.tolist(), strict=True))


def _read_optional_numbers(table: RawTable, column: str, default: float) -> FloatArray:
    if table.find_column(column) is None:
        return np.full(len(table), float(default))
    numbers, names = read_numbers(table, column), np.array(read_names(table.get_column(column)))
    _reject_rows(table, np.isnan(numbers) & (names != ""), f"{column} is not a number")
    return np.where(np.isnan(numbers), default, numbers)


def _encode_values(table: RawTable, column: str, codes: dict[str, int]) -> list[int]:
    """Return a code per cell. `codes` gains an entry for each new key."""
    names = read_names(table.get_column(column))
    name_codes = {n: codes.setdefault(normalize_context_key(n), len(codes)) for n in set(names)}
    return [name_codes[name] for name in names]


def _reject_rows(table: RawTable, is_invalid: BoolArray, reason: str) -> None:
    if is_invalid.any():
        location = table.format_row_location(int(is_invalid.argmax()))
        raise InputError(f"{table.origin}, {location}: {reason}.")
