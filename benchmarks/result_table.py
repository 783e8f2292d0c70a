"""A table that prints each row when it is measured, and all rows at the end."""

from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pandas as pd

from benchmarks.common import print_table
from benchmarks.sections import record_failure

type Row = dict[str, Any]


class ResultTable(AbstractContextManager):
    def __init__(self, title: str) -> None:
        self.title = title
        self.rows: dict[str, Row] = {}

    def __exit__(self, *exception: object) -> None:
        print_table(f"\n{self.title}", pd.DataFrame(list(self.rows.values()), list(self.rows)))

    @contextmanager
    def add_row(self, name: str) -> Generator[Row]:
        """Yield an empty row to fill. If the block fails, the row keeps the values that it has."""
        row = self.rows[name] = {}
        with record_failure(name):
            yield row
        print_row(name, row)


def print_row(name: str, row: Row) -> None:
    cells = (
        f"{key} {value:{'.4g' if isinstance(value, float) else ''}}" for key, value in row.items()
    )
    print(f"{name}: {', '.join(cells)}", flush=True)
