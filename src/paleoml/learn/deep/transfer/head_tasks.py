"""Train and test many dense heads on a frozen backbone's feature maps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from paleoml.execution.cache import hash_parts
from paleoml.learn.deep.grad_cam import weight_feature_maps
from paleoml.learn.deep.transfer.augmentation import FeatureMaps
from paleoml.learn.deep.transfer.head_fitting import HeadFitter
from paleoml.learn.deep.transfer.heads import (
    HeadSettings,
    NetworkResult,
    predict_probabilities,
    run_training_tasks,
)
from paleoml.utils.arrays import IntArray

_HEATMAP_COUNT = 8


@dataclass(frozen=True)
class HeadTask:
    head: HeadSettings
    views: FeatureMaps
    labels: IntArray
    train_indices: IntArray
    class_count: int
    test_sets: Sequence[FeatureMaps]
    seed: int = 0


class _TaskGroup(NamedTuple):
    """Tasks with the same `head`, `views` and `seed`."""

    tasks: list[HeadTask]

    def compute_cache_key(self) -> str:
        arrays: list[Any] = [self.tasks[0].views]
        for task in self.tasks:
            arrays += [task.labels, task.train_indices, *task.test_sets]
        settings = [(task.head, task.class_count, task.seed) for task in self.tasks]
        return hash_parts(str(settings), *(array.tobytes() for array in arrays))


def train_heads(tasks: Sequence[HeadTask], progress_label: str) -> list[NetworkResult]:
    """Consecutive SGD tasks on the same `views` run together, since they share most of the work."""

    def get_group_key(task: HeadTask) -> object:
        return (task.head, id(task.views), task.seed) if task.head.optimiser == "sgd" else id(task)

    groups = [_TaskGroup(list(group)) for _, group in groupby(tasks, get_group_key)]
    return run_training_tasks(_train_group, groups, progress_label)


def _train_group(group: _TaskGroup) -> Iterator[NetworkResult]:
    first = group.tasks[0]
    fitter = HeadFitter(first.head, first.views, first.seed)
    for task in group.tasks:
        head = fitter.fit_head(task.labels, task.train_indices, task.class_count)
        explained_maps = task.test_sets[0][:_HEATMAP_COUNT, 0].astype(np.float32)
        heatmaps = weight_feature_maps(explained_maps, head.compute_input_gradients(explained_maps))
        yield NetworkResult(
            probabilities=[
                predict_probabilities(head.compute_logits, maps[:, 0]) for maps in task.test_sets
            ],
            curves=head.curves,
            heatmaps=heatmaps.round(3).tolist(),
        )
