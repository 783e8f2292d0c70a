"""Connected regions of equal values, compiled by Numba.

A scan needs about 50 of these on one graph, and SciPy would build a sparse matrix for each.
"""

import numpy as np
from numba import njit

from paleoml.utils.arrays import FloatArray, IntArray


def label_regions(values: FloatArray, adjacent_pairs: IntArray) -> IntArray:
    """Return each node's region, as its lowest node index. A NaN is a region of its own."""
    parents = np.arange(len(values))
    _merge_equal_pairs(parents, values, adjacent_pairs)
    return parents


@njit(cache=True)
def _merge_equal_pairs(parents: IntArray, values: FloatArray, pairs: IntArray) -> None:
    """Rem's algorithm: no parent has a higher index than its child."""
    for row in range(len(pairs)):
        a, b = pairs[row, 0], pairs[row, 1]
        if values[a] == values[b]:
            while parents[a] != parents[b]:
                if parents[a] < parents[b]:
                    a, b = b, a
                previous_parent, parents[a] = parents[a], parents[b]
                a = previous_parent
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]
