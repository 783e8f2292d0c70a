"""Nearest and farthest points in three dimensions, compiled by Numba."""

import numpy as np
from numba import njit

from paleoml.utils.arrays import FloatArray, IntArray


class PointIndex:
    """Finds exact nearest neighbors by scanning outward along x (Friedman et al. 1975).

    For a few thousand points on a surface whose major axis is x, a k-d tree takes twice as long.
    """

    def __init__(self, points: FloatArray) -> None:
        self.points, self._order = points, np.argsort(points[:, 0])
        self._sorted_points = points.take(self._order, axis=0)

    def find_nearest(self, queries: FloatArray) -> tuple[FloatArray, IntArray]:
        """Return squared distances and indices into `points`. `queries` is shaped (..., 3)."""
        flat_queries = np.ascontiguousarray(queries).reshape(-1, 3)
        squared_distances, indices = np.empty(len(flat_queries)), np.empty(len(flat_queries), int)
        _scan_outward(self._sorted_points, flat_queries, squared_distances, indices)
        shape = queries.shape[:-1]
        return squared_distances.reshape(shape), self._order[indices].reshape(shape)


def sample_farthest_points(points: FloatArray, count: int) -> FloatArray:
    """Start at the highest point. Every prefix of the result is evenly spaced too."""
    coordinates, squared_distances = points.T.copy(), np.full(len(points), np.inf)
    indices = [points[:, 2].argmax()]
    while len(indices) < count:
        _reduce_distances(coordinates, indices[-1], squared_distances)
        indices.append(squared_distances.argmax())
    return points[indices]


@njit(cache=True)
def _scan_outward(
    points: FloatArray, queries: FloatArray, squared_distances: FloatArray, indices: IntArray
) -> None:
    """Fill `squared_distances` and `indices`. `points` are sorted by x."""
    for row in range(len(queries)):
        x, y, z = queries[row, 0], queries[row, 1], queries[row, 2]
        start, size = 0, len(points)
        while size > 1:  # a binary search without branches
            start += size // 2 * (points[start + size // 2, 0] < x)
            size -= size // 2
        minimum, nearest = np.inf, 0
        for index, step in ((start + 1, 1), (start, -1)):
            while 0 <= index < len(points):
                distance = (points[index, 0] - x) ** 2
                if distance >= minimum:
                    break
                distance += (points[index, 1] - y) ** 2 + (points[index, 2] - z) ** 2
                if distance < minimum:
                    minimum, nearest = distance, index
                index += step
        squared_distances[row], indices[row] = minimum, nearest


@njit(cache=True)
def _reduce_distances(coordinates: FloatArray, index: int, squared_distances: FloatArray) -> None:
    """Lower `squared_distances` to those from point `index`. `coordinates` is (3, points)."""
    x, y, z = coordinates[0, index], coordinates[1, index], coordinates[2, index]
    for i in range(len(squared_distances)):
        dx, dy, dz = coordinates[0, i] - x, coordinates[1, i] - y, coordinates[2, i] - z
        squared_distances[i] = min(squared_distances[i], dx * dx + dy * dy + dz * dz)
