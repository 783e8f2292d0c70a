"""A triangle mesh, with its derived geometry and connectivity."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paleoml.utils.arrays import BoolArray, FloatArray, IntArray


class Edges(NamedTuple):
    """Face adjacency. Half-edge `3 * f + k` runs from corner k of face f to its next corner."""

    manifold: IntArray
    """(edges, 2) The half-edges of each edge that exactly two faces share."""
    boundary: IntArray
    """The half-edges of the edges that belong to one face."""
    non_manifold_count: int
    """The number of edges that more than two faces share."""


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Scale to unit length along the last axis. A zero vector stays zero."""
    lengths = np.sqrt(compute_dot_products(vectors, vectors))
    return vectors / np.where(lengths > 0, lengths, 1)[..., None]


def compute_dot_products(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return dot products along the last axis."""
    return np.einsum("...i,...i->...", a, b)


@dataclass(frozen=True)
class Mesh:
    vertices: FloatArray
    """(vertices, 3)"""
    faces: IntArray
    """(faces, 3) Vertex indices, counterclockwise when seen from outside."""

    @cached_property
    def corners(self) -> FloatArray:
        """(3 corners, faces, 3)"""
        return self.vertices.take(self.faces.T, axis=0)

    @cached_property
    def area_vectors(self) -> FloatArray:
        """Each face's unit normal times its area."""
        a, b, c = self.corners
        return np.cross(b - a, c - a) / 2

    @cached_property
    def face_areas(self) -> FloatArray:
        return np.sqrt(compute_dot_products(self.area_vectors, self.area_vectors))

    @cached_property
    def area(self) -> float:
        return float(self.face_areas.sum())

    @cached_property
    def normals(self) -> FloatArray:
        """Each face's unit normal."""
        return normalize_vectors(self.area_vectors)

    @cached_property
    def mean_normal(self) -> FloatArray:
        """The direction of the area-weighted mean of the face normals."""
        return normalize_vectors(self.area_vectors.sum(axis=0))

    @cached_property
    def vertex_normals(self) -> FloatArray:
        """The direction of the unweighted mean of the normals of each vertex's faces."""
        return normalize_vectors(
            np.column_stack([self._sum_per_vertex(axis) for axis in self.normals.T])
        )

    @cached_property
    def vertex_areas(self) -> FloatArray:
        return self._sum_per_vertex(self.face_areas) / 3

    @cached_property
    def centroid(self) -> FloatArray:
        return self.vertex_areas @ self.vertices / self.area

    @cached_property
    def half_edges(self) -> IntArray:
        """(3 × faces, 2) The start and the end vertex of each half-edge."""
        return np.column_stack([self.faces.ravel(), np.roll(self.faces, -1, axis=1).ravel()])

    @cached_property
    def edges(self) -> Edges:
        starts, ends = self.half_edges.T
        edge_ids = np.minimum(starts, ends) * len(self.vertices) + np.maximum(starts, ends)
        order = np.argsort(edge_ids)
        run_starts = np.flatnonzero(np.diff(edge_ids[order], prepend=-1))
        face_counts = np.diff(run_starts, append=len(edge_ids))
        pair_starts = run_starts[face_counts == 2]
        manifold = np.column_stack([order[pair_starts], order[pair_starts + 1]])
        return Edges(manifold, order[run_starts[face_counts == 1]], int((face_counts > 2).sum()))

    def select_faces(self, face_mask: BoolArray) -> Mesh:
        """Return the submesh of the marked faces, without unreferenced vertices."""
        is_used = np.zeros(len(self.vertices), dtype=bool)
        is_used[self.faces[face_mask]] = True
        if is_used.all() and face_mask.all():
            return self
        return Mesh(self.vertices[is_used], (is_used.cumsum() - 1)[self.faces[face_mask]])

    def flip_faces(self, face_mask: BoolArray | bool) -> Mesh:
        """Return the mesh with the winding of the marked faces reversed."""
        if not np.any(face_mask):
            return self
        faces = np.where(np.reshape(face_mask, (-1, 1)), self.faces[:, ::-1], self.faces)
        return Mesh(self.vertices, faces)

    def apply_transform(self, matrix: FloatArray, origin: FloatArray | float = 0) -> Mesh:
        """Return `(vertices - origin) @ matrix`. Normals still point outward after a reflection."""
        mesh = Mesh((self.vertices - origin) @ matrix, self.faces)
        return mesh.flip_faces(bool(np.linalg.det(matrix) < 0))

    def _sum_per_vertex(self, face_values: FloatArray) -> FloatArray:
        return sum_by_bin(self.faces.ravel(), face_values.repeat(3), len(self.vertices))


def encode_off(mesh: Mesh) -> bytes:
    lines = [f"OFF\n{len(mesh.vertices)} {len(mesh.faces)} 0"]
    lines += [f"{x:.9g} {y:.9g} {z:.9g}" for x, y, z in mesh.vertices.tolist()]
    lines += [f"3 {a} {b} {c}" for a, b, c in mesh.faces.tolist()]
    return "\n".join([*lines, ""]).encode()


def sum_by_bin(bins: IntArray, values: FloatArray, min_bin_count: int = 0) -> FloatArray:
    return np.bincount(bins, values, min_bin_count).astype(np.float64, copy=False)
