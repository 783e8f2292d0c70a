"""Read point clouds that are stored as delimited text."""

import re
from array import array
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from paleoml.exceptions import InputError
from paleoml.modalities.scan.clouds import triangulate_points
from paleoml.modalities.scan.formats.base import ParsedMesh, check_point_count
from paleoml.modalities.scan.formats.bln import parse_outline
from paleoml.modalities.scan.formats.no_data import find_no_data
from paleoml.modalities.scan.formats.text import normalize_text, quote_token
from paleoml.modalities.scan.formats.xyz_layout import (
    COMMENT_PREFIXES,
    MISSING_TOKENS,
    Axes,
    Layout,
    count_numbers,
    infer_layout,
    is_number,
    parse_header,
)
from paleoml.utils.arrays import FloatArray
from paleoml.utils.formatting import format_count

_MAX_ORIGIN_COUNT = 12
"""More copies of (0, 0, 0) than a vertex has faces are a scanner's code for no return."""
_MESH_SYNTAX = re.compile(
    rb"\n(?:[stcn4]*+off\s+\d|element face [1-9]|f\s+-?\d+[/\s]|\s{0,20}+outer loop)"
)


def read_xyz(content: bytes, outline_content: bytes | None) -> ParsedMesh:
    text = normalize_text(content).lower().replace(b'"', b"")
    check_point_count(text.count(b"\n"))
    if _MESH_SYNTAX.search(b"\n" + text):
        raise InputError("it is a mesh, not a point list; give it its format's suffix")
    lines = list(filter(bytes.strip, text.split(b"\n")))
    layout = infer_layout(lines)
    points = _parse_points(lines[layout.first_row :], layout)

    is_origin = ~points.any(axis=1)
    points[is_origin & (is_origin.sum() > _MAX_ORIGIN_COUNT)] = np.nan
    is_missing = np.any([find_no_data(column) for column in points.T], axis=0)
    warnings = []
    if layout.has_unnamed_ids:
        warnings.append("read its first column as point IDs")
    if missing_count := int(is_missing.sum()):
        warnings.append(f"left out {format_count(missing_count, 'point')} with a no-data value")
    outline = None if outline_content is None else parse_outline(outline_content)
    return ParsedMesh(triangulate_points(points[~is_missing], outline), tuple(warnings))


def _parse_points(lines: Sequence[bytes], layout: Layout) -> FloatArray:
    """Return coordinates shaped (points, 3), with NaN for missing values."""
    delimiter, column_count, (x, y, z) = layout.delimiter, layout.column_count, layout.axes
    with suppress(ValueError):  # the usual file has only complete rows of numbers
        separator = delimiter.decode() if delimiter else None
        table = np.loadtxt(lines, delimiter=separator, comments=None, ndmin=2)
        return table[:, [x, y, z]]
    coordinates = array("d")
    for line in lines:
        fields = (line if delimiter == b"," else line.replace(b",", b".")).split(delimiter)
        if len(fields) == column_count and not line.startswith(COMMENT_PREFIXES):
            try:
                coordinates.extend((float(fields[x]), float(fields[y]), float(fields[z])))
                continue
            except ValueError:
                pass
        header = parse_header(line, delimiter)
        if header and max(header.axes) < header.column_count == column_count:
            x, y, z = header.axes  # concatenated files may order their columns differently
        elif not line.lstrip().startswith(COMMENT_PREFIXES):
            coordinates.extend(_parse_irregular_row(line, layout, (x, y, z)))
    return np.array(coordinates).reshape(-1, 3)


def _parse_irregular_row(line: bytes, layout: Layout, axes: Axes) -> list[float]:
    """Return the coordinates of a row with missing values or another width; none for a title."""
    fields = [field.strip() for field in line.split(layout.delimiter)]
    # In a row of another width, only the first three columns are known not to have shifted.
    if len(fields) == layout.column_count or len(fields) > max(axes) == 2:
        selected = [fields[index].replace(b",", b".") for index in axes]
        if all(is_number(field) or field in MISSING_TOKENS for field in selected):
            return [float(field) if is_number(field) else np.nan for field in selected]
    tokens = line.translate(bytes.maketrans(b",;|", b"   ")).split()
    if count_numbers(tokens[min(axes) :][:2]) < 2 and count_numbers(tokens) < 3:
        return []
    raise ValueError(
        f"expected {layout.column_count} columns with x, y and z, got the line {quote_token(line)}"
    )
