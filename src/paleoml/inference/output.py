"""Write result columns as CSV, XLSX or JSON, without converting text to numbers or formulas."""

import re
from codecs import StreamWriter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import batched, repeat
from pathlib import Path
from typing import TextIO

import msgspec
import numpy as np

from paleoml.exceptions import InputError
from paleoml.inference.predictions import Columns, ResultCell
from paleoml.inference.result_tables import is_result_table
from paleoml.utils.files import write_atomically
from paleoml.utils.formatting import format_list

_TABLE_SUFFIXES = (".csv", ".xlsx", ".json")
_FORMULA_PATTERN = re.compile(r"[=@\t\r]|[-+](?![\d.]*$)")
_CSV_SPECIAL_CHARACTER = re.compile(r'[,"\r\n]')


def check_output_table(
    path: Path, inputs: Iterable[object], kept_columns: Sequence[str] = ()
) -> None:
    """Raise InputError if `path` has another suffix, is one of `inputs`, or is a user's file."""
    check_output_path(path, _TABLE_SUFFIXES, inputs)
    check_replaceable(path, partial(is_result_table, kept_columns=kept_columns))


def check_output_path(path: Path, suffixes: Sequence[str], inputs: Iterable[object]) -> None:
    """Raise InputError unless `path` is a file path with one of `suffixes`, and not in `inputs`."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file ending in {format_list(suffixes)}.")
    input_paths = (source for source in inputs if isinstance(source, Path) and source.exists())
    if path.exists() and any(map(path.samefile, input_paths)):
        raise InputError(f"{path} is also an input, and would be overwritten. Name another file.")


def check_replaceable(path: Path, is_generated_output: Callable[[Path], bool]) -> None:
    """Raise InputError unless `path` is missing, empty, or accepted by `is_generated_output`."""
    if path.exists() and not (
        path.is_file() and (not path.stat().st_size or is_generated_output(path))
    ):
        raise InputError(
            f"{path} exists and is not recognized as paleoml's output, so it is not overwritten. "
            "Move or delete it, or choose another output path."
        )


def write_columns(columns: Columns, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        match path.suffix.lower():
            case ".xlsx":
                _write_workbook(columns, temporary_path)
            case ".json":
                temporary_path.write_bytes(encode_json(build_json_records(columns)))
            case _:
                with temporary_path.open("w", encoding="utf-8", newline="") as stream:
                    write_csv(columns, stream)


def convert_to_records(columns: Columns) -> list[dict[str, ResultCell]]:
    return list(map(dict, map(zip, repeat(tuple(columns)), zip(*columns.values(), strict=True))))


def build_json_records(columns: Columns) -> Sequence[object]:
    """Return the rows for `encode_json`. A struct is built several times as fast as a dict."""
    try:
        record_type = _define_record_type(tuple(columns))
    except ValueError:  # a struct's key cannot contain a quote, a backslash or a control character
        return convert_to_records(columns)
    return list(map(record_type, *columns.values(), strict=True))


def encode_json(value: object) -> bytes:
    """NaN and infinity become null."""
    return msgspec.json.encode(value, enc_hook=np.generic.item)


@lru_cache
def _define_record_type(keys: tuple[str, ...]) -> type[msgspec.Struct]:
    fields = {f"field_{index}": key for index, key in enumerate(keys)}
    return msgspec.defstruct("Record", list(fields), rename=fields, gc=False)


def write_csv(columns: Columns, stream: TextIO | StreamWriter) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    rows = zip(*map(_format_csv_column, columns.values()), strict=True)
    stream.write(",".join(map(_escape_csv_text, columns)) + "\n")
    for batch in batched(map(",".join, rows), 1000, strict=False):
        stream.write("\n".join(batch) + "\n")


def _format_csv_column(cells: Sequence[ResultCell]) -> Iterator[str]:
    """`csv.writer` would scan each digit for special characters, which doubles the time."""
    if set(map(type, cells)) == {float}:
        return map(repr, cells)
    replacements: dict[ResultCell, str] = {
        cell: _escape_csv_text(cell) for cell in set(cells) if isinstance(cell, str)
    }
    replacements[None] = ""
    return map(str, map(replacements.get, cells, cells, strict=True))


def _escape_csv_text(text: str) -> str:
    text = f"'{text}" if _FORMULA_PATTERN.match(text) else text
    return '"' + text.replace('"', '""') + '"' if _CSV_SPECIAL_CHARACTER.search(text) else text


def _write_workbook(columns: Columns, path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.add_write_handler(str, type(worksheet).write_string)
        worksheet.freeze_panes(1, 1)
        worksheet.set_column(0, len(columns), 20)
        worksheet.write_row(0, 0, list(columns), workbook.add_format({"bold": True}))
        for row_index, row in enumerate(zip(*columns.values(), strict=True), start=1):
            worksheet.write_row(row_index, 0, row)
