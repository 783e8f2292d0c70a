"""Translate rules into Great Expectations' expectations, and run them."""

from typing import Any

import pandas as pd
from pydantic.v1 import PrivateAttr

from paleoml.data.rules import (
    CompletenessRule,
    ExistenceRule,
    FindingRule,
    RangeRule,
    Rule,
    RuleSet,
    SampleRule,
    VariationRule,
)
from paleoml.validation.deferred_imports import defer_unused_imports
from paleoml.validation.suite_process import Outcome

with defer_unused_imports():
    import great_expectations as gx
    from great_expectations.data_context.types.base import (
        DataContextConfig,
        InMemoryStoreBackendDefaults,
        ProgressBarsConfig,
    )

_GX_SEVERITIES = {"error": "critical", "warning": "warning", "note": "info"}


class _CachedConfiguration(gx.expectations.Expectation):
    """A run reads an expectation's `configuration` about 170 times, and each read rebuilds it."""

    _configuration: Any = PrivateAttr(None)

    @property
    def configuration(self) -> Any:
        if self._configuration is None:
            self._configuration = super().configuration
        return self._configuration


class CachedExpectColumnValuesToBeBetween(
    _CachedConfiguration, gx.expectations.ExpectColumnValuesToBeBetween
):
    pass


class CachedExpectColumnValuesToNotBeNull(
    _CachedConfiguration, gx.expectations.ExpectColumnValuesToNotBeNull
):
    pass


def run_expectations(rule_set: RuleSet) -> list[Outcome]:
    """Return the outcomes in the order of the rules."""
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    asset = context.data_sources.add_pandas("paleoml").add_dataframe_asset("samples")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch(
        {"dataframe": pd.DataFrame(rule_set.measures)}
    )
    expectations = [_build_expectation(rule, index) for index, rule in enumerate(rule_set.rules)]
    suite_result = batch.validate(
        gx.ExpectationSuite("paleoml", expectations),
        result_format={"result_format": "COMPLETE", "return_unexpected_index_query": False},
    )
    results = sorted(suite_result.results, key=lambda r: r.expectation_config.meta["rule"])
    return [
        (
            _describe_expectation(result.expectation_config),
            bool(result.success),
            result.result.get("unexpected_index_list") or [],
        )
        for result in results
    ]


def _describe_expectation(config: Any) -> str:
    """Return, for example, `column values to be between (min_value=0)`."""
    arguments = ", ".join(
        f"{name}={value:.6g}"
        for name in ("min_value", "max_value", "mostly")
        if (value := config.kwargs.get(name)) is not None
    )
    name = config.type.partition("expect_")[2].replace("_", " ")
    return f"{name} ({arguments})" if arguments else name


def _build_expectation(rule: Rule, index: int) -> Any:
    arguments: dict[str, Any] = {
        "column": rule.measure,
        "severity": _GX_SEVERITIES[rule.severity],
        "meta": {"rule": index, "finding": str(rule.code)},
        "catch_exceptions": False,
    }
    if isinstance(rule, SampleRule) and rule.max_failed_fraction:
        # Rounded down, so that a failed fraction equal to the limit passes in floating point.
        arguments["mostly"] = int(round((1 - rule.max_failed_fraction) * 1e9, 3)) / 1e9
    match rule:
        case RangeRule(low=low, high=high):
            return CachedExpectColumnValuesToBeBetween(min_value=low, max_value=high, **arguments)
        case CompletenessRule():
            return CachedExpectColumnValuesToNotBeNull(**arguments)
        case FindingRule():
            return gx.expectations.ExpectColumnMaxToBeBetween(max_value=0, **arguments)
        case ExistenceRule():
            return gx.expectations.ExpectColumnToExist(**arguments)
        case VariationRule():
            return gx.expectations.ExpectColumnUniqueValueCountToBeBetween(min_value=2, **arguments)
    raise TypeError(f"Unsupported rule type {type(rule).__name__}.")
