"""The topography paper's feature searches as candidates: select features, then classify.

`learn.selection` is imported inside functions, because it imports Numba.
"""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from optuna import Trial
from sklearn.base import clone
from sklearn.model_selection import GroupKFold
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, validate_data

from paleoml.config.settings import TrainSettings
from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.candidates.float32_inputs import Float32Classifier
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters
from paleoml.modalities.protocols import ModalitySpec
from paleoml.utils.arrays import FloatArray, IntArray

_FOLD_COUNT = 10
_MAX_SEARCH_ROW_COUNT = 400
"""Scoring a subset takes time quadratic in the row count, so larger tables are subsampled."""


class FeatureSearchClassifier(Float32Classifier):
    """`search` and `classifier` are keys of `SEARCHES` and `CLASSIFIERS` in `selection.methods`.

    `starts` overrides the `repeated` search's 50. `feature_indices_` holds the selection.
    """

    def __init__(
        self,
        search: str = "best-first",
        classifier: str = "1-NN",
        starts: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.search = search
        self.classifier = classifier
        self.starts = starts
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """The search's folds keep `groups` whole, or it would select features that identify one."""
        x, targets = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(targets)
        check_consistent_length(x, groups)
        self.feature_indices_ = self._select_features(
            x, targets, np.arange(len(x)) if groups is None else np.asarray(groups)
        )
        return super().fit(X, y)

    def _select_features(
        self, x: FloatArray, targets: NDArray[Any], groups: NDArray[Any]
    ) -> IntArray:
        from paleoml.learn.selection.methods import CLASSIFIERS, SEARCHES

        seed = self.random_state
        rows = np.random.default_rng(seed).permutation(len(x))[:_MAX_SEARCH_ROW_COUNT]
        search = SEARCHES[self.search](CLASSIFIERS[self.classifier], _FOLD_COUNT, seed)
        if self.starts:
            search.set_params(starts=self.starts)
        if 1 < (group_count := len(np.unique(groups[rows]))) < len(rows):
            splitter = GroupKFold(min(_FOLD_COUNT, group_count), shuffle=True, random_state=seed)
            search.set_params(cv=list(splitter.split(rows, groups=groups[rows])))
        return search.fit(x[rows], targets[rows]).get_support(indices=True)

    def _fit_rounded(self, x: FloatArray, labels: IntArray) -> None:
        from paleoml.learn.selection.methods import CLASSIFIERS

        self.classifier_ = clone(CLASSIFIERS[self.classifier])
        self.classifier_.fit(x[:, self.feature_indices_], labels)

    def _predict_rounded(self, x: FloatArray) -> FloatArray:
        return self.classifier_.predict_proba(x[:, self.feature_indices_])

    def _convert_rounded(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        selected = graph.add_op("Gather", x, self.feature_indices_, axis=1)
        return self.classifier_.convert_to_onnx(graph, selected)


def _suggest_params(name: str, has_restarts: bool, trial: Trial) -> Hyperparameters:
    from paleoml.learn.selection.methods import CLASSIFIERS

    parameters: Hyperparameters = {
        "classifier": trial.suggest_categorical(f"{name}.classifier", list(CLASSIFIERS))
    }
    if has_restarts:
        parameters["starts"] = trial.suggest_int(f"{name}.starts", 2, 10, log=True)
    return parameters


def _select_feature_sets(modality: ModalitySpec[Any], settings: TrainSettings) -> list[str]:
    """Sets with a shared scale, such as coordinates, have too many features to search."""
    return [s.name for s in modality.list_feature_sets("search") if not s.has_shared_scale]


def _supports_dataset_size(sample_count: int, class_count: int) -> bool:
    return sample_count <= 20_000


def _build_spec(name: str, search: str, starts: int | None = None) -> EstimatorSpec:
    return EstimatorSpec(
        name=name,
        estimator=FeatureSearchClassifier(search, starts=starts),
        suggest_params=partial(_suggest_params, name, starts is not None),
        convert_to_onnx=FeatureSearchClassifier.convert_to_onnx,
        select_feature_sets=_select_feature_sets,
        supports_dataset_size=_supports_dataset_size,
        is_default=False,
    )


SPECS = (
    _build_spec("rank_search", "rank"),
    _build_spec("best_first_search", "best-first"),
    _build_spec("restarted_search", "repeated", starts=5),
)
