"""Detect a specimen that was digitized twice."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import PureWindowsPath

import numpy as np

from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.batching import split_into_batches

_NEIGHBOR_COUNT = 8
_MAX_DISTANCE_RATIO = 0.5
"""Of a pair's distance to the distance at which each has `_NEIGHBOR_COUNT` neighbors."""
_MAX_RECORD_COUNT_PER_IMAGE = 6
"""More records on one image are taken to be different specimens."""


def find_duplicate_pairs(features: FloatArray, image_names: Sequence[str]) -> IntArray:
    """Pair samples that are much closer than their neighbors, or that share an image."""
    return np.array(
        [*_find_close_pairs(features), *_find_image_pairs(features, image_names)], np.int64
    ).reshape(-1, 2)


def _find_close_pairs(features: FloatArray) -> list[tuple[int, int]]:
    centered = features - features.mean(axis=0)
    squares = (centered**2).sum(axis=1)
    rank = min(_NEIGHBOR_COUNT, len(features) // 4)
    batches = []
    for rows in split_into_batches(np.arange(len(features)), len(features)):
        matrix = squares[rows, None] + squares - 2 * centered[rows] @ centered.T
        nearest = np.argpartition(matrix, rank, axis=1)[:, : rank + 1].copy()  # frees the rest
        batches.append((nearest, np.sqrt(np.take_along_axis(matrix, nearest, 1).clip(0))))
    indices, distances = map(np.concatenate, zip(*batches, strict=True))
    # The median caps the radius within a small, isolated class, whose members are no duplicates.
    radii = np.minimum(distances[:, -1], np.median(distances[:, -1]))
    limits = _MAX_DISTANCE_RATIO * np.minimum(radii[:, None], radii[indices])
    rows, columns = np.nonzero(distances <= limits)
    _, first_indices, inverse = np.unique(features, axis=0, return_index=True, return_inverse=True)
    return [*zip(rows, indices[rows, columns], strict=True), *enumerate(first_indices[inverse])]


def _find_image_pairs(features: FloatArray, image_names: Sequence[str]) -> list[tuple[int, int]]:
    """A name such as `1.jpg` recurs in unrelated files, so the shapes must also be alike."""
    indices_by_image = defaultdict(list)
    for index, name in enumerate(image_names):
        indices_by_image[PureWindowsPath(name).name.casefold()].append(index)
    pairs = np.array(
        [
            pair
            for name, indices in indices_by_image.items()
            if name and len(indices) <= _MAX_RECORD_COUNT_PER_IMAGE
            for pair in combinations(indices, 2)
        ],
        np.int64,
    ).reshape(-1, 2)
    squared_distances = np.square(features[pairs[:, 0]] - features[pairs[:, 1]]).sum(axis=1)
    # Two independent samples are, on average, twice the total variance apart.
    are_alike = len(pairs) and np.median(squared_distances) < features.var(axis=0).sum()
    return list(zip(pairs[:, 0], pairs[:, 1], strict=True)) if are_alike else []
