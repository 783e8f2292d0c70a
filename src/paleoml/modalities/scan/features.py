"""The 100 features of Plyusnin et al. (2008), from an elevation model of a crown that points to +z.

docs/scans.md lists the assumptions made where our copy of the paper lacks an equation.
"""

from itertools import product

import numpy as np

from paleoml.modalities.scan.mesh import Mesh
from paleoml.modalities.scan.patches import assign_sectors, compute_aspects, compute_patch_sizes
from paleoml.modalities.scan.raster import rasterize_mesh
from paleoml.utils.arrays import FloatArray, IntArray

_TOOTH_CELL_COUNT, _TOOTH_ROW_CELL_COUNT = 10_000, 50_000
_MIN_TOOTH_ROW_ASPECT_RATIO = 2.5
_SECTION_COUNT, _SUBSECTION_COUNT = 10, 5
_MAX_SECTION_DEPTH = 0.75
"""Below the apex, in units of √(projected area)."""
_SECTOR_COUNTS = range(4, 11)
_MIN_PATCH_FRACTIONS = (0.001, 0.002, 0.004, 0.006, 0.008, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1)
_ROTATION_STEP_DEGREES = 9
_D2_PAIR_COUNT = 100_000

ELEVATION_FEATURE_NAMES = (
    *(
        f"{procedure}-{_SECTION_COUNT}-{_SUBSECTION_COUNT}-{index + 1}"
        for procedure, index in product(("sectionAreas", "sectionConv"), range(_SECTION_COUNT))
    ),
    *(
        f"MROPC-{sector_count}-{min_fraction}-{_ROTATION_STEP_DEGREES}"
        for sector_count, min_fraction in product(_SECTOR_COUNTS, _MIN_PATCH_FRACTIONS)
    ),
    "relief",
    f"D2dist-{_D2_PAIR_COUNT}-mean",
    f"D2dist-{_D2_PAIR_COUNT}-std",
)


def compute_elevation_features(mesh: Mesh) -> FloatArray:
    """Return the features in the order of their names; all NaN if the projected area is 0."""
    heights = _build_elevation_model(mesh)
    is_inside = ~np.isnan(heights)
    if not is_inside.any():
        return np.full(len(ELEVATION_FEATURE_NAMES), np.nan)
    dx, dy = _compute_gradient(heights.T).T[is_inside], _compute_gradient(heights)[is_inside]
    relief = np.sqrt(1 + dx**2 + dy**2).mean()
    return np.hstack(
        [_compute_sections(heights), _compute_mropc(heights, dx, dy), relief, _compute_d2(heights)]
    )


def _build_elevation_model(mesh: Mesh) -> FloatArray:
    """Return heights in units of the cell size, shaped (y, x), with a border of NaN."""
    covariance = np.cov(mesh.vertices[:, :2].T, aweights=mesh.vertex_areas)
    min_variance, max_variance = np.linalg.eigvalsh(covariance)
    is_tooth_row = max_variance > _MIN_TOOTH_ROW_ASPECT_RATIO**2 * min_variance
    height_map = rasterize_mesh(mesh, _TOOTH_ROW_CELL_COUNT if is_tooth_row else _TOOTH_CELL_COUNT)
    return height_map.heights / height_map.cell_size


def _compute_gradient(heights: FloatArray) -> FloatArray:
    """Return differences along axis 0: central, or one-sided next to NaN."""
    differences = np.diff(heights, axis=0, prepend=np.nan, append=np.nan)
    one_sided = np.array([differences[1:], differences[:-1]])
    return np.nansum(one_sided, axis=0) / np.maximum((~np.isnan(one_sided)).sum(axis=0), 1)


def _compute_sections(heights: FloatArray) -> FloatArray:
    """Return the sections' areas over the projected area, then their perimeters over √area."""
    cell_count = np.count_nonzero(~np.isnan(heights))
    plane_count = _SECTION_COUNT * _SUBSECTION_COUNT
    depths = (np.nanmax(heights) - heights) / (_MAX_SECTION_DEPTH * np.sqrt(cell_count))
    # The index of the first section plane below each cell, or `plane_count` if there is none.
    clipped_depths = np.minimum(depths * plane_count, plane_count)
    planes = np.nan_to_num(clipped_depths, nan=plane_count).astype(np.int64)

    def count_cells_above(indices: IntArray) -> FloatArray:
        return np.bincount(indices.ravel(), minlength=plane_count + 1).cumsum(dtype=float)[:-1]

    def count_crossings(a: IntArray, b: IntArray) -> FloatArray:
        return count_cells_above(np.minimum(a, b)) - count_cells_above(np.maximum(a, b))

    # Crofton's formula gives a curve's length from its crossings with lines in four directions.
    axial = count_crossings(planes[1:], planes[:-1])
    axial += count_crossings(planes[:, 1:], planes[:, :-1])
    diagonal = count_crossings(planes[1:, 1:], planes[:-1, :-1])
    diagonal += count_crossings(planes[1:, :-1], planes[:-1, 1:])
    areas, perimeters = count_cells_above(planes), np.pi / 8 * (axial + diagonal / np.sqrt(2))
    subsections = np.hstack([areas / cell_count, perimeters / np.sqrt(areas)])
    return subsections.reshape(-1, _SUBSECTION_COUNT).mean(axis=1)


def _compute_mropc(heights: FloatArray, dx: FloatArray, dy: FloatArray) -> FloatArray:
    """Return the maximum patch count over rotations, per sector count and minimum patch size."""
    is_inside = ~np.isnan(heights)
    ids = np.where(is_inside, is_inside.cumsum().reshape(heights.shape) - 1, -1)
    pairs = np.vstack([np.dstack([grid[1:], grid[:-1]]).reshape(-1, 2) for grid in (ids, ids.T)])
    adjacent_pairs = pairs.compress(np.minimum(*pairs.T) >= 0, axis=0)
    aspects = compute_aspects(-dx, -dy)
    min_sizes = np.array(_MIN_PATCH_FRACTIONS)[:, None] * len(dx)

    def compute_max_counts(sector_count: int) -> FloatArray:
        sizes_by_rotation = (
            compute_patch_sizes(assign_sectors(aspects, sector_count, degrees), adjacent_pairs)
            for degrees in np.arange(0, 360 / sector_count, _ROTATION_STEP_DEGREES)
        )
        return np.max([(sizes >= min_sizes).sum(axis=1) for sizes in sizes_by_rotation], axis=0)

    return np.hstack([compute_max_counts(sector_count) for sector_count in _SECTOR_COUNTS])


def _compute_d2(heights: FloatArray) -> tuple[float, float]:
    """Return the mean and std of the distance between random points, over √(projected area)."""
    y, x = np.nonzero(~np.isnan(heights))
    first, second = np.random.default_rng(0).integers(len(x), size=(2, _D2_PAIR_COUNT))
    squared_distances = sum((axis[first] - axis[second]) ** 2 for axis in (x, y, heights[y, x]))
    distances = np.sqrt(squared_distances / len(x))
    return distances.mean(), distances.std()
