"""Read height grids in Esri's and Surfer's text formats."""

import re

import numpy as np

from paleoml.exceptions import InputError
from paleoml.modalities.scan.clouds import triangulate_grid
from paleoml.modalities.scan.formats.base import (
    ParsedMesh,
    build_truncation_error,
    check_point_count,
)
from paleoml.modalities.scan.formats.no_data import find_no_data
from paleoml.modalities.scan.formats.text import normalize_text, parse_numbers
from paleoml.utils.arrays import FloatArray
from paleoml.utils.formatting import format_count

_HEADER_SIZE = 1000
_ESRI_FIELD = re.compile(rb"^[ \t]*(?!nan\b)([a-z_]{2,})[ \t]+(\S+)[ \t]*$", re.MULTILINE)


def has_grid_header(content: bytes) -> bool:
    header = normalize_text(content[:_HEADER_SIZE]).lower()
    return header.startswith(b"dsaa") or b"ncols" in dict(_ESRI_FIELD.findall(header))


def read_grid(content: bytes) -> ParsedMesh:
    if not has_grid_header(content):
        raise InputError("it is not a Surfer text grid, which begins with DSAA")
    text = normalize_text(content).lower()
    heights, dx, dy = _parse_surfer(text) if text.startswith(b"dsaa") else _parse_esri(text)
    if not 0 < abs(dx * dy) < np.inf:
        raise InputError(f"its cell size must be finite and nonzero, got {dx:g} × {dy:g}")
    is_missing = find_no_data(heights)
    # A descending axis mirrors the faces, which must still point to +z.
    mesh = triangulate_grid(np.where(is_missing, np.nan, heights), dx, dy).flip_faces(dx * dy < 0)
    if not len(mesh.faces):
        raise InputError("it has no three adjacent cells with heights")
    missing_count = int(is_missing.sum())
    warning = f"left out {format_count(missing_count, 'cell')} with a no-data value"
    return ParsedMesh(mesh, (warning,) if missing_count else ())


def _parse_esri(text: bytes) -> tuple[FloatArray, float, float]:
    matches = list(_ESRI_FIELD.finditer(text[:_HEADER_SIZE]))
    fields = {match[1].decode(): match[2] for match in matches}

    def get_field(*names: str) -> float:
        for name in names:
            if name in fields:
                return float(parse_numbers(fields[name])[0])
        raise ValueError(f"expected {' or '.join(names)} in the header")

    body = text[matches[-1].end() :]
    heights = _parse_heights(body, int(get_field("nrows")), int(get_field("ncols")))[::-1]
    fields.setdefault("nodata_value", b"-9999")
    heights[heights == get_field("nodata", "nodata_value")] = np.nan
    return heights, get_field("cellsize", "dx"), get_field("cellsize", "dy")


def _parse_surfer(text: bytes) -> tuple[FloatArray, float, float]:
    _, *header, body = text.split(maxsplit=9)
    if len(header) < 8:
        raise build_truncation_error("it ends inside its header")
    column_count, row_count, west, east, south, north, _, _ = parse_numbers(b" ".join(header))
    heights = _parse_heights(body, int(row_count), int(column_count))
    return heights, (east - west) / (column_count - 1), (north - south) / (row_count - 1)


def _parse_heights(body: bytes, row_count: int, column_count: int) -> FloatArray:
    if min(row_count, column_count) < 2:
        raise InputError(f"its grid must be at least 2 × 2, got {row_count} × {column_count}")
    check_point_count(row_count * column_count)
    heights = parse_numbers(body)
    mismatch = f"its header declares {row_count} × {column_count} heights, got {len(heights):,}"
    if len(heights) < row_count * column_count:
        raise build_truncation_error(mismatch)
    if len(heights) > row_count * column_count:
        raise InputError(mismatch)
    return heights.reshape(row_count, column_count)
