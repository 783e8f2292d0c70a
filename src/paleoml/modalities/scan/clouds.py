"""Triangulate point clouds and height grids, as seen from +z."""

from collections.abc import Sequence

import numpy as np

from paleoml.exceptions import InputError
from paleoml.modalities.scan.mesh import Mesh
from paleoml.utils.arrays import BoolArray, FloatArray

OUTLINE_SUFFIX = ".bln"
"""Of a Surfer blanking file, which outlines the cloud that has the same stem."""
_MAX_RELATIVE_EDGE_LENGTH = 5
"""Relative to the median. A longer triangle spans a concavity of the outline, with no data."""
_MIN_ASPECT_RATIO = 1e-3
"""Points whose xy-width is a smaller fraction of their length are collinear but for rounding."""


def triangulate_points(points: FloatArray, outline: Sequence[FloatArray] | None) -> Mesh:
    """Triangulate, in the xy-plane, the finite `points` inside the polygons of `outline`."""
    from scipy.spatial import Delaunay

    if outline is not None:
        points = points[_mark_inside(points, outline)]
    if len(points) < 3:
        raise InputError(
            "it has under three points" + " inside its outline" * (outline is not None)
        )
    # Of points with equal x and y, the highest is kept.
    points = points[np.argsort(-points[:, 2], kind="stable")]
    points = points[np.unique(points[:, 0] + 1j * points[:, 1], return_index=True)[1]]
    projected = points[:, :2] - points[:, :2].mean(axis=0)
    _check_not_collinear(projected)
    mesh = Mesh(points, Delaunay(projected).simplices.astype(np.int64))
    corners = projected[mesh.faces]
    max_edge_lengths = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    is_kept = max_edge_lengths <= _MAX_RELATIVE_EDGE_LENGTH * np.median(max_edge_lengths)
    if outline is not None:
        is_kept &= _mark_inside(mesh.corners.mean(axis=0), outline)
    return mesh.select_faces(is_kept)


def is_jagged(mesh: Mesh) -> bool:
    """Whether many faces are nearly vertical, as when a cloud overhangs or does not face +z."""
    return bool(np.mean(np.abs(mesh.normals[:, 2]) < 0.1) > 0.2)


def triangulate_grid(heights: FloatArray, dx: float, dy: float) -> Mesh:
    """Return two triangles per cell. `heights` is shaped (y, x), and NaN outside the surface."""
    y, x = np.indices(heights.shape)
    vertices = np.column_stack([x.ravel() * dx, y.ravel() * dy, heights.ravel()])
    width = heights.shape[1]
    cell_origins = (y * width + x)[:-1, :-1].reshape(-1, 1, 1)
    faces = (cell_origins + np.array([[0, 1, width + 1], [0, width + 1, width]])).reshape(-1, 3)
    is_finite = np.isfinite(vertices[faces, 2]).all(axis=1)
    return Mesh(vertices.astype(float), faces).select_faces(is_finite)


def _check_not_collinear(points: FloatArray) -> None:
    """`points` are distinct, and shaped (points, 2)."""
    offsets = points - np.median(points, axis=0)
    # Clipping keeps one distant outlier from setting the length.
    distances = np.linalg.norm(offsets, axis=1, keepdims=True)
    offsets /= np.maximum(distances / (10 * np.median(distances) or 1), 1)
    min_variance, max_variance = np.linalg.eigvalsh(offsets.T @ offsets)
    if len(points) < 3 or min_variance <= _MIN_ASPECT_RATIO**2 * max_variance:
        raise InputError(
            "its points are collinear in x and y, so they span no surface; "
            "if other columns hold the coordinates, name them x, y and z in a header"
        )


def _mark_inside(points: FloatArray, outline: Sequence[FloatArray]) -> BoolArray:
    """Apply the even-odd rule, so that a polygon within another is a hole."""
    x, y = points[:, 0], points[:, 1]
    is_inside = np.zeros(len(points), dtype=bool)
    for polygon in outline:
        for (x0, y0), (x1, y1) in zip(polygon, np.roll(polygon, 1, axis=0), strict=True):
            rows = np.flatnonzero((y0 > y) != (y1 > y))
            is_inside[rows] ^= x[rows] < x0 + (y[rows] - y0) * (x1 - x0) / (y1 - y0)
    return is_inside
