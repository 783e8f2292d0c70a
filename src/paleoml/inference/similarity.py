"""Nearest-neighbor search, by similarity features (`shape`) or by probabilities (`posterior`)."""

from typing import Literal, NamedTuple

import numpy as np

from paleoml.data.samples import SampleBatch
from paleoml.inference.bundle import Bundle
from paleoml.inference.examples import TrainingExamples
from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.batching import split_into_batches

SimilarityBasis = Literal["shape", "posterior"]


class NearestNeighbors(NamedTuple):
    """Both arrays are shaped (samples, neighbors), nearest first."""

    indices: IntArray
    distances: FloatArray
    """The RMS difference over the features that both rows have; infinite if there is none."""


def find_nearest_neighbors(
    bundle: Bundle,
    samples: SampleBatch,
    references: TrainingExamples | SampleBatch,
    neighbor_count: int,
    basis: SimilarityBasis = "shape",
) -> NearestNeighbors:
    """Return the `neighbor_count` nearest of `references` to each sample."""
    queries = _compute_coordinates(bundle, samples, basis)
    return _search_neighbors(
        queries, _compute_coordinates(bundle, references, basis), neighbor_count
    )


def _compute_coordinates(
    bundle: Bundle, samples: TrainingExamples | SampleBatch, basis: SimilarityBasis
) -> FloatArray:
    if isinstance(samples, TrainingExamples):
        values = samples.shapes if basis == "shape" else samples.posteriors
    elif basis == "shape":
        values = bundle.modality.extract_features_for(samples, "similarity")
    else:
        values = bundle.predict_proba(samples)
    # Probabilities are scaled so that two different one-hot vectors are 1 apart.
    return values / (bundle.similarity_scale if basis == "shape" else np.sqrt(2 / values.shape[1]))


def _search_neighbors(queries: FloatArray, references: FloatArray, count: int) -> NearestNeighbors:
    """Unlike `compute_squared_distances`, this skips the features that either row lacks."""
    reference_mask = (~np.isnan(references)).T.astype(float)
    reference_values = np.nan_to_num(references).T.astype(float)
    indices, distances = [], []
    for batch in split_into_batches(queries, len(references)):
        mask, values = (~np.isnan(batch)).astype(float), np.nan_to_num(batch)
        squared_distances = (
            values**2 @ reference_mask - 2 * values @ reference_values + mask @ reference_values**2
        )
        shared_counts = mask @ reference_mask
        mean_squares = np.maximum(squared_distances, 0) / np.maximum(shared_counts, 1)
        mean_squares[shared_counts == 0] = np.inf
        indices.append(_argsort_smallest(mean_squares.round(12), min(count, len(references))))
        distances.append(np.sqrt(np.take_along_axis(mean_squares, indices[-1], axis=1)))
    return NearestNeighbors(np.vstack(indices), np.vstack(distances))


def _argsort_smallest(values: FloatArray, count: int) -> IntArray:
    """Return the first `count` columns of a stable argsort, without sorting whole rows."""
    rows, columns = np.nonzero(values <= np.partition(values, count - 1)[:, count - 1, None])
    sorted_columns = columns[np.lexsort((values[rows, columns], rows))]
    return sorted_columns[np.searchsorted(rows, np.arange(len(values)))[:, None] + np.arange(count)]
