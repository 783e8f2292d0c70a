"""The CSV and JSON writers, against the standard library's."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paleoml.inference.output import write_columns, write_csv

TEXTS = st.text('a1. ,"\r\né').filter(lambda text: not text.startswith("\r"))
CELLS = TEXTS | st.floats() | st.integers() | st.none()


@given(st.lists(st.tuples(CELLS, st.floats()), max_size=5), TEXTS)
def test_csv_equals_the_standard_library(rows, name):
    csv.writer(expected := io.StringIO(), lineterminator="\n").writerows([(name, "p"), *rows])
    columns = {name: [row[0] for row in rows], "p": [row[1] for row in rows]}
    write_csv(columns, actual := io.StringIO())
    assert actual.getvalue() == expected.getvalue()


@pytest.mark.parametrize("name", ["p_Équus sp.", 'p_"Iguanodon"', "a\\b", "a\tb", "field_1", ""])
def test_json_keeps_every_column_name_and_cell(tmp_path, name):
    cells = ['"é"', None, 10**29, 1e-9, np.float64(0.5), np.nan]
    write_columns({name: cells, "id": [*"abcdef"]}, path := tmp_path / "out.json")
    expected_cells = ['"é"', None, 10**29, 1e-9, 0.5, None]
    assert json.loads(path.read_bytes()) == [
        {name: cell, "id": sample_id}
        for cell, sample_id in zip(expected_cells, "abcdef", strict=True)
    ]
