"""Render a preprocessed crown as a shaded height map."""

import numpy as np
from scipy import ndimage

from paleoml.modalities.scan.mesh import Mesh
from paleoml.modalities.scan.raster import rasterize_mesh
from paleoml.utils.arrays import FloatArray, UInt8Array

THUMBNAIL_SIZE = 96


def render_thumbnail(mesh: Mesh) -> UInt8Array:
    """View from +z with +y up: lighter where higher, lit from the top left, on white."""
    heights, is_inside = sample_heights(mesh)
    relative_heights = (heights - heights.min()) / (np.ptp(heights) or 1)
    dy, dx = np.gradient(heights / _compute_view_width(mesh) * THUMBNAIL_SIZE)
    intensities = 0.15 + 0.6 * relative_heights + 0.15 * np.tanh((dy + dx) / 2)
    return np.where(is_inside, 255 * intensities, 255).astype(np.uint8)


def sample_heights(mesh: Mesh) -> tuple[FloatArray, FloatArray]:
    """Return each pixel's height, extrapolated past the outline, and whether it is inside."""
    height_map = rasterize_mesh(mesh, 2 * THUMBNAIL_SIZE**2)
    is_empty = np.isnan(height_map.heights)
    nearest = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    pixel_offsets = np.indices((THUMBNAIL_SIZE, THUMBNAIL_SIZE)) - (THUMBNAIL_SIZE - 1) / 2
    y, x = pixel_offsets * _compute_view_width(mesh) / THUMBNAIL_SIZE / height_map.cell_size
    row_count, column_count = is_empty.shape
    coordinates = [(row_count - 1) / 2 - y, (column_count - 1) / 2 + x]
    filled = np.nan_to_num(height_map.heights[tuple(nearest)])
    heights = ndimage.map_coordinates(filled, coordinates, order=1, mode="nearest")
    return heights, ndimage.map_coordinates(~is_empty, coordinates, order=0)


def project_vertices(mesh: Mesh) -> FloatArray:
    """Return each vertex's row and column in the thumbnail, shaped (2, vertices)."""
    center = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0))[:2] / 2
    x, y = ((mesh.vertices[:, :2] - center) / _compute_view_width(mesh) * THUMBNAIL_SIZE).T
    return np.array([-y, x]) + (THUMBNAIL_SIZE - 1) / 2


def _compute_view_width(mesh: Mesh) -> float:
    return 1.06 * float(np.ptp(mesh.vertices[:, :2], axis=0).max())
