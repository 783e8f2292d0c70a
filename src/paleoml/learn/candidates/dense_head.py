"""The bone-mark papers' dense head, on a frozen backbone's embedding."""

from functools import partial
from typing import get_args

import numpy as np
from optuna import Trial

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.deep_base import DeepClassifier, select_backbones
from paleoml.learn.candidates.dense_layers import DenseLayers
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.learn.deep.transfer.head_fitting import HeadFitter
from paleoml.learn.deep.transfer.heads import Activation, HeadSettings, OptimizerName
from paleoml.utils.arrays import FloatArray, IntArray

PAPER_HEAD = HeadSettings()


class HeadClassifier(DeepClassifier):
    """The parameters of a classifier that trains dense heads."""

    def __init__(
        self,
        activation: Activation = PAPER_HEAD.activation,
        optimizer: OptimizerName = PAPER_HEAD.optimiser,
        learning_rate: float = PAPER_HEAD.rate,
        units: int = PAPER_HEAD.units,
        dropout: float = PAPER_HEAD.dropout,
        batch_size: int = PAPER_HEAD.batch,
        epochs: int = PAPER_HEAD.epochs,
        random_state: int = 0,
    ) -> None:
        self.activation = activation
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.units = units
        self.dropout = dropout
        self.batch_size = batch_size
        self.epochs = epochs
        self.random_state = random_state

    def _build_head_settings(self) -> HeadSettings:
        return HeadSettings(
            activation=self.activation,
            optimiser=self.optimizer,
            rate=self.learning_rate,
            units=self.units,
            dropout=self.dropout,
            batch=self.batch_size,
            epochs=self.epochs,
        )

    def _fit_head(
        self, x: FloatArray, labels: IntArray, weights: FloatArray, indices: IntArray
    ) -> DenseLayers:
        """Train on the rows `indices`. There is an output for every class, also an absent one."""
        fitter = HeadFitter(self._build_head_settings(), x[:, None], self.random_state)
        head = fitter.fit_head(labels, indices, len(self.classes_), weights)
        layers = [(kernel.astype(float), bias.astype(float)) for kernel, bias in head.layers]
        return DenseLayers(layers, self.activation)


class DenseHead(HeadClassifier):
    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        self.head_ = self._fit_head(x, labels, weights, np.arange(len(x)))

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        return self.head_.predict_proba(x)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        return self.head_.convert_to_onnx(graph, x)


def suggest_head_params(
    trial: Trial, candidate: str = "dense_head", max_learning_rate: float = 3e-2
) -> Hyperparameters:
    return {
        "activation": trial.suggest_categorical(f"{candidate}.activation", get_args(Activation)),
        "optimizer": trial.suggest_categorical(f"{candidate}.optimizer", get_args(OptimizerName)),
        "learning_rate": trial.suggest_float(
            f"{candidate}.learning_rate", 3e-4, max_learning_rate, log=True
        ),
        "dropout": trial.suggest_float(f"{candidate}.dropout", 0, 0.6),
    }


SPEC = EstimatorSpec(
    name="dense_head",
    estimator=DenseHead(),
    suggest_params=suggest_head_params,
    convert_to_onnx=DenseHead.convert_to_onnx,
    select_feature_sets=partial(select_backbones, "dense_head"),
    is_default=False,
)
