"""Descriptors of dense point sets that depend on no point order, pose, size or side."""

from itertools import pairwise
from math import sqrt

import numpy as np
from scipy.spatial import KDTree

from paleoml.modalities.landmarks.eigen import decompose_symmetric
from paleoml.modalities.landmarks.procrustes import center_points, compute_principal_axes
from paleoml.utils.arrays import FloatArray

MIN_POINT_COUNT, MAX_POINT_COUNT = 24, 2_048
EXTENT_FEATURE_COUNT = 7
"""The descriptor starts with so many features of overall proportions."""
_NEIGHBOR_COUNTS = (9, 25, 65)
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_MAX_COMPARED_SAMPLE_COUNT = 40
_MIN_SHARED_NEIGHBOR_FRACTION = 0.33
_EPSILON = 1e-8


def detect_correspondence(points: FloatArray) -> bool:
    """Return whether a point keeps its nearest neighbors, by index, from record to record."""
    complete = [sample for sample in points if not np.isnan(sample).any()]
    if len(complete) < 2:
        return True  # only a scheme of landmarks can mark points as missing
    ordered = sorted(complete, key=compute_radius)
    compared = ordered[:: len(ordered) // _MAX_COMPARED_SAMPLE_COUNT + 1]
    neighbors = [KDTree(sample).query(sample, range(2, 6))[1] for sample in compared]
    fractions = [(a[:, :, None] == b[:, None]).any(axis=2).mean() for a, b in pairwise(neighbors)]
    return bool(np.median(fractions) > _MIN_SHARED_NEIGHBOR_FRACTION)


def thin_points(points: FloatArray, max_count: int) -> FloatArray:
    """Return up to `max_count` points, evenly spaced in rank by distance from the centroid."""
    order = np.argsort(np.square(center_points(points)).sum(axis=1), kind="stable")
    ranks = np.linspace(0, len(points) - 1, min(max_count, len(points)))
    return points[order[ranks.round().astype(int)]]


def compute_radius(points: FloatArray) -> float:
    """Return the RMS distance of the observed points from their centroid."""
    offsets = center_points(points[~np.isnan(points[:, 0])])
    return sqrt(np.vdot(offsets, offsets) / len(offsets))


def orient_points(points: FloatArray) -> FloatArray:
    """Return `points` on their principal axes, at an RMS radius of 1."""
    return _rotate_to_axes(center_points(points) / compute_radius(points))


def smooth_points(points: FloatArray) -> FloatArray:
    """Move each point onto the least-squares plane, or in 2D line, of its neighbors."""
    neighbors = points[KDTree(points).query(points, min(_NEIGHBOR_COUNTS[-1], len(points)))[1]]
    offsets = center_points(neighbors)
    normals = np.linalg.eigh(offsets.mT @ offsets)[1][..., 0]
    return points - (offsets[:, 0] * normals).sum(axis=1, keepdims=True) * normals


def compute_descriptor(points: FloatArray) -> FloatArray:
    points = orient_points(points)
    stds = points.std(axis=0) + _EPSILON
    parts = [
        np.log(stds[[1, -1]] / stds[[0, -2]] + 1e-4),
        np.quantile(np.linalg.norm(points, axis=1), _QUANTILES),
        np.quantile(points / stds, (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99), axis=0),
        *_compute_profiles(points, stds),
        *_compute_local_geometry(points),
    ]
    return np.concatenate([np.ravel(part) for part in parts])


def _rotate_to_axes(centered: FloatArray) -> FloatArray:
    """Each axis points to its longer tail, but the last one in the direction of concavity."""
    points = centered @ compute_principal_axes(centered)
    moments = (points**3).sum(axis=0)
    if points.shape[1] > 1:
        moments[-1] = points[:, -1] @ points[:, -2] ** 2
    return points * np.copysign(1, moments)


def _compute_profiles(points: FloatArray, stds: FloatArray) -> list[FloatArray]:
    """Describe the cross section along the first axis, after removing the bend of the midline."""
    lengths, section = points[:, 0] / stds[0], points[:, 1:]
    basis = np.polynomial.legendre.legvander(lengths / np.abs(lengths).max(), 4)
    section = _rotate_to_axes(section - basis @ np.linalg.lstsq(basis, section)[0])
    section_stds = section.std(axis=0) + _EPSILON
    section /= section_stds
    along = _build_kernel_weights(lengths, np.linspace(-1.5, 1.5, 5), 0.35)
    across = _build_kernel_weights(np.abs(section[:, 0]), np.linspace(0, 2, 5), 0.25)
    heights = section[:, -1]
    return [
        np.log(section_stds + 1e-4),
        np.log(section_stds / stds[1:]),
        np.log(along @ section**2 + 1e-4),
        across @ heights,
        np.log(across @ heights**2 + 1e-4),
        np.quantile(section, _QUANTILES, axis=0),
    ]


def _build_kernel_weights(values: FloatArray, centers: FloatArray, width: float) -> FloatArray:
    weights = np.exp(-0.5 * ((values - centers[:, None]) / width) ** 2) + 1e-12
    return weights / weights.sum(axis=1, keepdims=True)


def _compute_local_geometry(points: FloatArray) -> list[FloatArray]:
    """Return quantiles of roughness, anisotropy and normal direction at several scales."""
    distances, indices = KDTree(points).query(points, min(_NEIGHBOR_COUNTS[-1], len(points)))
    coordinates = points.T.take(indices, axis=1)
    parts, normals = [], []
    for count in _NEIGHBOR_COUNTS:
        # The farthest neighbor has no weight, so that a tie for that rank has no effect.
        ratios = distances[:, :count] / (distances[:, :count][:, -1:] + _EPSILON)
        weights = 1 - np.square(np.square(np.square(ratios)))
        weights /= weights.sum(axis=1, keepdims=True)
        neighbors = coordinates[..., :count]
        offsets = neighbors - np.vecdot(neighbors, weights)[..., None]
        covariances = np.vecdot((weights * offsets)[:, None], offsets)
        variances, axes = decompose_symmetric(covariances.T)
        variances = np.maximum(variances, 1e-6 * variances[:, -1:] + _EPSILON**2)
        normals.append(axes[..., 0])
        parts += [
            np.quantile(np.log(variances[:, 0] / variances.sum(axis=1)), _QUANTILES),
            np.quantile(np.log(variances[:, -2] / variances[:, -1]), (0.25, 0.75)),
            np.quantile(np.abs(normals[-1]), _QUANTILES[1:], axis=0),
        ]
    for finer, coarser in pairwise(normals):
        deviations = 1 - np.abs((finer * coarser).sum(axis=1))
        parts.append(np.log(np.quantile(deviations, _QUANTILES) + 1e-6))
    return parts
