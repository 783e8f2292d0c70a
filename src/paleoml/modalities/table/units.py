"""Check that a table's measurements are in the unit of the model's training data."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from paleoml.exceptions import InputError
from paleoml.modalities.table.numbers import MILLIMETERS_PER_UNIT, convert_to_millimeters
from paleoml.tabular.raw_table import MISSING_KEYS, RawTable, normalize_key, parse_header_unit
from paleoml.utils.arrays import FloatArray
from paleoml.utils.formatting import format_list

if TYPE_CHECKING:
    from paleoml.modalities.table.variables import Variable

_LENGTH_UNIT = re.compile("|".join(MILLIMETERS_PER_UNIT))
_UNIT_HEADER = re.compile(r"(?:measure(?:ment)?|length)?_?units?(?:_?of_?measure(?:ment)?)?|uom")
_TITLE_UNIT = re.compile(
    r"(?:\bin |[(\[]|\b(?:unit|measurement|dimension)s?\W+(?:in )?)"
    rf"({'|'.join(MILLIMETERS_PER_UNIT)})\b"
)
_RANGE_FACTOR = 2
_MIN_VALUE_COUNT = 3
_SCALE_MISMATCH_FACTOR = 5


def check_declared_units(
    table: RawTable,
    variables: Sequence[Variable],
    indices: Sequence[int | None],
    values: FloatArray,
) -> list[str]:
    """Return a warning for units that the table states and the model's variables do not.

    Millimeters are the convention for unnamed units. Another unit of length raises, unless
    `values` (samples, variables) fit the training range only as they stand.
    """
    table_unit, unit_location = _find_table_unit(table)
    stated_headers, conflicts, fits_only_unconverted = [], [], []
    for variable, index, column in zip(variables, indices, values.T, strict=True):
        if index is None or variable.formula:
            continue
        header, model_unit = table.header[index], parse_header_unit(variable.name)
        unit = parse_header_unit(header) or table_unit
        if not unit or (model_unit and parse_header_unit(header)):
            continue
        if parse_header_unit(header):
            stated_headers.append(header)
        factor = convert_to_millimeters(unit) / convert_to_millimeters(model_unit)
        if factor != 1 and (column > 0).any():
            median = np.median(column[column > 0])
            conflicts.append((header, unit, variable))
            is_training_column = len(column) >= _MIN_VALUE_COUNT and median == variable.median
            fits_only_unconverted.append(
                is_training_column
                or _is_within_range(median, variable) > _is_within_range(median * factor, variable)
            )
    if conflicts and np.mean(fits_only_unconverted) <= 0.5:
        header, unit, variable = conflicts[0]
        location = "headers" if parse_header_unit(header) else unit_location
        raise InputError(
            f"{table.origin}: {header!r} is in {unit}, which may not be the unit of the model's "
            f"{variable.name!r} ({variable.low:.4g} to {variable.high:.4g}, median "
            f"{variable.median:.4g}). Convert the values to the training data's unit, and remove "
            f"{unit!r} from the table's {location}."
        )
    message = (
        f"{table.origin}: the model names no unit for {format_list(map(repr, stated_headers))}, "
        "so the training data is taken to be in the same one."
    )
    return [message] if stated_headers else []


def describe_scale_mismatches(variables: Sequence[Variable], values: FloatArray) -> list[str]:
    """Describe each column whose median is far from the training median.

    One small tooth may be a juvenile's, but a whole column of them suggests another unit. Large
    values must also exceed the training range: the units confused with millimeters are larger.
    """
    if len(values) < _MIN_VALUE_COUNT:
        return []
    descriptions = []
    for variable, column in zip(variables, np.sort(values.T), strict=True):
        start, end = column.searchsorted([0, np.inf], side="right").tolist()  # NaN is sorted last
        if variable.positive and not variable.formula and end - start >= _MIN_VALUE_COUNT:
            median = (column[(start + end - 1) // 2] + column[(start + end) // 2]) / 2
            ratio = median / variable.median
            if ratio <= 1 / _SCALE_MISMATCH_FACTOR or (
                ratio >= _SCALE_MISMATCH_FACTOR and median > variable.high
            ):
                descriptions.append(f"{variable.name} ({median:.3g} against {variable.median:.3g})")
    return descriptions


def get_unit_lengths(
    table: RawTable, indices: Iterable[int | None], names: Iterable[str]
) -> list[float]:
    """Return the length in mm of the unit of each column, or else of its variable's name."""
    table_unit, _ = _find_table_unit(table)
    return [
        convert_to_millimeters(
            parse_header_unit("" if index is None else table.header[index])
            or table_unit
            or parse_header_unit(name)
        )
        for index, name in zip(indices, names, strict=True)
    ]


def _find_table_unit(table: RawTable) -> tuple[str, str]:
    """Return the unit of length that a unit column, title or footnote states, and its location."""
    for header, cells in zip(table.header, table.columns, strict=True):
        if not _is_unit_header(header):
            continue
        units = {cell: normalize_key(cell) for cell in dict.fromkeys(cells)}
        units = {cell: unit for cell, unit in units.items() if unit not in MISSING_KEYS}
        # A stratigraphic unit has other values, of which one may be `M`.
        if not units or "M" in units or not all(map(_LENGTH_UNIT.fullmatch, units.values())):
            continue
        first_unit = next(iter(units.values()))
        for cell, unit in units.items():
            if convert_to_millimeters(unit) != convert_to_millimeters(first_unit):
                raise InputError(
                    f"{table.origin}, {table.format_row_location(cells.index(cell))}: {header!r} "
                    f"is {unit}, but {first_unit} in an earlier row. Convert all rows to one unit."
                )
        return first_unit, f"column {header!r}"
    title_units = set(_TITLE_UNIT.findall(table.title.casefold()))
    if len(title_units) > 1:  # beside another unit, meters give a depth or an elevation
        title_units = {unit for unit in title_units if convert_to_millimeters(unit) < 1000}
    return title_units.pop() if len(title_units) == 1 else "", "title or notes"


@lru_cache(maxsize=4096)
def _is_unit_header(header: str) -> bool:
    return bool(_UNIT_HEADER.fullmatch(normalize_key(header)))


def _is_within_range(value: float, variable: Variable) -> bool:
    return bool(variable.low / _RANGE_FACTOR <= value <= variable.high * _RANGE_FACTOR)
