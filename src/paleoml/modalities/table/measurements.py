"""Convert a table to an array of measurements, and describe each row's anomalies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, compress

import numpy as np

from paleoml.data.samples import Verdict
from paleoml.modalities.table import categories, column_matching, formula, units
from paleoml.modalities.table.missing_codes import detect_conventional_codes, is_extreme_outlier
from paleoml.modalities.table.numbers import CellStatus, DecimalNotation
from paleoml.modalities.table.variables import Variable, detect_far_values, resolve_operands
from paleoml.tabular.raw_table import Cell, RawTable, format_cell
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray
from paleoml.utils.formatting import format_list

_DERIVED_TOLERANCE = 0.05
_MAX_MISSING_CORE_FRACTION = 0.2
"""The fraction of its core variables that a sample may lack and still be confident."""
_STATUS_NOTES = {
    CellStatus.ESTIMATE: "is an estimate, used as it stands",
    CellStatus.BOUND: "is a bound, used as the value",
    CellStatus.RANGE: "is a range, whose middle was used",
    CellStatus.TEXT: "is not a number, and was treated as missing",
    CellStatus.AMBIGUOUS: "could be a decimal or a thousand, and was treated as missing",
    CellStatus.UNCALCULATED: "is a formula that was never calculated, and was treated as missing",
    CellStatus.CONVERTED: "was converted to the column's unit, or to mm if it states none",
    CellStatus.MISSING_CODE: "is a code for a missing value, and was treated as missing",
}


class _ValueAnomaly(IntEnum):
    """`FORMULA_MISMATCH` applies to derived variables, and the others to measured ones."""

    CELL_STATUS = 0
    NOT_POSITIVE = 1
    OUT_OF_RANGE = 2
    FORMULA_MISMATCH = 3


@dataclass(frozen=True)
class Measurements:
    """Arrays are shaped (samples, variables)."""

    variables: Sequence[Variable]
    cells: Sequence[Sequence[Cell]]
    """The cells as typed, with one list per variable."""
    supplied_values: FloatArray
    statuses: IntArray
    values: FloatArray
    """`supplied_values` with impossible values set to NaN and derived variables computed."""
    is_matched: BoolArray
    """(variables,) Whether the table has a column for each."""
    column_notes: Sequence[str]
    """What was assumed about whole columns, which every row's note repeats."""
    warnings: Sequence[str]

    def compute_relative_errors(self, column: int) -> FloatArray:
        """Return the relative error of each supplied value, against its formula's value."""
        supplied_values, computed_values = self.supplied_values[:, column], self.values[:, column]
        stated_values = np.where(
            self.statuses[:, column] == CellStatus.ABSENT, np.nan, supplied_values
        )
        return np.abs(stated_values - computed_values) / np.maximum(np.abs(computed_values), 1e-9)


def read_measurements(table: RawTable, variables: Sequence[Variable]) -> Measurements:
    indices, column_notes = column_matching.match_columns(table, variables)
    warnings = table.warnings + column_matching.check_required_columns(table, variables, indices)
    empty_column: list[Cell] = [""] * len(table)
    cells = [empty_column if index is None else table.columns[index] for index in indices]
    unit_lengths = units.get_unit_lengths(table, indices, [v.name for v in variables])
    parsed = DecimalNotation.from_table(table).parse_cells(
        list(chain.from_iterable(cells)), np.repeat(unit_lengths, len(table))
    )
    supplied_values = parsed.values.reshape(len(cells), -1).T.copy()
    statuses = parsed.statuses.reshape(len(cells), -1).T
    for column, variable in enumerate(variables):
        if variable.levels:
            codes = categories.encode_levels(cells[column], variable.levels)
            supplied_values[:, column], statuses[:, column] = codes.values, codes.statuses
    is_code = _find_missing_codes(supplied_values, variables) & (statuses != CellStatus.ABSENT)
    supplied_values[is_code], statuses[is_code] = np.nan, CellStatus.MISSING_CODE
    numeric_indices = [None if v.levels else i for v, i in zip(variables, indices, strict=True)]
    warnings += units.check_declared_units(table, variables, numeric_indices, supplied_values)
    for column, (variable, index) in enumerate(zip(variables, indices, strict=True)):
        header = "" if index is None else table.header[index]
        if header and column_matching.is_value_range_mismatch(
            header, supplied_values[:, column], variable
        ):
            supplied_values[:, column], statuses[:, column] = np.nan, CellStatus.MISSING
            column_notes.append(column_matching.describe_unused_column(header, variable))
    warnings += [f"{table.origin}: {note}." for note in column_notes]
    return Measurements(
        variables=variables,
        cells=cells,
        supplied_values=supplied_values,
        statuses=statuses,
        values=compute_derived_values(supplied_values, variables),
        is_matched=np.array([index is not None for index in indices]),
        column_notes=column_notes,
        warnings=warnings,
    )


def _find_missing_codes(supplied_values: FloatArray, variables: Sequence[Variable]) -> BoolArray:
    is_code = detect_conventional_codes(supplied_values)
    for row, column in np.argwhere(is_code).tolist():
        variable = variables[column]
        is_code[row, column] = is_extreme_outlier(
            supplied_values[row, column], variable.low, variable.high
        )
    for column, variable in enumerate(variables):
        for code in variable.missing_codes:
            is_code[:, column] |= supplied_values[:, column] == code
    return is_code


def compute_derived_values(
    supplied_values: FloatArray, variables: Sequence[Variable]
) -> FloatArray:
    """Set impossible values to NaN, and compute each derived variable from the measured ones."""
    values = supplied_values.copy()
    measured_values: dict[str, FloatArray] = {}
    for column, variable in zip(values.T, variables, strict=True):
        if variable.formula:
            column[:] = formula.evaluate_formula(
                variable.formula, resolve_operands(variable.formula, measured_values)
            )
        else:
            measured_values[variable.name] = column
        if variable.positive:
            column[column < 0 if variable.may_be_absent else column <= 0] = np.nan
    return values


def compute_input_verdicts(
    measurements: Measurements, table: RawTable
) -> tuple[IntArray, list[str], list[str]]:
    """Return each row's best allowed verdict, each row's note, and the table's warnings."""
    row_count, warnings = len(measurements.values), list(measurements.warnings)
    verdicts = np.full(row_count, Verdict.CONFIDENT, dtype=np.int64)
    shared_notes = list(measurements.column_notes)
    if suspect_columns := format_list(
        units.describe_scale_mismatches(measurements.variables, measurements.values)
    ):
        note = f"the usual value is far from the training data's in {suspect_columns}"
        warnings.append(f"{table.origin}: {note}. Is the unit the same?")
        shared_notes.append(f"{note}, as in another unit")
        verdicts[:] = Verdict.AMBIGUOUS
    notes: defaultdict[int, list[str]] = defaultdict(shared_notes.copy)

    for row, column, anomaly in np.argwhere(_find_anomalies(measurements)).tolist():
        variable = measurements.variables[column]
        description, verdict = _describe_anomaly(
            anomaly, variable, measurements.statuses[row, column]
        )
        verdicts[row] = max(verdicts[row], verdict)
        cell_text = format_cell(measurements.cells[column][row])[:40]
        notes[row].append(f"{variable.name} {cell_text!r} {description}")

    is_measured = np.array([variable.formula is None for variable in measurements.variables])
    is_required = np.array([variable.is_required for variable in measurements.variables])
    required_names = [variable.name for variable in measurements.variables if variable.is_required]
    is_missing = np.isnan(measurements.values)
    for row in np.flatnonzero(is_missing[:, is_required].any(axis=1)).tolist():
        missing_names = list(compress(required_names, is_missing[row, is_required].tolist()))
        note = f"missing {format_list(missing_names)}: estimated from the rest"
        if len(missing_names) == len(required_names) and is_missing[row, is_measured].all():
            verdicts[row], note = Verdict.UNREADABLE, "the row has no usable measurement"
        elif len(missing_names) / len(required_names) > _MAX_MISSING_CORE_FRACTION:
            verdicts[row] = max(int(verdicts[row]), Verdict.AMBIGUOUS)
            note += ", too much to be confident"
        notes[row].append(note)
    if table.row_notes or table.short_row_numbers:
        short_row_numbers = set(table.short_row_numbers)
        for row, row_number in enumerate(table.row_numbers):
            if row_number in short_row_numbers:
                notes[row].append(f"row {row_number} has too few cells, so some may have shifted")
                # A cell omitted among the measurements leaves the last of them without a number.
                if is_missing[row, is_measured & measurements.is_matched].any():
                    verdicts[row] = max(verdicts[row], Verdict.AMBIGUOUS)
            if row_number in table.row_notes:
                notes[row].append(table.row_notes[row_number])
    row_notes = ["; ".join(shared_notes)] * row_count
    for row, parts in notes.items():
        row_notes[row] = "; ".join(parts)
    return verdicts, row_notes, warnings


def _find_anomalies(measurements: Measurements) -> BoolArray:
    """Return a mask shaped (samples, variables, len(_ValueAnomaly))."""
    variables, values = measurements.variables, measurements.values
    lows, highs = np.array([(variable.low, variable.high) for variable in variables]).T
    is_absent = (values == 0) & [variable.may_be_absent for variable in variables]
    anomalies = np.zeros((len(_ValueAnomaly), *values.shape), dtype=bool)
    anomalies[_ValueAnomaly.CELL_STATUS] = measurements.statuses >= min(_STATUS_NOTES)
    anomalies[_ValueAnomaly.NOT_POSITIVE] = np.isnan(values) & ~np.isnan(
        measurements.supplied_values
    )
    anomalies[_ValueAnomaly.OUT_OF_RANGE] = detect_far_values(values, lows, highs) & ~is_absent
    for column, variable in enumerate(variables):
        if variable.formula:
            errors = measurements.compute_relative_errors(column)
            anomalies[:, :, column] = False
            anomalies[_ValueAnomaly.FORMULA_MISMATCH, :, column] = errors > _DERIVED_TOLERANCE
    return anomalies.transpose(1, 2, 0)


def _describe_anomaly(anomaly: int, variable: Variable, status: int) -> tuple[str, Verdict]:
    match anomaly:
        case _ValueAnomaly.CELL_STATUS if variable.levels:
            note = f"is none of {format_list(variable.levels)}, and was treated as missing"
            return note, Verdict.AMBIGUOUS
        case _ValueAnomaly.CELL_STATUS:
            return _STATUS_NOTES[CellStatus(status)], Verdict.CONFIDENT
        case _ValueAnomaly.NOT_POSITIVE:
            note = "is not above zero as in all training samples, and was treated as missing"
            return note, Verdict.AMBIGUOUS
        case _ValueAnomaly.OUT_OF_RANGE:
            note = f"is far outside the training range, {variable.low:.4g} to {variable.high:.4g}"
            return note, Verdict.UNFAMILIAR if variable.core else Verdict.AMBIGUOUS
    return f"disagrees with {variable.formula}, which was used instead", Verdict.CONFIDENT
