"""Assemble the indexed face sets of a VRML97 scene into one mesh."""

import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paleoml.data.sample_file import MAX_BYTES, SampleFile
from paleoml.exceptions import InputError
from paleoml.modalities.scan.formats.base import (
    ParsedMesh,
    build_truncation_error,
    check_face_count,
)
from paleoml.modalities.scan.formats.polygons import (
    concatenate_meshes,
    split_at_terminators,
    triangulate_polygons,
)
from paleoml.modalities.scan.formats.text import normalize_text, parse_numbers
from paleoml.modalities.scan.formats.vrml_parser import EXTERNAL_PROTOTYPE, Node, parse_scene
from paleoml.modalities.scan.mesh import Mesh, normalize_vectors
from paleoml.utils.arrays import FloatArray
from paleoml.utils.formatting import format_list
from paleoml.utils.limits import check_limit

_CHILD_FIELDS = {
    **dict.fromkeys(("Anchor", "Billboard", "Collision", "Group", "Transform"), "children"),
    "LOD": "level",
    "Shape": "geometry",
    "Switch": "choice",
}
_MARKER_TYPES = {"Box", "Cone", "Cylinder", "Sphere"}
"""Primitives that scanning software adds as landmarks and axes."""
_UNSUPPORTED_TYPES = {"ElevationGrid", "Extrusion", "Inline"}
"""Nodes that may hold part of the surface, so that omitting them would change the result."""
_UNSUPPORTED_BASES = {
    *_CHILD_FIELDS,
    *_UNSUPPORTED_TYPES,
    "IndexedFaceSet",
    "PROTO",
    EXTERNAL_PROTOTYPE,
}
_DECIMAL_COMMAS = re.compile(rb"(?<![\d,])\d+,\d+\s+-?\d+,\d+(?![\d,])")


def read_vrml(file: SampleFile) -> ParsedMesh:
    text = normalize_text(_decompress_gzip(file.read_bytes()))
    if not text.startswith(b"#VRML V2"):
        raise InputError("it is not VRML 2.0 (VRML97); save it as that, or as PLY")
    scene, builder = parse_scene(text), _SceneBuilder()
    builder.count_faces(scene)
    warnings = [f"left out its {format_list(sorted(builder.marker_types))} nodes"]
    return ParsedMesh(builder.build_mesh(scene), tuple(warnings if builder.marker_types else ()))


def _decompress_gzip(content: bytes) -> bytes:
    if not content.startswith(b"\x1f\x8b"):
        return content
    decompressor = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
    text = decompressor.decompress(content, MAX_BYTES + 1)
    check_limit("it", "bytes when decompressed", len(text), MAX_BYTES, error_hint="")
    if not decompressor.eof:
        raise build_truncation_error("its gzip stream has no end marker")
    return text


class _SceneBuilder:
    """Visits each node once, however often USE repeats it."""

    def __init__(self) -> None:
        self.marker_types: set[str] = set()
        self._face_counts: dict[Node, int] = {}
        self._meshes: dict[Node, Mesh] = {}
        self._points: dict[Node, FloatArray] = {}

    def count_faces(self, node: Node) -> int:
        """Check the face limit without expanding USE. Must precede `build_mesh`."""
        if node not in self._face_counts:
            if node.type_name == "IndexedFaceSet":
                self._meshes[node] = self._build_face_set(node)
                face_count = len(self._meshes[node].faces)
            else:
                self.marker_types |= {node.type_name} & _MARKER_TYPES
                face_count = sum(map(self.count_faces, _get_visible_children(node)))
            check_face_count(face_count)
            self._face_counts[node] = face_count
        return self._face_counts[node]

    def build_mesh(self, node: Node) -> Mesh:
        """Return the node's faces in its parent's coordinate system."""
        if node in self._meshes:
            return self._meshes[node]
        mesh = concatenate_meshes([self.build_mesh(child) for child in _get_visible_children(node)])
        if node.type_name == "Transform":
            mesh = _apply_transform(mesh, node)
        if node.is_reused:
            self._meshes[node] = mesh
        return mesh

    def _build_face_set(self, node: Node) -> Mesh:
        points = np.empty((0, 3))
        for coordinate in node.children.get("coord", []):
            if coordinate not in self._points:
                self._points[coordinate] = _parse_points(coordinate)
            points = self._points[coordinate]
        indices, lengths = split_at_terminators(_parse_field(node, "coordIndex", int))
        mesh = triangulate_polygons(points, indices, lengths[lengths > 0])
        if len(points) > mesh.faces.size:  # bound the vertices that USE copies by the face count
            used, faces = np.unique(mesh.faces, return_inverse=True)
            mesh = Mesh(points[used], faces)
        return mesh.flip_faces(node.literals.get("ccw", b"").upper() == b"FALSE")


def _get_visible_children(node: Node) -> list[Node]:
    is_unknown_group = node.type_name not in _CHILD_FIELDS and "children" in node.children
    if node.prototype_base in _UNSUPPORTED_BASES:
        raise InputError(
            f"it uses the prototype {node.type_name!r}, which is not expanded; save it as PLY"
        )
    if node.type_name in _UNSUPPORTED_TYPES or is_unknown_group:
        raise InputError(f"its {node.type_name!r} node is not supported; save it as PLY")
    children = node.children.get(_CHILD_FIELDS.get(node.type_name, "")) or node.children.get(
        "children", []
    )
    if node.type_name == "LOD":  # levels are ordered by decreasing detail
        return children[:1]
    if node.type_name == "Switch":
        index = int(_parse_vector(node, "whichChoice", [-1])[0])
        return children[index : index + 1] if index >= 0 else []
    return children


def _apply_transform(mesh: Mesh, node: Node) -> Mesh:
    """Scale along `scaleOrientation` and rotate, both about `center`, then translate."""
    center = _parse_vector(node, "center", [0, 0, 0])
    scale_axes = _parse_rotation(node, "scaleOrientation")
    scaling = scale_axes @ np.diag(_parse_vector(node, "scale", [1, 1, 1])) @ scale_axes.T
    mesh = mesh.apply_transform((_parse_rotation(node, "rotation") @ scaling).T, center)
    return Mesh(mesh.vertices + center + _parse_vector(node, "translation", [0, 0, 0]), mesh.faces)


def _parse_rotation(node: Node, name: str) -> FloatArray:
    """Return the matrix, for column vectors, of an axis and an angle in radians."""
    from scipy.spatial.transform import Rotation

    axis_angle = _parse_vector(node, name, [0, 0, 1, 0])
    return Rotation.from_rotvec(normalize_vectors(axis_angle[:3]) * axis_angle[3]).as_matrix()


def _parse_vector(node: Node, name: str, default: Sequence[float]) -> FloatArray:
    vector = _parse_field(node, name) if name in node.literals else np.array(default, dtype=float)
    if len(vector) != len(default):
        raise ValueError(f"expected {len(default)} values in {name}, got {len(vector)}")
    return vector


def _parse_points(node: Node) -> FloatArray:
    text = node.literals.get("point", b"")
    if b"." not in text and _DECIMAL_COMMAS.search(text):
        raise InputError("its coordinates have decimal commas; export it with decimal points")
    values = _parse_field(node, "point")
    if len(values) % 3:
        raise ValueError(f"expected 3 coordinates per point, got {len(values):,} in total")
    return values.reshape(-1, 3)


def _parse_field(node: Node, name: str, dtype: type[float] = float) -> NDArray[Any]:
    return parse_numbers(node.literals.get(name, b"").replace(b",", b" "), dtype)
