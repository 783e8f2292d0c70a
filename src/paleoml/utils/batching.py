"""Split rows into batches, to bound memory use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_BATCH_ELEMENT_COUNT = 4_000_000


def split_into_batches(rows: NDArray[Any], elements_per_row: int) -> list[NDArray[Any]]:
    """Split `rows` along axis 0. Batches are non-empty unless `rows` is empty."""
    return np.array_split(
        rows, max(min(len(rows) * elements_per_row // _MAX_BATCH_ELEMENT_COUNT + 1, len(rows)), 1)
    )
