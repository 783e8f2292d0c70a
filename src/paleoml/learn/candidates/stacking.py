"""The carnivore paper's stacking: one dense head per backbone, under a tree ensemble."""

from itertools import pairwise
from typing import Any

import numpy as np
from optuna import Trial

from paleoml.config.settings import TrainSettings
from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.deep_base import select_backbones
from paleoml.learn.candidates.dense_head import PAPER_HEAD, HeadClassifier, suggest_head_params
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.learn.conversion import convert_classifier
from paleoml.learn.deep.transfer.heads import Activation, OptimizerName
from paleoml.learn.deep.transfer.stacking import META_LEARNERS, fit_meta_learner
from paleoml.modalities.backbones import BACKBONES, CONCATENATION_SEPARATOR, list_backbones
from paleoml.modalities.protocols import ModalitySpec
from paleoml.utils.arrays import FloatArray, IntArray


class Stacking(HeadClassifier):
    """The meta-learner is fitted to the heads' predictions of grouped inner folds."""

    def __init__(
        self,
        meta_learner: str = "random forest",
        inner_fold_count: int = 4,
        activation: Activation = PAPER_HEAD.activation,
        optimizer: OptimizerName = PAPER_HEAD.optimiser,
        learning_rate: float = PAPER_HEAD.rate,
        units: int = PAPER_HEAD.units,
        dropout: float = PAPER_HEAD.dropout,
        batch_size: int = PAPER_HEAD.batch,
        epochs: int = PAPER_HEAD.epochs,
        random_state: int = 0,
    ) -> None:
        super().__init__(
            activation, optimizer, learning_rate, units, dropout, batch_size, epochs, random_state
        )
        self.meta_learner = meta_learner
        self.inner_fold_count = inner_fold_count

    def _fit(self, x: FloatArray, labels: IntArray, weights: FloatArray) -> None:
        sizes = [BACKBONES[name].embedding_size for name in list_backbones([self.feature_set_])]
        if sum(sizes) != x.shape[1]:
            raise ValueError(
                f"feature_set {self.feature_set_!r} must have {sum(sizes)} features, got "
                f"{x.shape[1]}"
            )
        self.column_ranges_ = list(pairwise(np.cumsum([0, *sizes])))
        embeddings = [x[:, start:stop] for start, stop in self.column_ranges_]
        folds = self._assign_inner_folds(labels, self.inner_fold_count)
        out_of_fold = [np.zeros((len(x), len(self.classes_))) for _ in embeddings]
        for embedding, probabilities in zip(embeddings, out_of_fold, strict=True):
            for is_test in (folds == fold for fold in np.unique(folds)):
                head = self._fit_head(embedding, labels, weights, np.flatnonzero(~is_test))
                probabilities[is_test] = head.predict_proba(embedding[is_test])
        self.meta_learner_ = fit_meta_learner(
            self.meta_learner, out_of_fold, labels, self.random_state, weights
        )
        self.heads_ = [self._fit_head(e, labels, weights, np.arange(len(x))) for e in embeddings]

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        pairs = zip(self.heads_, self.column_ranges_, strict=True)
        outputs = [head.predict_proba(x[:, start:stop]) for head, (start, stop) in pairs]
        return self.meta_learner_.predict_proba(np.hstack(outputs))

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        outputs = [
            head.convert_to_onnx(graph, graph.add_op("Slice", x, [start], [stop], [1]))
            for head, (start, stop) in zip(self.heads_, self.column_ranges_, strict=True)
        ]
        return convert_classifier(
            self.meta_learner_, graph, graph.add_op("Concat", *outputs, axis=1)
        )


def _select_feature_sets(modality_spec: ModalitySpec[Any], settings: TrainSettings) -> list[str]:
    names = select_backbones("stacking", modality_spec, settings, min_count=2)
    return [CONCATENATION_SEPARATOR.join(names)] if names else []


def _suggest_params(trial: Trial) -> Hyperparameters:
    meta_learner = trial.suggest_categorical("stacking.meta_learner", list(META_LEARNERS))
    return {"meta_learner": meta_learner, **suggest_head_params(trial, "stacking")}


SPEC = EstimatorSpec(
    name="stacking",
    estimator=Stacking(),
    suggest_params=_suggest_params,
    convert_to_onnx=Stacking.convert_to_onnx,
    select_feature_sets=_select_feature_sets,
    is_default=False,
)
