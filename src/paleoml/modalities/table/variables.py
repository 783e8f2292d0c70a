"""Decide which columns of a training table are measurements, and describe each."""

import operator
import re
from collections.abc import Sequence
from functools import cache
from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from paleoml.config.settings import PrepareSettings
from paleoml.data.findings import Finding, FindingCode
from paleoml.exceptions import InputError, SettingsError
from paleoml.modalities.table import categories, formula, units
from paleoml.modalities.table.metadata_columns import (
    encodes_label,
    find_context_columns,
    is_identifier,
)
from paleoml.modalities.table.missing_codes import infer_missing_codes
from paleoml.modalities.table.numbers import CellStatus, DecimalNotation, ParsedNumbers
from paleoml.tabular.raw_table import Cell, RawTable, normalize_key
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray
from paleoml.utils.formatting import format_list

_MIN_VALUE_COUNT = 5
_RANGE_MARGIN = 0.2
"""How far past the training range a value may lie, as a fraction of that range."""


class Variable(BaseModel, frozen=True):
    name: str
    formula: str | None = None
    """Set for a derived variable, which is always computed and never read."""
    core: bool
    """Whether few training samples lack it, so that a sample to identify should have it."""
    positive: bool
    """Whether all present values are above zero, so that it has a logarithm."""
    may_be_absent: bool
    """Whether zero means that the structure is absent, which is a feature of its own."""
    low: float
    median: float
    high: float
    missing_codes: tuple[float, ...] = ()
    """The numbers that stood for a missing value in the training data."""
    levels: tuple[str, ...] = Field((), exclude_if=operator.not_)
    """Set for a categorical variable, whose values are indices into it."""

    @property
    def is_required(self) -> bool:
        """Whether it is a core variable that the user must measure."""
        return self.core and self.formula is None

    def is_far_outside_range(self, values: FloatArray) -> BoolArray:
        return detect_far_values(values, self.low, self.high)

    @classmethod
    def from_values(
        cls,
        name: str,
        values: FloatArray,
        has_absent_marks: bool,
        max_missing: float,
        formula: str | None = None,
    ) -> Self:
        known_values = values[~np.isnan(values)]
        may_be_absent = has_absent_marks and known_values.min() == 0 and known_values.max() > 0
        present_values = known_values[known_values > 0] if may_be_absent else known_values
        return cls(
            name=name,
            formula=formula,
            core=bool(len(values) - len(known_values) <= max_missing * len(values) + 1e-9),
            positive=bool(present_values.min() > 0),
            may_be_absent=bool(may_be_absent),
            low=float(present_values.min()),
            median=float(np.median(present_values)),
            high=float(present_values.max()),
        )


def detect_far_values(
    values: FloatArray, low: float | FloatArray, high: float | FloatArray
) -> BoolArray:
    margin = _RANGE_MARGIN * (high - low)
    return (values < low - margin) | (values > high + margin)


def infer_variables(
    table: RawTable, settings: PrepareSettings
) -> tuple[list[Variable], list[Finding]]:
    """Return the measured variables, followed by the derived ones."""
    role_columns = [settings.label, settings.group, settings.id, settings.parent, settings.source]
    role_columns += settings.context
    if settings.pattern and not settings.features:  # parts of an id are no measurements
        role_columns += filter(table.header.__contains__, re.compile(settings.pattern).groupindex)
    reserved_indices = {table.require_column(name) for name in role_columns if name}
    derived_indices = {table.find_column(name) for name in settings.derived}
    classes = encode_classes(table, settings)
    notation = DecimalNotation.from_table(table)
    unit_lengths = units.get_unit_lengths(table, range(len(table.header)), table.header)

    @cache
    def parse_column(index: int) -> tuple[ParsedNumbers, tuple[float, ...]]:
        """Return a column's numbers, with NaN for each missing-value code, and those codes."""
        numbers = notation.parse_cells(table.columns[index], unit_lengths[index])
        codes = settings.missing_codes
        if codes is None:
            has_absent_marks = bool((numbers.statuses == CellStatus.ABSENT).any())
            codes = infer_missing_codes(
                table.header[index], numbers.values, classes, has_absent_marks
            )
        is_code = np.isin(numbers.values, codes) & (numbers.statuses != CellStatus.ABSENT)
        numbers.values[is_code] = np.nan
        return numbers, codes

    findings: list[Finding] = []
    if settings.features:
        requested_names = [name for name in settings.features if name not in settings.derived]
        indices = list(dict.fromkeys(table.require_column(name) for name in requested_names))
        if conflicts := [table.header[index] for index in indices if index in reserved_indices]:
            raise SettingsError(
                f"{format_list(conflicts)} cannot be a feature and also the label, group, id, "
                "parent, source or context."
            )
    else:
        parsed_columns = [parse_column(index)[0] for index in range(len(table.header))]
        indices, findings = _select_measurement_columns(
            table, parsed_columns, reserved_indices | derived_indices, classes
        )

    variables, values = [], {}
    for index in indices:
        name, (numbers, codes) = table.header[index], parse_column(index)
        levels, level_findings = categories.infer_levels(name, table.columns[index], numbers)
        if levels:
            numbers, codes = categories.encode_levels(table.columns[index], levels), ()
            findings += level_findings + _report_label_leak(name, numbers.values, classes)
        if np.isnan(numbers.values).all():
            raise InputError(f"{table.origin}: {_describe_column_error(table, index, numbers)}")
        has_absent_marks = bool((numbers.statuses == CellStatus.ABSENT).any())
        variable = Variable.from_values(
            name, numbers.values, has_absent_marks, settings.max_missing
        )
        variables.append(variable.model_copy(update={"missing_codes": codes, "levels": levels}))
        values[name] = numbers.values
    if not variables:
        raise InputError(
            f"{table.origin} has no column of measurements. Name the columns with --features. "
            + " ".join(finding.message for finding in findings)
        )
    if not any(variable.core for variable in variables):
        # The most complete variables become core, so that validation can name the rows.
        missing_fractions = {name: np.isnan(column).mean() for name, column in values.items()}
        limit = min(missing_fractions.values()) + settings.max_missing
        variables = [
            variable.model_copy(update={"core": bool(missing_fractions[variable.name] <= limit)})
            for variable in variables
        ]
    values = {v.name: values[v.name] for v in variables if not v.levels}
    for name, expression in settings.derived.items():
        result = formula.evaluate_formula(expression, resolve_operands(expression, values))
        if result.ndim == 0 or np.isnan(result).all():
            raise SettingsError(f"The formula {name} = {expression} gives no sample a value.")
        variables.append(
            Variable.from_values(name, result, False, settings.max_missing, expression)
        )
    return variables, findings


def encode_classes(table: RawTable, settings: PrepareSettings) -> IntArray:
    cells = table.get_column(settings.label) if settings.label else [""] * len(table)
    return np.unique(list(map(normalize_key, cells)), return_inverse=True)[1]


def resolve_operands(expression: str, values: dict[str, FloatArray]) -> dict[str, FloatArray]:
    """Return the `values` that `expression` names, ignoring case and spacing."""
    names = formula.list_variable_names(expression)
    if all(name in values for name in names):
        return values
    values_by_key = {normalize_key(name): column for name, column in values.items()}
    return {
        name: values.get(name, values_by_key[normalize_key(name)])
        for name in names
        if normalize_key(name) in values_by_key
    }


def _report_label_leak(name: str, codes: FloatArray, classes: IntArray) -> list[Finding]:
    if not categories.determines_class(codes, classes):
        return []
    message = (
        f"Column {name!r} determines the class, so it may be the label under another name. Remove "
        "it from --features or, if it is a diagnostic character that is known for every new "
        f"sample, set validate.severity.{FindingCode.LABEL_LEAK} to warning."
    )
    return [Finding(code=FindingCode.LABEL_LEAK, message=message, severity="error")]


def _select_measurement_columns(
    table: RawTable,
    parsed_columns: Sequence[ParsedNumbers],
    excluded_indices: set[int | None],
    classes: IntArray,
) -> tuple[list[int], list[Finding]]:
    selected_indices = []
    names_by_reason: dict[str, list[str]] = {}
    context_columns = find_context_columns(table.header)
    has_decimals = any(np.nansum(numbers.values % 1) for numbers in parsed_columns)
    for index, numbers in enumerate(parsed_columns):
        name, cells = table.header[index], table.columns[index]
        if index in excluded_indices or not any(value != "" for value in cells):
            continue
        if 2 * (numbers.statuses == CellStatus.AMBIGUOUS).sum() > len(cells):
            raise InputError(f"{table.origin}: {_describe_column_error(table, index, numbers)}")
        reason = _find_exclusion_reason(name, cells, numbers, classes, has_decimals)
        if not reason and index in context_columns:
            reason = "since they give an age or a location"
        if reason:
            names_by_reason.setdefault(reason, []).append(name or f"column {index + 1}")
        elif table.find_column(name) == index:  # the first of any identical columns
            selected_indices.append(index)
    findings = [
        Finding(
            code=FindingCode.COLUMNS_LEFT_OUT,
            severity="note",
            message=f"Not used as features, {reason}: {format_list(dict.fromkeys(names), 20)}.",
        )
        for reason, names in names_by_reason.items()
    ]
    # By name, so that the order of the columns changes no model.
    return sorted(selected_indices, key=lambda index: normalize_key(table.header[index])), findings


def _find_exclusion_reason(
    name: str, cells: Sequence[Cell], numbers: ParsedNumbers, classes: IntArray, has_decimals: bool
) -> str | None:
    is_known = ~np.isnan(numbers.values)
    values = numbers.values[is_known]
    if levels := categories.infer_levels(name, cells, numbers)[0]:
        if categories.determines_class(categories.encode_levels(cells, levels).values, classes):
            return "since they hold text that determines the class"
        return "since they hold text; name them in --features to use them as categorical variables"
    if categories.holds_text(numbers):
        return "since they hold text"
    if len(values) < min(_MIN_VALUE_COUNT, len(cells)) or np.ptp(values) == 0:
        return "since they are nearly empty or never vary"
    if is_identifier(name, values, cells, has_decimals):
        return "since they look like identifiers"
    if encodes_label(name, values, classes[is_known], has_decimals):
        return "since their numbers follow the label, as a storage number's do"
    return None


def _describe_column_error(table: RawTable, index: int, numbers: ParsedNumbers) -> str:
    name = table.header[index]
    for row_index in np.flatnonzero(numbers.statuses == CellStatus.AMBIGUOUS)[:1]:
        row_number, cell = table.row_numbers[row_index], table.columns[index][row_index]
        return (
            f"in column {name!r}, row {row_number}, {cell!r} could be a decimal or a thousand. "
            "Use decimal points and no thousands marks."
        )
    if (numbers.statuses == CellStatus.UNCALCULATED).any():
        return f"the formulas in column {name!r} were never calculated. Recalculate and save it."
    return (
        f"column {name!r} holds no numbers, nor 2 to {categories.MAX_LEVEL_COUNT} repeated words, "
        "so it cannot be a feature."
    )
