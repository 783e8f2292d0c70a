"""Novelty as distance from the class means, for outliers that a few summary measures miss."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from paleoml.utils.arrays import BoolArray, FloatArray, IntArray
from paleoml.utils.neighbors import compute_squared_distances

_RADIUS_MARGIN = 1.25


@dataclass(frozen=True)
class CentroidNoveltyDetector:
    """The field names are the keys of `reach.npz`."""

    means: FloatArray
    """(classes, features)"""
    radius: FloatArray
    """A scalar: the largest distance of a familiar sample from the nearest mean."""

    @classmethod
    def fit(cls, features: FloatArray, labels: IntArray, groups: IntArray) -> Self:
        """Set the radius from the largest distance to a leave-one-group-out class mean."""
        class_sums = np.eye(labels.max() + 1)[labels].T @ features
        class_sizes, distances = np.bincount(labels), []
        group_class_keys = groups * len(class_sizes) + labels
        order = np.argsort(group_class_keys, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(group_class_keys[order])) + 1):
            held_out, label = features[rows], labels[rows[0]]
            if remaining_count := class_sizes[label] - len(rows):
                mean = (class_sums[label] - held_out.sum(axis=0)) / remaining_count
                distances.append(np.linalg.norm(held_out - mean, axis=1).max())
        radius = _RADIUS_MARGIN * max(distances, default=np.inf)
        return cls(class_sums / class_sizes[:, None], np.array(radius))

    def detect_outliers(self, features: FloatArray) -> BoolArray:
        return compute_squared_distances(features, self.means).min(axis=1) > self.radius**2
