"""Read a column of class or group names: detect missing values, and merge spellings."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence

from paleoml.data.findings import Finding, FindingCode
from paleoml.exceptions import InputError
from paleoml.tabular.raw_table import (
    MISSING_KEYS,
    Cell,
    RawTable,
    normalize_key,
    normalize_name_key,
    normalize_text,
)
from paleoml.utils.formatting import format_list

_MISSING_NAMES = MISSING_KEYS | {"indet", "indet.", "indeterminate", "undetermined", "unidentified"}
_MISSING_NAMES |= {"unid.", "unident.", "undet.", "notidentified", "notdetermined", "n.a", "n/d"}
_MISSING_PATTERN = re.compile(r"[?_.\-–]+|-9{2,}(?:\.0+)?")
_ABBREVIATION_KEYS = {"na", "n.a.", "n.d.", "nan"}
"""Markers of a missing value that can also abbreviate a name, such as Neotoma albigula."""
_CONVENTIONAL_MARKERS = {"NA", "na", "N.A.", "n.a.", "N.D.", "n.d.", "NaN", "nan", "NAN"}


def read_labels(table: RawTable, column: str, renamed_keys: Collection[str] = ()) -> list[str]:
    """Return each row's label, or "" if it has none. A label in `renamed_keys` is never missing.

    Raises if a marker such as `NA` is spelled like the other labels, yet unrelated to them.
    """
    names = _normalize_cells(table.get_column(column))
    known_names, markers = _partition_names(set(names), renamed_keys)
    for marker in markers:
        similar_names = _find_similar_names(marker, known_names)
        if any(name[0] == marker[0] for name in similar_names):
            known_names.add(marker)
        elif 2 * len(similar_names) > len(known_names):
            raise InputError(
                f"{table.origin}: {marker!r} in column {column!r}, first in "
                f"{table.format_row_location(names.index(marker))}, could be a missing label or a "
                f"class like {format_list(map(repr, similar_names), 3)}. Empty those cells, or "
                "spell the class out."
            )
    return [name if name in known_names else "" for name in names]


def read_names(cells: Sequence[Cell]) -> list[str]:
    """Return each group or parent name, or "" if missing.

    An ambiguous marker is a name: joining its rows in one group cannot inflate a score.
    """
    names = _normalize_cells(cells)
    known_names, markers = _partition_names(set(names))
    known_names |= {marker for marker in markers if _find_similar_names(marker, known_names)}
    return [name if name in known_names else "" for name in names]


def merge_name_variants(
    names: Sequence[str], noun: str, get_key: Callable[[str], str] = normalize_name_key
) -> tuple[list[str], list[Finding]]:
    """Replace each name with the most frequent spelling of its key."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name, count in Counter(filter(None, names)).items():
        spellings[get_key(name)][name] += count
    replacements = {
        name: min(counts, key=lambda spelling: (-counts[spelling], spelling))
        for counts in spellings.values()
        for name in counts
    }
    merges = [" = ".join(map(repr, counts)) for counts in spellings.values() if len(counts) > 1]
    message = (
        f"Merged {noun} that differ only in spacing, case or a full stop: {format_list(merges, 5)}."
    )
    finding = Finding(code=FindingCode.NAMES_MERGED, message=message, severity="note")
    return [replacements.get(name, "") for name in names], [finding] if merges else []


def _normalize_cells(cells: Sequence[Cell]) -> list[str]:
    names = {cell: normalize_text(cell) for cell in set(cells)}
    return [names[cell] for cell in cells]


def _partition_names(
    names: set[str], renamed_keys: Collection[str] = ()
) -> tuple[set[str], list[str]]:
    """Return the names that are not missing, and the markers that could be either."""
    known_names, markers = set(), []
    for name in sorted(names - {""}):
        key = normalize_key(name)
        if key in renamed_keys:
            known_names.add(name)
        elif name in _CONVENTIONAL_MARKERS:
            markers.append(name)
        elif key in _ABBREVIATION_KEYS or not (
            key.rstrip("?") in _MISSING_NAMES or _MISSING_PATTERN.fullmatch(key)
        ):
            known_names.add(name)
    return known_names, markers


def _find_similar_names(marker: str, names: set[str]) -> list[str]:
    """Return the names with the length, letter case and punctuation of `marker`."""
    pattern = "".join("[A-Z]" if c.isupper() else "[a-z]" if c.islower() else r"\." for c in marker)
    return sorted(filter(re.compile(pattern).fullmatch, names))
