"""Split coordinate text into lines, fields and numbers."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import nan

import numpy as np

from paleoml.exceptions import InputError
from paleoml.tabular.encodings import match_encoding
from paleoml.tabular.raw_table import MISSING_KEYS, Cell, normalize_key
from paleoml.utils.arrays import FloatArray

MAX_MAGNITUDE = 1e15
_MISSING_CODES = (-9999, -999, 9999)
_FIELD_SEPARATOR = re.compile(r",?[\s;]+")
_SPACED_DECIMAL_COMMAS = re.compile(r"\d,\d+ +[-+]?\d+,\d")
_DIGIT_GROUPED_NUMBER = re.compile(r"-?\d{1,3}([.,\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_DETECTION_LINE_COUNT = 50


def decode_lines(content: bytes) -> list[str]:
    match = match_encoding(content)
    if match is None or "\0" in (text := str(match)):
        raise InputError("it is not text; save it as UTF-8")
    text = text.strip("\ufeff\x1a")  # DOS programs end a file with 0x1A
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def split_fields(line: str) -> list[str]:
    """Split a line of numbers. A comma is decimal if something else separates the fields."""
    if "," not in line and ";" not in line:
        return line.split()
    fields = _FIELD_SEPARATOR.split(line.strip(" \t;,"))
    return list(filter(None, fields[0].split(",") if len(fields) == 1 else fields))


def split_rows(lines: Sequence[str]) -> list[list[str]]:
    """Split delimited text, which unlike a table of measurements may be delimited by spaces."""
    head = [line for line in lines if line.strip()][:_DETECTION_LINE_COUNT]
    head = [re.sub(r'"[^"]*"', "", line).strip(" ") for line in head]
    delimiters = "\t;|" if any(map(_SPACED_DECIMAL_COMMAS.search, head)) else "\t;|,"
    delimiter = next(
        (d for d in delimiters if 2 * sum(d in line for line in head) > len(head)), " "
    )
    stripped_lines = (line.strip(" ") + "\n" for line in lines)
    try:
        rows = csv.reader(stripped_lines, delimiter=delimiter, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error as error:
        raise InputError(f"{error}; look for an unmatched quotation mark") from None


def parse_number(cell: Cell) -> float:
    """Return NaN for a marker of a missing value, and raise `InputError` for other text."""
    text = str(cell).replace("\N{MINUS SIGN}", "-").lstrip("'")
    if match := _DIGIT_GROUPED_NUMBER.fullmatch(text):
        text = text.replace(match[1], "")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        if normalize_key(cell) in MISSING_KEYS:
            return nan
        raise InputError(f"{str(cell)[:40]!r} is not a number") from None
    if abs(number) > MAX_MAGNITUDE:
        raise InputError(f"{str(cell)[:40]!r} is too large for a coordinate")
    return number


def parse_numbers(cells: Iterable[Cell]) -> FloatArray:
    cells = list(cells)
    with suppress(ValueError, OverflowError):  # several times as fast, for plain numbers
        values = np.fromiter(map(float, cells), float)
        if not (np.abs(values) > MAX_MAGNITUDE).any():
            return values
    comma_cells = [cell for cell in cells if isinstance(cell, str) and "," in cell]
    if 0 < 2 * len(comma_cells) < len(cells) and all(map(_AMBIGUOUS_NUMBER.fullmatch, comma_cells)):
        raise InputError(f"the comma in {comma_cells[0]!r} may separate decimals or thousands")
    return np.fromiter(map(parse_number, cells), float)


def parse_count(text: str, name: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", digits := text.strip(" \t;,")):
        raise InputError(f"{name} must be a count, got {text[:40]!r}")
    return int(digits)


def build_points(values: FloatArray, dimension: int) -> FloatArray:
    """A point is missing if one coordinate is, or if all equal a conventional missing code."""
    points = values.reshape(-1, dimension).copy()
    is_missing = np.isnan(points).any(axis=1)
    for code in _MISSING_CODES:
        is_missing |= (points == code).all(axis=1)
    points[is_missing] = nan
    return points
