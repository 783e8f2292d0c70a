"""Train and run the track paper's network: the arithmetic of Keras's `fit`, in NumPy and Numba."""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from math import ceil, prod
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import log_softmax

from paleoml.learn.candidates.network_training import (
    Float32Array,
    backpropagate_deltas,
    correct_adam_bias,
    create_layer,
    get_parameters,
    update_layer,
)
from paleoml.learn.deep.convolution_blocks import (
    Selections,
    apply_block,
    backpropagate_block,
    convolve_map,
)
from paleoml.learn.deep.grad_cam import weight_feature_maps
from paleoml.learn.deep.track_network import (
    BATCH_SIZE,
    EARLY_STOPPING_PATIENCE,
    MAX_SHIFT_FRACTION,
    TrackSettings,
)
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray


class LabeledImages(NamedTuple):
    images: Float32Array
    """Shaped (samples, size, size)."""
    labels: IntArray
    weights: FloatArray


class _Activations(NamedTuple):
    inputs: list[Float32Array]
    """Of each layer."""
    selections: list[Selections]
    """Of each convolution block."""
    log_probabilities: Float32Array


class TrackNetwork:
    """With two classes, the last layer has one output: the logit of the second."""

    def __init__(self, image_size: int, class_count: int, settings: TrackSettings) -> None:
        self.settings, self._rng = settings, np.random.default_rng(settings.seed)
        self._class_count = class_count
        map_size, width = (image_size - 30) // 16, settings.width
        if map_size < 1:
            raise ValueError(f"images must have 46 or more pixels a side, got {image_size}")
        # Pooling drops an odd last row and column, so later pixels never reach the output.
        self._crop_size = 16 * map_size + 30
        channel_counts = (1, width, 2 * width, 4 * width, 4 * width)
        sizes = (map_size**2 * 4 * width, 8 * width, class_count if class_count > 2 else 1)
        self.layers = [
            *(create_layer(*pair, self._rng, kernel_area=9) for pair in pairwise(channel_counts)),
            *(create_layer(*pair, self._rng) for pair in pairwise(sizes)),
        ]

    def fit(
        self,
        training: LabeledImages,
        validation: LabeledImages,
        on_epoch: Callable[[], object] = lambda: None,
    ) -> dict[str, list[float]]:
        """Return the learning curves, and keep the weights with the lowest `validation` loss."""
        settings, sample_count = self.settings, len(training.images)
        step_count = settings.max_epochs * ceil(sample_count / BATCH_SIZE)
        learning_rates = iter(correct_adam_bias(np.full(step_count, settings.learning_rate)))
        curves: dict[str, list[float]] = defaultdict(list)
        for epoch in range(settings.max_epochs):
            outputs = np.empty((sample_count, self._class_count))
            order = self._rng.permutation(sample_count)
            for rows in np.split(order, range(BATCH_SIZE, sample_count, BATCH_SIZE)):
                images = self._augment_images(training.images[rows])
                batch = LabeledImages(images, training.labels[rows], training.weights[rows])
                outputs[rows] = self.train_on_batch(batch, next(learning_rates))
            for prefix, (_, labels, weights), values in (
                ("", training, outputs),
                ("val_", validation, self.predict_log_proba(validation.images)),
            ):
                losses = -weights * values[np.arange(len(labels)), labels]
                curves[f"{prefix}loss"].append(float(losses.mean()))
                curves[f"{prefix}accuracy"].append(float(np.mean(values.argmax(axis=1) == labels)))
            on_epoch()
            best_epoch = np.argmin(curves["val_loss"])
            if best_epoch == epoch:
                best_layers = [layer.copy() for layer in self.layers]
            elif epoch - best_epoch >= EARLY_STOPPING_PATIENCE:
                break
        self.layers = best_layers
        return dict(curves)

    def train_on_batch(self, batch: LabeledImages, learning_rate: float) -> Float32Array:
        """Take one Adam step. Return the log probabilities before it."""
        dropout = self.settings.dropout
        inputs, selections, log_probabilities = self._apply_layers(batch.images, dropout)
        errors = np.exp(log_probabilities) - np.eye(self._class_count)[batch.labels]
        errors *= batch.weights[:, None] / len(errors)
        deltas = errors[:, -self.layers[-1].shape[2] :].astype(np.float32)
        scale = np.float32(1 / (1 - dropout))
        deltas = backpropagate_deltas(self.layers[5], inputs[5], deltas, True) * scale
        deltas = backpropagate_deltas(self.layers[4], inputs[4], deltas, True)
        deltas = deltas.reshape(selections[-1].shape)
        for index in (3, 2, 1, 0):
            deltas = backpropagate_block(
                inputs[index], self.layers[index], selections[index], deltas, scale, index > 0
            )
        for layer in self.layers:
            update_layer(layer, learning_rate, 0.0)
        return log_probabilities

    def predict_log_proba(self, images: Float32Array) -> FloatArray:
        batches = np.array_split(images, ceil(len(images) / BATCH_SIZE))
        outputs = [self._apply_layers(batch, 0).log_probabilities for batch in batches]
        return np.vstack(outputs, dtype=float)

    def get_parameters(self) -> list[tuple[FloatArray, FloatArray]]:
        return list(map(get_parameters, self.layers))

    def compute_heatmaps(self, images: Float32Array) -> FloatArray:
        """Grad-CAM at the last convolution, for the predicted class of two."""
        inputs, selections, log_probabilities = self._apply_layers(images, 0)
        convolution, hidden_layer, output_layer = (layer[0] for layer in self.layers[3:])
        signs = np.where(log_probabilities.argmax(axis=1), 1, -1)[:, None]
        gradients = (signs * output_layer[:-1].T * (inputs[5] > 0)) @ hidden_layer[:-1].T
        size = inputs[3].shape[1] - 2
        sums = np.empty((len(images), size, size, convolution.shape[1]), np.float32)
        for values, output in zip(inputs[3], sums, strict=True):
            convolve_map(values, convolution[:-1], output)
        # Max pooling passes each gradient to one cell, so their mean is only rescaled.
        maps = np.maximum(sums + convolution[-1], 0)
        return weight_feature_maps(maps, gradients.reshape(selections[3].shape))

    def _apply_layers(self, images: Float32Array, dropout: float) -> _Activations:
        cropped = images[:, : self._crop_size, : self._crop_size, None]
        inputs, selections = [np.ascontiguousarray(cropped, np.float32)], []
        scale = np.float32(1 / (1 - dropout))
        *blocks, hidden_layer, output_layer = self.layers
        for layer in blocks:
            size = inputs[-1].shape[1] // 2 - 1
            is_kept = self._draw_mask((len(images), size, size, layer.shape[2]), dropout)
            maps, block_selections = apply_block(inputs[-1], layer, is_kept, scale)
            inputs.append(maps)
            selections.append(block_selections)
        inputs[-1] = inputs[-1].reshape(len(images), -1)
        hidden = np.maximum(inputs[-1] @ hidden_layer[0, :-1] + hidden_layer[0, -1], 0)
        inputs.append(hidden * scale * self._draw_mask(hidden.shape, dropout))
        logits = inputs[-1] @ output_layer[0, :-1] + output_layer[0, -1]
        if logits.shape[1] == 1:
            logits = np.pad(logits, [(0, 0), (1, 0)])
        return _Activations(inputs, selections, log_softmax(logits, axis=1))

    def _draw_mask(self, shape: tuple[int, ...], dropout: float) -> BoolArray:
        """Each value takes 16 random bits, a quarter of the generator's output."""
        if not dropout:
            return np.ones(shape, bool)
        size = prod(shape)
        draws = self._rng.bit_generator.random_raw(ceil(size / 4)).view(np.uint16)
        return draws[:size].reshape(shape) >= round(dropout * 2**16)

    def _augment_images(self, images: Float32Array) -> Float32Array:
        draws = self._rng.uniform(-1, 1, (4, len(images)))
        angles = draws[1] * self.settings.max_rotation_degrees
        shifts = draws[2:].T * MAX_SHIFT_FRACTION * images.shape[1]
        return np.array(
            list(map(transform_image, images, draws[0] > 0, angles, shifts, strict=True))
        )


def transform_image(
    image: Float32Array, is_mirrored: bool, angle_degrees: float, shift: FloatArray
) -> Float32Array:
    """Keras's `RandomFlip`, `RandomRotation` and `RandomTranslation` in turn, filling with 0."""
    rotation = cv2.getRotationMatrix2D(((len(image) - 1) / 2,) * 2, angle_degrees, 1)
    rotated = cv2.warpAffine(cv2.flip(image, 1) if is_mirrored else image, rotation, image.shape)
    return cv2.warpAffine(rotated, np.column_stack([np.eye(2), shift]), image.shape)
