"""Apply `validate.severity` to rules and findings."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches

from paleoml.data.findings import MODEL_FINDING_CODES, Finding, FindingCode, Severity
from paleoml.data.rules import FindingRule, RuleSet
from paleoml.exceptions import SettingsError


def apply_severities(rule_set: RuleSet, severities: Mapping[str, Severity]) -> RuleSet:
    """Raise SettingsError for a code that no data set's findings can have."""
    rule_codes = {rule.code for rule in rule_set.rules}  # a modality may define its own
    _check_codes(severities, sorted(rule_codes.union(FindingCode) - MODEL_FINDING_CODES))
    if severities.get(FindingCode.TOO_FEW_CLASSES, "error") != "error":
        raise SettingsError(
            f"validate.severity: '{FindingCode.TOO_FEW_CLASSES}' must be an error, since no "
            "classifier can be trained on one class."
        )
    rules = [replace(r, severity=severities.get(r.code, r.severity)) for r in rule_set.rules]
    return replace(rule_set, rules=rules)


def split_prepare_findings(
    findings: Iterable[Finding], severities: Mapping[str, Severity]
) -> tuple[RuleSet, list[Finding]]:
    """Return a failing rule for each error, so that the Data Docs show it, and the others."""
    findings = [
        finding.model_copy(update={"severity": severities.get(finding.code, finding.severity)})
        for finding in findings
    ]
    rules = [
        FindingRule(finding.code, "error", f"prepare: {finding.code}", finding.message)
        for finding in findings
        if finding.severity == "error"
    ]
    rule_set = RuleSet({rule.measure: 1 for rule in rules}, rules)
    return rule_set, [finding for finding in findings if finding.severity != "error"]


def _check_codes(codes: Iterable[str], valid_codes: list[str]) -> None:
    for code in codes:
        if code in MODEL_FINDING_CODES:
            raise SettingsError(
                f"validate.severity: {code!r} is a finding on a trained model, so validation "
                "cannot set its severity. Remove it."
            )
        if code not in valid_codes:
            matches = get_close_matches(code, valid_codes, 1)
            hint = f"Did you mean '{matches[0]}'?" if matches else ""
            raise SettingsError(
                f"validate.severity: there is no finding code {code!r}. "
                + (hint or f"The codes are: {', '.join(valid_codes)}.")
            )
