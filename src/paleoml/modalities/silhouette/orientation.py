"""Rotate a shape upright: to the orientation in which most training shapes were drawn."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image
from pydantic import BaseModel
from scipy import ndimage

from paleoml.utils.arrays import FloatArray, UInt8Array

_RADII = np.linspace(0.3, 2, 8)
"""Of the polar grid, relative to the shape's root mean square radius."""
_ANGLE_COUNT = 72
_ANGLES_DEGREES = (np.arange(_ANGLE_COUNT) * 360 / _ANGLE_COUNT + 180) % 360 - 180
_ANGLE_INDICES = (np.arange(_ANGLE_COUNT)[:, None] + np.arange(0, _ANGLE_COUNT, 2)) % _ANGLE_COUNT
"""For each rotation, the angles of the polar grid that are used as features."""
_COMPONENT_COUNT = 16
_LOG_PRIOR = 3 * (np.abs(_ANGLES_DEGREES) <= 30)
"""Of each rotation. Most drawings are already almost upright."""
_MARGIN_FRACTION = 0.05


class OrientationModel(BaseModel, frozen=True):
    """Probabilistic PCA of upright shapes and their mirror images, sampled on a polar grid."""

    mean: Sequence[float]
    axes: Sequence[Sequence[float]]
    """The principal components, each scaled by √(1 − `variance` / its eigenvalue)."""
    variance: float
    """The residual variance."""

    @classmethod
    def fit(cls, masks: Iterable[UInt8Array]) -> Self:
        """Jointly align masks of any orientation, by congealing (Learned-Miller 2006)."""
        grids = np.array([_sample_polar_grid(mask) for mask in masks])
        shifts = np.zeros(len(grids), dtype=int)
        for component_count in (*[0] * 8, _COMPONENT_COUNT, _COMPONENT_COUNT):
            aligned = [
                np.roll(grid, -shift, axis=1) for grid, shift in zip(grids, shifts, strict=True)
            ]
            model = cls._fit_aligned(np.array(aligned), component_count)
            shifts = np.argmax([model._score_rotations(grid) + _LOG_PRIOR for grid in grids], 1)
        return model

    def estimate_rotation(self, mask: UInt8Array) -> float:
        """Return the counterclockwise rotation, in degrees, that makes `mask` upright."""
        scores = self._score_rotations(_sample_polar_grid(mask))
        shifts = np.arange(-3, 4) + (scores + _LOG_PRIOR).argmax()
        scores = scores[shifts % _ANGLE_COUNT]
        weights = np.exp((scores - scores.max()) / 4)
        return float((np.average(shifts, weights=weights) * 360 / _ANGLE_COUNT + 180) % 360 - 180)

    @classmethod
    def _fit_aligned(cls, grids: FloatArray, component_count: int) -> Self:
        with_mirrored = np.vstack([grids, np.roll(grids[..., ::-1], 1, axis=2)])
        features = with_mirrored[..., _ANGLE_INDICES[0]].reshape(len(with_mirrored), -1)
        eigenvalues, axes = (array[..., ::-1] for array in np.linalg.eigh(np.cov(features.T)))
        # The residuals are correlated, so their variance is inflated fourfold.
        variance = max(4 * eigenvalues[component_count:].mean(), 0.02)
        scales = np.sqrt(1 - variance / np.maximum(eigenvalues[:component_count], variance))
        return cls(
            mean=features.mean(axis=0).round(4).tolist(),
            axes=(axes[:, :component_count] * scales).T.round(4).tolist(),
            variance=round(variance, 4),
        )

    def _score_rotations(self, grid: FloatArray) -> FloatArray:
        """Return the log likelihood of each rotation, up to a constant."""
        mean, axes = self._mean_and_axes
        offsets = grid[:, _ANGLE_INDICES].transpose(1, 0, 2).reshape(_ANGLE_COUNT, -1) - mean
        explained = np.square(offsets @ axes.T).sum(axis=1)
        return (explained - np.square(offsets).sum(axis=1)) / (2 * self.variance)

    @cached_property
    def _mean_and_axes(self) -> tuple[FloatArray, FloatArray]:
        return np.array(self.mean), np.reshape(self.axes, (-1, len(self.mean)))


def rotate_and_crop(mask: UInt8Array, degrees: float, size: int) -> UInt8Array:
    """Rotate `mask` counterclockwise, and fit its bounding box into a square with a margin."""
    radians = np.radians(degrees)
    cos, sin = np.cos(radians), np.sin(radians)
    rotation = np.array([[cos, -sin], [sin, cos]])
    indices = np.flatnonzero(mask > 63)
    points = rotation.T @ (np.array(np.divmod(indices, len(mask))[::-1]) + 0.5)
    edge_offsets = mask.take(indices) / 255 - 0.5  # from a pixel's center to the shape's edge
    low, high = (points - edge_offsets).min(axis=1), (points + edge_offsets).max(axis=1)
    supersampled_size = size * -(-len(mask) // size)
    step = (high - low).max() / (1 - 2 * _MARGIN_FRACTION) / supersampled_size
    origin = rotation @ ((low + high - step * supersampled_size) / 2)
    matrix = np.column_stack([step * rotation, origin]).ravel().tolist()
    rotated = Image.fromarray(mask).transform(
        (supersampled_size,) * 2, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
    )
    return np.asarray(rotated.reduce(supersampled_size // size))


def _sample_polar_grid(mask: UInt8Array) -> FloatArray:
    """Return the blurred mask, shaped (radii, angles). Angles run clockwise from the top."""
    coverage = np.asarray(Image.fromarray(mask).reduce(4)) / 255
    center = (len(coverage) - 1) / 2
    squared_radii = np.square(np.indices(coverage.shape) - center).sum(axis=0)
    radii = _RADII[:, None] * np.sqrt((coverage * squared_radii).sum() / (coverage.sum() or 1))
    radians = np.radians(_ANGLES_DEGREES)
    coordinates = [center - radii * np.cos(radians), center + radii * np.sin(radians)]
    return ndimage.map_coordinates(ndimage.gaussian_filter(coverage, 0.7), coordinates, order=1)
