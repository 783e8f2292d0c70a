"""Parse numbers as palaeontologists write them: `28.05*`, `>24.6`, `6-7`, `1,8`, `?`, `/`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from math import nan
from typing import Self

import numpy as np

from paleoml.tabular.raw_table import (
    MISSING_KEYS,
    UNCALCULATED,
    Cell,
    RawTable,
    list_texts,
    normalize_text,
)
from paleoml.utils.arrays import FloatArray, IntArray


class CellStatus(IntEnum):
    """How a cell qualifies its value, or why it has none."""

    EXACT = 0
    MISSING = 1
    ABSENT = 2
    """The structure does not exist, which is a value of 0 and not a missing value."""
    ESTIMATE = 3
    BOUND = 4
    RANGE = 5
    TEXT = 6
    AMBIGUOUS = 7
    """`1,234` in a table that does not show whether the comma is a decimal separator."""
    UNCALCULATED = 8
    MISSING_CODE = 9
    """A number such as -999 that stands for a missing value; see `missing_codes`."""
    CONVERTED = 10
    """The cell states a unit of length other than its column's."""


MILLIMETERS_PER_UNIT = {
    r"mm|millimet(?:er|re)s?": 1.0,
    r"cm|centimet(?:er|re)s?": 10.0,
    r"dm|decimet(?:er|re)s?": 100.0,
    r"m|met(?:er|re)s?": 1000.0,
    r"[μu]m|microns?|micromet(?:er|re)s?": 0.001,
    r"in\.?|inch(?:es)?": 25.4,
}
# `12m` is not matched, since it may be a catalog number.
_CELL_UNIT = re.compile(
    rf"(?<=[\d*?+)\]])(?!m\b) ?(?:({'|'.join(MILLIMETERS_PER_UNIT)})\.?|°|º|deg\.?|degrees)"
    r"(?=[*?+)\]]*$| \()"
)
_ABSENT_MARKERS = {"/", "absent", "absent?", "none"}
_DIGITS = r"(?:\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?|[.,]?\d[\d.,]*)"
_NUMBER = rf"[-+]?{_DIGITS}(?:e[-+]?\d+)?"
_QUALIFIED_NUMBER = re.compile(
    r"(?P<bound>[<>]=?|[≤≥])? ?(?P<before>[?*~≈]|(?:ca?|est|approx)\.? ?|circa |about )? ?"
    rf"(?P<bracket>[(\[])?(?P<number>{_NUMBER})(?P<plus> ?\+)?(?(bracket)[)\]])"
    rf" ?(?P<after>[?*†‡]+|\((?:est\.?|approx\.?|[dm][abc]{{2}})\)|est\.?|(?:±|\+/-) ?{_DIGITS})?"
)
_RANGE = re.compile(rf"({_DIGITS}) ?(?:-|–|to|or) ?({_DIGITS})\??")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_NUMBER = re.compile(r"[-+]?(?:\d*|[1-9]\d{0,2}(?:[., ']\d{3})+)([.,])\d+(?:e[-+]?\d+)?")
_DIGIT_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_PLAIN_NUMBER = re.compile(r"-?\d+\.?\d*")
# Full-width forms, and typographic signs. NFKC would also turn a footnote's ² into a digit.
_ASCII_TRANSLATION = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_ASCII_TRANSLATION |= {ord("−"): ord("-"), ord("\N{RIGHT SINGLE QUOTATION MARK}"): ord("'")}
MAX_MAGNITUDE = 1e30  # models work in single precision
_is_text = str.__instancecheck__  # a C function, so `map` runs no bytecode per cell


@dataclass(frozen=True)
class ParsedNumbers:
    """A column's values, NaN where missing, and each cell's `CellStatus`."""

    values: FloatArray
    statuses: IntArray


@dataclass(frozen=True)
class DecimalNotation:
    """A table's decimal separators, which determine whether `1,234` and `1.234` are decimals."""

    has_decimal_comma: bool
    has_decimal_point: bool

    @classmethod
    def from_table(cls, table: RawTable) -> Self:
        texts = list_texts(table.columns)
        comma_count = _count_decimals([text for text in texts if "," in text], ",")
        if not comma_count:
            has_decimal_comma = table.is_semicolon_delimited
            return cls(has_decimal_comma, not (has_decimal_comma and _may_group_digits(table)))
        point_texts = [
            text for text in texts if "." in text and "," not in text and text[0].isdigit()
        ]
        if comma_count <= max(1, len(point_texts) / 20) < len(point_texts):
            # Rare commas are typing errors.
            return cls(has_decimal_comma=False, has_decimal_point=True)
        point_count = _count_decimals(point_texts, ".")
        return cls(
            has_decimal_comma=comma_count > point_count, has_decimal_point=point_count > comma_count
        )

    def parse_cells(
        self, cells: Sequence[Cell], unit_length: float | FloatArray = 1.0
    ) -> ParsedNumbers:
        """Convert cells such as `4.6 cm` to a unit of `unit_length` mm, which may be per cell."""
        cell_array = np.fromiter(cells, object, len(cells))
        is_text = np.frombuffer(bytes(map(_is_text, cells)), bool)
        values, cell_unit_lengths = np.zeros((2, len(cells)))
        statuses = np.full(len(cells), CellStatus.EXACT.value, dtype=np.int64)
        values[~is_text] = cell_array[~is_text]
        if texts := cell_array[is_text].tolist():
            results = self._parse_texts(texts)
            values[is_text], statuses[is_text], cell_unit_lengths[is_text] = results
        if cell_unit_lengths.any():
            factors = cell_unit_lengths / unit_length
            is_converted = (factors > 0) & (factors != 1) & ~np.isnan(values)
            values[is_converted] = np.round(values[is_converted] * factors[is_converted], 10)
            statuses[is_converted & (statuses == CellStatus.EXACT)] = CellStatus.CONVERTED
        is_too_large = np.abs(values) >= MAX_MAGNITUDE
        values[is_too_large], statuses[is_too_large] = nan, CellStatus.TEXT
        return ParsedNumbers(values, statuses)

    def _parse_texts(self, texts: list[str]) -> FloatArray:
        """Return the results of `_parse_text`, shaped (3, texts)."""
        distinct = set(texts)
        plain = list(filter(_PLAIN_NUMBER.fullmatch, distinct)) if self.has_decimal_point else []
        qualified = list(distinct.difference(plain))
        results = np.zeros((3, len(distinct)))
        results[0, : len(plain)] = list(map(float, plain))
        for index, text in enumerate(qualified, start=len(plain)):
            results[:, index] = _parse_text(text, self)
        indices = dict(zip(plain + qualified, range(len(distinct)), strict=True))
        return results.take(np.fromiter(map(indices.__getitem__, texts), int, len(texts)), axis=1)

    def is_ambiguous(self, number: str) -> bool:
        is_decimal_separator = self.has_decimal_point if "." in number else self.has_decimal_comma
        return not is_decimal_separator and bool(_AMBIGUOUS_NUMBER.fullmatch(number))


@lru_cache
def convert_to_millimeters(unit: str) -> float:
    """Return the length of `unit` in millimeters, or 1 if it is not a unit of length."""
    lengths = (
        size
        for name, size in MILLIMETERS_PER_UNIT.items()
        if re.fullmatch(rf"(?:.*[ ,;])?(?:{name})s?\.?", unit)  # also `max cm`, `cms` and `cm.`
    )
    return next(lengths, 1.0)


def _may_group_digits(table: RawTable) -> bool:
    """Whether the table has integers and numbers such as `3.212`, but no certain decimal point."""
    texts = list_texts(table.columns)
    point_texts = [text for text in texts if "." in text]
    # The integers of the first column may be ids.
    other_texts = list_texts(table.columns[1:])
    return (
        any(map(_AMBIGUOUS_NUMBER.fullmatch, point_texts))
        and any(map(str.isdigit, other_texts))
        and not any(_count_decimals([text], ".") for text in point_texts)
    )


def _count_decimals(texts: Iterable[str], separator: str) -> int:
    """Count the texts that can only be numbers with the decimal `separator`."""
    count = 0
    for text, text_count in Counter(texts).items():
        number = _CELL_UNIT.sub("", _normalize_number_text(text)).strip("<>=~?*+()[] ")
        if (match := _DECIMAL_NUMBER.fullmatch(number)) and not _AMBIGUOUS_NUMBER.fullmatch(number):
            count += text_count * (match[1] == separator and number.count(separator) == 1)
    return count


def _parse_text(value: str, notation: DecimalNotation) -> tuple[float, int, float]:
    """Return the number, its status, and the length in mm of the cell's unit, or 0."""
    if value == UNCALCULATED:
        return nan, CellStatus.UNCALCULATED, 0
    text, unit_length = _normalize_number_text(value), 0.0
    if unit := _CELL_UNIT.search(text):
        text = text[: unit.start()] + text[unit.end() :]
        unit_length = convert_to_millimeters(unit[1]) if unit[1] else 0
    return *_parse_qualified_number(text, notation), unit_length


def _parse_qualified_number(text: str, notation: DecimalNotation) -> tuple[float, int]:
    if text in MISSING_KEYS:
        return nan, CellStatus.MISSING
    if text in _ABSENT_MARKERS:
        return 0, CellStatus.ABSENT
    if match := _QUALIFIED_NUMBER.fullmatch(text):
        is_estimate = any(match.group("before", "bracket", "after"))
        status, numbers = (
            CellStatus.ESTIMATE if is_estimate else CellStatus.EXACT,
            [match["number"]],
        )
        status = CellStatus.BOUND if match["bound"] or match["plus"] else status
    elif match := _RANGE.fullmatch(text):
        status, numbers = CellStatus.RANGE, [match[1], match[2]]
    else:
        return nan, CellStatus.TEXT
    if any(map(notation.is_ambiguous, numbers)):
        return nan, CellStatus.AMBIGUOUS
    endpoints = [_parse_float(number) for number in numbers]
    if status == CellStatus.RANGE and not endpoints[0] < endpoints[1] <= 3 * endpoints[0] + 3:
        return nan, CellStatus.TEXT  # a date or a catalog number, such as 2019-04 or 12-345
    return _validate_magnitude(sum(endpoints) / len(endpoints), status)


def _normalize_number_text(value: str) -> str:
    return normalize_text(value.translate(_ASCII_TRANSLATION)).casefold().removeprefix("'")


def _parse_float(number: str) -> float:
    digits = number.replace(" ", "").replace("'", "")
    match = _DIGIT_GROUPED_NUMBER.fullmatch(digits)
    if match and not _AMBIGUOUS_NUMBER.fullmatch(digits):
        digits = digits.replace(match[1], "")
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return nan


def _validate_magnitude(number: float, status: CellStatus) -> tuple[float, int]:
    return (number, status) if abs(number) < MAX_MAGNITUDE else (nan, CellStatus.TEXT)
