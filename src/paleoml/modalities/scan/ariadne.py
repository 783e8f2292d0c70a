"""ariaDNE (Shan et al. 2019): curvature from weighted PCA of each vertex's neighborhood."""

import numpy as np

from paleoml.modalities.scan.gaussian import BLOCK_SIZE, GaussianWeights
from paleoml.modalities.scan.mesh import Mesh
from paleoml.utils.arrays import FloatArray

_BANDWIDTH = 0.08
"""Of the Gaussian weights, on a surface whose area is 1."""
_MAX_AXIAL_DISTANCE = 3.8
"""In bandwidths. The neighbors beyond it hold under a millionth of the scatter."""
_MAX_COSINE = 1 - 1e-14
"""Keeps the eigenvalues distinct, which Sylvester's formula needs."""


def compute_vertex_curvatures(mesh: Mesh) -> FloatArray:
    """Return, per vertex, the fraction of its neighborhood's scatter that is along the normal.

    The scatter of the neighbors q about p is Σ w (q − p)(q − p)ᵀ. Expanded, it needs only the
    weighted sums of 1, q and qqᵀ.
    """
    points = (mesh.vertices - mesh.centroid) / (np.sqrt(mesh.area) * _BANDWIDTH)
    i, j = np.tril_indices(3)
    products = points[:, i] * points[:, j]
    sums = _sum_over_neighbors(points, np.column_stack([np.ones(len(points)), points, products]))
    cross_terms = points[:, i] * sums[:, 1 + j] + points[:, j] * sums[:, 1 + i]
    scatter = np.empty((3, 3, len(points)))
    scatter[i, j] = scatter[j, i] = (sums[:, 4:] + sums[:, :1] * products - cross_terms).T
    eigenvalues, alignments = _decompose_scatter(scatter, mesh.vertex_normals.T)
    eigenvalues = np.maximum(eigenvalues, 0)
    normal_scatter = eigenvalues[alignments.argmax(axis=0), np.arange(len(points))]
    return normal_scatter / np.maximum(eigenvalues.sum(axis=0), 1e-3)


def compute_ariadne(mesh: Mesh, vertex_curvatures: FloatArray) -> float:
    return float(vertex_curvatures @ mesh.vertex_areas / mesh.area)


def _sum_over_neighbors(points: FloatArray, terms: FloatArray) -> FloatArray:
    """Return, for each point, the sum of all rows of `terms` under its Gaussian weights.

    With the points sorted along their longest axis, the weights are a symmetric band matrix.
    """
    coordinates = points[:, points.var(axis=0).argmax()]
    order = np.argsort(coordinates)
    points, coordinates, terms = points[order], coordinates[order], terms[order].astype(np.float32)
    band_stops = np.searchsorted(coordinates, coordinates + _MAX_AXIAL_DISTANCE)
    weights, sums = GaussianWeights(points, points), np.zeros(terms.shape)
    for start in range(0, len(points), BLOCK_SIZE):
        stop = min(start + BLOCK_SIZE, len(points))
        rows, columns = slice(start, stop), slice(start, band_stops[stop - 1])
        block = weights.compute_block(rows, columns)
        sums[rows] += block @ terms[columns]
        sums[stop : columns.stop] += block[:, stop - start :].T @ terms[rows]
    return sums[np.argsort(order)]


def _decompose_scatter(scatter: FloatArray, normals: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return ascending eigenvalues, and each eigenvector's squared cosine with the normal.

    Vertices are the last axis. These closed forms (Smith 1961, and Sylvester's formula) are several
    times as fast as `np.linalg.eigh`.
    """
    mean = np.trace(scatter) / 3
    deviator = scatter - np.eye(3)[..., None] * mean
    scale = np.sqrt(np.square(deviator).sum(axis=(0, 1)) / 6)
    deviator /= np.where(scale > 0, scale, 1)
    # The eigenvalues of `deviator` are the roots of λ³ − 3λ − determinant.
    determinant = np.einsum("ijv,jkv,kiv->v", deviator, deviator, deviator) / 3
    angles = np.arccos(np.clip(determinant / 2, -_MAX_COSINE, _MAX_COSINE)) / 3
    roots = 2 * np.cos(angles + 2 * np.pi / 3 * np.arange(1, 4)[:, None])
    images = np.einsum("ijv,jv->iv", deviator, normals)
    # Each is nᵀ Dᵏ n, for the normal n and the deviator D.
    m0, m1, m2 = np.sum([normals * normals, normals * images, images * images], axis=1)
    alignments = (m2 + roots * m1 + (roots**2 - 3) * m0) / (3 * roots**2 - 3)
    return mean + scale * roots, alignments
