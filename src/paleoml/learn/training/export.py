"""Fit an ensemble on all samples, write its bundle, and check that their probabilities agree."""

import warnings
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import onnxruntime

from paleoml.config.settings import TrainSettings
from paleoml.datasets.dataset import Dataset
from paleoml.exceptions import BundleError, SettingsError
from paleoml.execution.parallel import map_parallel, use_local_backend
from paleoml.inference.blending import blend_probabilities, calibrate_probabilities
from paleoml.inference.bundle import Bundle
from paleoml.inference.bundle_writer import write_bundle
from paleoml.inference.card import ModelCard, PipelineConfig
from paleoml.inference.onnx_graph import INPUT_NAME
from paleoml.learn.candidates import EstimatorSpec, get_estimator_spec
from paleoml.learn.candidates.base import BaseClassifier
from paleoml.learn.candidates.custom import SearchSpace
from paleoml.learn.conversion.dispatch import ConversionError
from paleoml.learn.training.cross_validation import FitError, wrap_fit_error
from paleoml.learn.training.feature_requests import (
    MAX_SENT_BYTES,
    FeatureRequest,
    list_feature_requests,
    prepare_training_set,
    request_principal_axes,
)
from paleoml.learn.training.member import fit_member
from paleoml.learn.training.novelty import fit_new_class_detector, fit_novelty_model
from paleoml.learn.training.training_set import TrainingSet
from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.progress import show_progress

_PARITY_TOLERANCE = 1e-4
_MAX_PARITY_SAMPLES = 5_000


def export_bundle(
    card: ModelCard, dataset: Dataset, posteriors: FloatArray, output_directory: Path
) -> float:
    """Return the largest difference between the bundle's and the trained model's probabilities.

    `posteriors` are the samples' cross-fitted probabilities, which the bundle stores with them.
    """
    modality, settings, sample_count = dataset.modality, card.training, len(dataset.labels)
    configs = [member.recipe for member in card.members]
    specs = [get_estimator_spec(config.candidate, settings) for config in configs]
    member_requests = list(
        map(partial(list_feature_requests, dataset), specs, configs, strict=True)
    )
    requests = list(chain.from_iterable(member_requests))
    if name := card.new_class_features:
        requests.append(request_principal_axes(dataset, name))
    training_sets = _prepare_training_sets(dataset, list(dict.fromkeys(requests)), settings.seed)
    imputers = {name: rows.imputer for (name, _), rows in training_sets.items() if rows.imputer}

    step = sample_count // _MAX_PARITY_SAMPLES + 1
    parity_samples = dataset.samples.select(np.arange(0, sample_count, step))
    parity_features = {
        name: training_set.impute_features(modality.extract_features(parity_samples, name))
        for (name, _), training_set in training_sets.items()
    }
    fit_jobs = (
        (
            spec,
            config,
            [training_sets[request] for request in requests],
            np.hstack([parity_features[name] for name in config.feature_set_names]),
            settings,
        )
        for spec, config, requests in zip(specs, configs, member_requests, strict=True)
    )
    fits = map_parallel(_fit_and_convert_member, fit_jobs)
    results = list(show_progress(fits, "Exporting", len(configs), unit="member"))
    if errors := [result for result in results if isinstance(result, FitError)]:
        raise errors[0]
    graphs, outputs = zip(*results, strict=True)
    novelty_features = dataset.get_features_for("novelty")
    (novelty_model,) = map_parallel(fit_novelty_model, [(novelty_features, dataset.labels)])
    detector = None
    if card.new_class_features:
        (detector,) = map_parallel(fit_new_class_detector, [(training_sets[requests[-1]],)])
    write_bundle(
        output_directory, card, graphs, imputers, novelty_model, detector, dataset, posteriors
    )
    trained = calibrate_probabilities(blend_probabilities(outputs, card.members), card.calibration)
    with use_local_backend():
        return check_parity(trained, Bundle(output_directory).predict_proba(parity_samples))


def _prepare_training_sets(
    dataset: Dataset, requests: Sequence[FeatureRequest], seed: int
) -> dict[FeatureRequest, TrainingSet]:
    get_feature_set, labels, groups = (
        dataset.modality.spec.get_feature_set,
        dataset.labels,
        dataset.groups,
    )
    jobs = [
        (dataset.get_features(name), labels, groups, seed, get_feature_set(name), is_reduced)
        for name, is_reduced in requests
    ]
    is_large = any(features.nbytes > MAX_SENT_BYTES for features, *_ in jobs)
    results = map_parallel(prepare_training_set, jobs, run_serially=is_large)
    return dict(zip(requests, results, strict=True))


def check_parity(trained: FloatArray, exported: FloatArray) -> float:
    """Return the largest absolute difference between two (samples, classes) probability arrays."""
    difference = float(np.abs(trained - exported).max())
    # Where the trained model's two most probable classes tie, the export may predict either.
    regret = trained.max(axis=1) - trained[np.arange(len(trained)), exported.argmax(axis=1)]
    if not (difference <= _PARITY_TOLERANCE and regret.max() <= 1e-6):
        raise BundleError(
            "The exported model's probabilities differ from the trained model's by "
            f"{difference:.2g} (allowed: {_PARITY_TOLERANCE:g}, with the same top class), so it "
            "was not saved. This is a bug in an ONNX converter; as a workaround, leave its "
            "estimator out of train.candidates."
        )
    return difference


def check_onnx_converters(specs: Sequence[EstimatorSpec], settings: TrainSettings) -> None:
    """Fit and convert each estimator on a few random rows, to fail before the search, not after.

    Built-in estimators are skipped: the tests cover them, and some would import TensorFlow.
    """
    labels = np.arange(120) % 3
    features = np.random.default_rng(0).random((len(labels), 32))
    for spec in (spec for spec in specs if not isinstance(spec.estimator, BaseClassifier)):
        space = spec.suggest_params
        for choices in space.list_choices() if isinstance(space, SearchSpace) else [{}]:
            config = PipelineConfig(
                candidate=spec.name, representation="raw", parameters=spec.fixed_params | choices
            )
            try:
                with warnings.catch_warnings(action="ignore"):
                    _check_converter(spec, config, features, labels, settings)
            except Exception as error:
                cause = error if isinstance(error, ConversionError) else repr(error)
                raise SettingsError(
                    f"train.candidates: {spec.name} cannot be converted to ONNX: {cause}. "
                    "docs/candidates.md lists the supported estimators, and how to add a converter."
                ) from error


def _check_converter(
    spec: EstimatorSpec,
    config: PipelineConfig,
    features: FloatArray,
    labels: IntArray,
    settings: TrainSettings,
) -> None:
    training_set = TrainingSet.prepare(features, labels, labels, seed=0, allows_missing=False)
    try:
        member = fit_member(spec, config, [training_set], settings)
    except Exception:  # if it also fails on the real data, the search reports it
        return
    (exported,) = onnxruntime.InferenceSession(member.to_onnx()).run(None, {INPUT_NAME: features})
    difference = np.abs(exported - member.predict_proba(features)).max()
    if difference > _PARITY_TOLERANCE:
        raise ValueError(f"the graph's probabilities differ from its own by {difference:.2g}")


def _fit_and_convert_member(
    spec: EstimatorSpec,
    config: PipelineConfig,
    training_sets: Sequence[TrainingSet],
    parity_features: FloatArray,
    settings: TrainSettings,
) -> tuple[bytes, FloatArray] | FitError:
    try:
        member = fit_member(spec, config, training_sets, settings)
        return member.to_onnx(), member.predict_proba(parity_features)
    except Exception as error:
        return wrap_fit_error(error, config)
