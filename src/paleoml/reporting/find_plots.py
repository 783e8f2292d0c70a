"""The geometry of the finds report's morphospace plots, which its template draws as SVG."""

from dataclasses import dataclass

import numpy as np

from paleoml.data.samples import SampleBatch
from paleoml.inference.bundle import Bundle
from paleoml.inference.examples import TrainingExamples
from paleoml.reporting.morphospace import Projection, fit_morphospace
from paleoml.utils.arrays import FloatArray, IntArray

PLOT_SIZE = 1000
_MAX_TRAINING_POINT_COUNT = 2_000
_MARGIN = 0.05
_MAX_EXTENSION = 0.5
"""The axes extend to include a find up to this fraction of the training range beyond it."""


@dataclass(frozen=True)
class MorphospacePlot:
    """Coordinates are integers in [0, PLOT_SIZE], with y pointing down."""

    projection: Projection
    points_by_class: dict[str, list[list[int]]]
    find_points: list[list[int]]
    is_clipped: list[bool]
    """Whether each find lies outside the axes, and so is drawn at their edge."""


def build_morphospace_plots(
    bundle: Bundle, examples: TrainingExamples, samples: SampleBatch
) -> list[MorphospacePlot]:
    """Return the PCA and the LDA plot. Both are fitted to the training samples only."""
    rows = _subsample_rows(examples.labels)
    labels, features = examples.labels[rows], examples.shapes[rows] / bundle.similarity_scale
    queries = bundle.modality.extract_features_for(samples, "similarity") / bundle.similarity_scale
    morphospace = fit_morphospace(features, labels)
    plots = []
    for projection in (morphospace.pca, morphospace.lda):
        points, finds = np.split(
            _normalize_points(
                morphospace.project_features(np.vstack([features, queries]), projection), len(rows)
            ),
            [len(rows)],
        )
        points_by_class = {
            name: _convert_to_pixels(points[labels == label])
            for label, name in enumerate(bundle.card.classes)
        }
        is_clipped = ((finds < 0) | (finds > 1)).any(axis=1).tolist()
        plots.append(
            MorphospacePlot(projection, points_by_class, _convert_to_pixels(finds), is_clipped)
        )
    return plots


def _subsample_rows(labels: IntArray) -> IntArray:
    """Return row indices, taken from each class in turn, so that small classes stay whole."""
    rows = np.random.default_rng(0).permutation(len(labels))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    return np.sort(rows[np.argsort(ranks, kind="stable")[:_MAX_TRAINING_POINT_COUNT]])


def _normalize_points(points: FloatArray, training_count: int) -> FloatArray:
    """Scale each axis so that the first `training_count` points, and nearby ones, are in [0, 1]."""
    low, high = points[:training_count].min(axis=0), points[:training_count].max(axis=0)
    span = np.where(high > low, high - low, 1)
    bounded = points.clip(low - _MAX_EXTENSION * span, high + _MAX_EXTENSION * span)
    low, high = bounded.min(axis=0) - _MARGIN * span, bounded.max(axis=0) + _MARGIN * span
    return (points - low) / (high - low)


def _convert_to_pixels(points: FloatArray) -> list[list[int]]:
    flipped = np.abs([0, 1] - points.clip(0, 1))
    return np.rint(PLOT_SIZE * flipped).astype(int).tolist()
