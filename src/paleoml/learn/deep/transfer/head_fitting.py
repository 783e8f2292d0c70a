"""Fit a dense head with the arithmetic of Keras, in NumPy."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax

from paleoml.learn.deep.transfer.heads import Activation, HeadSettings, LearningCurves, run_epochs
from paleoml.learn.deep.transfer.optimizers import Optimizer
from paleoml.utils.arrays import FloatArray, IntArray

type Array = NDArray[Any]

_COLUMN_BLOCK_SIZE = 4096
"""Features to convert to single precision at a time, which bounds memory."""
_MAX_GRAM_COST = 32
"""Of the dual form's Gram matrix, in multiples of the primal form's forward passes for one head."""
_MIN_LOG_PROBABILITY = -30
"""A smaller one leads to subnormal gradients, which are slow."""


class FittedHead(NamedTuple):
    layers: list[tuple[Array, Array]]
    """The kernel and bias of the hidden layer, and of the output layer."""
    activation: Activation
    curves: LearningCurves

    def compute_logits(self, x: Array) -> Array:
        return self._run_forward(x)[0]

    def compute_input_gradients(self, x: Array) -> Array:
        """Return the gradient of each sample's largest logit, shaped as `x`."""
        (kernel, _), (output_kernel, _) = self.layers
        logits, slopes = self._run_forward(x)
        return ((output_kernel.T[logits.argmax(axis=1)] * slopes) @ kernel.T).reshape(x.shape)

    def _run_forward(self, x: Array) -> tuple[Array, Array]:
        (kernel, bias), (output_kernel, output_bias) = self.layers
        rows = x.reshape(len(x), -1).astype(np.float32)
        hidden, slopes = _apply_activation(rows @ kernel + bias, self.activation)
        return hidden @ output_kernel + output_bias, slopes


class HeadFitter:
    """Fits heads with the same initial weights to subsets of `views`: (images, views, ...)."""

    def __init__(self, head: HeadSettings, views: Array, seed: int) -> None:
        self._head, self._view_count, self._seed = head, views.shape[1], seed
        x = views.reshape(len(views) * self._view_count, -1)
        rng, he_limit = np.random.default_rng([seed, 1]), (6 / x.shape[1]) ** 0.5
        kernel = _sample_kernel(rng, (x.shape[1], head.units), he_limit)
        max_row_count = min(x.shape[1], _MAX_GRAM_COST * head.epochs * head.units / views.shape[1])
        is_dual = head.optimiser == "sgd" and len(x) < max_row_count
        self._form = (_DualForm if is_dual else _PrimalForm)(x, kernel)

    @np.errstate(all="ignore")  # a head that diverges has NaN weights
    def fit_head(
        self,
        labels: IntArray,
        train_indices: IntArray,
        class_count: int,
        sample_weights: FloatArray | None = None,
    ) -> FittedHead:
        """Epochs cycle through each image's views."""
        head, form, rng = self._head, self._form, np.random.default_rng([self._seed, 2])
        weights = np.ones(len(labels)) if sample_weights is None else sample_weights
        glorot_limit = (6 / (head.units + class_count)) ** 0.5
        output_kernel = _sample_kernel(rng, (head.units, class_count), glorot_limit)
        bias, output_bias = np.zeros(head.units, np.float32), np.zeros(class_count, np.float32)
        coefficients = form.create_coefficients()
        optimizer = Optimizer(head, [coefficients, bias, output_kernel, output_bias])

        def train_batch(indices: IntArray, epoch: int) -> dict[str, float]:
            rows = indices * self._view_count + (epoch + indices) % self._view_count
            sums = form.apply_kernel(rows, coefficients) + bias
            hidden, slopes = _apply_activation(sums, head.activation)
            masks = (rng.random(hidden.shape) >= head.dropout) / np.float32(1 - head.dropout)
            hidden *= masks
            log_probabilities = log_softmax(hidden @ output_kernel + output_bias, axis=1)
            is_label = labels[indices, None] == np.arange(class_count)
            loss_weights = (weights[indices] / len(indices)).astype(np.float32)
            errors = np.exp(np.maximum(log_probabilities, _MIN_LOG_PROBABILITY)) - is_label
            errors *= loss_weights[:, None]
            deltas = errors @ output_kernel.T * masks * slopes
            gradient = form.compute_gradient(rows, deltas)
            optimizer.apply_gradients(
                [gradient, deltas.sum(axis=0), hidden.T @ errors, errors.sum(axis=0)]
            )
            return {
                "loss": -log_probabilities[is_label] @ loss_weights,
                "accuracy": np.mean(log_probabilities.argmax(axis=1) == labels[indices]),
            }

        curves = run_epochs(head, train_batch, train_indices, self._seed)
        layers = [(form.build_kernel(coefficients), bias), (output_kernel, output_bias)]
        return FittedHead(layers, head.activation, curves)


class _PrimalForm:
    """The trained coefficients are the hidden layer's kernel itself."""

    def __init__(self, x: Array, initial_kernel: Array) -> None:
        self._x, self._initial_kernel = x, initial_kernel

    def create_coefficients(self) -> Array:
        return self._initial_kernel.copy()

    def apply_kernel(self, rows: IntArray, coefficients: Array) -> Array:
        return self._x[rows].astype(np.float32) @ coefficients

    def compute_gradient(self, rows: IntArray, deltas: Array) -> Array:
        return self._x[rows].astype(np.float32).T @ deltas

    def build_kernel(self, coefficients: Array) -> Array:
        return coefficients


class _DualForm:
    """The kernel is `initial_kernel + x.T @ coefficients`, since SGD adds only multiples of rows.

    A step then takes time in proportion to the row count, instead of the feature count.
    """

    def __init__(self, x: Array, initial_kernel: Array) -> None:
        self._x, self._initial_kernel = x, initial_kernel
        starts = range(0, x.shape[1], _COLUMN_BLOCK_SIZE)
        self._column_blocks = [slice(start, start + _COLUMN_BLOCK_SIZE) for start in starts]
        self._gram = np.zeros((len(x), len(x)), np.float32)
        self._initial_sums = np.zeros((len(x), initial_kernel.shape[1]), np.float32)
        for columns in self._column_blocks:
            block = x[:, columns].astype(np.float32)
            self._gram += block @ block.T
            self._initial_sums += block @ initial_kernel[columns]

    def create_coefficients(self) -> Array:
        return np.zeros_like(self._initial_sums)

    def apply_kernel(self, rows: IntArray, coefficients: Array) -> Array:
        return self._initial_sums[rows] + self._gram[rows] @ coefficients

    def compute_gradient(self, rows: IntArray, deltas: Array) -> Array:
        gradient = np.zeros_like(self._initial_sums)
        np.add.at(gradient, rows, deltas)
        return gradient

    def build_kernel(self, coefficients: Array) -> Array:
        blocks = (self._x[:, columns].astype(np.float32) for columns in self._column_blocks)
        return self._initial_kernel + np.vstack([block.T @ coefficients for block in blocks])


def _sample_kernel(rng: np.random.Generator, shape: tuple[int, int], limit: float) -> Array:
    return (rng.random(shape, np.float32) - 0.5) * (2 * limit)


def _apply_activation(sums: Array, activation: Activation) -> tuple[Array, Array]:
    """Return the activation's values and derivatives."""
    if activation == "relu":
        return np.maximum(sums, 0), sums > 0
    gates = expit(sums)
    return sums * gates, gates * (1 + sums * (1 - gates))
