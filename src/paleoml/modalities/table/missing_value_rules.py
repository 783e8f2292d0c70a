"""The limits on missing values in a table's columns, rows and classes."""

from functools import partial

import numpy as np

from paleoml.config.settings import Settings, UnitInterval
from paleoml.data.findings import FindingCode
from paleoml.data.rules import CompletenessRule, RangeRule, RuleSet
from paleoml.modalities.table.measurements import Measurements
from paleoml.utils.arrays import IntArray

_ROW_MEASURE = "sample: share of the common variables missing"
_MIN_COMMON_VARIABLE_COUNT = 3
_MIN_CLASS_SIZE = 5
"""A smaller class can lack a variable by chance."""


class MissingValueSettings(Settings, frozen=True):
    max_column_missing: UnitInterval = 0.9
    max_row_missing: UnitInterval = 0.5
    max_sparse_rows: UnitInterval = 0.25
    max_class_missing: UnitInterval = 0.9
    max_sparse_class_rows: UnitInterval = 0.1


def build_missing_value_rules(
    measurements: Measurements, labels: IntArray, settings: MissingValueSettings, max_missing: float
) -> RuleSet:
    """Derived variables are skipped, since they are missing exactly where an operand is."""
    columns = [index for index, v in enumerate(measurements.variables) if not v.formula]
    rule_set = _build_row_rules(measurements, columns, settings)
    for column in columns:
        rule_set += _build_column_rules(measurements, column, settings, max_missing)
        rule_set += _build_class_rules(measurements, column, labels, settings, max_missing)
    return rule_set


def _build_column_rules(
    measurements: Measurements, column: int, settings: MissingValueSettings, max_missing: float
) -> RuleSet:
    variable, values = measurements.variables[column], measurements.values[:, column]
    missing_fraction = np.isnan(values).mean()
    build_rule = partial(
        CompletenessRule,
        measure=variable.name,
        subject=f"{variable.name} ({missing_fraction:.0%})",
        display_values=measurements.cells[column],
    )
    if variable.core:  # above `max_missing` only if every variable is
        message = (
            f"Every variable is over {max_missing:.0%} missing (prepare.max_missing), even the "
            "most complete"
        )
        build_core_rule = partial(build_rule, FindingCode.NO_CORE_VARIABLE, "error")
    else:
        message = f"Over {max_missing:.0%} missing, so used where present but not core variables"
        build_core_rule = partial(build_rule, FindingCode.NOT_CORE, "note")
    rules = [build_core_rule(message=message, max_failed_fraction=max_missing)]
    if missing_fraction:
        limit = settings.max_column_missing
        message = f"Over {limit:.0%} of a column is missing (validate.max_column_missing)"
        rules.append(
            build_rule(
                FindingCode.SPARSE_COLUMN, "warning", message=message, max_failed_fraction=limit
            )
        )
    return RuleSet({variable.name: values}, rules)


def _build_row_rules(
    measurements: Measurements, columns: list[int], settings: MissingValueSettings
) -> RuleSet:
    """Count only the common variables, so that a rarely measured one makes no row sparse."""
    is_missing = np.isnan(measurements.values[:, columns])
    column_fractions = is_missing.mean(axis=0)
    limit = max(0.5, np.sort(column_fractions)[:_MIN_COMMON_VARIABLE_COUNT].max())
    is_missing = is_missing[:, column_fractions <= limit]
    rule = RangeRule(
        FindingCode.SPARSE_ROW,
        "warning",
        _ROW_MEASURE,
        f"Some rows lack over {settings.max_row_missing:.0%} of the common variables",
        high=settings.max_row_missing,
        column="",
        display_values=[
            f"{count} of {is_missing.shape[1]} missing" for count in is_missing.sum(axis=1)
        ],
    )
    message = (
        f"Over {settings.max_sparse_rows:.0%} of the rows (validate.max_sparse_rows) lack over "
        f"{settings.max_row_missing:.0%} of the common variables (validate.max_row_missing)"
    )
    return RuleSet(
        {_ROW_MEASURE: is_missing.mean(axis=1)},
        [rule.to_error_above(settings.max_sparse_rows, message), rule],
    )


def _build_class_rules(
    measurements: Measurements,
    column: int,
    labels: IntArray,
    settings: MissingValueSettings,
    max_missing: float,
) -> RuleSet:
    """Flag the empty cells of each class that lacks a variable which is core in the others."""
    name = measurements.variables[column].name
    is_missing = np.isnan(measurements.values[:, column])
    if not is_missing.any():
        return RuleSet()
    sizes, missing_counts = np.bincount(labels), np.bincount(labels, is_missing)
    is_core_elsewhere = is_missing.sum() - missing_counts <= max_missing * (len(labels) - sizes)
    is_tested = is_core_elsewhere & (sizes >= _MIN_CLASS_SIZE) & (sizes < len(labels))
    fractions = np.where(is_tested[labels] & is_missing, (missing_counts / sizes)[labels], 0)
    measure = f"{name}: share missing in the class, if the others have it"
    description = (
        f"a variable which the other classes have, in over {settings.max_class_missing:.0%} of "
        "its rows (validate.max_class_missing)"
    )
    class_values = list(map("{:.0f} of {} missing".format, missing_counts, sizes, strict=True))
    rule = RangeRule(
        FindingCode.SPARSE_CLASS,
        "warning",
        measure,
        f"A class lacks {description}",
        name,
        high=settings.max_class_missing,
        column=name,
        display_values=[class_values[label] for label in labels.tolist()],
        is_per_class=True,
    )
    message = (
        f"Over {settings.max_sparse_class_rows:.0%} of the rows (validate.max_sparse_class_rows) "
        f"are of a class that lacks {description}"
    )
    return RuleSet(
        {measure: fractions}, [rule.to_error_above(settings.max_sparse_class_rows, message), rule]
    )
