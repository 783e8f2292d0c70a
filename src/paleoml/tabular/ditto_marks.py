"""Replace each ditto mark with the cell above it."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from paleoml.tabular.raw_table import Cell, RawTable, list_texts
from paleoml.utils.formatting import format_count

_SYMBOLS = (
    *('"', '""', "''", '-"-', '- " -', "-//-", "〃", "″", "»", "„", "“", "”", "↑"),
    2 * "\N{RIGHT SINGLE QUOTATION MARK}",
)
_DITTO_TOKENS = ("ditto", "do.", "idem", "id.", "ibid", "ibid.", "as above", "same as above")
_DITTO_MARKS: frozenset[Cell] = frozenset(
    (*_SYMBOLS, *_DITTO_TOKENS, *map(str.capitalize, _DITTO_TOKENS), *map(str.upper, _DITTO_TOKENS))
)


def fill_ditto_marks(table: RawTable) -> RawTable:
    """Add a warning for each column that had any. A ditto mark in the first row becomes empty."""
    columns, warnings = list(table.columns), list(table.warnings)
    for index, cells in enumerate(table.columns):
        if not _DITTO_MARKS.isdisjoint(list_texts([cells])):
            columns[index] = fill_down(cells, _DITTO_MARKS)
            mark_count = sum(cell in _DITTO_MARKS for cell in cells)
            warnings.append(
                f"{table.origin}: read {format_count(mark_count, 'ditto mark')} in column "
                f"{table.header[index]!r} as the cell above."
            )
    if len(warnings) == len(table.warnings):
        return table
    return replace(table, columns=columns, warnings=warnings)


def fill_down(cells: Iterable[Cell], markers: Collection[Cell]) -> list[Cell]:
    """Replace each of `markers` with the last other cell above it."""
    previous: Cell = ""
    return [previous := previous if cell in markers else cell for cell in cells]
