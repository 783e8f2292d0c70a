"""The reassessment's model-agnostic meta-learning, on a frozen backbone's embedding."""

from functools import partial
from typing import Any

import numpy as np
from optuna import Trial

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.deep_base import DeepClassifier, select_backbones
from paleoml.learn.candidates.dense_layers import DenseLayers
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.learn.deep.transfer.maml_settings import MamlSettings
from paleoml.utils.arrays import FloatArray, IntArray

_INNER_FOLD_COUNT = 6
"""Early stopping monitors one of them, which is near the paper's 15 validation images in 85."""


class Maml(DeepClassifier):
    """The fitted model is the meta-learned one, adapted to `shots` training rows of each class.

    Tasks hold equally many rows of each class, so sample weights are not used.
    """

    def __init__(
        self,
        shots: int = 10,
        width: int = 512,
        dropout: float = 0.6,
        learning_rate: float = 1e-3,
        inner_learning_rate: float = 0.01,
        inner_steps: int = 1,
        epochs: int = 100,
        random_state: int = 0,
    ) -> None:
        self.shots = shots
        self.width = width
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.inner_learning_rate = inner_learning_rate
        self.inner_steps = inner_steps
        self.epochs = epochs
        self.random_state = random_state

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        from paleoml.learn.deep.transfer.maml import MamlTask, fit_maml

        settings = MamlSettings(
            shots=self.shots,
            width=self.width,
            dropout=self.dropout,
            rate=self.learning_rate,
            inner_rate=self.inner_learning_rate,
            inner_steps=self.inner_steps,
            epochs=self.epochs,
        )
        is_validation = self._select_validation_rows(labels, _INNER_FOLD_COUNT)
        split = (np.flatnonzero(~is_validation), np.flatnonzero(is_validation), np.arange(0))
        views: Any = x[:, None, None, None]  # one view of each image, as a 1 × 1 feature map
        learner, support, _ = fit_maml(MamlTask(settings, views, labels, split, self.random_state))
        self.layers_ = DenseLayers(learner.build_dense_layers(views[support, 0], labels[support]))

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        return self.layers_.predict_proba(x)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        return self.layers_.convert_to_onnx(graph, x)


def _suggest_params(trial: Trial) -> Hyperparameters:
    return {
        "shots": trial.suggest_int("maml.shots", 5, 10, step=5),
        "dropout": trial.suggest_float("maml.dropout", 0.1, 0.6),
        "learning_rate": trial.suggest_float("maml.learning_rate", 3e-4, 3e-3, log=True),
        "inner_learning_rate": trial.suggest_float("maml.inner_learning_rate", 1e-3, 0.1, log=True),
        "inner_steps": trial.suggest_int("maml.inner_steps", 1, 3),
    }


SPEC = EstimatorSpec(
    name="maml",
    estimator=Maml(),
    suggest_params=_suggest_params,
    convert_to_onnx=Maml.convert_to_onnx,
    select_feature_sets=partial(select_backbones, "maml"),
    is_default=False,
)
