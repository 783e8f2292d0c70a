"""The authors' cleaning of the workbook, which is stricter than paleoml's own reader."""

import re
from dataclasses import dataclass

import numpy as np

from paleoml.sources.theropod_teeth import CLASS_COLUMN, GENUS, INDIVIDUAL_COLUMN, TaxonomicLevel
from paleoml.tabular.raw_table import Cell, RawTable
from paleoml.utils.arrays import FloatArray, IntArray

VARIABLES = ("CBL", "CBW", "CBR", "CHR", "DC", "DDL", "CH")
"""The variables with at most 15% missing values, except the second `CH` and `(DDL/CH)*100`."""


@dataclass(frozen=True)
class CleanedTeeth:
    table: RawTable
    """The retained rows of the workbook, with all their columns."""
    values: FloatArray
    """Shape (teeth, `VARIABLES`)."""
    classes: list[str]
    labels: IntArray
    individuals: IntArray
    """Each tooth's group index."""


def clean_workbook(workbook: RawTable, level: TaxonomicLevel) -> CleanedTeeth:
    is_retained = ~np.isnan(parse_measurements(workbook)).any(axis=1)
    if level == GENUS:
        is_retained &= np.array(workbook.get_column(level.taxon_column)) != "Abelisauridae"
    table = level.assign_classes(workbook.select_rows(np.flatnonzero(is_retained)))
    classes, labels = np.unique(table.get_column(CLASS_COLUMN), return_inverse=True)
    _, individuals = np.unique(table.get_column(INDIVIDUAL_COLUMN), return_inverse=True)
    return CleanedTeeth(table, parse_measurements(table), classes.tolist(), labels, individuals)


def parse_measurements(table: RawTable) -> FloatArray:
    return np.array(
        [[_parse_number(value) for value in table.get_column(name)] for name in VARIABLES]
    ).T


def _parse_number(value: Cell) -> float:
    """`>24.6` is 24.6 and `absent` is 0; `28.05*`, `1,8` and `/` are missing."""
    try:
        return float(re.sub(r"[?<>~:;]", "", str(value)).replace("absent", "0"))
    except ValueError:
        return np.nan
