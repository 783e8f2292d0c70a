"""Model-agnostic meta-learning (Finn et al. 2017) of a head over frozen feature maps.

The inner loop adapts every weight to a task's support set by gradient descent. The outer loop
differentiates the query set's loss through those steps, second derivatives included.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from paleoml.execution.cache import hash_parts
from paleoml.learn.deep.tensorflow_setup import keras, tf
from paleoml.learn.deep.transfer.augmentation import FeatureMaps
from paleoml.learn.deep.transfer.heads import LearningCurves, NetworkResult, slice_batches
from paleoml.learn.deep.transfer.maml_settings import MamlSettings
from paleoml.utils.arrays import FloatArray, IntArray

type Weights = list[Any]

_NORMALIZATION_EPSILON = 1e-3


class MamlLearner:
    """A convolution, average pooling, a dense layer, dropout, batch normalization, logits.

    Queries are normalized by the support set's statistics, so that none leaks into another.
    """

    def __init__(
        self,
        settings: MamlSettings,
        channel_count: int,
        class_count: int,
        seed: int,
        kernel_size: int = 3,
    ) -> None:
        keras.utils.set_random_seed(seed)
        self.settings, width = settings, settings.width
        conv_shape = (kernel_size, kernel_size, channel_count, width)
        kernel_shapes = (conv_shape, (width, width), (width, class_count))
        kernels = [keras.initializers.GlorotUniform()(shape) for shape in kernel_shapes]
        zeros = tf.zeros(width)
        initial_values = [*kernels, zeros, zeros, tf.ones(width), zeros, tf.zeros(class_count)]
        self.weights = list(map(tf.Variable, initial_values))
        self._optimizer = keras.optimizers.Adam(settings.rate)
        self._optimizer.build(self.weights)
        self.run_outer_step = tf.function(self._run_outer_step, autograph=False)

    def predict_proba(
        self, support: Any, labels: IntArray, queries: Any, adapt: bool = True
    ) -> FloatArray:
        support = tf.cast(support, tf.float32)
        weights = self._adapt_weights(support, labels, 0) if adapt else self.weights
        support_hidden = _compute_hidden(weights, support, 0)
        batches = (batch.astype(np.float32) for batch in slice_batches(queries, 64))
        hidden_batches = (_compute_hidden(weights, batch, 0) for batch in batches)
        logits = [_compute_logits(weights, hidden, support_hidden) for hidden in hidden_batches]
        return softmax(np.vstack(logits).astype(float), axis=1)

    def build_dense_layers(
        self, support: Any, labels: IntArray
    ) -> list[tuple[FloatArray, FloatArray]]:
        """Return the adapted model as kernels and biases with ReLU between, if `kernel_size` is 1.

        The batch normalization, with the support set's statistics, is folded into the last layer.
        """
        support = tf.cast(support, tf.float32)
        weights = self._adapt_weights(support, labels, 0)
        hidden = np.asarray(_compute_hidden(weights, support, 0), float)
        conv, dense, output, conv_bias, dense_bias, scale, offset, output_bias = (
            np.asarray(weight, float) for weight in weights
        )
        scale = scale / np.sqrt(hidden.var(axis=0) + _NORMALIZATION_EPSILON)
        output_bias = output_bias + (offset - hidden.mean(axis=0) * scale) @ output
        return [
            (conv.squeeze((0, 1)), conv_bias),
            (dense, dense_bias),
            (scale[:, None] * output, output_bias),
        ]

    def _run_outer_step(self, support: Any, queries: Any, labels: Any) -> Any:
        """Train on one task, and return its query loss. `labels` apply to both sets."""
        dropout = self.settings.dropout
        with tf.GradientTape() as tape:
            weights = self._adapt_weights(support, labels, dropout)
            support_hidden = _compute_hidden(weights, support, dropout)
            query_hidden = _compute_hidden(weights, queries, dropout)
            loss = _compute_loss(labels, _compute_logits(weights, query_hidden, support_hidden))
        self._optimizer.apply(tape.gradient(loss, self.weights), self.weights)
        return loss

    def _adapt_weights(self, support: Any, labels: Any, dropout: float) -> Weights:
        weights: Weights = self.weights
        for _ in range(self.settings.inner_steps):
            with tf.GradientTape() as tape:
                tape.watch(weights)
                hidden = _compute_hidden(weights, support, dropout)
                loss = _compute_loss(labels, _compute_logits(weights, hidden, hidden))
            pairs = zip(weights, tape.gradient(loss, weights), strict=True)
            weights = [weight - self.settings.inner_rate * gradient for weight, gradient in pairs]
        return weights


def _compute_hidden(weights: Weights, maps: Any, dropout: float) -> Any:
    conv_kernel, dense_kernel, _, conv_bias, dense_bias, *_ = weights
    padding = "VALID" if min(maps.shape[1:3]) >= 3 else "SAME"
    convolved = tf.nn.relu(tf.nn.conv2d(maps, conv_kernel, 1, padding) + conv_bias)
    pooled = tf.reduce_mean(convolved, (1, 2))
    return tf.nn.dropout(tf.nn.relu(pooled @ dense_kernel + dense_bias), dropout)


def _compute_logits(weights: Weights, hidden: Any, support_hidden: Any) -> Any:
    _, _, output_kernel, _, _, scale, offset, output_bias = weights
    mean, variance = tf.nn.moments(support_hidden, 0)
    normalized = tf.nn.batch_normalization(
        hidden, mean, variance, offset, scale, _NORMALIZATION_EPSILON
    )
    return normalized @ output_kernel + output_bias


def _compute_loss(labels: Any, logits: Any) -> Any:
    # TensorFlow's fused cross-entropy has no second derivative.
    return -tf.reduce_mean(tf.gather(tf.nn.log_softmax(logits), labels, batch_dims=1))


def train_epoch(
    learner: MamlLearner,
    views: FeatureMaps,
    labels: IntArray,
    rng: np.random.Generator,
    task_count: int,
) -> float:
    """Return the mean query loss. A task samples images without replacement, one view of each."""
    settings, class_sizes = learner.settings, np.bincount(labels)
    shots = max(min(settings.shots, int(class_sizes[class_sizes > 0].min()) // 2), 1)
    losses = []
    for _ in range(task_count):
        classes = np.flatnonzero(class_sizes)
        if settings.ways:
            classes = rng.choice(classes, settings.ways, replace=False)
        sampled = [
            np.resize(rng.permutation(np.flatnonzero(labels == k)), 2 * shots) for k in classes
        ]
        indices = np.array(sampled).reshape(len(classes), 2, shots).swapaxes(0, 1).reshape(2, -1)
        view_indices = rng.integers(views.shape[1], size=indices.shape)
        support, queries = views[indices, view_indices].astype(np.float32)
        task_labels = np.arange(len(classes)) if settings.ways else classes
        losses.append(float(learner.run_outer_step(support, queries, task_labels.repeat(shots))))
    return float(np.mean(losses))


@dataclass(frozen=True)
class MamlTask:
    settings: MamlSettings
    views: FeatureMaps
    """View 0 is not augmented."""
    labels: IntArray
    split_indices: tuple[IntArray, IntArray, IntArray]
    """The training, validation (for early stopping) and test images."""
    seed: int = 0

    def compute_cache_key(self) -> str:
        arrays = (self.views, self.labels, *self.split_indices)
        return hash_parts(f"{self.settings} {self.seed}", *(array.tobytes() for array in arrays))


class MamlFit(NamedTuple):
    learner: MamlLearner
    """With the weights of the epoch that had the lowest validation loss."""
    support_indices: IntArray
    """`shots` training images of each class, to which the learner adapts before it predicts."""
    result: NetworkResult


def train_maml(task: MamlTask) -> list[NetworkResult]:
    return [fit_maml(task).result]


def fit_maml(task: MamlTask) -> MamlFit:
    settings, labels, maps = task.settings, task.labels, task.views[:, 0]
    train_indices, validation_indices, test_indices = task.split_indices
    class_count, rng = int(labels.max()) + 1, np.random.default_rng(task.seed)
    kernel_size = 1 if maps.shape[1:3] == (1, 1) else 3  # the other taps would see only padding
    learner = MamlLearner(settings, maps.shape[-1], class_count, task.seed, kernel_size)
    shuffled = rng.permutation(train_indices)
    support = np.hstack(
        [shuffled[labels[shuffled] == k][: settings.shots] for k in range(class_count)]
    )
    queries, validation_count = np.append(validation_indices, test_indices), len(validation_indices)
    task_count = settings.tasks or math.ceil(len(train_indices) / (settings.shots * class_count))
    curves: LearningCurves = {"loss": [], "val_loss": []}
    train_views, train_labels = task.views[train_indices], labels[train_indices]
    for epoch in range(settings.epochs):
        curves["loss"].append(train_epoch(learner, train_views, train_labels, rng, task_count))
        probabilities = learner.predict_proba(maps[support], labels[support], maps[queries])
        likelihoods = probabilities[np.arange(validation_count), labels[validation_indices]]
        curves["val_loss"].append(float(-np.log(likelihoods + 1e-9).mean()))
        best_epoch = int(np.argmin(curves["val_loss"]))
        if best_epoch == epoch:
            test_probabilities = probabilities[validation_count:]
            best_weights = [weight.numpy() for weight in learner.weights]
        elif epoch - best_epoch >= settings.patience:
            break
    for weight, value in zip(learner.weights, best_weights, strict=True):
        weight.assign(value)
    result = NetworkResult(probabilities=[test_probabilities.round(6).tolist()], curves=curves)
    return MamlFit(learner, support, result)
