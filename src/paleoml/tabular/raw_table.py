"""A table of cells as the user typed them, whose columns are found by name."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import isfinite, isnan
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, with_config

from paleoml.exceptions import InputError
from paleoml.utils.formatting import format_list

if TYPE_CHECKING:
    import pandas as pd

Cell = str | int | float

FILE_COLUMN = "file"
"""The column that names each sample's file, where samples are files."""
CONTENT_COLUMN = "content"
"""The column that holds a file's bytes, in base64, where there is no path to it."""
RECORD_INDEX_COLUMN = "record_index"
RECORD_NAME_COLUMN = "record"
"""A table has these two if its files can hold several samples. The name is the default id."""
RECORD_ROW_COLUMN = "record_row"
"""The row number of a record that was read from a wide table of coordinates."""

UNCALCULATED = "#UNCALCULATED!"
"""The cell that stands for a workbook's formula with no stored result."""

MISSING_KEYS = {"", "?", "??", "~", "-", "--", "–", "\N{EM DASH}", "."}
MISSING_KEYS |= {"na", "n/a", "n.a.", "n.d.", "nan", "null", "missing", "unknown"}
MISSING_KEYS |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!"}
MISSING_KEYS |= {"#calc!", UNCALCULATED.casefold()}
"""The normalized keys of cells that mark a missing measurement or label."""

_MAX_TRANSPOSED_ROW_COUNT = 2_000
_INVISIBLE_CHARACTER = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")
_CASE_SENSITIVE_NAME = re.compile(r"[dD]?[IPMipm][1-4]")
"""In dental notation, `M1` is an upper molar and `m1` a lower one."""
_HEADER_WITH_UNIT = re.compile(
    r"(.+?)(?:\s*[(\[]\s*(?:in )?([^()\[\]]+?)\s*[)\]]|[ _]([cmμ]m))", re.IGNORECASE
)


def convert_to_cell(value: object) -> Cell:
    """Return a finite number, or text, which is empty for a missing value."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if isinstance(value, int) or isfinite(value):
        return value
    return "" if isnan(value) else str(value)


def list_texts(columns: Iterable[Iterable[Cell]]) -> list[str]:
    return [cell for column in columns for cell in column if isinstance(cell, str)]


def format_cell(value: Cell) -> str:
    """Return the text that a spreadsheet shows: 7.0 becomes `7`."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def normalize_text(value: Cell) -> str:
    """Return the text in NFC, with single spaces and without invisible characters."""
    return " ".join(
        unicodedata.normalize("NFC", _INVISIBLE_CHARACTER.sub("", format_cell(value))).split()
    )


def normalize_key(value: Cell) -> str:
    """Return a key that ignores spacing and case."""
    return unicodedata.normalize("NFKC", normalize_text(value)).casefold().replace(" ", "")


def normalize_name_key(value: Cell) -> str:
    """Return the key of a class or group name, which also ignores a final period."""
    text = normalize_text(value)
    return text if _CASE_SENSITIVE_NAME.fullmatch(text) else normalize_key(value).rstrip(".")


@lru_cache(maxsize=4096)
def _split_header(header: str) -> tuple[str, str]:
    """Split `Crown_height (mm)` into the stem `crownheight` and the unit `mm`."""
    folded = unicodedata.normalize("NFKC", header).casefold()
    match = _HEADER_WITH_UNIT.fullmatch(folded)
    stem, unit = (match[1], match[2] or match[3]) if match else (folded, "")
    return re.sub(r"[\s_-]", "", stem), unit


def parse_header_stem(header: str) -> str:
    return _split_header(header)[0]


def parse_header_unit(header: str) -> str:
    return _split_header(header)[1]


def remove_unit(header: str) -> str:
    """Convert `Crown height (mm)` to `Crown height`."""
    match = _HEADER_WITH_UNIT.fullmatch(unicodedata.normalize("NFKC", header))
    return match[1] if match else header


def split_header_words(header: str) -> str:
    """Convert `SpecimenNo.` to `specimen no`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return re.sub(r"[^a-z0-9#]+", " ", spaced.casefold()).strip()


@with_config(serialize_by_alias=True)  # an alias is the key in dataset.json
@dataclass(frozen=True)
class RawTable:
    origin: str
    """The source of the cells, for messages."""
    header: list[str]
    columns: list[list[Cell]]
    row_numbers: Annotated[list[int], Field(alias="rows")]
    """Each row's number as the user's spreadsheet shows it."""
    is_semicolon_delimited: Annotated[bool, Field(alias="semicolons")] = False
    """Spreadsheets use semicolons in locales with a decimal comma."""
    paths: list[str] = field(default_factory=list)
    """Each row's file path, with forward slashes, if the rows are files on a disk."""
    title: str = ""
    """The text above the header, and that of comments and footnotes."""
    warnings: list[str] = field(default_factory=list)
    """What the reader assumed or dropped. Every interface shows these."""
    row_notes: dict[int, str] = field(default_factory=dict)
    """Warnings about single rows, by row number."""
    short_row_numbers: Annotated[list[int], Field(alias="short_rows")] = field(default_factory=list)
    """The rows with fewer cells than the header, whose cells may be shifted."""
    original_indices: list[int] = field(default_factory=list)
    """After `select_rows`, each row's index in the original table."""

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, origin: str = "the DataFrame") -> Self:
        if any(frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        cells = frame.astype(object).where(frame.notna(), None)
        return cls(
            origin=origin,
            header=[normalize_text(str(name)) for name in frame.columns],
            columns=[
                [convert_to_cell(value) for value in column.tolist()] for _, column in cells.items()
            ],
            row_numbers=list(range(1, len(frame) + 1)),
        )

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def row_noun(self) -> str:
        return (
            FILE_COLUMN if self.paths or self.header[:2] == [FILE_COLUMN, CONTENT_COLUMN] else "row"
        )

    @property
    def sample_noun(self) -> str:
        """Like `row_noun`, for a message: a file may hold many records."""
        return (
            "record"
            if self.row_noun == FILE_COLUMN and RECORD_INDEX_COLUMN in self.header
            else self.row_noun
        )

    def format_row_location(self, row_index: int) -> str:
        """Return `row 12`, or the name of the row's record or file, for a message."""
        if self.row_noun == FILE_COLUMN:
            column = RECORD_NAME_COLUMN if RECORD_INDEX_COLUMN in self.header else FILE_COLUMN
            return format_cell(self.columns[self.header.index(column)][row_index])
        return f"row {self.row_numbers[row_index]}"

    def get_original_indices(self) -> Sequence[int]:
        return self.original_indices or range(len(self))

    def find_similar_columns(self, name: str) -> list[int]:
        """Return the indices of the headers that equal `name` apart from case, spacing and unit."""
        return [index for index, _ in self._columns_by_stem.get(_split_header(name)[0], [])]

    def find_column(self, name: str, excluded: Collection[int] = ()) -> int | None:
        """Return the index of the column `name`, ignoring case, spacing and an omitted unit."""
        stem, unit = _split_header(name)
        candidates = [
            pair for pair in self._columns_by_stem.get(stem, []) if pair[0] not in excluded
        ]
        matches = (
            [index for index, _ in candidates if self.header[index] == name]
            or [index for index, column_unit in candidates if column_unit == unit]
            or [index for index, column_unit in candidates if not (column_unit and unit)]
        )
        if not matches:
            return None
        if any(self.columns[index] != self.columns[matches[0]] for index in matches[1:]):
            raise InputError(
                f"{self.origin}: columns {format_list(index + 1 for index in matches)} are all "
                f"called {name!r} but hold different values. Rename or remove all but one."
            )
        return matches[0]

    def find_header_in_other_unit(self, name: str) -> str | None:
        """Return a header that equals `name` but states a different unit."""
        stem, unit = _split_header(name)
        for index, column_unit in self._columns_by_stem.get(stem, []):
            if unit and column_unit not in ("", unit):
                return self.header[index]
        return None

    def require_column(self, name: str) -> int:
        index = self.find_column(name)
        if index is None:
            self.reject_transposed([name])
            raise InputError(
                f"{self.origin} has no column {name!r}. "
                f"Its columns are: {format_list(filter(None, self.header), 30)}."
            )
        return index

    def reject_transposed(self, names: Iterable[str]) -> None:
        """Raise if most of `names`, which the header lacks, are cells of the first column."""
        stems = set(map(parse_header_stem, names))
        cells = [cell for column in self.columns[:1] for cell in column[:_MAX_TRANSPOSED_ROW_COUNT]]
        matches = [cell for cell in cells if parse_header_stem(format_cell(cell)) in stems]
        # If the first row matches and has no duplicate, it is more likely a header below a title.
        first_row = [column[0] for column in self.columns if column and column[0] != ""]
        is_header = matches == cells[:1] and len(set(first_row)) == len(first_row)
        if 2 * len(matches) > len(stems) and len(set(matches)) == len(matches) and not is_header:
            raise InputError(
                f"{self.origin} has {format_list(map(repr, matches), 4)} in its first column and "
                "not in its header, so it seems to be transposed. Give each sample a row and each "
                "variable a column (in a spreadsheet: Paste Special, Transpose)."
            )

    def get_column(self, name: str) -> list[Cell]:
        return self.columns[self.require_column(name)]

    def select_rows(self, indices: Iterable[int]) -> Self:
        row_indices, original_indices = list(indices), self.get_original_indices()
        return replace(
            self,
            original_indices=[original_indices[index] for index in row_indices],
            columns=[[column[index] for index in row_indices] for column in self.columns],
            row_numbers=[self.row_numbers[index] for index in row_indices],
            paths=[self.paths[index] for index in row_indices] if self.paths else [],
        )

    def with_column(self, name: str, cells: Sequence[Cell]) -> Self:
        """Return a copy in which `cells` replaces every column whose header is exactly `name`."""
        kept_indices = [index for index, header in enumerate(self.header) if header != name]
        return replace(
            self,
            header=[*(self.header[index] for index in kept_indices), name],
            columns=[*(self.columns[index] for index in kept_indices), list(cells)],
        )

    @cached_property
    def _columns_by_stem(self) -> dict[str, list[tuple[int, str]]]:
        """The (index, unit) of each column, by the stem of its header."""
        columns: dict[str, list[tuple[int, str]]] = {}
        for index, header in enumerate(self.header):
            stem, unit = _split_header(header)
            columns.setdefault(stem, []).append((index, unit))
        return columns
