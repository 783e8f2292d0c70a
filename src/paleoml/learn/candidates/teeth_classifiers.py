"""The teeth paper's pipelines as candidates: oversample, scale, then classify."""

from collections.abc import Callable
from functools import partial
from typing import Any

from optuna import Trial

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates import boosting, neighbors, svm
from paleoml.learn.candidates.float32_inputs import Float32Classifier
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters, list_search_feature_sets
from paleoml.learn.candidates.teeth_models import CLASSIFIERS, clone_with_seed
from paleoml.learn.candidates.teeth_oversamplers import OVERSAMPLERS, oversample_classes
from paleoml.learn.candidates.teeth_scalers import SCALERS, add_scaler, apply_scaler
from paleoml.utils.arrays import FloatArray, IntArray

type _Suggester = Callable[[Trial, str], Hyperparameters]
"""Takes a trial and its parameter names' prefix. Returns the classifier's arguments."""


class TeethPipeline(Float32Classifier):
    """`oversampler` and `scaler` are keys of `OVERSAMPLERS` and `SCALERS`."""

    def __init__(
        self,
        classifier: Any,
        oversampler: str = "random",
        scaler: str = "standard",
        random_state: int = 0,
    ) -> None:
        self.classifier = classifier
        self.oversampler = oversampler
        self.scaler = scaler
        self.random_state = random_state

    def _fit_rounded(self, x: FloatArray, labels: IntArray) -> None:
        x, labels = oversample_classes(self.oversampler, x, labels, self.random_state)
        self.scaler_ = SCALERS[self.scaler](len(x)).fit(x)
        self.classifier_ = clone_with_seed(self.classifier, self.random_state)
        self.classifier_.fit(apply_scaler(x, self.scaler_), labels)

    def _predict_rounded(self, x: FloatArray) -> FloatArray:
        return self.classifier_.predict_proba(apply_scaler(x, self.scaler_))

    def _convert_rounded(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        return self.classifier_.convert_to_onnx(graph, add_scaler(graph, x, self.scaler_))


def _suggest_forest_params(trial: Trial, prefix: str) -> Hyperparameters:
    return {
        "max_features": trial.suggest_categorical(f"{prefix}max_features", ["sqrt", "log2", 0.5]),
        "min_samples_leaf": trial.suggest_int(f"{prefix}min_samples_leaf", 1, 10, log=True),
    }


def _suggest_boosting_params(trial: Trial, prefix: str) -> Hyperparameters:
    return {
        "n_estimators": trial.suggest_int(f"{prefix}n_estimators", 30, 150, log=True),
        "learning_rate": trial.suggest_float(f"{prefix}learning_rate", 0.03, 0.3, log=True),
        "max_depth": trial.suggest_int(f"{prefix}max_depth", 2, 4),
    }


def _suggest_knn_params(trial: Trial, prefix: str) -> Hyperparameters:
    return {"n_neighbors": trial.suggest_int(f"{prefix}n_neighbors", 1, 50, log=True)}


def _suggest_svm_params(trial: Trial, prefix: str) -> Hyperparameters:
    return {
        "C": trial.suggest_float(f"{prefix}C", 0.3, 100, log=True),
        "gamma_scale": trial.suggest_float(f"{prefix}gamma_scale", 0.1, 10, log=True),
    }


def _suggest_qda_params(trial: Trial, prefix: str) -> Hyperparameters:
    return {"reg_param": trial.suggest_float(f"{prefix}reg_param", 1e-3, 0.9, log=True)}


def _suggest_network_params(trial: Trial, prefix: str) -> Hyperparameters:
    return {
        "epochs": trial.suggest_int(f"{prefix}epochs", 20, 150, log=True),
        "learning_rate": trial.suggest_float(f"{prefix}learning_rate", 3e-4, 1e-2, log=True),
    }


def _suggest_params(name: str, suggest_arguments: _Suggester, trial: Trial) -> Hyperparameters:
    arguments = suggest_arguments(trial, f"{name}.classifier__")
    return {
        "oversampler": trial.suggest_categorical(f"{name}.oversampler", list(OVERSAMPLERS)),
        "scaler": trial.suggest_categorical(f"{name}.scaler", list(SCALERS)),
        **{f"classifier__{argument}": value for argument, value in arguments.items()},
    }


def _build_spec(
    classifier: str,
    oversampler: str,
    suggest_arguments: _Suggester,
    supports_dataset_size: Callable[[int, int], bool] | None = None,
) -> EstimatorSpec:
    name = f"teeth_{classifier}"
    return EstimatorSpec(
        name=name,
        estimator=TeethPipeline(CLASSIFIERS[classifier], oversampler),
        suggest_params=partial(_suggest_params, name, suggest_arguments),
        convert_to_onnx=TeethPipeline.convert_to_onnx,
        select_feature_sets=list_search_feature_sets,
        supports_dataset_size=supports_dataset_size,
        is_default=False,
    )


# The paper found standard scaling best overall, and k-NN, QDA and the network best unsampled.
SPECS = (
    _build_spec("forest", "random", _suggest_forest_params),
    _build_spec(
        "boosting", "random", _suggest_boosting_params, boosting.SPEC.supports_dataset_size
    ),
    _build_spec("knn", "none", _suggest_knn_params, neighbors.SPEC.supports_dataset_size),
    _build_spec("svm", "random", _suggest_svm_params, svm.SPEC.supports_dataset_size),
    _build_spec("qda", "none", _suggest_qda_params),
    _build_spec("network", "none", _suggest_network_params),
)
