"""Register a template to a crown without landmarks, so that its points become pseudo-landmarks.

Meshes have a normalized pose, so lengths are in units of √(surface area).
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from paleoml.execution.parallel import map_parallel
from paleoml.modalities.scan.gaussian import BLOCK_SIZE, GaussianWeights
from paleoml.modalities.scan.mesh import Mesh, compute_dot_products
from paleoml.modalities.scan.nearest import PointIndex, sample_farthest_points
from paleoml.utils.arrays import FloatArray
from paleoml.utils.neighbors import compute_squared_distances
from paleoml.utils.progress import create_progress_bar

_LANDMARK_COUNT = 400
_TEMPLATE_ITERATION_COUNT = 2
_INITIAL_ROTATION_COUNT = 12
_ICP_SCHEDULE = ((48, 8, 8), (128, 12, 1), (_LANDMARK_COUNT, 15, 1))
"""For each stage of rigid registration: point count, iteration count, and poses to keep."""
_REGULARIZATION_SCHEDULE = (3, 1, 0.5, 0.3, 0.2, 0.1, 0.1, 0.1)
_DEFORMATION_SIGMA = 0.1
"""The length scale of the Gaussian process that deforms the template."""
_NORMAL_BANDWIDTH = 0.025
"""About half the distance between template points."""


def compute_pseudo_landmarks(template: FloatArray, mesh: Mesh) -> tuple[FloatArray, FloatArray]:
    """Return the surface point that corresponds to each template point, and its smoothed normal."""
    aligned = mesh.apply_transform(*_register_rigid(template, mesh))
    points = _register_nonrigid(template, aligned)
    return points, _smooth_normals(points, aligned)


def compute_template(meshes: Sequence[Mesh]) -> FloatArray:
    """Return the mean pseudo-landmarks of `meshes`, initialized from the first one's vertices."""
    template = sample_farthest_points(meshes[0].vertices, _LANDMARK_COUNT)
    with create_progress_bar(
        "Averaging", _TEMPLATE_ITERATION_COUNT * len(meshes), unit="scan"
    ) as bar:
        for _ in range(_TEMPLATE_ITERATION_COUNT):
            jobs, landmarks = [(template, mesh) for mesh in meshes], []
            for points, _ in map_parallel(compute_pseudo_landmarks, jobs):
                landmarks.append(points)
                bar.update()
            template = np.mean(landmarks, axis=0)
    return template


def _register_rigid(template: FloatArray, mesh: Mesh) -> tuple[FloatArray, FloatArray]:
    """Return the matrix, possibly a reflection, and the origin that align `mesh` to `template`.

    Iterative closest point (Besl and McKay 1992) from many initial poses, pruned after each stage.
    """
    samples = sample_farthest_points(mesh.vertices, _LANDMARK_COUNT)
    mesh_index, template_index = PointIndex(samples), PointIndex(template)
    matrices = _build_initial_rotations()
    origins = np.zeros((len(matrices), 1, 3))
    for point_count, iteration_count, kept_count in _ICP_SCHEDULE:
        # Matching is symmetric, so that neither surface can align to only a part of the other.
        fixed = np.broadcast_to(template[:point_count], (len(matrices), point_count, 3))
        moving = np.broadcast_to(samples[:point_count], fixed.shape)
        if point_count == _LANDMARK_COUNT:
            mesh_index = PointIndex(mesh.vertices)
        for _ in range(iteration_count):
            mesh_errors, mesh_rows = mesh_index.find_nearest(fixed @ matrices.mT + origins)
            template_errors, rows = template_index.find_nearest((moving - origins) @ matrices)
            matrices, origins = _fit_procrustes(
                np.hstack([mesh_index.points.take(mesh_rows, axis=0), moving]),
                np.hstack([fixed, template.take(rows, axis=0)]),
            )
        errors = (mesh_errors + template_errors).sum(axis=1)
        best = np.argsort(errors, kind="stable")[:kept_count]
        matrices, origins = matrices[best], origins[best]
    return matrices[0], origins[0, 0]


def _register_nonrigid(template: FloatArray, mesh: Mesh) -> FloatArray:
    """Deform `template` onto `mesh` by Gaussian process regression, with decreasing regularization.

    A point's target combines its projection onto the surface with its Voronoi cell's centroid.
    """
    index, weights = PointIndex(mesh.vertices), mesh.vertex_areas * len(template) / mesh.area

    def project_points(points: FloatArray) -> FloatArray:
        nearest = index.find_nearest(points)[1]
        offsets, normals = points - mesh.vertices[nearest], mesh.vertex_normals[nearest]
        tangents = offsets - compute_dot_products(offsets, normals)[:, None] * normals
        # A tangent plane approximates the surface only near its vertex, and not past a boundary.
        scales = np.sqrt(
            mesh.vertex_areas[nearest] / np.maximum(compute_dot_products(tangents, tangents), 1e-30)
        )
        return mesh.vertices[nearest] + tangents * np.minimum(scales, 1)[:, None]

    eigenvalues, eigenvectors = _decompose_kernel(template.tobytes())
    deformed = template
    for regularization in _REGULARIZATION_SCHEDULE:
        cells = PointIndex(deformed).find_nearest(mesh.vertices)[1]
        cell_sums = [np.bincount(cells, weights * axis, len(template)) for axis in mesh.vertices.T]
        cell_weights = np.bincount(cells, weights, len(template))
        targets = (project_points(deformed).T + cell_sums) / (1 + cell_weights)
        coefficients = eigenvectors.T @ (targets.T - template)
        shrinkage = eigenvalues / (eigenvalues + regularization)
        deformed = template + eigenvectors @ (coefficients * shrinkage[:, None])
    return project_points(deformed)


@lru_cache(maxsize=1)
def _decompose_kernel(template_bytes: bytes) -> tuple[FloatArray, FloatArray]:
    """Return the eigenvalues and eigenvectors of the deformation's covariance matrix."""
    template = np.frombuffer(template_bytes).reshape(-1, 3)
    exponents = compute_squared_distances(template, template) / (-2 * _DEFORMATION_SIGMA**2)
    return np.linalg.eigh(np.exp(np.maximum(exponents, -30)))


def _smooth_normals(points: FloatArray, mesh: Mesh) -> FloatArray:
    """Return the mean vertex normal around each of `points`, weighted by area and distance."""
    weights = GaussianWeights(points / _NORMAL_BANDWIDTH, mesh.vertices / _NORMAL_BANDWIDTH)
    areas = mesh.vertex_areas[:, None]
    terms = np.hstack([areas * mesh.vertex_normals, areas], dtype=np.float32)
    blocks = (slice(start, start + BLOCK_SIZE) for start in range(0, len(points), BLOCK_SIZE))
    sums = np.vstack([weights.compute_block(rows) @ terms for rows in blocks], dtype=float)
    return sums[:, :3] / sums[:, 3:]


def _build_initial_rotations() -> FloatArray:
    """Return rotations about z, each with and without a reflection."""
    angles = np.arange(_INITIAL_ROTATION_COUNT) * 2 * np.pi / _INITIAL_ROTATION_COUNT
    return np.array(
        [
            [[cos, sin, 0], [-sin * sign, cos * sign, 0], [0, 0, 1]]
            for sign in (1, -1)
            for cos, sin in zip(np.cos(angles), np.sin(angles), strict=True)
        ]
    )


def _fit_procrustes(moving: FloatArray, fixed: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return orthogonal matrices and origins for paired points shaped (poses, points, 3)."""
    weights = np.full((1, moving.shape[1]), 1 / moving.shape[1])
    moving_mean, fixed_mean = weights @ moving, weights @ fixed
    u, _, vt = np.linalg.svd(moving.mT @ fixed / moving.shape[1] - moving_mean.mT @ fixed_mean)
    matrices = u @ vt
    return matrices, moving_mean - fixed_mean @ matrices.mT
