"""Build an `EstimatorSpec` from a user's entry in `train.candidates`."""

import inspect
import json
import math
from dataclasses import dataclass, replace
from typing import Any

from optuna import Trial
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import JsonValue
from sklearn.base import BaseEstimator, clone, is_classifier

from paleoml.config.estimators import EstimatorDefinition, Range
from paleoml.exceptions import SettingsError
from paleoml.execution.workspace_modules import import_object, pickle_by_value
from paleoml.learn.candidates.spec import EstimatorSpec, Hyperparameters, list_search_feature_sets
from paleoml.utils.formatting import format_list


@dataclass(frozen=True)
class SearchSpace:
    """A `suggest_params` function that is defined by data."""

    estimator_name: str
    dimensions: dict[str, Range | list[JsonValue]]

    def __call__(self, trial: Trial) -> Hyperparameters:
        return {name: self._suggest_value(trial, name) for name in self.dimensions}

    def select_contained(self, parameters: Hyperparameters) -> Hyperparameters:
        """Return the `parameters` that this space can suggest. Raise for an invalid range."""
        contained = {}
        for name, dimension in self.dimensions.items():
            distribution, value = _build_distribution(dimension), parameters.get(name)
            try:
                if distribution._contains(distribution.to_internal_repr(value)):
                    contained[name] = value
            except ValueError, TypeError:
                continue
        return contained

    def list_choices(self) -> list[Hyperparameters]:
        """Return one set of parameters per categorical value, with the others at their first."""
        choices = {name: d for name, d in self.dimensions.items() if isinstance(d, list)}
        first = {name: values[0] for name, values in choices.items()}
        others = (first | {name: v} for name, values in choices.items() for v in values[1:])
        return [first, *others]

    def _suggest_value(self, trial: Trial, name: str) -> JsonValue:
        optuna_name, dimension = f"{self.estimator_name}.{name}", self.dimensions[name]
        match distribution := _build_distribution(dimension):
            case CategoricalDistribution(choices=choices) if isinstance(dimension, list):
                return dimension[choices.index(trial.suggest_categorical(optuna_name, choices))]
            case IntDistribution(low=low, high=high, step=step, log=log):
                return trial.suggest_int(optuna_name, low, high, step=step, log=log)
        return trial.suggest_float(optuna_name, **vars(distribution))


def _build_distribution(dimension: Range | list[JsonValue]) -> BaseDistribution:
    if isinstance(dimension, list):  # Optuna stores scalar choices only
        return CategoricalDistribution(
            [json.dumps(value) if isinstance(value, list | dict) else value for value in dimension]
        )
    arguments = dimension.model_dump(exclude_none=True)
    is_integer = all(isinstance(value, int) for value in arguments.values())
    return (IntDistribution if is_integer else FloatDistribution)(**arguments)


def build_custom_spec(definition: EstimatorDefinition) -> EstimatorSpec:
    """Import what `definition` names, which runs the user's code."""
    try:
        spec = _build_spec(definition)
    except Exception as error:
        raise SettingsError(
            f"train.candidates: {definition.name} cannot be used. {type(error).__name__}: "
            f"{str(error).rstrip('.')}. See docs/candidates.md."
        ) from error
    functions = (spec.convert_to_onnx, spec.suggest_params, spec.select_feature_sets)
    function_modules = {getattr(function, "__module__", "builtins") for function in functions}
    pickle_by_value(spec.list_module_names() | function_modules)
    return spec


def _build_spec(definition: EstimatorDefinition) -> EstimatorSpec:
    source = definition.estimator
    source = import_object(source) if isinstance(source, str) else source
    if isinstance(source, EstimatorSpec):
        if definition.model_fields_set - {"estimator", "name"}:
            raise ValueError("an EstimatorSpec takes no `parameters`, `search` or `preprocess`")
        return replace(source, name=definition.name)

    estimator = _create_estimator(source, definition.parameters)
    parameters = estimator.get_params()
    if unknown_names := sorted({*definition.parameters, *definition.search} - parameters.keys()):
        raise ValueError(
            f"it has no parameter {format_list(unknown_names)}; it has {', '.join(parameters)}"
        )
    if shared_names := sorted(definition.parameters.keys() & definition.search.keys()):
        raise ValueError(f"both `parameters` and `search` set {format_list(shared_names)}")
    search_space = SearchSpace(definition.name, definition.search)
    return EstimatorSpec(
        name=definition.name,
        estimator=estimator,
        fixed_params=_find_changed_params(estimator) | definition.parameters,
        suggest_params=search_space if definition.search else None,
        initial_params=search_space.select_contained(parameters),
        select_feature_sets=None if definition.preprocess else list_search_feature_sets,
    )


def _create_estimator(source: Any, parameters: Hyperparameters) -> BaseEstimator:
    """A class gets only its required arguments, so that a stored recipe determines the others."""
    if isinstance(source, type) and issubclass(source, BaseEstimator):
        required_names = (
            name
            for name, parameter in inspect.signature(source).parameters.items()
            if parameter.default is parameter.empty and name in parameters
        )
        source = source(**{name: parameters[name] for name in required_names})
    if not (isinstance(source, BaseEstimator) and is_classifier(source)):
        raise TypeError(f"{source!r} is not a scikit-learn classifier")
    return clone(source)


def _find_changed_params(estimator: BaseEstimator) -> Hyperparameters:
    """Return the scalar parameters, nested ones included, that differ from their defaults."""
    parameters, changed = estimator.get_params(), {}
    for name, value in parameters.items():
        owner_name, _, argument_name = name.rpartition("__")
        owner = parameters[owner_name] if owner_name else estimator
        argument = inspect.signature(type(owner)).parameters.get(argument_name)
        is_scalar = isinstance(value, str | int) or (type(value) is float and math.isfinite(value))
        if argument and is_scalar and value != argument.default:
            changed[name] = value
    return changed
