"""Read binary and text STL files."""

import re

import numpy as np

from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import InputError
from paleoml.modalities.scan.formats.base import (
    ParsedMesh,
    build_truncation_error,
    check_face_count,
)
from paleoml.modalities.scan.formats.polygons import triangulate_polygons
from paleoml.modalities.scan.formats.text import normalize_text, parse_vertices
from paleoml.modalities.scan.mesh import Mesh

_HEADER_SIZE = 84
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def read_stl(file: SampleFile) -> ParsedMesh:
    content = file.read_bytes()
    declared_count = int.from_bytes(content[80:_HEADER_SIZE], "little")
    # A binary header may start with "solid" too. Its count has a zero byte below 2**24 faces.
    is_binary = len(content) >= _HEADER_SIZE and (
        len(content) == _HEADER_SIZE + declared_count * _RECORD.itemsize
        or b"\0" in normalize_text(content[:1000] + b"  ")
    )
    return ParsedMesh(_read_binary(content, declared_count) if is_binary else _read_text(content))


def _read_binary(content: bytes, declared_count: int) -> Mesh:
    stored_count, remainder = divmod(len(content) - _HEADER_SIZE, _RECORD.itemsize)
    # Streaming writers leave the count at 0.
    face_count = stored_count if declared_count == remainder == 0 else declared_count
    mismatch = f"its header declares {declared_count:,} faces, but it holds {stored_count:,}"
    if stored_count < face_count:
        raise build_truncation_error(mismatch)
    check_face_count(face_count)
    trailer = content[_HEADER_SIZE + face_count * _RECORD.itemsize :]
    if stored_count > face_count and trailer.strip(b"\0 \r\n"):
        raise InputError(mismatch)
    corners = np.frombuffer(content, _RECORD, face_count, _HEADER_SIZE)["corners"]
    return Mesh(corners.astype(float).reshape(-1, 3), np.arange(3 * face_count).reshape(-1, 3))


def _read_text(content: bytes) -> Mesh:
    # Solid names are removed, because they may contain any keyword.
    text = re.sub(rb"solid.*", b"solid", normalize_text(content).lower())
    last_solid = text.rfind(b"solid")
    is_closed = text[:last_solid].rstrip(b" ").endswith(b"end")
    if b"vertex" in text and (not is_closed or b"vertex" in text[last_solid:]):
        raise build_truncation_error("its last solid has no 'endsolid'")
    lengths = np.array([loop.count(b"vertex") for loop in text.split(b"facet")])
    vertices = parse_vertices(re.findall(rb"vertex[ \t]*(.*)", text))
    if len(vertices) != lengths.sum():
        raise ValueError("expected one 'vertex' per line")
    if vertices.size and b"facet" not in text:
        raise ValueError("expected 'facet' around each face's vertices")
    return triangulate_polygons(vertices, np.arange(len(vertices)), lengths[lengths > 0])
