"""The consensus of the training shapes, and their variation around it."""

from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from pydantic import BaseModel

from paleoml.modalities.landmarks import procrustes
from paleoml.modalities.landmarks.semilandmarks import Slider, slide_semilandmarks
from paleoml.modalities.landmarks.splines import compute_bending_energy
from paleoml.utils.arrays import FloatArray

_MAX_COMPONENT_COUNT = 16
_MAX_COMPONENT_SAMPLE_COUNT = 500
_ITERATION_COUNT = 3
_MIN_STD = 1e-5
_MAX_IGNORED_INCOMPLETE_FRACTION = 0.02


class ShapeModel(BaseModel, frozen=True):
    """Probabilistic PCA of Procrustes coordinates. Every fit ignores labels and record order."""

    consensus: list[list[float]]
    sliders: list[Slider] = []
    loadings: list[list[float]] = []
    """The principal components of the unslid shapes, each scaled by its standard deviation."""
    residual_std: float = 1
    spreads: list[float] = []
    """Each landmark's median distance from the consensus."""
    draws_estimates: bool = False
    """Whether estimates are drawn from their distribution, instead of being its mean.

    Means vary less than measurements, so a model could learn which samples were incomplete.
    """

    @classmethod
    def fit(
        cls, points: FloatArray, sliders: list[Slider], initial: FloatArray | None = None
    ) -> Self:
        """`points` may hold NaN. `initial` is the first reference, by default one of `points`."""
        points = points[np.argsort(_compute_signatures(points), kind="stable")]
        is_incomplete = np.isnan(points).any(axis=(1, 2))
        reference = _build_initial_reference(points) if initial is None else initial
        filled = np.where(
            np.isnan(points), procrustes.align_observed_points(reference, points), points
        )
        draws_estimates = bool(is_incomplete.mean() > _MAX_IGNORED_INCOMPLETE_FRACTION)
        for _ in range(_ITERATION_COUNT if is_incomplete.any() else 1):
            reference = procrustes.fit_consensus(filled, reference)
            if procrustes.detect_reflections(filled, reference).mean() > 0.5:
                reference = reference * np.append(-1, np.ones(points.shape[2] - 1))
            reference = procrustes.orient_consensus(reference)
            residuals = procrustes.align_points(filled, reference) - reference
            loadings, residual_std = _fit_components(residuals)
            spreads = np.median(np.linalg.norm(residuals, axis=2), axis=0)
            model = cls(
                consensus=reference.tolist(),
                sliders=sliders,
                loadings=loadings.round(9).tolist(),
                residual_std=residual_std,
                spreads=np.maximum(spreads, _MIN_STD).tolist(),
                draws_estimates=draws_estimates,
            )
            filled = model.estimate_missing_points(points)
        return model

    @cached_property
    def reference(self) -> FloatArray:
        return np.array(self.consensus)

    def superimpose_points(self, points: FloatArray) -> FloatArray:
        """Return the shapes: complete, slid, and aligned at unit centroid size."""
        shapes = procrustes.align_points(self.estimate_missing_points(points), self.reference)
        if self.sliders:
            sliders = np.array(self.sliders)
            shapes = slide_semilandmarks(shapes, self.reference, self._bending_energy, sliders)
            shapes = procrustes.align_points(shapes, self.reference)
        return shapes

    def estimate_missing_points(self, points: FloatArray) -> FloatArray:
        """Return `points` with each NaN estimated, in their own pose and units."""
        complete = points.copy()
        for index in np.flatnonzero(np.isnan(points).any(axis=(1, 2))):
            estimate = procrustes.align_observed_points(
                self._regress_missing_points(points[index]), points[index]
            )
            complete[index] = np.where(np.isnan(points[index]), estimate, points[index])
        return complete

    def _regress_missing_points(self, points: FloatArray) -> FloatArray:
        """Return one sample in the frame of the consensus, completed from its observed points."""
        residuals = (
            procrustes.align_observed_points(points, self.reference) - self.reference
        ).ravel()
        is_observed, basis = ~np.isnan(residuals), self._basis
        noise = np.zeros_like(residuals)
        if self.draws_estimates:
            # Matheron's rule: a draw from the prior, corrected to match the observed values.
            draws = _draw_normals(points, len(self.loadings) + len(noise))
            noise = draws[len(noise) :] @ basis[: len(self.loadings)]
            noise += self.residual_std * draws[: len(noise)]
        observed_basis = basis[:, is_observed]
        gram = observed_basis @ observed_basis.T + self.residual_std**2 * np.eye(len(basis))
        weights = np.linalg.solve(gram, observed_basis @ (residuals - noise)[is_observed])
        residuals = np.where(is_observed, residuals, weights @ basis + noise)
        return self.reference + residuals.reshape(points.shape)

    @cached_property
    def _basis(self) -> FloatArray:
        """The loadings, then translation, scale and rotation, which a partial fit gets wrong."""
        reference = self.reference
        axes = np.eye(reference.shape[1])
        motions = [
            *(np.broadcast_to(axis, reference.shape) for axis in axes),
            reference,
            *(reference @ (np.outer(a, b) - np.outer(b, a)) for a, b in combinations(axes, 2)),
        ]
        return np.array([*self.loadings, *(motion.ravel() for motion in motions)])

    @cached_property
    def _bending_energy(self) -> FloatArray:
        return compute_bending_energy(self.reference)


def _build_initial_reference(points: FloatArray) -> FloatArray:
    """Start from a typical, most complete sample, and add the points that it lacks from others."""
    missing_counts = np.isnan(points).sum(axis=(1, 2))
    candidates = points[missing_counts == missing_counts.min()]
    reference = candidates[len(candidates) // 2]
    for _ in range(_ITERATION_COUNT):
        aligned = np.ma.masked_invalid(procrustes.align_observed_points(points, reference))
        reference = aligned.mean(axis=0).filled(np.nan)
    return procrustes.normalize_points(reference)


def _fit_components(residuals: FloatArray) -> tuple[FloatArray, float]:
    """Return the loadings, and the standard deviation that they leave in each coordinate."""
    _, point_count, dimension = residuals.shape
    degrees_of_freedom = point_count * dimension - dimension * (dimension + 1) // 2 - 1
    rows = residuals.reshape(len(residuals), -1)[
        :: len(residuals) // _MAX_COMPONENT_SAMPLE_COUNT + 1
    ]
    count = min(_MAX_COMPONENT_COUNT, len(rows) // 4, 2 * degrees_of_freedom // 3)
    eigenvalues, eigenvectors = np.linalg.eigh(rows @ rows.T / len(rows))
    eigenvalues = np.maximum(eigenvalues[::-1], 1e-30)
    variance = max(eigenvalues[count:].sum() / (degrees_of_freedom - count), _MIN_STD**2)
    shrinkage = np.sqrt(np.maximum(1 - variance / eigenvalues[:count], 0) / len(rows))
    loadings = (eigenvectors[:, ::-1][:, :count] * shrinkage).T @ rows
    loadings *= np.copysign(1, loadings @ np.sqrt(np.arange(rows.shape[1])))[:, None]
    return loadings, float(np.sqrt(variance))


def _compute_signatures(points: FloatArray) -> FloatArray:
    """Return a number per sample that depends on its shape, and not on its pose, size or side."""
    squares = np.square(points - np.nanmean(points, axis=-2, keepdims=True)).sum(axis=-1)
    weights = np.linspace(0, 1, points.shape[-2])
    return np.nansum(squares * weights, axis=-1) / np.nansum(squares, axis=-1)


def _draw_normals(points: FloatArray, count: int) -> FloatArray:
    """Return nearly independent, nearly normal values that are a continuous function of shape.

    A generator seeded with a hash would give other values for a rotated copy of `points`.
    """
    frequencies = np.random.RandomState(0).uniform(500, 20_000, (count, 3))  # a frozen stream
    return np.sqrt(2 / 3) * np.sin(frequencies * _compute_signatures(points)).sum(axis=1)
