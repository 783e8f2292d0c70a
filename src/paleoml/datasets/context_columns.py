"""Read the columns that describe a find's context, such as its epoch or its age."""

import re
from collections.abc import Sequence

import numpy as np

from paleoml.config.settings import PrepareSettings
from paleoml.data.label_columns import merge_name_variants, read_names
from paleoml.exceptions import SettingsError
from paleoml.modalities.table.numbers import DecimalNotation
from paleoml.tabular.raw_table import RawTable, normalize_name_key
from paleoml.utils.arrays import FloatArray
from paleoml.utils.limits import check_limit

MAX_CONTEXT_VALUES = 2_000
_MAX_NUMERIC_CATEGORIES = 20
"""A numeric column with more distinct values is binned."""
_BIN_COUNT = 8
_AGE_UNIT = re.compile(r"\s*(?:ma|mya|myr)\.?$", re.IGNORECASE)


def normalize_context_key(value: str) -> str:
    """Ignore case, spacing, and the quotes of an informal name such as 'Middle Cretaceous'."""
    return normalize_name_key(value.strip("'\"\u2018\u2019\u201c\u201d"))


def read_numbers(table: RawTable, column: str) -> FloatArray:
    """Return NaN for a cell without a number. The unit of `66 Ma` is dropped."""
    cells = [_AGE_UNIT.sub("", c) if isinstance(c, str) else c for c in table.get_column(column)]
    return DecimalNotation.from_table(table).parse_cells(cells).values


def fit_bin_edges(table: RawTable, column: str) -> list[float]:
    """Return the quantiles of a continuous column, or [] if `column` is categorical."""
    numbers = read_numbers(table, column)
    numbers = numbers[~np.isnan(numbers)]
    value_count = sum(map(bool, read_names(table.get_column(column))))
    if len(numbers) < 0.9 * value_count or len(np.unique(numbers)) <= _MAX_NUMERIC_CATEGORIES:
        return []
    levels = np.linspace(0, 1, _BIN_COUNT + 1)
    return np.unique(np.quantile(numbers, levels, method="nearest")).tolist()


def read_context_values(table: RawTable, column: str, bin_edges: Sequence[float]) -> list[str]:
    """Return each row's category or bin, or "" if it is missing. Spellings are merged."""
    names = read_names(table.get_column(column))
    if len(bin_edges) < 2:
        return merge_name_variants(names, "values", normalize_context_key)[0]
    numbers = read_numbers(table, column)
    bin_indices = np.digitize(numbers, bin_edges[1:-1])
    return [
        f"{bin_edges[index]:.10g} to {bin_edges[index + 1]:.10g}"
        if bin_edges[0] <= number <= bin_edges[-1]
        else name
        for name, number, index in zip(names, numbers.tolist(), bin_indices.tolist(), strict=True)
    ]


def check_context_columns(table: RawTable, settings: PrepareSettings) -> None:
    """Raise unless each of `settings.context` exists, and is neither the label nor a feature."""
    reserved_names = filter(None, (settings.label, settings.parent, *settings.features))
    reserved_indices = set(map(table.find_column, reserved_names))
    for column in settings.context:
        if table.require_column(column) in reserved_indices:
            raise SettingsError(
                f"--context names {column!r}, which is also the label, the parent or a feature."
            )
        value_count = len(set(read_context_values(table, column, fit_bin_edges(table, column))))
        subject = f"{table.origin}: the context column {column!r}"
        check_limit(subject, "values", value_count, MAX_CONTEXT_VALUES, ". Use a broader column.")
