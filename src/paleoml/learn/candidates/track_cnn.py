"""The track paper's convolutional network, on a silhouette's pixels."""

from math import isqrt

import numpy as np
from onnx import TensorProto
from optuna import Trial

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.convolution import (
    add_float32_cast,
    add_mirrored_images,
    reshape_to_images,
)
from paleoml.learn.candidates.deep_base import DeepClassifier
from paleoml.learn.candidates.dense_layers import DenseLayers
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.learn.deep.track_network import MAX_EPOCHS, TrackSettings
from paleoml.utils.arrays import FloatArray, IntArray

_INNER_FOLD_COUNT = 5
"""Early stopping monitors one of them: the paper's 20%."""


class TrackCnn(DeepClassifier):
    """Each row is a flattened square image. Probabilities are averaged with its mirror image's."""

    def __init__(
        self,
        width: int = 32,
        epochs: int = MAX_EPOCHS,
        learning_rate: float = 1e-3,
        dropout: float = 0.2,
        max_rotation_degrees: float = 30,
        random_state: int = 0,
    ) -> None:
        self.width = width
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.max_rotation_degrees = max_rotation_degrees
        self.random_state = random_state

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        from paleoml.learn.deep.track_training import LabeledImages, TrackNetwork

        images = reshape_to_images(x)[..., 0]
        is_validation = self._select_validation_rows(labels, _INNER_FOLD_COUNT)
        training, validation = (
            LabeledImages(images[mask], labels[mask], weights[mask])
            for mask in (~is_validation, is_validation)
        )
        settings = TrackSettings(
            seed=self.random_state,
            width=self.width,
            max_epochs=self.epochs,
            learning_rate=self.learning_rate,
            dropout=self.dropout,
            max_rotation_degrees=self.max_rotation_degrees,
        )
        self.network_ = TrackNetwork(images.shape[1], len(self.classes_), settings)
        self.network_.fit(training, validation)

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        images = reshape_to_images(x)[..., 0]
        views = images, images[:, :, ::-1]
        return np.mean([np.exp(self.network_.predict_log_proba(view)) for view in views], axis=0)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        add_op, class_count = graph.add_op, len(self.classes_)
        x = add_mirrored_images(graph, x, isqrt(self.n_features_in_))
        *blocks, hidden_layer, (kernel, bias) = self.network_.get_parameters()
        for block_kernel, block_bias in blocks:
            weight = block_kernel.reshape(3, 3, -1, len(block_bias)).transpose(3, 2, 0, 1)
            x = add_op("Conv", x, *(add_float32_cast(graph, a) for a in (weight, block_bias)))
            x = add_op("MaxPool", add_op("Relu", x), kernel_shape=[2, 2], strides=[2, 2])
        x = add_op("Flatten", add_op("Transpose", x, perm=[0, 2, 3, 1]))
        padding = class_count - len(bias), 0  # of two classes, the first has a logit of 0
        output_layer = np.pad(kernel, [(0, 0), padding]), np.pad(bias, padding)
        x = add_op("Cast", x, to=TensorProto.DOUBLE)
        x = DenseLayers([hidden_layer, output_layer]).convert_to_onnx(graph, x)
        return add_op("ReduceMean", add_op("Reshape", x, [2, -1, class_count]), [0], keepdims=0)


def _suggest_params(trial: Trial) -> Hyperparameters:
    return {
        "width": trial.suggest_int("track_cnn.width", 8, 32, step=8),
        "learning_rate": trial.suggest_float("track_cnn.learning_rate", 3e-4, 3e-3, log=True),
        "dropout": trial.suggest_float("track_cnn.dropout", 0, 0.4),
        "max_rotation_degrees": trial.suggest_float("track_cnn.max_rotation_degrees", 5, 30),
    }


SPEC = EstimatorSpec(
    name="track_cnn",
    estimator=TrackCnn(),
    suggest_params=_suggest_params,
    convert_to_onnx=TrackCnn.convert_to_onnx,
    input_layout="image",
    is_default=False,
)
