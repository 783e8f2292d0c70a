"""Decode text formats and parse their numbers."""

import codecs
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paleoml.utils.arrays import FloatArray, IntArray

_MSVC_NON_FINITE = re.compile(rb"1[.,]#(?:QNAN|SNAN|IND|INF)\d*(?:e[-+]\d+)?")


class NumberRows(NamedTuple):
    """Rows of unequal length, concatenated."""

    values: NDArray[Any]
    lengths: IntArray


def normalize_text(content: bytes) -> bytes:
    """Return `content` as 8-bit text with no BOM, LF line endings, and `nan` for MSVC's NaNs."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", errors="replace").encode()
    text = content.removeprefix(codecs.BOM_UTF8).rstrip(b"\0\x1a")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    has_msvc_nan = b"#" in text and (b".#" in text or b",#" in text)  # one byte is found faster
    return _MSVC_NON_FINITE.sub(b"nan", text) if has_msvc_nan else text


def strip_comments(text: bytes) -> bytes:
    return re.sub(rb"#.*", b"", text) if b"#" in text else text


def quote_token(token: bytes) -> str:
    """Format `token` for an error message."""
    return repr(token.strip()[:40].decode(errors="replace"))


def parse_numbers(text: bytes, dtype: type[float] = float) -> NDArray[Any]:
    """Parse whitespace-separated numbers, whose decimal separator is a point or a comma."""
    if text.isspace():  # np.fromstring would return one arbitrary value
        return np.empty(0, dtype)
    try:
        return np.fromstring(text.replace(b",", b"."), dtype, sep=" ")
    except ValueError:
        for token in re.finditer(rb"\S+", text):
            try:
                dtype(token[0].replace(b",", b"."))
            except ValueError:
                expected = "an integer" if dtype is int else "a number"
                raise ValueError(f"expected {expected}, got {quote_token(token[0])}") from None
        raise


def parse_rows(text: bytes, dtype: type[float] = float) -> NumberRows:
    """Parse one row of numbers per line of `text`."""
    if not text:
        return NumberRows(np.empty(0, dtype), np.empty(0, np.int64))
    characters = np.frombuffer(text + b"\n", np.uint8)
    is_space = characters <= ord(" ")
    token_ends = np.flatnonzero(is_space[1:] > is_space[:-1])
    lengths = np.diff(np.searchsorted(token_ends, np.flatnonzero(characters == 10)), prepend=0)
    values = parse_numbers(text, dtype)
    if len(values) != len(token_ends):
        raise ValueError(f"expected {len(token_ends):,} numbers, got {len(values):,}")
    return NumberRows(values, lengths)


def parse_vertices(lines: Sequence[bytes], dimension: int = 3) -> FloatArray:
    """Return the first `dimension` numbers of each line, shaped (lines, dimension)."""
    if not lines:
        return np.empty((0, dimension))
    try:
        vertices = np.loadtxt(lines, usecols=range(dimension), ndmin=2, comments=None)
        if len(vertices) == len(lines):  # np.loadtxt skips blank lines
            return vertices
    except ValueError:
        pass  # decimal commas, or an error that is diagnosed below
    values, lengths = parse_rows(b"\n".join(lines))
    if (short_rows := np.flatnonzero(lengths < dimension)).size:
        line = quote_token(lines[short_rows[0]])
        raise ValueError(f"expected {dimension} coordinates per vertex, got {line}")
    return values[(lengths.cumsum() - lengths)[:, None] + np.arange(dimension)]
