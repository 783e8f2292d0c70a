"""Read the outline of a point cloud: a Surfer blanking file, or one x and y per line."""

import re

import numpy as np

from paleoml.exceptions import InputError
from paleoml.modalities.scan.formats.text import normalize_text
from paleoml.utils.arrays import FloatArray

_LEADING_NUMBERS = re.compile(rb"^[ \t]*([-+.]*\d[-+.,;\deE \t]*)(?![a-zA-Z])", re.MULTILINE)


def parse_outline(content: bytes) -> list[FloatArray]:
    """Return the polygons, each shaped (corners, 2). Blanking flags are ignored."""
    lines = _LEADING_NUMBERS.findall(normalize_text(content))
    has_decimal_commas = any(re.search(rb"\d[ \t]+[-+\d]|;", line) for line in lines[-1:])
    table = bytes.maketrans(b",;", b". " if has_decimal_commas else b"  ")
    try:
        rows = [[float(token) for token in line.translate(table).split()] for line in lines]
    except ValueError as error:
        raise InputError(f"its .bln outline has an invalid number ({error})") from None

    polygons = _split_at_headers(rows)
    if polygons is None:
        # Corners that close on the second row show that the first is a header.
        if len(rows) > 3 and _is_header(rows[0]) and rows[1] in rows[3:]:
            raise InputError("its .bln outline's corner counts do not match its lines")
        polygons = [rows]
    outline = [np.array([row[:2] for row in polygon if len(row) > 1]) for polygon in polygons]
    if all(len(polygon) < 3 for polygon in outline):
        raise InputError("its .bln outline has no polygon with at least 3 corners")
    return [polygon for polygon in outline if len(polygon) >= 3]


def _is_header(row: list[float]) -> bool:
    """A header is a corner count and an optional flag."""
    return row[0] >= 1 and row[0].is_integer() and row[1:2] in ([], [0], [1])


def _split_at_headers(rows: list[list[float]]) -> list[list[list[float]]] | None:
    """Return each polygon's rows, or None unless the headers account for all `rows`."""
    polygons, index = [], 0
    while index < len(rows) and _is_header(rows[index]):
        end = index + 1 + int(rows[index][0])
        polygons.append(rows[index + 1 : end])
        index = end
    return polygons if index == len(rows) else None
