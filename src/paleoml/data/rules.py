"""Quality rules as plain data. `paleoml.validation` turns them into Great Expectations suites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from paleoml.data.findings import Severity
from paleoml.tabular.raw_table import Cell


@dataclass(frozen=True)
class Rule:
    code: str
    severity: Severity
    measure: str
    message: str
    """Starts the finding. All failed rules with the same message share one finding."""
    subject: str = ""
    """What the finding lists for this rule, such as a column. The failing rows follow it."""
    column: str | None = field(default=None, kw_only=True)
    """The `column` in `offending-rows.csv`, if it is not `measure`."""


@dataclass(frozen=True, kw_only=True)
class SampleRule(Rule):
    """A rule that each sample passes or fails."""

    display_values: Sequence[Cell]
    """The value that is quoted for each sample that fails."""
    max_failed_fraction: float = 0
    is_per_class: bool = False
    """Whether a class shares one display value, so that the finding also names the classes."""

    @property
    def lists_samples(self) -> bool:
        """Whether the finding names the first samples that fail."""
        return True

    def to_error_above(self, max_failed_fraction: float, message: str) -> Self:
        """Return this rule as an error that tolerates a fraction of the samples. List it first."""
        return replace(
            self, severity="error", message=message, max_failed_fraction=max_failed_fraction
        )


@dataclass(frozen=True)
class RangeRule(SampleRule):
    """The measure is within [`low`, `high`]. A missing value passes."""

    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class CompletenessRule(SampleRule):
    """The measure has a value."""

    @property
    def lists_samples(self) -> bool:
        return self.severity != "note"


@dataclass(frozen=True)
class FindingRule(Rule):
    """The measure is 0. It stands for a finding of `prepare`, whose whole text is `message`."""


@dataclass(frozen=True)
class ExistenceRule(Rule):
    """The data has this measure."""


@dataclass(frozen=True)
class VariationRule(Rule):
    """The measure takes at least two values."""


@dataclass(frozen=True)
class RuleSet:
    """Named quality measures, each with one value per sample, and the rules that test them."""

    measures: Mapping[str, Any] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    lowest_quality_samples: Sequence[tuple[int, str]] = ()
    """The index of each sample for the contact sheet, with the reason."""

    def __add__(self, other: RuleSet) -> RuleSet:
        return RuleSet(
            {**self.measures, **other.measures},
            [*self.rules, *other.rules],
            [*self.lowest_quality_samples, *other.lowest_quality_samples],
        )


class QualityMeasures(dict[str, Any]):
    """Named arrays with one value per sample."""

    @classmethod
    def from_records(cls, records: Sequence[Mapping[str, float]]) -> Self:
        return cls({name: np.array([record[name] for record in records]) for name in records[0]})

    def build_range_rule(
        self,
        code: str,
        measure: str,
        message: str,
        low: float | None = None,
        high: float | None = None,
        severity: Severity = "warning",
    ) -> RangeRule:
        values = self[measure].round(3).tolist()
        return RangeRule(
            code, severity, measure, message, low=low, high=high, display_values=values
        )

    def build_rule_set(self, *rules: Rule) -> RuleSet:
        return RuleSet({rule.measure: self[rule.measure] for rule in rules}, rules)
