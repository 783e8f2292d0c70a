"""The carnivore paper's fine-tuning: a backbone and its dense head, trained on the images."""

from math import isqrt
from typing import Any

import numpy as np
from optuna import Trial

from paleoml.config.settings import TrainSettings
from paleoml.execution.cache import hash_parts
from paleoml.learn.candidates.deep_base import KerasClassifier, pad_last_batch, select_backbones
from paleoml.learn.candidates.dense_head import PAPER_HEAD, HeadClassifier, suggest_head_params
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.learn.deep.transfer.fine_tuning import FineTuningTask, fit_fine_tuned_model
from paleoml.learn.deep.transfer.heads import Activation, OptimizerName
from paleoml.modalities.backbones import (
    BACKBONES,
    INPUT_SUFFIX,
    BackboneVariant,
    compute_weights_key,
)
from paleoml.modalities.protocols import ModalitySpec
from paleoml.utils.arrays import FloatArray, IntArray


class FineTuning(HeadClassifier, KerasClassifier):
    """Each row is a flattened square RGB image, whose side is divided by `downsampling`.

    `epochs` apply to each of two phases: the head, then also the last `tuned_fraction` of the
    backbone's layers. Gradients take about 150 MB per image, hence the small `batch_size`.
    """

    def __init__(
        self,
        tuned_fraction: float = 1,
        downsampling: int = 1,
        activation: Activation = PAPER_HEAD.activation,
        optimizer: OptimizerName = PAPER_HEAD.optimiser,
        learning_rate: float = PAPER_HEAD.rate,
        units: int = PAPER_HEAD.units,
        dropout: float = PAPER_HEAD.dropout,
        batch_size: int = 8,
        epochs: int = 3,
        random_state: int = 0,
    ) -> None:
        super().__init__(
            activation, optimizer, learning_rate, units, dropout, batch_size, epochs, random_state
        )
        self.tuned_fraction = tuned_fraction
        self.downsampling = downsampling

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        from paleoml.learn.deep.tensorflow_setup import keras

        image_size, layers = isqrt(x.shape[1] // 3), keras.layers
        reshape = layers.Reshape((image_size, image_size, 3))
        downsample = layers.AveragePooling2D(self.downsampling)
        images = np.asarray(downsample(reshape(x.astype(np.float32))))
        backbone_name = self.feature_set_.removesuffix(INPUT_SUFFIX)
        task = FineTuningTask(
            self._build_head_settings(),
            BackboneVariant(backbone_name, images.shape[1:3], outputs_feature_maps=True),
            list(images),
            labels,
            train_indices=pad_last_batch(np.arange(len(x)), self.batch_size),
            class_count=len(self.classes_),
            test_indices=np.arange(0),
            seed=self.random_state,
            tuned_fraction=self.tuned_fraction,
            sample_weights=weights,
        )
        network, _ = fit_fine_tuned_model(task)
        rows = keras.Input(x.shape[1:])
        logits = network(downsample(reshape(rows)), training=False)
        self.model_ = keras.Model(rows, keras.ops.softmax(logits))


class _FineTuningSpec(EstimatorSpec):
    def compute_fingerprint(self) -> str:
        """Add the pretrained weights, on which a fit depends although its features do not."""
        return hash_parts(super().compute_fingerprint(), *map(compute_weights_key, BACKBONES))


def _select_feature_sets(modality_spec: ModalitySpec[Any], settings: TrainSettings) -> list[str]:
    if not (modality_spec.backbone and modality_spec.backbone.has_image_features):
        return []
    return [select_backbones("fine_tuning", modality_spec, settings)[0] + INPUT_SUFFIX]


def _suggest_params(trial: Trial) -> Hyperparameters:
    return {
        "tuned_fraction": trial.suggest_float("fine_tuning.tuned_fraction", 0.25, 1, step=0.25),
        "downsampling": trial.suggest_int("fine_tuning.downsampling", 1, 2),
        **suggest_head_params(trial, "fine_tuning", max_learning_rate=3e-3),
    }


SPEC = _FineTuningSpec(
    name="fine_tuning",
    estimator=FineTuning(),
    suggest_params=_suggest_params,
    convert_to_onnx=FineTuning.convert_to_onnx,
    select_feature_sets=_select_feature_sets,
    is_default=False,
)
