"""The training loop of `Network`: the arithmetic of Keras's `fit`, compiled by Numba.

A step of so small a network takes microseconds, less than the overhead of a Python call, and
importing TensorFlow takes longer than all the fits of a search.
"""

from itertools import pairwise
from math import ceil

import numpy as np
from numba import njit
from numpy.typing import NDArray

from paleoml.utils.arrays import FloatArray, IntArray

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7  # Keras's defaults for Adam
_MIN_GRADIENT = 1e-15
"""The smallest gradient: a smaller one leads to subnormal moments, whose arithmetic is slow."""

type Float32Array = NDArray[np.float32]


def train_layers(
    x: FloatArray,
    labels: IntArray,
    weights: FloatArray,
    *,
    hidden_layer_sizes: list[int],
    learning_rates: FloatArray,
    batch_size: int,
    l2_regularization: float,
    rng: np.random.Generator,
) -> list[tuple[FloatArray, FloatArray]]:
    """Return each layer's kernel and bias after one Adam step for each of `learning_rates`."""
    sizes = [x.shape[1], *hidden_layer_sizes, int(labels.max()) + 1]
    layers = [create_layer(fan_in, fan_out, rng) for fan_in, fan_out in pairwise(sizes)]
    epoch_count = ceil(len(learning_rates) / ceil(len(x) / batch_size))
    _run_steps(
        tuple(layers),
        np.ascontiguousarray(x, np.float32),
        labels,
        weights,
        rng.permuted(np.tile(np.arange(len(x)), (epoch_count, 1)), axis=1),
        batch_size,
        correct_adam_bias(learning_rates),
        float(l2_regularization),
    )
    return list(map(get_parameters, layers))


def create_layer(
    input_count: int, output_count: int, rng: np.random.Generator, kernel_area: int = 1
) -> Float32Array:
    """Return a layer's parameters, their gradients, and Adam's two moments, stacked.

    The last row of each is for the bias. The kernel has Glorot's uniform initialization.
    """
    layer = np.zeros((4, kernel_area * input_count + 1, output_count), np.float32)
    limit = (6 / (kernel_area * (input_count + output_count))) ** 0.5
    layer[0, :-1] = rng.uniform(-1, 1, layer[0, :-1].shape) * limit
    return layer


def get_parameters(layer: Float32Array) -> tuple[FloatArray, FloatArray]:
    return layer[0, :-1].astype(float), layer[0, -1].astype(float)


def correct_adam_bias(learning_rates: FloatArray) -> FloatArray:
    """Return each step's `learning_rate` for `update_layer`, whose moments start at zero."""
    steps = np.arange(1, len(learning_rates) + 1)
    return learning_rates * np.sqrt(1 - _BETA_2**steps) / (1 - _BETA_1**steps)


@njit(cache=True)
def _run_steps(
    layers: tuple[Float32Array, ...],
    x: Float32Array,
    labels: IntArray,
    weights: FloatArray,
    epoch_orders: IntArray,
    batch_size: int,
    learning_rates: FloatArray,
    l2_regularization: float,
) -> None:
    batch_count = -(-len(x) // batch_size)
    for step in range(len(learning_rates)):
        start = step % batch_count * batch_size
        rows = epoch_orders[step // batch_count, start : start + batch_size]
        activations = [_gather_rows(x, rows)]
        for index, layer in enumerate(layers):
            floor = 0.0 if index < len(layers) - 1 else -1e30
            activations.append(_apply_layer(activations[-1], layer[0], np.float32(floor)))
        deltas = _compute_logit_gradients(activations[-1], labels, weights, rows)
        for index in range(len(layers) - 1, -1, -1):
            deltas = backpropagate_deltas(layers[index], activations[index], deltas, index > 0)
            update_layer(layers[index], learning_rates[step], l2_regularization)


@njit(cache=True)
def _gather_rows(x: Float32Array, rows: IntArray) -> Float32Array:
    batch = np.empty((len(rows), x.shape[1]), np.float32)
    for i, row in enumerate(rows):
        for j in range(x.shape[1]):
            batch[i, j] = x[row, j]
    return batch


@njit(cache=True, fastmath=True)
def _apply_layer(x: Float32Array, parameters: Float32Array, floor: np.float32) -> Float32Array:
    output = np.dot(x, parameters[:-1])
    for i in range(len(output)):
        for j in range(output.shape[1]):
            output[i, j] = max(output[i, j] + parameters[-1, j], floor)
    return output


@njit(cache=True, fastmath=True, error_model="numpy")
def _compute_logit_gradients(
    logits: Float32Array, labels: IntArray, weights: FloatArray, rows: IntArray
) -> Float32Array:
    """Overwrite `logits` with the gradient of the batch's mean weighted cross-entropy."""
    f32, class_count, values = np.float32, logits.shape[1], logits.ravel()
    for i in range(len(logits)):
        largest = logits[i, 0]
        for j in range(class_count):
            largest = max(largest, logits[i, j])
        for j in range(class_count):
            logits[i, j] -= largest
    for i in range(len(values)):
        values[i] = _compute_exponential(max(values[i], f32(-30)))
    for i, row in enumerate(rows):
        total = f32(0)
        for j in range(class_count):
            total += logits[i, j]
        logits[i, labels[row]] -= total
        factor = f32(weights[row] / (len(rows) * total))
        for j in range(class_count):
            logits[i, j] *= factor
    return logits


@njit(cache=True, fastmath={"contract"})
def _compute_exponential(x: np.float32) -> np.float32:
    """exp(x / 32) by its Taylor series, to the power of 32. Unlike `np.exp`, Numba vectorizes it.

    For x in [-30, 0], the absolute error is under 2e-6, and the relative error under 2e-4.
    """
    value = np.float32(1)
    for degree in range(8, 0, -1):
        value = np.float32(1) + x * np.float32(1 / (32 * degree)) * value
    for _ in range(5):
        value *= value
    return value


@njit(cache=True, fastmath=True)
def backpropagate_deltas(
    layer: Float32Array, inputs: Float32Array, deltas: Float32Array, has_hidden_input: bool
) -> Float32Array:
    """Store the layer's gradients. Return the deltas of the ReLU layer before it, if any."""
    np.dot(inputs.T, deltas, layer[1, :-1])
    np.dot(np.ones(len(deltas), np.float32), deltas, layer[1, -1])
    if has_hidden_input:
        deltas = np.dot(deltas, layer[0, :-1].T)
        for i in range(len(deltas)):
            for j in range(deltas.shape[1]):
                deltas[i, j] = deltas[i, j] if inputs[i, j] > 0 else np.float32(0)
    return deltas


@njit(cache=True, fastmath=True, error_model="numpy")
def update_layer(layer: Float32Array, learning_rate: float, l2_regularization: float) -> None:
    f32 = np.float32
    values, gradients = layer[0].ravel(), layer[1].ravel()
    momenta, velocities = layer[2].ravel(), layer[3].ravel()
    for i in range(len(values) - layer.shape[2]):
        gradients[i] += f32(l2_regularization) * values[i]
    for i in range(len(values)):
        gradient = gradients[i] if abs(gradients[i]) > f32(_MIN_GRADIENT) else f32(_MIN_GRADIENT)
        momenta[i] += f32(1 - _BETA_1) * (gradient - momenta[i])
        velocities[i] += f32(1 - _BETA_2) * (gradient * gradient - velocities[i])
        values[i] -= f32(learning_rate) * momenta[i] / (np.sqrt(velocities[i]) + f32(_EPSILON))
