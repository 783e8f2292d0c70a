"""What the networks on a backbone share: a head's settings, the epoch loop, and cached results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import softmax

from paleoml.config.settings import Settings
from paleoml.execution.cache import hash_parts, map_cached, unwrap_result
from paleoml.execution.fingerprints import compute_fingerprint
from paleoml.utils.arrays import FloatArray, IntArray

Activation = Literal["relu", "swish"]
OptimizerName = Literal["sgd", "adam", "adagrad"]
LearningCurves = dict[str, list[float]]
"""Each metric's value by epoch."""


class HeadSettings(Settings, frozen=True):
    """The paper option `head`. `rate` is the learning rate, and `batch` the batch size."""

    activation: Activation = "relu"
    optimiser: OptimizerName = "sgd"
    rate: float = Field(1e-3, gt=0)
    units: int = Field(128, ge=1)
    dropout: float = Field(0.3, ge=0, lt=1)
    batch: int = Field(32, ge=1)
    epochs: int = Field(100, ge=1)


class NetworkResult(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    probabilities: list[list[list[float]]]
    """Indexed by test set, image and class."""
    curves: LearningCurves = {}
    heatmaps: list[list[list[float]]] = []
    """Grad-CAM of the predicted class, for the first images of the first test set."""

    def get_probabilities(self, test_set_index: int = 0) -> FloatArray:
        return np.array(self.probabilities[test_set_index])


def run_training_tasks(
    function: Callable[[Any], Iterable[NetworkResult]], tasks: Sequence[Any], progress_label: str
) -> list[NetworkResult]:
    """Concatenate `function(task)` over `tasks`, in parallel and cached by `compute_cache_key`."""
    fingerprint = compute_fingerprint(function.__module__)
    keys = [hash_parts(fingerprint, function.__name__, task.compute_cache_key()) for task in tasks]
    results = map_cached(
        progress_label,
        keys,
        _run_and_serialize,
        lambda index: (function, tasks[index]),
        min_parallel_count=1,
        unit="task",
        batch_size=1,
    )
    lines = (line for result in results for line in unwrap_result(result).splitlines())
    return list(map(NetworkResult.model_validate_json, lines))


def run_epochs(
    head: HeadSettings,
    train_batch: Callable[[IntArray, int], Mapping[str, float]],
    train_indices: IntArray,
    seed: int,
) -> LearningCurves:
    """`train_batch` takes sample indices and the epoch number, and returns the batch's metrics."""
    rng = np.random.default_rng(seed)
    curves: LearningCurves = {"loss": [], "accuracy": []}
    for epoch in range(head.epochs):
        batches = slice_batches(rng.permutation(train_indices), head.batch)
        logs = [train_batch(batch, epoch) for batch in batches]
        for name, values in curves.items():
            values.append(np.average([log[name] for log in logs], weights=list(map(len, batches))))
    return curves


def predict_probabilities(compute_logits: Callable[[Any], Any], x: Any) -> list[list[float]]:
    logits = [compute_logits(batch.astype(np.float32)) for batch in slice_batches(x, 32)]
    return softmax(np.nan_to_num(np.vstack(logits).astype(float)), axis=1).round(6).tolist()


def slice_batches(array: Any, batch_size: int) -> list[Any]:
    return [array[start : start + batch_size] for start in range(0, len(array), batch_size)]


def _run_and_serialize(function: Callable[[Any], Iterable[NetworkResult]], task: Any) -> bytes:
    return "\n".join(result.model_dump_json() for result in function(task)).encode()
