"""Read Wavefront OBJ files."""

import re

import numpy as np

from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import InputError
from paleoml.modalities.scan.formats.base import ParsedMesh, check_face_count
from paleoml.modalities.scan.formats.polygons import triangulate_polygons
from paleoml.modalities.scan.formats.text import (
    normalize_text,
    parse_rows,
    parse_vertices,
    strip_comments,
)

# A backslash before a keyword ends a Windows path, and continues nothing.
_LINE_CONTINUATION = re.compile(rb"\\[ \t]*\n(?![ \t]*[a-z])")


def read_obj(file: SampleFile) -> ParsedMesh:
    """Read the faces of all objects and groups. Values after a vertex's z are ignored."""
    text = _LINE_CONTINUATION.sub(b" ", strip_comments(normalize_text(file.read_bytes())))
    text = re.sub(rb"\n +", b"\n", b"\n" + text.replace(b"\t", b" "))
    if b"\nsurf " in text:
        raise InputError("it has free-form surfaces ('surf'); export it as a polygon mesh")
    check_face_count(text.count(b"\nf "))
    vertices = parse_vertices(re.findall(rb"\nv (.*)", text))
    indices, lengths = parse_rows(
        _strip_attributes(b"\n".join(re.findall(rb"\nf (.*)", text))), int
    )
    if not indices.all():
        raise ValueError("a face has vertex index 0, but OBJ indices start at 1")
    if (indices < 0).any():
        # A negative index is relative to the number of vertices that precede its face.
        is_vertex = np.frombuffer(b"".join(re.findall(rb"\n([vf]) ", text)), "S1") == b"v"
        preceding_counts = is_vertex.cumsum()[~is_vertex].repeat(lengths)
        indices = np.where(indices < 0, indices + preceding_counts + 1, indices)
    return ParsedMesh(triangulate_polygons(vertices, indices - 1, lengths))


def _strip_attributes(faces: bytes) -> bytes:
    """Reduce each `v/vt/vn` to `v`: a faster equivalent of `re.sub(rb"/\\S*", b"", faces)`."""
    if b"/" not in faces:
        return faces
    characters = np.frombuffer(faces, np.uint8)
    offsets = np.flatnonzero((characters == ord("/")) | (characters <= ord(" ")))
    # An attribute starts at the first slash after whitespace, and ends at the next whitespace.
    is_boundary = np.zeros(len(characters), dtype=bool)
    is_boundary[offsets] = np.diff(characters[offsets] == ord("/"), prepend=False)
    return characters[~np.logical_xor.accumulate(is_boundary)].tobytes()
