"""Run rules as a Great Expectations suite."""

from dataclasses import replace

from paleoml.data.expectation_results import ExpectationResult
from paleoml.data.rules import FindingRule, RuleSet, SampleRule
from paleoml.validation.failures import Failure
from paleoml.validation.suite_process import request_outcomes


def run_suite(rule_set: RuleSet) -> tuple[list[Failure], list[ExpectationResult]]:
    """Return the failed rules, and every rule's result.

    Of several failed rules with one code and measure, only the first is returned.
    """
    compact_rules = [
        replace(rule, display_values=()) if isinstance(rule, SampleRule) else rule
        for rule in rule_set.rules
    ]
    outcomes = request_outcomes(RuleSet(rule_set.measures, compact_rules))
    failures: dict[tuple[str, str], Failure] = {}
    results = []
    for rule, (description, is_met, indices) in zip(rule_set.rules, outcomes, strict=True):
        count = len(indices) if isinstance(rule, SampleRule) else None
        results.append(
            ExpectationResult(
                str(rule.code), rule.measure, description, rule.severity, is_met, count
            )
        )
        if not is_met:
            key = rule.code, rule.message if isinstance(rule, FindingRule) else rule.measure
            failures.setdefault(key, Failure(rule, indices))
    return list(failures.values()), results
