"""Locate the header and the sample rows among a file's rows."""

from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path

from paleoml.exceptions import InputError
from paleoml.tabular.annotation_rows import find_note_rows, find_summary_rows
from paleoml.tabular.headers import split_at_header
from paleoml.tabular.joined_tables import align_joined_tables
from paleoml.tabular.raw_table import Cell, RawTable, convert_to_cell, format_cell, normalize_text
from paleoml.tabular.rows import NumberedRow, get_filled_cells, is_id_header, is_numeric
from paleoml.utils.formatting import format_list
from paleoml.utils.limits import check_limit

MAX_BYTES = 1_000_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 50_000_000


def parse_table_layout(origin: str, rows: Iterable[Iterable[object]]) -> RawTable:
    """Number `rows` from 1, and parse them."""
    numbered_rows = enumerate((list(map(convert_to_cell, row)) for row in rows), start=1)
    return parse_numbered_rows(origin, collect_nonempty_rows(origin, numbered_rows))


def collect_nonempty_rows(origin: Path | str, rows: Iterable[NumberedRow]) -> list[NumberedRow]:
    """Raise as soon as `rows` exceed a limit."""
    nonempty_rows: list[NumberedRow] = []
    width = max_row_count = 0
    for row in rows:
        cells = row[1]
        if cells.count("") < len(cells):
            nonempty_rows.append(row)
            if len(cells) > width or len(nonempty_rows) > max_row_count:
                width = max(width, len(cells))
                check_table_shape(origin, len(nonempty_rows), width)
                max_row_count = min(MAX_ROWS, MAX_CELLS // width)
    return nonempty_rows


def parse_numbered_rows(
    origin: str, nonempty_rows: list[NumberedRow], keep_broken_rows: bool = False
) -> RawTable:
    """Drop titles, notes, summary rows and repeated headers; keep the source row numbers.

    With `keep_broken_rows`, a row with too many cells is cleared and noted instead of an error.
    """
    if not nonempty_rows:
        raise InputError(f"{origin} is empty.")
    text_rows, header, body = split_at_header(nonempty_rows)
    warnings, row_notes = [], {}
    if note_rows := find_note_rows(header, body):
        text_rows += [row for row in body if row[0] in note_rows]
        body = [row for row in body if row[0] not in note_rows]
        warnings.append(
            f"{origin}: left out row {format_list(sorted(note_rows))}, as a note and no sample."
        )
    header, body, join_warnings = align_joined_tables(origin, header, body)
    warnings += join_warnings
    if not body:
        raise InputError(f"{origin} has a header but no rows below it.")
    check_table_shape(origin, len(body), len(header))
    if summary_rows := find_summary_rows(body):
        body = [row for row in body if row[0] not in summary_rows]
        note = (
            f"left out row {format_list(sorted(summary_rows))}, as a total or a mean and no sample"
        )
        warnings.append(f"{origin}: {note}.")
        # A dropped row has no row in the results, so its nearest sample carries the note.
        first_summary_row = min(summary_rows)
        nearest_row = min((row[0] for row in body), key=lambda n: abs(n - first_summary_row))
        row_notes[nearest_row] = note
    long_rows = [
        row for row in body if len(row[1]) > len(header) and get_filled_cells(row[1][len(header) :])
    ]
    for row_number, cells in long_rows:
        cause = f"has {len(cells)} cells under a header of {len(header)}"
        if not keep_broken_rows or 2 * len(long_rows) > len(body):
            raise InputError(
                f"{origin}, row {row_number}: it {cause}. Name every column, and quote cells that "
                "hold the separator."
            )
        row_notes[row_number] = f"row {row_number} {cause}, so none was used"
        cells[:] = _clear_row(header, cells)
    if long_rows:
        warnings.append(f"{origin}: too many cells in row {format_list(n for n, _ in long_rows)}.")
    header_width = max(index for index, name in enumerate(header) if name != "") + 1
    short_row_numbers = [row_number for row_number, cells in body if len(cells) < header_width]
    if short_row_numbers:
        warnings.append(
            f"{origin}: too few cells in row {format_list(short_row_numbers)}. The last are taken "
            "as empty; check that none shifted."
        )
    columns = list(zip_longest(header, *(cells for _, cells in body), fillvalue=""))
    text_cells = (cell for _, cells in text_rows for cell in cells)
    return RawTable(
        origin=origin,
        header=[normalize_text(column[0]) for column in columns],
        columns=[list(column[1:]) for column in columns],
        row_numbers=[row_number for row_number, _ in body],
        title=normalize_text(" ".join(map(format_cell, text_cells))),
        warnings=warnings,
        row_notes=row_notes,
        short_row_numbers=short_row_numbers,
    )


def _clear_row(header: list[Cell], cells: list[Cell]) -> list[Cell]:
    """Keep only a leading id, since any later cell may be in the wrong column."""
    is_id = is_id_header(header[0]) or not is_numeric(cells[0])
    return [cells[0] if is_id else "", *[""] * (len(header) - 1)]


def check_table_shape(origin: Path | str, row_count: int, column_count: int) -> None:
    check_limit(origin, "rows", row_count, MAX_ROWS)
    check_limit(origin, "columns", column_count, MAX_COLUMNS)
    check_limit(origin, "cells", row_count * column_count, MAX_CELLS)
