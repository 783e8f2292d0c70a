"""Describe the failed rules as findings, and as the rows of `offending-rows.csv`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, get_args

from paleoml.data.findings import Finding, Severity
from paleoml.data.offenders import Offender, format_row_reference
from paleoml.data.rules import FindingRule, Rule, SampleRule
from paleoml.datasets.dataset import Dataset
from paleoml.tabular.raw_table import format_cell
from paleoml.utils.formatting import format_list


class Failure(NamedTuple):
    rule: Rule
    sample_indices: Sequence[int]


def build_findings(failures: Iterable[Failure], dataset: Dataset) -> list[Finding]:
    """Return the findings, errors first."""
    findings = []
    details: dict[tuple[Severity, str, str], list[str]] = defaultdict(list)
    for rule, sample_indices in failures:
        if isinstance(rule, FindingRule):
            findings.append(Finding(code=rule.code, severity=rule.severity, message=rule.message))
        else:
            detail = _describe_failure(rule, sample_indices, dataset)
            details[rule.severity, rule.code, rule.message].append(detail)
    findings += [
        Finding(code=code, severity=severity, message=f"{message}: {'; '.join(descriptions)}.")
        for (severity, code, message), descriptions in details.items()
    ]
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))


def list_offenders(
    failures: Iterable[Failure], dataset: Dataset, findings: Sequence[Finding]
) -> list[Offender]:
    """Return each offender once, in the order of the codes in `findings`."""
    offenders = [o for failure in failures for o in _iterate_offenders(failure, dataset)]
    codes = list(dict.fromkeys(finding.code for finding in findings))
    return sorted(dict.fromkeys(offenders + dataset.offenders), key=lambda o: codes.index(o.code))


def _iterate_offenders(failure: Failure, dataset: Dataset) -> Iterator[Offender]:
    rule = failure.rule
    column = rule.measure if rule.column is None else rule.column
    if isinstance(rule, SampleRule):
        for index in failure.sample_indices:
            row = format_row_reference(dataset.sample_table, index)
            value = format_cell(rule.display_values[index])
            yield Offender(rule.code, row, dataset.samples.ids[index], column, value)
    elif not isinstance(rule, FindingRule):
        yield Offender(
            rule.code, column=column, value="" if column == rule.subject else rule.subject
        )


def _describe_failure(rule: Rule, sample_indices: Sequence[int], dataset: Dataset) -> str:
    if not isinstance(rule, SampleRule) or not rule.lists_samples:
        return rule.subject
    table = dataset.sample_table
    if rule.is_per_class:
        values = {
            dataset.label_names[index]: rule.display_values[index] for index in sample_indices
        }
        classes = format_list(f"{name!r}{_format_value(value)}" for name, value in values.items())
        rows = format_list(map(table.format_row_location, sample_indices))
        return f"{rule.subject} in {classes}, at {rows}"
    locations = format_list(
        table.format_row_location(index) + _format_value(rule.display_values[index])
        for index in sample_indices
    )
    return f"{rule.subject} in {locations}" if rule.subject else locations


def _format_value(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else str(value)[:60]
    return text and f" ({text})"
