"""Read Geomview OFF files."""

import re
from contextlib import suppress

import numpy as np

from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import InputError
from paleoml.modalities.scan.formats.base import (
    ParsedMesh,
    build_truncation_error,
    check_face_count,
)
from paleoml.modalities.scan.formats.polygons import expand_ranges, triangulate_polygons
from paleoml.modalities.scan.formats.text import (
    NumberRows,
    normalize_text,
    parse_rows,
    parse_vertices,
    quote_token,
    strip_comments,
)
from paleoml.utils.arrays import FloatArray

# The ST, C and N prefixes only append values to each vertex. The keyword itself is optional.
_HEADER = re.compile(
    rb"(?:.{0,2000}?(?P<homogeneous>4)?(?P<has_dimension>n)?OFF)?\s*"
    rb"(?(has_dimension)(?P<dimension>\d+)\s+)(?P<vertex_count>\d+)\s+(?P<face_count>\d+)[^\n]*",
    re.DOTALL,
)
_FACE_LINE = re.compile(rb"\s*([3-9]|\d\d+)(\s+\d+){3}")


def read_off(file: SampleFile) -> ParsedMesh:
    text = strip_comments(normalize_text(file.read_bytes()))
    if re.search(rb"OFF\s+BINARY", text[:2000]):
        raise InputError("it is binary OFF, which is not supported; save it as text OFF or PLY")
    header = _HEADER.match(text)
    if not header:
        raise ValueError("expected a header with the vertex and face counts")
    if int(header["dimension"] or 3) != 3:
        raise InputError(f"its vertices have dimension {int(header['dimension'])}, expected 3")
    vertex_count, face_count = int(header["vertex_count"]), int(header["face_count"])
    check_face_count(face_count)

    lines = list(filter(bytes.strip, text[header.end() :].split(b"\n")))
    line_count = vertex_count + face_count
    mismatch = f"its header declares {line_count:,} vertex and face lines, got {len(lines):,}"
    if len(lines) < line_count:
        raise build_truncation_error(mismatch)
    if len(lines) > line_count and _FACE_LINE.match(lines[line_count]):
        raise InputError(mismatch)
    vertices = _parse_off_vertices(lines[:vertex_count], bool(header["homogeneous"]))

    face_lines = lines[vertex_count:line_count]
    values, row_lengths = _parse_face_rows(face_lines)
    starts = row_lengths.cumsum() - row_lengths
    lengths = values[starts].astype(np.int64)
    is_invalid = (lengths != values[starts]) | (lengths < 0) | (lengths >= row_lengths)
    if is_invalid.any():
        line = quote_token(face_lines[is_invalid.argmax()])
        raise ValueError(f"expected a face's vertex count and that many indices, got {line}")
    indices = values[expand_ranges(starts + 1, lengths)]
    return ParsedMesh(triangulate_polygons(vertices, indices, lengths))


def _parse_face_rows(lines: list[bytes]) -> NumberRows:
    if lines:
        with suppress(ValueError):  # the usual file has rows of integers, all of one length
            table = np.loadtxt(lines, np.int64, comments=None, ndmin=2)
            return NumberRows(table.ravel(), np.full(len(table), table.shape[1]))
    return parse_rows(b"\n".join(lines))


def _parse_off_vertices(lines: list[bytes], is_homogeneous: bool) -> FloatArray:
    if not is_homogeneous:
        return parse_vertices(lines)
    vertices = parse_vertices(lines, dimension=4)
    return vertices[:, :3] / vertices[:, 3:]
