"""Recognize a header that names a measured quantity."""

import re

from paleoml.tabular.raw_table import parse_header_unit, split_header_words

_QUANTITY_WORD = re.compile(
    r"\b(?:length|width|breadth|height|depth|thickness|diameter|radius|circumference|perimeter"
    r"|area|volume|mass|weight|size|angle)\b"
)
_ID_WORD = re.compile(r"\b(?:no|nr|num|number|id|code|class|group)$|#$")
_MEASUREMENT_UNIT = re.compile(r"(?:[cmμu]m|px)\^?[23]?|[mk]?g")


def is_quantity_header(header: str) -> bool:
    """Return True for `Length of specimen` and `ID (mm)`, but not for `Area code`."""
    words = split_header_words(header)
    has_quantity_word = bool(_QUANTITY_WORD.search(words)) and not _ID_WORD.search(words)
    return has_quantity_word or has_measurement_unit(header)


def has_measurement_unit(header: str) -> bool:
    return bool(_MEASUREMENT_UNIT.fullmatch(parse_header_unit(header)))
