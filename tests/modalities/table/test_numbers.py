from math import isnan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paleoml.modalities.table.numbers import CellStatus, DecimalNotation
from paleoml.tabular.raw_table import RawTable


def parse_cells(*cells, other_cells=(), is_semicolon_delimited=False):
    table = RawTable(
        "test", ["a", "b"], [list(cells), list(other_cells)], [], is_semicolon_delimited
    )
    return DecimalNotation.from_table(table).parse_cells(cells)


@pytest.mark.parametrize(
    ("cell", "value", "status"),
    [
        (12, 12, CellStatus.EXACT),
        ("12.5", 12.5, CellStatus.EXACT),
        ("1,8", 1.8, CellStatus.EXACT),
        ("0,125", 0.125, CellStatus.EXACT),
        (".5", 0.5, CellStatus.EXACT),
        ("−0.18", -0.18, CellStatus.EXACT),
        ("1.2E-3", 0.0012, CellStatus.EXACT),
        ("1,234.5", 1234.5, CellStatus.EXACT),
        ("1.234,5", 1234.5, CellStatus.EXACT),
        ("1\N{NO-BREAK SPACE}234,5", 1234.5, CellStatus.EXACT),
        ("1,234,567", 1234567, CellStatus.EXACT),
        ("\uff14\uff0e\uff15", 4.5, CellStatus.EXACT),
        ("/", 0, CellStatus.ABSENT),
        ("Absent", 0, CellStatus.ABSENT),
        (">24.6", 24.6, CellStatus.BOUND),
        ("< 0.5", 0.5, CellStatus.BOUND),
        ("28.05*", 28.05, CellStatus.ESTIMATE),
        ("3,6*", 3.6, CellStatus.ESTIMATE),
        ("~38", 38, CellStatus.ESTIMATE),
        ("?8.3", 8.3, CellStatus.ESTIMATE),
        ("17.5 (MCA)", 17.5, CellStatus.ESTIMATE),
        ("6-7", 6.5, CellStatus.RANGE),
        ("11 or 12", 11.5, CellStatus.RANGE),
    ],
)
def test_number_notations_are_parsed(cell, value, status):
    numbers = parse_cells(cell)
    assert (numbers.values[0], numbers.statuses[0]) == (pytest.approx(value), status)


@pytest.mark.parametrize(
    ("cell", "status"),
    [(cell, CellStatus.MISSING) for cell in ("", "?", "~", "NA", "n/a", "#DIV/0!")]
    + [
        (cell, CellStatus.TEXT)
        for cell in ("broken", "2/3mm", "inf", "1e99", "1_000", "2019-04", "1.2.3")
    ]
    + [
        ("12m", CellStatus.TEXT),
        ("1.2 (inches)", CellStatus.TEXT),
        ("1,234", CellStatus.AMBIGUOUS),
    ],
)
def test_cell_without_a_number_is_nan(cell, status):
    numbers = parse_cells(cell)
    assert isnan(numbers.values[0])
    assert numbers.statuses[0] == status


def test_decimal_separator_is_inferred_from_the_table():
    assert parse_cells("1,234", other_cells=["2,5"]).values[0] == 1.234
    assert parse_cells("1,234", is_semicolon_delimited=True).values[0] == 1.234
    assert parse_cells("20.125", "20,5", other_cells=["10.250", "6.125"]).values.tolist() == [
        20.125,
        20.5,
    ]
    assert parse_cells("1.234", "2.5").values[0] == 1.234
    assert parse_cells("1.234", "2,5").statuses[0] == CellStatus.AMBIGUOUS
    assert parse_cells("1,234", "2.5").statuses[0] == CellStatus.AMBIGUOUS


@given(st.lists(st.decimals(-9999, 9999, places=2), min_size=1), st.sampled_from(".,"))
def test_both_decimal_separators_give_the_same_values(numbers, separator):
    cells = [str(number).replace(".", separator) for number in numbers]
    assert parse_cells(*cells).values.tolist() == [float(number) for number in numbers]


@given(st.text("0123456789.,-+e<>~?*/' ()\N{SUPERSCRIPT TWO}a", max_size=12) | st.text())
def test_value_is_nan_exactly_for_statuses_without_a_value(cell):
    numbers = parse_cells(cell)
    has_no_value = numbers.statuses[0] in (
        CellStatus.MISSING,
        CellStatus.TEXT,
        CellStatus.AMBIGUOUS,
    )
    assert isnan(numbers.values[0]) == has_no_value


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        (("46.2 mm", "46.2mm", "46,2 MM", "46.2°"), CellStatus.EXACT),
        (("4.62 cm", "4,62cm", "0.0462 m", "46200 µm"), CellStatus.CONVERTED),
        (("46.2+", "46.2+ mm", "46.2 mm+", "(46.2+)", ">4.62 cm"), CellStatus.BOUND),
        (("(46.2)", "[46.2]", "(46.2 mm)", "~46.2 mm", "c. 46.2", "*46.2"), CellStatus.ESTIMATE),
        (("46.2 est.", "est. 46.2", "46.2†", "46.2 ± 0.1", "4.62 cm*"), CellStatus.ESTIMATE),
        (("46-46.4 mm",), CellStatus.RANGE),
    ],
)
def test_units_and_marks_in_cells_are_parsed(cells, status):
    for cell in cells:
        numbers = parse_cells(cell)
        assert (numbers.values[0], numbers.statuses[0]) == (46.2, status), cell


@pytest.mark.parametrize(
    ("other_cell", "is_semicolon_delimited", "expected_status"),
    [
        ("474", True, CellStatus.AMBIGUOUS),
        ("47.4", True, CellStatus.EXACT),
        ("4.740", True, CellStatus.EXACT),
        ("474", False, CellStatus.EXACT),
    ],
)
def test_point_among_integers_and_semicolons_is_ambiguous(
    other_cell, is_semicolon_delimited, expected_status
):
    table = RawTable("t", ["a", "b"], [["3.212"], [other_cell]], [2], is_semicolon_delimited)
    assert DecimalNotation.from_table(table).parse_cells(["3.212"]).statuses[0] == expected_status
