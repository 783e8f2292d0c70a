"""A block of 3 × 3 unpadded convolution, ReLU, 2 × 2 max pooling and dropout, and its gradients.

The results are Keras's, without the products that have a zero factor. ReLU and dropout zero most of
a block's input, and pooling a further three quarters of its gradient.

Maps are shaped (images, rows, columns, channels), with an even size. A layer is that of
`network_training.create_layer`, with kernel rows in the order (row, column, channel). Indices in
inner loops are unsigned, which spares Numba's check for a negative one.
"""

import numpy as np
from numba import njit
from numpy import uint64
from numpy.typing import NDArray

from paleoml.learn.candidates.network_training import Float32Array
from paleoml.learn.deep.sparse_product import add_sparse_product
from paleoml.utils.arrays import BoolArray

type Selections = NDArray[np.uint8]
"""For each output, the row-major index of its window's maximum, or `_INACTIVE` if it is 0."""
type _Rows = tuple[Float32Array, int, int]
"""The three rows of a patch or kernel: an array, the first row's flat index, and the stride."""

_INACTIVE = 4


@njit(cache=True, fastmath=True)
def apply_block(
    maps: Float32Array, layer: Float32Array, is_kept: BoolArray, scale: np.float32
) -> tuple[Float32Array, Selections]:
    """Dropout multiplies the output by `scale` where `is_kept`, which has the output's shape."""
    kernel, bias = layer[0, :-1].copy(), layer[0, -1]
    output, selections = np.empty(is_kept.shape, np.float32), np.empty(is_kept.shape, np.uint8)
    sums = np.empty((maps.shape[1] - 2, maps.shape[2] - 2, len(bias)), np.float32)
    for image in range(len(maps)):
        convolve_map(maps[image], kernel, sums)
        for y in range(output.shape[1]):
            for x in range(output.shape[2]):
                for k in range(len(bias)):
                    a, b = sums[2 * y, 2 * x, k], sums[2 * y, 2 * x + 1, k]
                    c, d = sums[2 * y + 1, 2 * x, k], sums[2 * y + 1, 2 * x + 1, k]
                    top = max(max(a, b), max(c, d))
                    factor = scale * np.float32(is_kept[image, y, x, k])
                    output[image, y, x, k] = value = max(top + bias[k], np.float32(0)) * factor
                    selection = 0 if a == top else 1 if b == top else 2 if c == top else 3
                    selections[image, y, x, k] = _INACTIVE if value == 0 else selection
    return output, selections


@njit(cache=True)
def convolve_map(values: Float32Array, kernel: Float32Array, output: Float32Array) -> None:
    """List each row's nonzero `values`, and add their terms to up to three rows of `output`."""
    size, _, channel_count = values.shape
    length, bounds = kernel.shape[1], np.zeros(size + 1, np.int64)
    starts = np.empty(size * channel_count, np.int64)
    factors = np.empty(size * channel_count, np.float32)
    output.ravel()[:] = 0
    for y in range(size):
        count = uint64(0)
        for x in range(size):
            for c in range(channel_count):
                starts[count] = (x * channel_count + c) * length
                factors[count] = value = values[uint64(y), uint64(x), uint64(c)]
                count += uint64(value != 0)
            bounds[x + 1] = count
        for row in range(max(0, y + 3 - size), min(3, y + 1)):
            for x in range(size - 2):
                if bounds[x] < bounds[x + 3]:
                    add_sparse_product(
                        (output, ((y - row) * (size - 2) + x) * length),
                        (kernel, (3 * row - x) * channel_count * length),
                        (starts, factors, bounds[x], bounds[x + 3]),
                        length,
                    )


@njit(cache=True)
def backpropagate_block(
    maps: Float32Array,
    layer: Float32Array,
    selections: Selections,
    deltas: Float32Array,
    scale: np.float32,
    has_hidden_input: bool,
) -> Float32Array:
    """Store the layer's gradients. Return the deltas of `maps`, or none for the first block."""
    _, size, _, channel_count = maps.shape
    kernel, filter_count = layer[0, :-1].T.copy(), deltas.shape[3]
    gradients = np.zeros_like(kernel)
    input_deltas = np.zeros_like(maps if has_hidden_input else maps[:0])
    length, stride = 3 * channel_count, size * channel_count
    position_offsets = np.array([0, channel_count, stride, stride + channel_count])
    # The terms of one image for each filter, then those of one window for each of its positions.
    capacity = max(deltas.shape[1] ** 2, filter_count) | 1  # odd, against cache set conflicts
    starts = np.empty((filter_count + 4, capacity), np.int64)
    factors, counts = np.empty(starts.shape, np.float32), np.zeros(len(starts), np.int64)
    active_filters, layer[1, -1] = np.empty(filter_count, uint64), 0

    def append_term(index: uint64, start: int, factor: np.float32) -> None:
        count = uint64(counts[index])
        starts[index, count], factors[index, count] = start, factor
        counts[index] += 1

    def add_terms(index: int, target: _Rows, source: _Rows) -> None:
        terms = starts, factors, index * capacity, index * capacity + counts[index]
        for row in range(3 if counts[index] else 0):
            target_row = target[0], target[1] + row * target[2]
            add_sparse_product(target_row, (source[0], source[1] + row * source[2]), terms, length)
        counts[index] = 0

    for image in range(len(maps)):
        for y, x in np.ndindex(deltas.shape[1:3]):
            corner = (image * size + 2 * y) * stride + 2 * x * channel_count
            window, active_count = (uint64(image), uint64(y), uint64(x)), uint64(0)
            for i in range(filter_count):
                active_filters[active_count] = i
                active_count += uint64(selections[*window, i] != _INACTIVE)
            for i in range(active_count):
                k = active_filters[i]
                position, delta = selections[*window, k], scale * deltas[*window, k]
                append_term(k, corner + position_offsets[position], delta)
                if has_hidden_input:
                    append_term(uint64(filter_count + position), np.int64(k) * 3 * length, delta)
            for i in range(4 if has_hidden_input else 0):
                target = input_deltas, corner + position_offsets[i], stride
                add_terms(filter_count + i, target, (kernel, 0, length))
        for i in range(filter_count):
            layer[1, -1, i] += factors[i, : counts[i]].sum()
            add_terms(i, (gradients, i * 3 * length, length), (maps, 0, stride))
    layer[1, :-1] = gradients.T
    return input_deltas
