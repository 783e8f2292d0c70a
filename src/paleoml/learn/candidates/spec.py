"""`EstimatorSpec`: what the search needs to know about a scikit-learn classifier."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pickle import PicklingError
from typing import Any, Literal
from uuid import uuid4

import joblib
import psutil
from optuna import Trial
from pydantic import JsonValue
from sklearn import config_context
from sklearn.base import ClassifierMixin, clone

from paleoml.config.settings import TrainSettings
from paleoml.execution.cache import hash_parts
from paleoml.execution.workspace_modules import find_workspace_modules
from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.legacy_parameters import translate_legacy_parameters
from paleoml.learn.conversion import convert_classifier, substitute_exportable_classes
from paleoml.modalities.backbones import TILES_SUFFIX
from paleoml.modalities.protocols import ModalitySpec
from paleoml.utils.libraries import get_library_version

type Hyperparameters = dict[str, JsonValue]


@dataclass(frozen=True, kw_only=True)
class EstimatorSpec:
    """It is sent to workers with each fit, so its functions must be picklable."""

    name: str
    """Stored in model cards, and listed in the `candidates` setting."""
    estimator: ClassifierMixin
    """Unfitted, with `predict_proba` or `decision_function`."""
    convert_to_onnx: Callable[[Any, OnnxGraph, TensorName], TensorName] = convert_classifier
    """Adds a fitted estimator's `predict_proba` to a graph. Input and output are float64."""
    suggest_params: Callable[[Trial], Hyperparameters] | None = None
    """Returns arguments for `set_params`, each suggested as `<name>.<argument>`."""
    fixed_params: Hyperparameters = field(default_factory=dict)
    """Arguments for `set_params` in every trial, which each recipe records."""
    initial_params: Hyperparameters | None = None
    """The suggestions of its first trial; by default, the parameters of `estimator`."""
    input_layout: Literal["vector", "image"] = "vector"
    """`vector` gets any searched feature set, preprocessed; `image` gets the image set as it is."""
    select_feature_sets: Callable[[ModalitySpec[Any], TrainSettings], Sequence[str]] | None = None
    """For an estimator with its own preprocessing: returns the feature sets that it can take.

    It gets one of them imputed, but otherwise as it is. With none, it does not suit the modality.
    """
    learns_metric: bool = False
    """If so it gets all principal components, and no discriminant axes or oversampled rows."""
    is_default: bool = True
    """Whether the search tries it when `candidates` is empty."""
    supports_dataset_size: Callable[[int, int], bool] | None = None
    """Takes the sample count and class count. Returns False if a fit would be too slow."""
    max_repeated_rows: int = 9_000
    """Rows with missing values are imputed in several copies. It gets as many as fit this limit."""
    trials_per_round: int = 1
    """Higher for estimators that are fast to fit."""
    initial_discriminant_scale: float = 0
    """The scale of the discriminant axes appended to the features in its first trial."""

    @property
    def uses_preprocessing(self) -> bool:
        return self.input_layout == "vector" and not self.select_feature_sets

    @property
    def is_tunable(self) -> bool:
        """If not, all its trials on one feature set would be identical."""
        return self.uses_preprocessing or self.suggest_params is not None

    def build_estimator(self, parameters: Mapping[str, JsonValue], seed: int) -> ClassifierMixin:
        estimator = clone(self.estimator)
        names = estimator.get_params()
        seeds = {name: seed for name in names if name.rpartition("__")[2] == "random_state"}
        estimator.set_params(**seeds | translate_legacy_parameters(parameters, names))
        is_converted_by_type = self.convert_to_onnx is convert_classifier
        return substitute_exportable_classes(estimator) if is_converted_by_type else estimator

    def describe_estimator(self, parameters: Mapping[str, JsonValue]) -> str:
        """Return the classes and non-default arguments, without object addresses."""
        with config_context(print_changed_only=True):
            text = self.build_estimator(parameters, seed=0).__repr__(N_CHAR_MAX=sys.maxsize)
        description = re.sub(r" at 0x\w+", "", " ".join(text.split()))
        return f"{description}, preprocessed" if self.uses_preprocessing else description

    def list_module_names(self) -> set[str]:
        """Return the modules that define `estimator`, those it wraps, and their base classes."""
        values = [self.estimator, *self.estimator.get_params().values()]
        return {
            base.__module__
            for value in values
            if hasattr(value, "fit")
            for base in type(value).__mro__[:-1]
        }

    def compute_fingerprint(self) -> str:
        """Hash the parameters, source and library versions of `estimator` and those it wraps.

        The result is random if its source cannot be identified, so that no fit is reused.
        """
        module_names = self.list_module_names()
        workspace_paths = find_workspace_modules(module_names).values()
        try:
            parameter_hash = joblib.hash(self.estimator)
        except PicklingError:  # a lambda, or a class that is defined in a function
            parameter_hash = uuid4().hex
        return hash_parts(
            str(self.uses_preprocessing),
            parameter_hash,
            *map(_hash_module, sorted(module_names)),
            *map(_hash_workspace_file, workspace_paths),
        )


def list_search_feature_sets(
    modality_spec: ModalitySpec[Any], settings: TrainSettings
) -> list[str]:
    own_names = (feature_set.name for feature_set in modality_spec.list_feature_sets("search"))
    has_tiles = modality_spec.backbone and modality_spec.backbone.has_tiles
    suffixes = ("", TILES_SUFFIX) if has_tiles else ("",)
    backbones = dict.fromkeys(settings.backbones)
    return [*(name + suffix for name in backbones for suffix in suffixes), *own_names]


def _hash_module(name: str) -> str:
    path = getattr(sys.modules[name], "__file__", None)
    has_source = name != "__main__" and path and Path(path).is_file()
    source = Path(str(path)).read_bytes() if has_source else uuid4().bytes
    return hash_parts(source, get_library_version(name.partition(".")[0]))


def _hash_workspace_file(path: Path) -> str:
    """A file that changed after this process started may differ from the imported module."""
    is_modified = path.stat().st_mtime > psutil.Process().create_time()
    return uuid4().hex if is_modified else hash_parts(path.read_bytes())
