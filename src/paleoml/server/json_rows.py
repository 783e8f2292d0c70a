"""Convert a request's JSON body to tables."""

from collections.abc import Mapping, Sequence
from itertools import chain

import pydantic

from paleoml.exceptions import InputError
from paleoml.server import limits
from paleoml.server.schemas import Rows
from paleoml.tabular.layout import MAX_COLUMNS
from paleoml.tabular.raw_table import Cell, RawTable, convert_to_cell, normalize_text
from paleoml.utils.limits import check_limit


def parse_json_body(body: bytes) -> tuple[RawTable, RawTable | None]:
    """Return the tables of `rows` and of `priors`."""
    try:
        parsed = Rows.model_validate_json(body)
    except pydantic.ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        location = ".".join(map(str, first_error["loc"][:3])) or "the body"
        raise InputError(
            f'Send {{"rows": [{{"NAME": VALUE, ...}}, ...]}}, with numbers and text as values '
            f"({location[:100]}: {first_error['msg']})."
        ) from None
    priors = _build_table("`priors`", parsed.priors) if parsed.priors else None
    return _build_table("The request", parsed.rows), priors


def _build_table(origin: str, rows: Sequence[Mapping[str, object]]) -> RawTable:
    check_limit(origin, "rows", len(rows), limits.MAX_ROWS)
    column_names = dict.fromkeys(chain.from_iterable(rows))
    check_limit(origin, "columns", len(column_names), MAX_COLUMNS)
    check_limit(origin, "cells", len(rows) * len(column_names), limits.MAX_CELLS)
    return RawTable(
        origin=origin,
        header=list(map(normalize_text, column_names)),
        columns=[_extract_column(rows, name) for name in column_names],
        row_numbers=list(range(1, len(rows) + 1)),
    )


def _extract_column(rows: Sequence[Mapping[str, object]], name: str) -> list[Cell]:
    """Most values are finite floats (`v - v == 0`), which skip `convert_to_cell` for speed."""
    return [
        v if type(v := row.get(name)) is float and v - v == 0 else convert_to_cell(v)
        for row in rows
    ]
