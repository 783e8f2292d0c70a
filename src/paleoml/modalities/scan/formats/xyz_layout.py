"""Infer a point list's delimiter, and which of its columns hold x, y and z."""

import re
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from paleoml.exceptions import InputError

type Axes = tuple[int, int, int]
"""The column indices of x, y and z."""

COMMENT_PREFIXES = (b"#", b"//", b"%", b"!")
MISSING_TOKENS = {b"", b"na", b"n/a", b"#n/a", b"null", b"none", b"nodata", b"-", b"*", b"?"}

_DELIMITERS = (b";", b"\t", b",", b"|", None)
"""In order of precedence. None is any run of whitespace."""
_SAMPLE_SIZE = 200
_MAX_PREAMBLE_ROWS = 20
_MAX_HEADER_LENGTH = 5000
_MAX_UNNAMED_COLUMNS = 20
_MIN_ID_ROWS = 20
"""In fewer rows, integer coordinates can be distinct by chance."""
_AXIS_NAMES = (
    ("x", "easting", "eastings", "east", "e"),
    ("y", "northing", "northings", "north", "n"),
    ("z", "elevation", "elev", "height", "altitude", "alt", "h"),
)
_QUALIFIERS = {"point", "points", "vertex", "location"}
_UNITS = {"m", "cm", "mm", "um", "nm"}


class Layout(NamedTuple):
    delimiter: bytes | None
    column_count: int
    first_row: int
    """The index of the first line of data."""
    axes: Axes
    has_unnamed_ids: bool


def infer_layout(lines: Sequence[bytes]) -> Layout:
    """`lines` are lower case, nonblank and free of quotation marks."""
    rows = [line for line in lines if not line.lstrip().startswith(COMMENT_PREFIXES)]
    sample = rows[:: max(len(rows) // _SAMPLE_SIZE, 1)]
    delimiter = max(_DELIMITERS, key=lambda d: sum(count_numbers(row.split(d)) for row in sample))
    table = [fields for row in sample if count_numbers(fields := row.split(delimiter)) >= 3]
    if not table:
        raise InputError("no line of it holds three coordinates")
    column_count = mode(map(len, table))
    table = [fields for fields in table if len(fields) == column_count]
    first_row = _find_first_row(
        lines, delimiter, column_count, mode(map(_count_non_numeric_fields, table))
    )

    header = _find_header(lines[:first_row], delimiter, column_count)
    if header and header.column_count == column_count:
        return Layout(delimiter, column_count, first_row, header.axes, has_unnamed_ids=False)

    _check_unnamed_columns(table, delimiter)
    columns = [index for index in range(column_count) if any(row[index].strip() for row in table)]
    has_ids = _is_id_column(table, columns, rows, delimiter)
    columns = columns[has_ids:][:3]
    if len(columns) < 3:
        raise InputError(
            "its first column is a point index, which leaves 2 coordinates, expected 3"
        )
    # A header whose column count differs from the data's still gives the order of the axes.
    axes = header.axes if header else (0, 1, 2)
    x, y, z = (columns[sorted(axes).index(axis)] for axis in axes)
    return Layout(delimiter, column_count, first_row, (x, y, z), has_ids)


class Header(NamedTuple):
    column_count: int
    axes: Axes


def parse_header(line: bytes, delimiter: bytes | None) -> Header | None:
    """Return the columns that `line` names, or None if it does not name the axes."""
    text = line[:_MAX_HEADER_LENGTH].decode(errors="ignore")
    text = re.sub(r"^\s*[#/%!]+ *(\w+ *[:=] )?|\([^)]*\)|\[[^\]]*\]", "", text)
    separator = delimiter.decode() if delimiter else None
    fields = (
        text.split(separator) if separator and separator in text else re.findall(r"[^\s,;]+", text)
    )
    if count_numbers([field.encode() for field in fields]):
        return None
    names = [_normalize_name(field) for field in fields]
    x, y, z = (
        next((names.index(n) for n in aliases if n in names), None) for aliases in _AXIS_NAMES
    )
    if x is None or y is None:
        if {"lat", "latitude"} & {*names} and {"lon", "long", "longitude"} & {*names}:
            raise InputError("its coordinates are latitude and longitude; project them to x and y")
        return None
    return Header(len(names), (x, y, max(x, y) + 1 if z is None else z))


def is_number(field: bytes) -> bool:
    try:
        float(field.replace(b",", b"."))
    except ValueError:
        return False
    return True


def count_numbers(fields: Sequence[bytes]) -> int:
    return sum(map(is_number, fields))


def _count_non_numeric_fields(fields: Sequence[bytes]) -> int:
    return sum(not is_number(field) and field.strip() not in MISSING_TOKENS for field in fields)


def _normalize_name(field: str) -> str:
    if match := re.fullmatch(r"\s*points[:_]([012])\s*", field):  # ParaView's names
        return "xyz"[int(match[1])]
    words = re.findall(
        r"[a-z]+", re.sub(r"coord(inate)?s?|pos(ition)?", " ", field.replace("µ", "u"))
    )
    return " ".join(word for word in words if word not in _QUALIFIERS | _UNITS)


def _find_first_row(
    lines: Sequence[bytes], delimiter: bytes | None, column_count: int, non_numeric_count: int
) -> int:
    """Skip titles, and a few numeric rows of another width, such as a scanner's pose."""
    candidates = []
    for index, line in enumerate(lines):
        fields = line.split(delimiter)
        if line.lstrip().startswith(COMMENT_PREFIXES) or len(fields) < 3:
            continue
        if count_numbers(fields) and _count_non_numeric_fields(fields) <= non_numeric_count:
            if len(fields) == column_count:
                return index
            candidates.append(index)
            if len(candidates) > _MAX_PREAMBLE_ROWS:
                break
    return candidates[0]


def _find_header(
    preamble: Sequence[bytes], delimiter: bytes | None, column_count: int
) -> Header | None:
    """Return the last header with `column_count` names, or else the last with adjacent axes."""
    headers = [header for line in preamble[::-1] if (header := parse_header(line, delimiter))]
    exact = [header for header in headers if header.column_count == column_count]
    adjacent = [header for header in headers if max(header.axes) - min(header.axes) == 2]
    if exact and max(exact[0].axes) >= column_count:
        raise InputError("its header names columns x and y, but no column z")
    return next(iter(exact + adjacent), None)


def _check_unnamed_columns(table: list[list[bytes]], delimiter: bytes | None) -> None:
    column_count = len(table[0])
    if column_count > _MAX_UNNAMED_COLUMNS:
        raise InputError(
            f"it has {column_count:,} columns and no header that names x, y and z; "
            "a matrix of heights needs an Esri or Surfer header"
        )
    text = b"\n".join(b",".join(row) for row in table)
    # No integer is written as -0, or with a leading zero: those are halves of a decimal.
    has_split_decimals = re.search(rb"(^|,)-0,|^(-?\d+,\d+,){0,2}-?\d+,0\d", text, re.MULTILINE)
    if delimiter == b"," and column_count >= 6 and b"." not in text and has_split_decimals:
        raise InputError("it uses commas both as delimiter and as decimal separator")


def _is_id_column(
    table: list[list[bytes]], columns: list[int], rows: Sequence[bytes], delimiter: bytes | None
) -> bool:
    """Whether `columns[0]` holds labels, or integers that no two rows share."""
    first, second = columns[:2]
    if not any(is_number(row[first]) for row in table):
        return True
    if not all(row[first].strip().isdigit() for row in table):
        return False
    split_rows = (row.split(delimiter) for row in rows)
    ids = [
        int(row[first])
        for row in split_rows
        if len(row) == len(table[0]) and row[first].strip().isdigit()
    ]
    if len(ids) < _MIN_ID_ROWS:
        return len(columns) > 3 and ids in (list(range(len(ids))), list(range(1, len(ids) + 1)))
    is_dense = max(ids) - min(ids) < 2 * len(ids)
    is_only_integer = len(columns) > 3 and not all(
        row[second].strip(b" -").isdigit() for row in table
    )
    return len(set(ids)) == len(ids) and (is_dense or is_only_integer)
