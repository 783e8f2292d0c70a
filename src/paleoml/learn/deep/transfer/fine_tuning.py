"""Fine-tune a backbone in two phases: first the head alone, and then every convolution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from paleoml.execution.cache import hash_parts
from paleoml.learn.deep.backbone_export import build_backbone_model
from paleoml.learn.deep.transfer.augmentation import augment_image
from paleoml.learn.deep.transfer.heads import (
    HeadSettings,
    LearningCurves,
    NetworkResult,
    predict_probabilities,
    run_epochs,
)
from paleoml.learn.deep.transfer.optimizers import MOMENTUM
from paleoml.modalities.backbones import BackboneVariant, hash_file_cached
from paleoml.utils.arrays import FloatArray, IntArray, UInt8Array

_LEARNING_RATE_DIVISOR = 10


@dataclass(frozen=True)
class FineTuningTask:
    head: HeadSettings
    """Its `epochs` apply to each of the two phases."""
    backbone: BackboneVariant
    images: Sequence[UInt8Array]
    labels: IntArray
    train_indices: IntArray
    class_count: int
    test_indices: IntArray
    seed: int = 0
    tuned_fraction: float = 1
    """The fraction of the backbone's layers that the second phase trains, from the output."""
    sample_weights: FloatArray | None = None

    def compute_cache_key(self) -> str:
        arrays: list[Any] = [*self.images, self.labels, self.train_indices, self.test_indices]
        arrays += [] if self.sample_weights is None else [self.sample_weights]
        backbone_hash = hash_file_cached(self.backbone.get_path())
        settings = f"{self.head} {backbone_hash} {self.seed} {self.tuned_fraction}"
        return hash_parts(settings, *(array.tobytes() for array in arrays))


def build_head_layers(head: HeadSettings, class_count: int) -> list[Any]:
    from paleoml.learn.deep.tensorflow_setup import keras

    return [
        keras.layers.Flatten(),
        keras.layers.Dense(head.units, head.activation, kernel_initializer="he_uniform"),
        keras.layers.Dropout(head.dropout),
        keras.layers.Dense(class_count),
    ]


def compile_model(model: Any, head: HeadSettings, learning_rate_divisor: float = 1) -> None:
    from paleoml.learn.deep.tensorflow_setup import keras

    learning_rate = head.rate / learning_rate_divisor
    optimizer = {
        "sgd": keras.optimizers.SGD(learning_rate, momentum=MOMENTUM),
        "adam": keras.optimizers.Adam(learning_rate),
        "adagrad": keras.optimizers.Adagrad(learning_rate),
    }[head.optimiser]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"], jit_compile=False)


def train_with_frozen_backbone(task: FineTuningTask) -> tuple[Any, LearningCurves]:
    """The papers' method: every epoch runs the backbone on a new view of every image."""
    from paleoml.learn.deep.tensorflow_setup import keras

    keras.utils.set_random_seed(task.seed)
    backbone = build_backbone_model(task.backbone)
    backbone.trainable = False
    model = keras.Sequential([backbone, *build_head_layers(task.head, task.class_count)])
    compile_model(model, task.head)
    return model, _fit_with_augmentation(model, task)


def fit_fine_tuned_model(task: FineTuningTask) -> tuple[Any, LearningCurves]:
    """Batch normalization stays frozen, since a few small batches would corrupt its statistics."""
    from paleoml.learn.deep.tensorflow_setup import keras

    model, head_curves = train_with_frozen_backbone(task)
    model.layers[0].trainable = True
    layers = list(_walk_weighted_layers(model.layers[0]))
    frozen_count = int((1 - task.tuned_fraction) * len(layers))
    for index, layer in enumerate(layers):
        if index < frozen_count or isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
    compile_model(model, task.head, _LEARNING_RATE_DIVISOR)
    backbone_curves = _fit_with_augmentation(model, replace(task, seed=task.seed + 1))
    return model, {name: head_curves[name] + backbone_curves[name] for name in head_curves}


def fine_tune(task: FineTuningTask) -> list[NetworkResult]:
    model, curves = fit_fine_tuned_model(task)
    test_images = np.array([task.images[index] for index in task.test_indices])
    probabilities = predict_probabilities(partial(model, training=False), test_images)
    return [NetworkResult(probabilities=[probabilities], curves=curves)]


def _walk_weighted_layers(model: Any) -> Iterator[Any]:
    """Yield the layers that have weights, from input to output, including nested models'."""
    for layer in model.layers:
        if hasattr(layer, "layers"):
            yield from _walk_weighted_layers(layer)
        elif layer.weights:
            yield layer


def _fit_with_augmentation(model: Any, task: FineTuningTask) -> LearningCurves:
    rng = np.random.default_rng(task.seed)

    def train_batch(indices: IntArray, _epoch: int) -> Any:
        views = [augment_image(task.images[index], "moved", rng) for index in indices]
        weights = None if task.sample_weights is None else task.sample_weights[indices]
        return model.train_on_batch(
            np.array(views, np.float32), task.labels[indices], weights, return_dict=True
        )

    return run_epochs(task.head, train_batch, task.train_indices, task.seed)
