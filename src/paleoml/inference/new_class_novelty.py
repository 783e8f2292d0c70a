"""Novelty as the evidence for a class that the model never saw.

This is the relative Mahalanobis distance (Ren et al. 2021) as a likelihood ratio. It finds a
sample that lies between the known classes, and ignores directions in which they do not differ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paleoml.utils.arrays import FloatArray
from paleoml.utils.neighbors import compute_squared_distances


@dataclass(frozen=True)
class NewClassDetector:
    """The field names are the keys of `new-class.npz`."""

    projection: FloatArray
    """(features, axes) Maps to the span of the class means, with unit within-class variance."""
    means: FloatArray
    """(classes, axes)"""

    def compute_novelty_scores(self, features: FloatArray) -> FloatArray:
        """Return the log likelihood ratio of a new class to the nearest known class.

        A new class's mean is normally distributed like the known classes' means.
        """
        center, means, precision, log_determinant = self._new_class_distribution
        points = features @ self.projection - center
        known_distances = compute_squared_distances(points, means).min(axis=1)
        return (known_distances - np.vecdot(points @ precision, points) - log_determinant) / 2

    @cached_property
    def _new_class_distribution(self) -> tuple[FloatArray, FloatArray, FloatArray, float]:
        """Its mean, the class means relative to that, its precision and its log determinant."""
        center = self.means.mean(axis=0)
        means = self.means - center
        covariance = np.eye(len(center)) + means.T @ means / len(means)
        return center, means, np.linalg.inv(covariance), np.linalg.slogdet(covariance)[1]
