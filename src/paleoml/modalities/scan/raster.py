"""Scanline rasterization of a mesh seen from +z: its projected area, and its height map."""

from typing import NamedTuple

import numpy as np

from paleoml.modalities.scan.mesh import Mesh
from paleoml.utils.arrays import FloatArray, IntArray

_AREA_SCANLINE_COUNT = 256


class HeightMap(NamedTuple):
    """A grid of square cells, shaped (y, x)."""

    heights: FloatArray
    """NaN outside the outline."""
    face_indices: IntArray
    """The index of each cell's topmost face; -1 outside the outline."""
    cell_size: float


def compute_projected_area(mesh: Mesh) -> float:
    """Return the area of the projection onto the xy-plane, in which overhangs count once."""
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    x_range, y_range, _ = high - low
    if not x_range * y_range:
        return 0
    spacing = y_range / _AREA_SCANLINE_COUNT
    _, scanlines, left, right = _intersect_scanlines(mesh, low[1] + spacing / 2, spacing)
    # With the scanlines concatenated on one axis, the area is the length of a union of intervals.
    starts, stops = (np.sort(end[0] - low[0] + 2 * x_range * scanlines) for end in (left, right))
    return float((stops - np.maximum(starts, np.append(0, stops[:-1]))).sum() * spacing)


def rasterize_mesh(mesh: Mesh, cell_count: int) -> HeightMap:
    """About `cell_count` cells cover the bounding box."""
    low, high = mesh.vertices.min(axis=0)[:2], mesh.vertices.max(axis=0)[:2]
    ranges = high - low
    cell_size = float(max(np.sqrt(np.prod(ranges) / cell_count), ranges.max() / cell_count))
    column_count, row_count = np.ceil(ranges / cell_size).astype(int) + 2
    x0, y0 = (low + high - cell_size * np.array([column_count - 1, row_count - 1])) / 2
    face_indices, scanlines, left, right = _intersect_scanlines(mesh, y0, cell_size)
    segments, columns = _enumerate_integers((left[0] - x0) / cell_size, (right[0] - x0) / cell_size)
    (x1, z1), (x2, z2) = left.take(segments, axis=1), right.take(segments, axis=1)
    z = z1 + (z2 - z1) * (x0 + columns * cell_size - x1) / (x2 - x1)
    cells = scanlines[segments] * column_count + columns
    heights = np.full(row_count * column_count, -np.inf)
    top_faces = np.full(len(heights), -1)
    np.maximum.at(heights, cells, z)
    is_visible = z == heights[cells]
    top_faces[cells[is_visible]] = face_indices[segments[is_visible]]
    heights[top_faces < 0] = np.nan
    return HeightMap(heights.reshape(row_count, -1), top_faces.reshape(row_count, -1), cell_size)


def _intersect_scanlines(
    mesh: Mesh, first_y: float, spacing: float
) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Intersect the faces with the planes y = `first_y` + scanline × `spacing`.

    Return each segment's face index, scanline, and left and right ends shaped (x and z, segments).
    """
    order = np.argsort(mesh.vertices[mesh.faces, 1], axis=1)
    sorted_corners = np.take_along_axis(mesh.faces, order, axis=1).T
    y = (mesh.vertices[:, 1] - first_y) / spacing
    face_indices, scanlines = _enumerate_integers(y[sorted_corners[0]], y[sorted_corners[2]])
    bottom, middle, top = sorted_corners.take(face_indices, axis=1)
    xz = np.ascontiguousarray(mesh.vertices[:, ::2].T)

    def intersect_edges(lower: IntArray, upper: IntArray) -> FloatArray:
        fractions = (scanlines - y[lower]) / (y[upper] - y[lower])
        starts = xz.take(lower, axis=1)
        return starts + fractions * (xz.take(upper, axis=1) - starts)

    is_below = scanlines < y[middle]
    first = intersect_edges(bottom, top)
    second = intersect_edges(np.where(is_below, bottom, middle), np.where(is_below, middle, top))
    is_reversed = first[0] > second[0]
    left, right = np.where(is_reversed, second, first), np.where(is_reversed, first, second)
    return face_indices, scanlines, left, right


def _enumerate_integers(starts: FloatArray, stops: FloatArray) -> tuple[IntArray, IntArray]:
    """Return (interval index, integer) for every integer in each interval [start, stop)."""
    first = np.ceil(starts).astype(np.int64)
    counts = np.ceil(stops).astype(np.int64) - first
    intervals = np.repeat(np.arange(len(first)), counts)
    return intervals, np.arange(len(intervals)) + (first + counts - counts.cumsum())[intervals]
