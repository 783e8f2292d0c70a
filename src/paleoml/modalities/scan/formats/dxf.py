"""Read the 3DFACE, MESH, polyface and polygon mesh entities of DXF files."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import InputError
from paleoml.modalities.scan.formats.base import ParsedMesh, build_truncation_error
from paleoml.modalities.scan.formats.polygons import triangulate_polygons
from paleoml.modalities.scan.formats.text import parse_numbers

_DECIMAL_COMMA = re.compile(rb"(\n[ \t]*[-+]?\d+),(?=\d+(?:[eE][-+]?\d+)?[ \t]*[\r\n])")


def read_dxf(file: SampleFile) -> ParsedMesh:
    from ezdxf.disassemble import recursive_decompose
    from ezdxf.entities.acis import Body

    entities = list(recursive_decompose(_load_document(file.read_bytes()).modelspace()))
    polygons = [polygon for entity in entities for polygon in _iterate_polygons(entity)]
    vertices = np.reshape([corner.xyz for polygon in polygons for corner in polygon], (-1, 3))
    lengths = np.array([len(polygon) for polygon in polygons], dtype=np.int64)
    solid_counts = Counter(entity.dxftype() for entity in entities if isinstance(entity, Body))
    return ParsedMesh(
        triangulate_polygons(vertices, np.arange(len(vertices)), lengths),
        tuple(f"left out ACIS geometry: {count:,} {name}" for name, count in solid_counts.items()),
    )


def _load_document(content: bytes) -> Any:
    from ezdxf import recover
    from ezdxf.audit import AuditError
    from ezdxf.document import Drawing
    from ezdxf.lldxf.tagger import binary_tags_loader

    if content.startswith(b"AutoCAD Binary DXF"):
        return Drawing.load(binary_tags_loader(content))
    # The recovering loader drops an unterminated section, and truncates "1,5" to 1.
    if content.rfind(b"SECTION") > max(content.rfind(b"ENDSEC"), content.rfind(b"EOF")):
        raise build_truncation_error("its last section has no ENDSEC")
    document, auditor = recover.read(io.BytesIO(_DECIMAL_COMMA.sub(rb"\1.", content)))
    for error in auditor.errors:
        if error.code == AuditError.INVALID_FLOATING_POINT_VALUE:
            # Raises unless the quoted value was recovered whole, as when it only had spaces.
            parse_numbers(error.message.split('"')[1].encode())
    return document


def _iterate_polygons(entity: Any) -> Iterator[Sequence[Any]]:
    """Yield each polygon's corners. ezdxf's mesh converters would round them to 6 decimals."""
    from ezdxf.math import Vec3

    match entity.dxftype():
        case "3DFACE":
            corners = [entity.dxf.vtx0, entity.dxf.vtx1, entity.dxf.vtx2, entity.dxf.get("vtx3")]
            yield _drop_repeated_corner(corners)
        case "MESH":
            vertices = Vec3.list(entity.vertices)
            yield from ([vertices[index] for index in face] for face in entity.faces)
        case "POLYLINE" if entity.is_poly_face_mesh:
            for face in entity.indexed_faces()[1]:
                yield _drop_repeated_corner(list(face.points()))
        case "POLYLINE" if entity.is_polygon_mesh:
            yield from _iterate_grid_cells(entity)


def _drop_repeated_corner(corners: list[Any]) -> list[Any]:
    """A triangle's fourth corner is absent, or repeats its third or first."""
    if len(corners) == 4 and (corners[3] is None or corners[3] in (corners[0], corners[2])):
        return corners[:3]
    return corners


def _iterate_grid_cells(entity: Any) -> Iterator[Sequence[Any]]:
    row_count, column_count = entity.dxf.m_count, entity.dxf.n_count
    points = list(entity.points())
    if len(points) != row_count * column_count:
        raise InputError(
            f"its {row_count} × {column_count} polygon mesh has {len(points):,} vertices; "
            "explode a smoothed mesh into 3DFACE entities"
        )
    for row in range(row_count - (not entity.is_m_closed)):
        for column in range(column_count - (not entity.is_n_closed)):
            yield [
                points[(row + i) % row_count * column_count + (column + j) % column_count]
                for i, j in ((0, 0), (0, 1), (1, 1), (1, 0))
            ]
