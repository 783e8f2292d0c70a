"""Out-of-fold predictions on fixed folds, computed in parallel and cached."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from time import perf_counter
from typing import Any

import numpy as np
import safetensors.numpy

from paleoml.config.settings import TrainSettings
from paleoml.datasets.dataset import Dataset
from paleoml.exceptions import InputError, PaleomlError
from paleoml.execution.cache import hash_parts, map_cached
from paleoml.execution.parallel import map_parallel
from paleoml.inference.card import PipelineConfig
from paleoml.learn.candidates import EstimatorSpec, get_estimator_spec
from paleoml.learn.deep.backbone_export import ensure_backbones_exported
from paleoml.learn.training.feature_requests import (
    MAX_SENT_BYTES,
    FeatureRequest,
    list_feature_requests,
    prepare_training_set,
)
from paleoml.learn.training.member import fit_member
from paleoml.learn.training.training_set import TrainingSet
from paleoml.modalities.backbones import INPUT_SUFFIX
from paleoml.modalities.protocols import FeatureSetSpec, Modality
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray
from paleoml.utils.progress import show_progress

type _Split = tuple[TrainingSet, FloatArray]
"""A fold's training set, and its imputed test features, shaped (views, samples, features)."""


class FitError(InputError):
    """An estimator raised an exception while it was fitted, predicted or was converted."""

    def __init__(self, message: str, config: PipelineConfig | None = None) -> None:
        super().__init__(message)
        self.config = config


@dataclass(frozen=True)
class FoldPrediction:
    config_index: int
    test_indices: IntArray
    probabilities: FloatArray
    """(views, test samples, classes)"""
    seconds: float


class CrossValidation:
    """Fixed folds over a data set, on which any `PipelineConfig` can be evaluated.

    Each sample is predicted in several views: unchanged, then in each ablation that needs no refit.
    """

    def __init__(self, dataset: Dataset, folds: IntArray, settings: TrainSettings) -> None:
        ensure_backbones_exported(settings.backbones, dataset.modality.spec)
        self.dataset = dataset
        self.folds = folds
        self.settings = settings.resolve_adaptive(len(folds))
        self.fold_numbers = range(folds.max() + 1)
        self.ablations = {a.name: a.samples for a in dataset.list_ablations() if a.state is None}
        self._split_getters: dict[FeatureRequest, Callable[[int], _Split]] = {}
        self._data_digests: dict[str, str] = {}
        self._fingerprints: dict[str, str] = {}

    def allocate_probabilities(self) -> FloatArray:
        """Return zeros shaped (views, samples, classes)."""
        shape = (1 + len(self.ablations), len(self.folds), len(self.dataset.classes))
        return np.zeros(shape, dtype=np.float32)

    def predict_folds(
        self,
        configs: Sequence[PipelineConfig],
        fold_numbers: Sequence[int],
        on_error: Callable[[int, InputError], None] | None = None,
    ) -> Iterator[FoldPrediction]:
        """Yield each config's prediction of each fold.

        A failed fit raises `FitError`, unless `on_error` takes it with the config's index.
        """
        specs = [get_estimator_spec(config.candidate, self.settings) for config in configs]
        split_getters = [
            list(map(self.prepare_splits, list_feature_requests(self.dataset, spec, config)))
            for spec, config in zip(specs, configs, strict=True)
        ]
        config_keys = list(map(self._compute_cache_key, specs, configs, strict=True))
        jobs = list(product(range(len(configs)), fold_numbers))
        class_count = len(self.dataset.classes)

        def get_arguments(job_index: int) -> tuple[object, ...]:
            index, fold = jobs[job_index]
            splits = [get_split(fold) for get_split in split_getters[index]]
            return specs[index], configs[index], splits, class_count, self.settings

        keys = [hash_parts(config_keys[index], str(fold)) for index, fold in jobs]
        results = map_cached(
            "", keys, _predict_fold, get_arguments, min_parallel_count=1, batch_size=1
        )
        for (index, fold), result in zip(jobs, results, strict=True):
            if isinstance(result, bytes):
                arrays, rows = safetensors.numpy.load(result), np.flatnonzero(self.folds == fold)
                yield FoldPrediction(index, rows, arrays["probabilities"], arrays["seconds"].item())
            elif on_error:
                on_error(index, result)
            else:
                raise result

    def predict_all_folds(self, configs: Sequence[PipelineConfig]) -> list[FloatArray]:
        """Return each config's out-of-fold probabilities, shaped (views, samples, classes)."""
        outputs = [self.allocate_probabilities() for _ in configs]
        predictions = self.predict_folds(configs, self.fold_numbers)
        fit_count = len(configs) * len(self.fold_numbers)
        for prediction in show_progress(predictions, "Refitting", fit_count, unit="fit"):
            outputs[prediction.config_index][:, prediction.test_indices] = prediction.probabilities
        return outputs

    @cached_property
    def _fold_modalities(self) -> list[Modality]:
        """Empty if the modality's features do not depend on the training samples."""
        samples, refit = self.dataset.samples, self.dataset.modality.refit
        train_indices = (np.flatnonzero(self.folds != fold) for fold in self.fold_numbers)
        return [refit(samples.select(indices)) for indices in train_indices] if refit else []

    def _extract_views(self, name: str, modality: Modality | None = None) -> FloatArray:
        """Return features shaped (views, samples, features), by default the data set's own."""
        dataset = self.dataset
        extract = (modality or dataset.modality).extract_features
        features = extract(dataset.samples, name) if modality else dataset.get_features(name)
        ablated = [extract(samples, name) for samples in self.ablations.values()]
        return np.stack([features, *ablated]) if ablated else features[None]

    def _compute_cache_key(self, spec: EstimatorSpec, config: PipelineConfig) -> str:
        """Hash every input of a fit but the fold number, so that a resumed search repeats none."""
        if spec.name not in self._fingerprints:
            self._fingerprints[spec.name] = spec.compute_fingerprint()
        data_digests = (self._data_digests[name] for name in config.feature_set_names)
        return hash_parts(*data_digests, self._fingerprints[spec.name], config.model_dump_json())

    def prepare_splits(self, request: FeatureRequest) -> Callable[[int], _Split]:
        """Return a function from a fold number to its split.

        Imputing and decomposing are slow, so splits are kept, unless they are large.
        """
        if request in self._split_getters:
            return self._split_getters[request]
        dataset, (name, is_reduced) = self.dataset, request
        jobs = self._generate_split_jobs(request)
        is_vector = dataset.modality.spec.get_feature_set(name).layout == "vector"
        is_large = dataset.get_features(name).nbytes > MAX_SENT_BYTES
        if is_reduced or (is_vector and not is_large and not name.endswith(INPUT_SUFFIX)):
            # A worker pool would advance `jobs` on its own thread, where no feature is extracted in
            # parallel.
            results = map_parallel(_build_split, jobs if is_large else list(jobs), is_large)
            splits = list(show_progress(results, "Preparing", len(self.fold_numbers), unit="fold"))
            self._split_getters[request] = splits.__getitem__
        else:
            job_list = list(jobs)
            self._split_getters[request] = lambda fold: _build_split(*job_list[fold])
        return self._split_getters[request]

    def _generate_split_jobs(self, request: FeatureRequest) -> Iterator[tuple[Any, ...]]:
        """Extract one fold's features at a time. Once exhausted, it has set the set's digest."""
        dataset, settings, (name, is_reduced) = self.dataset, self.settings, request
        feature_set = dataset.modality.spec.get_feature_set(name)
        labels, groups = dataset.labels, dataset.groups
        digest = hash_parts(
            f"{feature_set.allows_missing} {feature_set.has_shared_scale}",
            f"{settings.seed} {settings.metric}",
            *(array.tobytes() for array in (labels, groups, self.folds)),
        )
        for fold, modality in enumerate(self._fold_modalities or [None] * len(self.fold_numbers)):
            if modality or fold == 0:
                views = self._extract_views(name, modality)
                digest = hash_parts(digest, np.ascontiguousarray(views).data)
            yield views, labels, groups, self.folds == fold, settings.seed, feature_set, is_reduced
        self._data_digests[name] = digest


def _build_split(
    views: FloatArray,
    labels: IntArray,
    groups: IntArray,
    is_test: BoolArray,
    seed: int,
    feature_set: FeatureSetSpec,
    is_reduced: bool,
) -> _Split:
    training_set = prepare_training_set(
        views[0, ~is_test], labels[~is_test], groups[~is_test], seed, feature_set, is_reduced
    )
    test_views = [training_set.impute_features(view[is_test]) for view in views]
    return training_set, np.stack(test_views, dtype=np.float32 if is_reduced else None)


def _predict_fold(
    spec: EstimatorSpec,
    config: PipelineConfig,
    splits: Sequence[_Split],
    class_count: int,
    settings: TrainSettings,
) -> bytes | FitError:
    """An estimator's failure is returned, since raising it would cancel the other jobs."""
    start_time = perf_counter()
    training_sets, test_blocks = zip(*splits, strict=True)
    classes, test_views = training_sets[0].classes, np.concatenate(test_blocks, axis=2)
    probabilities = np.zeros((*test_views.shape[:2], class_count), np.float32)
    if len(classes) == 1:
        probabilities[..., classes] = 1
    else:
        try:
            member = fit_member(spec, config, training_sets, settings)
            probabilities[..., classes] = list(map(member.predict_proba, test_views))
        except Exception as error:
            return wrap_fit_error(error, config)
    if not np.isfinite(probabilities).all():
        return FitError(f"{spec.name} predicted probabilities that are not finite", config)
    seconds = np.array([perf_counter() - start_time])
    return safetensors.numpy.save({"probabilities": probabilities, "seconds": seconds})


def wrap_fit_error(error: Exception, config: PipelineConfig) -> FitError:
    """Raise an error of the environment: skipping a trial for it would vary between machines."""
    is_tensorflow_out_of_memory = type(error).__name__ == "ResourceExhaustedError"
    if is_tensorflow_out_of_memory or isinstance(
        error, MemoryError | OSError | ImportError | PaleomlError
    ):
        raise error
    return FitError(f"{config.candidate} raised {type(error).__name__}: {error}", config)
