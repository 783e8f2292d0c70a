"""Keras's SGD with momentum, Adam and Adagrad, in NumPy."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paleoml.learn.deep.transfer.heads import HeadSettings, slice_batches

type StepFunction = Callable[[NDArray[Any]], NDArray[Any]]
"""Takes a gradient, and returns what to subtract from the parameters."""

MOMENTUM = 0.9
_BETA_1, _BETA_2, _EPSILON, _INITIAL_ACCUMULATOR = 0.9, 0.999, 1e-7, 0.1
_GRADIENT_OFFSET = 1e-15
"""Without it, the moments of a zero gradient decay to subnormal numbers, which are slow."""
_BLOCK_SIZE = 2**15
"""Parameters to update at a time, so that intermediate arrays stay in the CPU cache."""


class Optimizer:
    """Updates `parameters`, which must be contiguous, in place."""

    def __init__(self, head: HeadSettings, parameters: Sequence[NDArray[Any]]) -> None:
        factories = {"sgd": _create_sgd, "adam": _create_adam, "adagrad": _create_adagrad}
        self._blocks = _split_into_blocks(parameters)
        self._step_functions = [factories[head.optimiser](b, head.rate) for b in self._blocks]

    def apply_gradients(self, gradients: Sequence[NDArray[Any]]) -> None:
        triples = zip(
            self._blocks, self._step_functions, _split_into_blocks(gradients), strict=True
        )
        for block, compute_step, gradient in triples:
            block -= compute_step(gradient + _GRADIENT_OFFSET)


def _split_into_blocks(arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    return [block for array in arrays for block in slice_batches(array.ravel(), _BLOCK_SIZE)]


def _create_sgd(parameters: NDArray[Any], learning_rate: float) -> StepFunction:
    velocity = np.zeros_like(parameters)

    def compute_step(gradient: NDArray[Any]) -> NDArray[Any]:
        return np.add(MOMENTUM * velocity, learning_rate * gradient, out=velocity)

    return compute_step


def _create_adam(parameters: NDArray[Any], learning_rate: float) -> StepFunction:
    first_moment, second_moment = np.zeros((2, *parameters.shape), parameters.dtype)
    steps = count(1)

    def compute_step(gradient: NDArray[Any]) -> NDArray[Any]:
        first_moment[...] += (gradient - first_moment) * (1 - _BETA_1)
        second_moment[...] += (np.square(gradient) - second_moment) * (1 - _BETA_2)
        step = next(steps)
        rate = learning_rate * (1 - _BETA_2**step) ** 0.5 / (1 - _BETA_1**step)
        return first_moment / (np.sqrt(second_moment) + _EPSILON) * rate

    return compute_step


def _create_adagrad(parameters: NDArray[Any], learning_rate: float) -> StepFunction:
    accumulator = np.full_like(parameters, _INITIAL_ACCUMULATOR + _EPSILON)

    def compute_step(gradient: NDArray[Any]) -> NDArray[Any]:
        accumulator[...] += np.square(gradient)
        return gradient / np.sqrt(accumulator) * learning_rate

    return compute_step
