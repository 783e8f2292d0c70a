"""Triangulate polygons, and concatenate meshes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paleoml.exceptions import InputError
from paleoml.modalities.scan.formats.base import check_face_count
from paleoml.modalities.scan.mesh import Mesh, compute_dot_products, normalize_vectors
from paleoml.utils.arrays import FloatArray, IntArray

_MIN_AREA_FRACTION = 1e-9
"""A fan triangle with a smaller signed fraction of its polygon's area is inverted or degenerate."""


def expand_ranges(starts: IntArray, lengths: IntArray, step: int = 1) -> IntArray:
    """Concatenate `start + step * arange(length)` over `starts` and `lengths`."""
    offsets = starts - step * (lengths.cumsum() - lengths)
    return offsets.repeat(lengths) + step * np.arange(lengths.sum())


def split_at_terminators(indices: NDArray[Any]) -> tuple[NDArray[Any], IntArray]:
    """Return the indices and lengths of runs that end with -1, which is optional after the last."""
    is_terminator = indices == -1
    lengths = np.diff(np.flatnonzero(is_terminator), prepend=-1, append=len(indices)) - 1
    return indices[~is_terminator], lengths


def triangulate_polygons(vertices: FloatArray, indices: NDArray[Any], lengths: IntArray) -> Mesh:
    """Triangulate polygons, of which each takes the next `lengths[i]` of the 0-based `indices`.

    A polygon becomes a fan around its first vertex, unless that fan would overlap itself.
    """
    triangle_counts = np.maximum(lengths - 2, 0)
    check_face_count(int(triangle_counts.sum()))
    if indices.dtype.kind == "f" and (invalid := indices[indices != indices.round()]).size:
        raise ValueError(f"expected an integer vertex index, got {invalid[0]}")
    if (invalid := indices[(indices < 0) | (indices >= len(vertices))]).size:
        raise InputError(
            "its faces use vertices that it does not have: "
            f"0-based index {invalid[0]:.0f}, vertex count {len(vertices):,}"
        )
    indices = indices.astype(np.int64, copy=False)
    if (lengths == 3).all():
        return Mesh(vertices, indices.reshape(-1, 3))

    starts = (lengths.cumsum() - lengths)[lengths > 2]
    triangle_counts = triangle_counts[lengths > 2]
    first, second = starts.repeat(triangle_counts), expand_ranges(starts + 1, triangle_counts)
    fans = Mesh(vertices, indices[np.column_stack([first, second, second + 1])])
    return Mesh(vertices, _replace_invalid_fans(fans, triangle_counts))


def concatenate_meshes(meshes: Sequence[Mesh]) -> Mesh:
    if len(meshes) == 1:
        return meshes[0]
    offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    faces = (mesh.faces + offset for mesh, offset in zip(meshes, offsets, strict=False))
    return Mesh(
        np.vstack([np.empty((0, 3)), *(mesh.vertices for mesh in meshes)]),
        np.vstack([np.empty((0, 3), dtype=np.int64), *faces]),
    )


def _replace_invalid_fans(fans: Mesh, triangle_counts: IntArray) -> IntArray:
    """Return the faces of `fans`, with concave polygons triangulated again."""
    starts = triangle_counts.cumsum() - triangle_counts
    normals = np.add.reduceat(fans.area_vectors, starts)
    fractions = compute_dot_products(
        fans.area_vectors,
        (normals / compute_dot_products(normals, normals)[:, None]).repeat(triangle_counts, axis=0),
    )
    is_invalid = np.minimum.reduceat(fractions, starts) < _MIN_AREA_FRACTION
    faces = fans.faces.copy()

    # A quadrilateral has one other triangulation: along its second diagonal.
    quad_starts = starts[is_invalid & (triangle_counts == 2)]
    corners = np.column_stack([faces[quad_starts], faces[quad_starts + 1, 2]])
    faces[quad_starts], faces[quad_starts + 1] = corners[:, [1, 2, 3]], corners[:, [1, 3, 0]]

    is_kept = np.ones(len(faces), dtype=bool)
    clipped = []
    for index in np.flatnonzero(is_invalid & (triangle_counts > 2)):
        rows = slice(starts[index], starts[index] + triangle_counts[index])
        polygon = np.concatenate([faces[rows][0, :2], faces[rows, 2]])
        clipped.append(
            polygon[_clip_ears(fans.vertices[polygon], normalize_vectors(normals[index]))]
        )
        is_kept[rows] = False
    return np.vstack([faces[is_kept], *clipped])


def _clip_ears(corners: FloatArray, normal: FloatArray) -> IntArray:
    """Return triangles as indices into `corners`, wound counterclockwise around `normal`."""
    from ezdxf.math.triangulation import mapbox_earcut_2d

    x_axis = normalize_vectors(np.cross(normal, np.eye(3)[np.abs(normal).argmin()]))
    projected = (corners - corners[0]) @ np.column_stack([x_axis, np.cross(normal, x_axis)])
    # ezdxf compares points with an absolute tolerance.
    points = [(x, y) for x, y in (projected / np.abs(projected).max()).tolist()]
    index_by_point = {point: index for index, point in enumerate(points)}
    indices = [index_by_point[p.x, p.y] for triangle in mapbox_earcut_2d(points) for p in triangle]
    mesh = Mesh(corners, np.array(indices, dtype=np.int64).reshape(-1, 3))
    return mesh.flip_faces(mesh.area_vectors @ normal < 0).faces
