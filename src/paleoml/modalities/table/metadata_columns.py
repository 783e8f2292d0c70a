"""Recognize numeric columns that identify or locate a sample, and do not measure it."""

import re
from collections.abc import Sequence

import numpy as np

from paleoml.data.quantity_headers import has_measurement_unit, is_quantity_header
from paleoml.tabular.raw_table import Cell, format_cell, split_header_words
from paleoml.utils.arrays import FloatArray, IntArray

AGE_SYMBOLS = ("Ma", "Ga", "ka", "Ka")
"""Units of geological time, used as headers. In another letter case they may be measurements."""

_ID = r"(?:no|nr|num|number|id|code|#)"
_IDENTIFIER_HEADER = re.compile(
    rf"{_ID}|index|row|unnamed \d+|.*\b(?:id|code)|id\b.*|(?:.* )?(?:specimen|sample|catalog"
    rf"|catalogue|cat|inventory|accession|individual|animal|site|locality|group|year)(?: ?{_ID})?"
)
_STORAGE_HEADER = re.compile(
    rf"(?:(?:.* )?(?:drawer|cabinet|cupboard|tray|shelf|bag|vial|lot|batch|room|storage|quarry"
    rf"|trench|observer|session|collection|date)|(?:storage )?box|slide|stub|plate|fig|figure|page"
    rf"|layer|level|horizon|bed|stratum|square|trackway|skeleton)(?: ?{_ID})?"
)
_CONTEXT_HEADER = re.compile(
    r"(?:.* )?(?:(?:pala?eo)?(?:latitude|longitude)|easting|northing|age|myr|mya|kyr)(?: .*)?"
    r"|pala?eo ?(?:lat|lng|long?)|(?:min|max)(?:imum)? [mk]a"
    r"|(?:altitude|elevation|elev)(?: (?:m|ft|masl|m asl))?|m ?a ?s ?l|(?:utm|gps)\b.*"
    r"|(?:.* )?(?:cal|14 ?c|yrs?|years) bp|stratigraphic .*|(?:year|date) (?:of .*|\w+ed)"
)
_AGE_UNIT = re.compile(rf"(?:.*[ _(\[])?(?:{'|'.join(AGE_SYMBOLS)})[)\]]?")
_COORDINATE_SUFFIX = r"(?: (?:[nsew]|dd|deg|degrees|dec|wgs ?84))*"
_CONTEXT_HEADER_PAIRS = (
    (f"lat{_COORDINATE_SUFFIX}", f"(?:lon|long|lng){_COORDINATE_SUFFIX}"),
    ("fad", "lad"),  # first and last appearance datum
)
"""These give context only together: alone, `lat` may be lateral and `long` a length."""


def find_context_columns(headers: Sequence[str]) -> set[int]:
    """Return the indices of the columns that give a sample's age or coordinates."""
    words = [split_header_words(header) for header in headers]
    paired_patterns = [
        pattern
        for pair in _CONTEXT_HEADER_PAIRS
        if all(any(re.fullmatch(pattern, text) for text in words) for pattern in pair)
        for pattern in pair
    ]
    return {
        index
        for index, header in enumerate(headers)
        if _AGE_UNIT.fullmatch(header)
        or _CONTEXT_HEADER.fullmatch(words[index])
        or any(re.fullmatch(pattern, words[index]) for pattern in paired_patterns)
    }


def is_identifier(
    header: str, values: FloatArray, cells: Sequence[Cell], has_decimals: bool
) -> bool:
    """Whether a column names its samples. `has_decimals`: whether any column has fractions."""
    words = split_header_words(header)
    if is_quantity_header(header):
        return False
    if not header or _IDENTIFIER_HEADER.fullmatch(words):
        return True
    if not _may_be_codes(header, values):
        return False
    if _STORAGE_HEADER.fullmatch(words) or any(
        re.fullmatch(r"0\d+", format_cell(c)) for c in cells
    ):
        return True
    distinct_fraction = len(np.unique(values)) / len(values)
    if re.search(rf"{_ID}\W*$", header, re.IGNORECASE) and (
        distinct_fraction > 0.5 or values.max() >= 1000
    ):
        return True  # unlike a `denticle number`, which is small and repeats
    if len(values) < 10 or distinct_fraction < 0.95:
        return False
    steps = np.diff(values)
    is_monotonic = (steps > 0).all() or (steps < 0).all()
    is_dense = np.ptp(values) < 1.5 * len(values)
    return bool(is_monotonic or is_dense or (has_decimals and len(values) >= 30))


def encodes_label(header: str, values: FloatArray, classes: IntArray, has_decimals: bool) -> bool:
    """Whether each value belongs to one class in a way that a measurement's values do not."""
    distinct_values, value_indices = np.unique(values, return_inverse=True)
    stride = classes.max() + 1
    pair_codes, pair_counts = np.unique(value_indices * stride + classes, return_counts=True)
    pairs = np.column_stack(np.divmod(pair_codes, stride))
    class_count = len(np.unique(classes))
    if len(pairs) == class_count == len(distinct_values) < len(values):
        return True
    if not _may_be_codes(header, values) or 3 * len(distinct_values) > len(values):
        return False
    # Each value's most frequent class, in the order of the values.
    order = np.lexsort((-pair_counts, pairs[:, 0]))
    modes = order[np.unique(pairs[order, 0], return_index=True)[1]]
    purity = pair_counts[modes].sum() / len(values)
    block_count = 1 + np.count_nonzero(np.diff(pairs[modes, 1]))
    if block_count >= 2 * class_count and purity >= 0.98:
        return True  # classes alternate along the scale
    is_consecutive = len(distinct_values) >= 0.8 * (np.ptp(values) + 1)
    min_purity = 0.9 if class_count >= 5 else 0.98
    # A count can separate a few classes, but then leaves a gap between them or has few values.
    has_evidence = class_count >= 5 or (is_consecutive and len(distinct_values) >= 6)
    is_partitioned = purity >= min_purity and block_count >= 0.8 * class_count
    return bool(has_decimals and has_evidence and is_partitioned)


def _may_be_codes(header: str, values: FloatArray) -> bool:
    return not (values % 1).any() and not has_measurement_unit(header)
