"""A small convolutional network over an image feature set, trained in TensorFlow.

Strides instead of pooling make it many times cheaper than a VGG-like network. With batch
normalization and a cosine learning rate schedule it converges in a few dozen epochs.
"""

from itertools import batched
from math import ceil, isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from optuna import Trial
from scipy.special import softmax

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.base import BaseClassifier
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.utils.arrays import FloatArray, IntArray

_BATCH_SIZE = 32
_BLOCKS = ((1, 5, 2), (2, 3, 2), (2, 3, 1), (4, 3, 2), (6, 3, 2))
"""Each convolution's channel count as a multiple of `width`, its kernel size, and its stride."""
_MAX_STEPS = 3_000


class Convolution(BaseClassifier):
    """Each row is a flattened square image. Logits are averaged with those of its mirror image."""

    def __init__(
        self,
        width: int = 16,
        epochs: int = 56,
        learning_rate: float = 7e-3,
        dropout: float = 0.3,
        max_rotation_degrees: float = 12,
        random_state: int = 0,
    ) -> None:
        self.width = width
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.max_rotation_degrees = max_rotation_degrees
        self.random_state = random_state

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        from paleoml.learn.deep.tensorflow_setup import keras

        keras.utils.set_random_seed(self.random_state)
        images, batch_count = reshape_to_images(x), ceil(len(x) / _BATCH_SIZE)
        epochs = max(1, min(self.epochs, _MAX_STEPS // batch_count))
        self.model_ = self._build_model(images.shape[1])
        schedule = keras.optimizers.schedules.CosineDecay(self.learning_rate, epochs * batch_count)
        self.model_.compile(
            keras.optimizers.AdamW(schedule, weight_decay=0.05),
            keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1),
            steps_per_execution=batch_count,
            jit_compile=False,
        )
        targets, weights = np.eye(len(self.classes_))[labels], weights / weights.mean()
        self.model_.fit(images, targets, _BATCH_SIZE, epochs, verbose=0, sample_weight=weights)

    def _build_model(self, image_size: int) -> Any:
        from paleoml.learn.deep.tensorflow_setup import keras

        layers = keras.layers
        blocks = [
            (
                layers.Conv2D(multiple * self.width, kernel_size, stride, "same", use_bias=False),
                layers.BatchNormalization(momentum=0.9),
                layers.ReLU(),
            )
            for multiple, kernel_size, stride in _BLOCKS
        ]
        return keras.Sequential(
            [
                keras.Input((image_size, image_size, 1)),
                layers.RandomFlip("horizontal"),
                layers.RandomRotation(self.max_rotation_degrees / 360, fill_mode="constant"),
                layers.RandomTranslation(0.05, 0.05, fill_mode="constant"),
                *(layer for block in blocks for layer in block),
                layers.GlobalAveragePooling2D(),
                layers.Dropout(self.dropout),
                layers.Dense(len(self.classes_)),
            ]
        )

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        images = reshape_to_images(x)
        # Without `training=False`, Keras's augmentation layers are active in a direct call.
        logits = [self.model_(view, training=False) for view in (images, images[:, :, ::-1])]
        return softmax(np.mean(logits, axis=0, dtype=float), axis=1)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        add_op, x = graph.add_op, add_mirrored_images(graph, x, self.model_.input_shape[1])
        *arrays, dense_kernel, dense_bias = (w.astype(float) for w in self.model_.get_weights())
        epsilon = self.model_.layers[4].epsilon
        blocks = zip(batched(arrays, 5, strict=True), _BLOCKS, strict=True)
        for (kernel, gamma, beta, mean, variance), (*_, stride) in blocks:
            scale = gamma / np.sqrt(variance + epsilon)  # folds in the batch normalization
            weight = add_float32_cast(graph, (kernel * scale).transpose(3, 2, 0, 1))
            bias = add_float32_cast(graph, beta - mean * scale)
            x = add_op("Conv", x, weight, bias, strides=[stride] * 2, auto_pad="SAME_UPPER")
            x = add_op("Relu", x)
        views = add_op("Reshape", add_op("GlobalAveragePool", x), [2, -1, len(dense_kernel)])
        pooled = add_op("Cast", add_op("ReduceMean", views, [0], keepdims=0), to=TensorProto.DOUBLE)
        return add_op("Softmax", graph.add_affine(pooled, dense_kernel, dense_bias))


def add_mirrored_images(graph: OnnxGraph, x: TensorName, image_size: int) -> TensorName:
    """Return the rows of `x` as float32 images of one channel, followed by their mirror images."""
    images = graph.add_op("Reshape", add_float32_cast(graph, x), [-1, 1, image_size, image_size])
    mirrored = graph.add_op("Slice", images, [-1], [-image_size - 1], [3], [-1])
    return graph.add_op("Concat", images, mirrored, axis=0)


def add_float32_cast(graph: OnnxGraph, value: TensorName | FloatArray) -> TensorName:
    return graph.add_op("Cast", value, to=TensorProto.FLOAT)


def reshape_to_images(x: FloatArray) -> NDArray[np.float32]:
    image_size = isqrt(x.shape[1])
    return x.reshape(len(x), image_size, image_size, 1).astype(np.float32)


def _suggest_params(trial: Trial) -> Hyperparameters:
    return {
        "width": trial.suggest_int("convolution.width", 8, 16, step=8),
        "epochs": trial.suggest_int("convolution.epochs", 40, 70, log=True),
        "learning_rate": trial.suggest_float("convolution.learning_rate", 3e-3, 1.2e-2, log=True),
        "dropout": trial.suggest_float("convolution.dropout", 0.1, 0.5),
        "max_rotation_degrees": trial.suggest_float("convolution.max_rotation_degrees", 5, 30),
    }


def _supports_dataset_size(sample_count: int, class_count: int) -> bool:
    return sample_count <= 10_000  # above this, `_MAX_STEPS` allows only a few epochs


SPEC = EstimatorSpec(
    name="convolution",
    estimator=Convolution(),
    suggest_params=_suggest_params,
    convert_to_onnx=Convolution.convert_to_onnx,
    input_layout="image",
    is_default=False,
    supports_dataset_size=_supports_dataset_size,
)
