"""Which estimators a search tries, in what order, and the preprocessing that Optuna can suggest."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import numpy as np
import optuna

from paleoml.config.settings import TrainSettings
from paleoml.data.findings import Finding, FindingCode
from paleoml.datasets.dataset import Dataset
from paleoml.exceptions import SettingsError
from paleoml.inference.card import PipelineConfig
from paleoml.learn.candidates import (
    ESTIMATOR_SPECS,
    EstimatorSpec,
    check_definition,
    get_estimator_spec,
)
from paleoml.learn.candidates.spec import list_search_feature_sets
from paleoml.learn.training.training_set import MAX_COMPONENT_COUNT, MAX_UNREDUCED_FEATURES
from paleoml.utils.formatting import format_list

_INITIAL_COMPONENT_COUNT = 32
_INITIAL_COVARIATE_WEIGHT = 0.4
_JOIN_PARAMETER = "joins_representations"
_IMAGE_GROUP_WEIGHTING = 0.25
"""Fixed, because image estimators are too slow to spend trials on it."""


def select_estimator_specs(
    settings: TrainSettings, dataset: Dataset
) -> tuple[list[EstimatorSpec], list[Finding]]:
    """Resolve `settings.candidates`. Estimators that are too slow are skipped, unless all are."""
    _check_names(settings)
    for recipe in settings.recipes:
        check_definition(PipelineConfig.model_validate(recipe), settings)
    names = settings.candidates or [s.name for s in ESTIMATOR_SPECS.values() if s.is_default]
    specs = {
        spec.name: spec
        for spec in (get_estimator_spec(name, settings) for name in names)
        if _list_feature_sets(spec, dataset, settings)
    }
    if incompatible_names := [name for name in settings.candidates if name not in specs]:
        raise SettingsError(
            f"train.candidates: {format_list(incompatible_names)} cannot learn from kind "
            f"{dataset.modality.spec.name!r}; see docs/candidates.md."
        )
    sample_count, class_count = len(dataset.labels), len(dataset.classes)
    slow_names = [
        name
        for name, spec in specs.items()
        if spec.supports_dataset_size and not spec.supports_dataset_size(sample_count, class_count)
    ]
    if settings.recipes or len(slow_names) in (0, len(specs)):
        return list(specs.values()), []
    message = (
        f"Not tried, as too slow on {sample_count:,} samples in {class_count} classes: "
        f"{format_list(slow_names)}."
    )
    finding = Finding(code=FindingCode.CANDIDATE_SKIPPED, message=message, severity="note")
    return [spec for name, spec in specs.items() if name not in slow_names], [finding]


def _check_names(settings: TrainSettings) -> None:
    known_names = [*ESTIMATOR_SPECS, *settings.definitions]
    if not (unknown_names := [name for name in settings.candidates if name not in known_names]):
        return
    if settings.recipes:
        raise SettingsError(
            f"train.refit: {settings.refit} uses {format_list(unknown_names)}, which is not built "
            "in. A model card is never a source of code, so list it in train.candidates too."
        )
    raise SettingsError(
        f"train.candidates must be among {', '.join(known_names)}, or import paths such as "
        f"sklearn.svm.SVC, got {format_list(unknown_names)}."
    )


def limit_trial_count(
    settings: TrainSettings, specs: Sequence[EstimatorSpec], dataset: Dataset
) -> TrainSettings:
    """Lower `trials` to the number of distinct ones, if no estimator has anything to search."""
    schedule = islice(_generate_fixed_params(specs, dataset, settings), settings.trials)
    return settings.model_copy(update={"trials": len(list(schedule))})


def _list_feature_sets(spec: EstimatorSpec, dataset: Dataset, settings: TrainSettings) -> list[str]:
    modality_spec = dataset.modality.spec
    if spec.select_feature_sets:
        return list(spec.select_feature_sets(modality_spec, settings))
    if spec.input_layout == "image":
        return [s.name for s in modality_spec.feature_sets if s.layout == "image"][:1]
    return list_search_feature_sets(modality_spec, settings)


def enqueue_trials(
    study: optuna.Study, specs: Sequence[EstimatorSpec], dataset: Dataset, settings: TrainSettings
) -> None:
    """The first trial of each estimator that `settings` names is never pruned, so it is scored."""
    unscored_names = set(settings.candidates)
    for params in islice(_generate_fixed_params(specs, dataset, settings), settings.trials):
        name = params.get("candidate")
        attributes = {"scheduled_estimator": name, "is_prunable": name not in unscored_names}
        study.enqueue_trial(params, attributes)
        unscored_names -= {name}


def _generate_fixed_params(
    specs: Sequence[EstimatorSpec], dataset: Dataset, settings: TrainSettings
) -> Iterator[dict[str, object]]:
    """Yield each estimator's defaults on its main feature sets, then a weighted round-robin.

    If the sampler always chose the estimator, it would converge on one, and the ensemble would
    lose its diversity. It chooses in one trial of four.
    """
    if settings.recipes:
        yield from ({"candidate": recipe["candidate"]} for recipe in settings.recipes)
        return
    for spec in specs:
        feature_sets = _list_feature_sets(spec, dataset, settings)
        if spec.uses_preprocessing and not spec.learns_metric:
            # Each backbone, or else the first of the modality's own sets; and the same on tiles.
            backbone_input = dataset.modality.spec.backbone
            scale_count = 2 if backbone_input and backbone_input.has_tiles else 1
            feature_sets = feature_sets[: scale_count * max(len(set(settings.backbones)), 1)]
        for feature_set in feature_sets:
            yield _build_default_params(spec, feature_set)
        if spec.learns_metric and len(feature_sets) > 1:
            yield _build_default_params(spec, feature_sets[0]) | {_JOIN_PARAMETER: True}
    round_schedule = sorted(
        ((index + 0.5) / spec.trials_per_round, spec.name)
        for spec in specs
        if spec.is_tunable
        for index in range(spec.trials_per_round)
    )
    for count, (_, name) in enumerate(cycle(round_schedule), start=1):
        yield {"candidate": name}
        if count % 3 == 0:
            yield {}


def _build_default_params(spec: EstimatorSpec, feature_set: str) -> dict[str, object]:
    config = PipelineConfig(
        candidate=spec.name,
        representation=feature_set,
        axes=spec.initial_discriminant_scale,
        components=_INITIAL_COMPONENT_COUNT,
        covariate_weight=_INITIAL_COVARIATE_WEIGHT,
    )
    parameters = spec.estimator.get_params() if spec.initial_params is None else spec.initial_params
    own_params = {
        f"{spec.name}.{name}": value
        for name, value in (parameters | {"feature_set": feature_set}).items()
        if isinstance(value, int | float | str)
    }
    return config.model_dump(exclude={"parameters"}) | {_JOIN_PARAMETER: False} | own_params


def suggest_pipeline_config(
    trial: optuna.Trial, specs: Sequence[EstimatorSpec], dataset: Dataset, settings: TrainSettings
) -> PipelineConfig:
    """The order of the suggestions determines their random draws."""
    if settings.recipes:
        return PipelineConfig.model_validate(settings.recipes[trial.number])
    spec = _suggest_estimator(trial, specs)
    config = _suggest_config(trial, spec, dataset, settings)
    if spec.name not in settings.definitions:
        return config
    try:
        return config.model_copy(update={"definition": spec.describe_estimator(config.parameters)})
    except ValueError:  # an unknown parameter, with which the fit fails too
        return config


def _suggest_config(
    trial: optuna.Trial, spec: EstimatorSpec, dataset: Dataset, settings: TrainSettings
) -> PipelineConfig:
    suggest_params = spec.suggest_params or (lambda _: {})
    fields: dict[str, object] = {"candidate": spec.name}
    feature_sets = _list_feature_sets(spec, dataset, settings)
    if not spec.uses_preprocessing:
        feature_set = feature_sets[0]
        if len(feature_sets) > 1:
            feature_set = trial.suggest_categorical(f"{spec.name}.feature_set", feature_sets)
        fields |= {"scaler": "none", "gap_discount": 0}
        fields["group_weighting"] = _IMAGE_GROUP_WEIGHTING if spec.input_layout == "image" else 0
        fields["parameters"] = spec.fixed_params | suggest_params(trial)
        return PipelineConfig.model_validate(fields | {"representation": feature_set})

    fields["parameters"] = spec.fixed_params | suggest_params(trial)
    fields |= _suggest_preprocessing(trial, spec, feature_sets, dataset)
    return PipelineConfig.model_validate(fields)


def _suggest_preprocessing(
    trial: optuna.Trial, spec: EstimatorSpec, feature_sets: Sequence[str], dataset: Dataset
) -> dict[str, object]:
    modality_spec = dataset.modality.spec
    if len(feature_sets) == 1 or not trial.suggest_categorical(_JOIN_PARAMETER, [False, True]):
        feature_sets = [trial.suggest_categorical("representation", feature_sets)]
    fields: dict[str, object] = {
        "representation": feature_sets[0],
        "joined_representations": feature_sets[1:],
    }
    features = list(map(dataset.get_features, feature_sets))
    is_wide = any(block.shape[1] > MAX_UNREDUCED_FEATURES for block in features)
    if spec.learns_metric:
        fields["components"] = is_wide * MAX_COMPONENT_COUNT // min(len(features), 2)
    else:
        oversamplers = ["none", "random", "smote", "borderline"]
        fields["oversampler"] = trial.suggest_categorical("oversampler", oversamplers)
        fields["axes"] = trial.suggest_float("axes", 0, 1.5, step=0.25)
        if is_wide:
            fields["components"] = trial.suggest_int("components", 8, 64, log=True)
            fields["whitening"] = trial.suggest_float("whitening", 0, 0.5, step=0.25)
    if modality_spec.get_feature_set(feature_sets[0]).has_shared_scale:
        fields["scaler"] = "shared"
    elif not is_wide:
        fields["scaler"] = trial.suggest_categorical("scaler", ["standard", "robust"])
    if covariate_sets := modality_spec.list_feature_sets("covariate"):
        fields["covariates"] = [feature_set.name for feature_set in covariate_sets]
        fields["covariate_weight"] = trial.suggest_float("covariate_weight", 0.1, 1.5, log=True)
    if any(dataset.group_names):
        fields["group_weighting"] = trial.suggest_float("group_weighting", 0, 1, step=0.25)
    if any(np.isnan(block).any() for block in features):
        fields["gap_discount"] = trial.suggest_float("gap_discount", 0, 1.5, step=0.25)
    return fields


def _suggest_estimator(trial: optuna.Trial, specs: Sequence[EstimatorSpec]) -> EstimatorSpec:
    # Image estimators are slow, so they run only when scheduled, unless there are no others.
    tunable_specs = [spec for spec in specs if spec.is_tunable]
    vector_specs = [spec for spec in tunable_specs if spec.input_layout == "vector"]
    choices = [spec.name for spec in vector_specs or tunable_specs]
    name = trial.user_attrs["scheduled_estimator"]
    if name in (None, *choices):
        name = trial.suggest_categorical("candidate", choices)
    return next(spec for spec in specs if spec.name == name)
