from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from paleoml.exceptions import InputError
from paleoml.tabular import layout
from paleoml.tabular.raw_table import format_cell
from paleoml.tabular.reading import read_table

HEADER = ["id", "espèce", "CH", "CBL"]
ROWS = [["007", "Allosaurus, adulte", "12.5", "6"], ["008", "Céra", "?", "7.25"]]
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def get_header_and_rows(table):
    return table.header, [list(map(format_cell, row)) for row in zip(*table.columns, strict=True)]


def write_file(content, name="table.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


@given(
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Teeth, 2024\n", "Teeth\n\nMeasured in mm\n", "\n\n"]),
    extra_row=st.sampled_from(["", "\n", "{s}{s}{s}\n", "{header}\n"]),
)
def test_cells_are_independent_of_dialect_encoding_and_layout(
    delimiter, encoding, newline, title, extra_row
):
    header, first, second = FRAME.to_csv(sep=delimiter, index=False).splitlines()
    content = f"{title}{header}\n{first}\n{extra_row.format(s=delimiter, header=header)}{second}\n"
    path = write_file(content.replace("\n", newline).encode(encoding))
    assert get_header_and_rows(read_table(path)) == (HEADER, ROWS)


def test_every_format_gives_the_same_cells():
    FRAME.to_excel("table.xlsx", index=False, startrow=2, engine="xlsxwriter")
    FRAME.to_parquet("table.parquet")
    for path in (Path("table.xlsx").rename("TABLE.XLSX"), Path("table.parquet")):
        assert get_header_and_rows(read_table(path)) == (HEADER, ROWS)


def test_rows_keep_their_spreadsheet_numbers():
    assert read_table(write_file("Title\na,b\n1,2\n\n3,4\n")).row_numbers == [3, 5]


def test_decimal_commas_are_not_delimiters():
    _, rows = get_header_and_rows(read_table(write_file("a;b\n1,5;2,5\n3,5;4,5\n")))
    assert rows == [["1,5", "2,5"], ["3,5", "4,5"]]


def test_header_may_have_numeric_or_empty_names():
    assert read_table(write_file("label,400,450\nx,1,2\n")).header == ["label", "400", "450"]
    assert read_table(write_file(",label,a\n0,x,1\n1,y,2\n")).header == ["", "label", "a"]


@pytest.mark.parametrize(
    "content",
    [
        "Site: X,Year: 2024,By: AB,Calipers\nid,a,b,c,d\nx,1,2,3,4\n",
        "id,a,b,,,\nA,>20,~10,p,q,r\nB,1,2,,,\n",
        "id,a,notes; misc\nx,1,p; q\ny,2,r; s\n",
        'id,a,note\nx,1,"p, q, r,\ns, t"\ny,2,\n',
    ],
)
def test_header_is_found_despite_titles_markers_and_notes(content):
    assert read_table(write_file(content)).header[:2] == ["id", "a"]


def test_short_row_gives_warning():
    (warning,) = read_table(write_file("id,a,b\nx,1,2\ny,3\n")).warnings
    assert "too few cells in row 3" in warning


def test_hidden_sheet_is_skipped():
    with pd.ExcelWriter("book.xlsx", engine="xlsxwriter") as writer:
        FRAME.head(1).to_excel(writer, sheet_name="Old", index=False)
        FRAME.to_excel(writer, sheet_name="New", index=False)
        writer.sheets["New"].activate()
        writer.sheets["Old"].hide()
    assert len(read_table(Path("book.xlsx"))) == 2


def test_merged_cell_fills_each_of_its_rows():
    with xlsxwriter.Workbook("merged.xlsx") as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.write_row(0, 0, ["specimen", "CH"])
        worksheet.merge_range(1, 0, 2, 0, "A1")
        worksheet.write_column(1, 1, [4.5, 5.5])
    assert read_table(Path("merged.xlsx")).get_column("specimen") == ["A1", "A1"]


def test_sheet_is_selected_by_name():
    with pd.ExcelWriter("book.xlsx", engine="xlsxwriter") as writer:
        FRAME.head(1).to_excel(writer, sheet_name="Old", index=False)
        FRAME.to_excel(writer, sheet_name="New finds", index=False)
    assert len(read_table(Path("book.xlsx"))) == 1
    assert len(read_table(Path("book.xlsx"), "new finds")) == 2
    with pytest.raises(InputError, match="Its sheets are: Old, New finds"):
        read_table(Path("book.xlsx"), "Other")


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "id,a,b\nx,1,2\ny,1,5,2\n", "row 3: it has 4 cells"),
        ("a.csv", 'id,a,b\n"x,1,2\ny,3,4\nz,5,6\n', "quotation mark"),
        ("a.csv", 'id,a,note\nx,1,"worn\ny,3,\n', "quotation mark"),
        ("a.csv", b"a,b\n\x81\x8d,2\n", "is not text"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16-le"), "is not text"),
        ("a.xlsx", "a,b\n1,2\n", "not a valid workbook"),
        ("a.parquet", "a,b\n1,2\n", "not a valid Parquet"),
        ("a.docx", "a,b\n1,2\n", "not a table"),
    ],
)
def test_invalid_file_raises_with_cause(name, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_table(write_file(content, name))


def test_table_over_a_limit_raises(monkeypatch):
    with pytest.raises(InputError, match="more than 2,000 columns"):
        read_table(write_file("a," * 2001 + "\n" + "1," * 2001))
    monkeypatch.setattr(layout, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        read_table(write_file("a,b\n1,2\n3,4\n"))


@given(st.sampled_from(["csv", "xlsx", "parquet"]), st.floats(0, 1), st.binary(max_size=8))
def test_corrupted_file_raises_or_gives_a_rectangular_table(suffix, offset_fraction, damage):
    path = Path(f"table.{suffix}")
    getattr(FRAME, f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    content = path.read_bytes()
    offset = int(offset_fraction * len(content))
    path.write_bytes(content[:offset] + damage + content[offset + 4 :])
    with suppress(InputError):
        table = read_table(path)
        assert {len(column) for column in table.columns} == {len(table)}


def test_find_column_ignores_case_spacing_and_omitted_unit():
    table = read_table(write_file("crown_height (mm),D,d,x,x,y,y\n1,2,3,4,4,5,6\n"))
    assert [table.find_column(name) for name in ("Crown Height", "d", "x", "z")] == [0, 2, 3, None]
    assert table.find_column("crown height (cm)") is None
    with pytest.raises(InputError, match="columns 6, 7 are all called 'y'"):
        table.find_column("y")


def test_unit_row_is_merged_into_the_header():
    Path("t.csv").write_text("id,taxon,CH,CBL (mm),DC\n,-,cm,[mm],per 5 mm\n1,a,2,3,4\n2,b,3,4,5\n")
    table = read_table(Path("t.csv"))
    assert table.header == ["id", "taxon", "CH (cm)", "CBL (mm)", "DC (per5mm)"]
    assert table.row_numbers == [3, 4]


def test_summary_rows_are_dropped_but_specimen_named_max_is_kept():
    names = ["Max", "a", "b", "c", "d", "e", "Min", "Mean:", "S.D.", "f", "Grand Total"]
    Path("t.csv").write_text("id,CH\n" + "".join(f"{name},2.5\n" for name in names))
    assert read_table(Path("t.csv")).get_column("id") == ["Max", *"abcdef"]
    assert "left out row 8, 9, 10, 12" in read_table(Path("t.csv")).warnings[0]
    Path("t.csv").write_text("statistic,CH\nmean,2\nmean,3\nmedian,4\n")
    assert len(read_table(Path("t.csv"))) == 3


def test_valid_utf8_is_decoded_as_utf8():
    names = ["啕疯铬辅啕疯铬辅啕疯", *(f"cut é{index}.png" for index in range(8))]
    Path("t.csv").write_text("file,maker\n" + "".join(f"{name},cut\n" for name in names), "utf-8")
    assert read_table(Path("t.csv")).get_column("file") == names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "name", ["é", "Größe", "Peña 3°", "œuf à côté", "µm ±", "São João", "€", "coding: cp1252 é"]
)
@pytest.mark.parametrize("ascii_row_count", [0, 2000])
def test_accented_text_is_decoded(encoding, name, ascii_row_count):
    content = "a,b\n" + "x,1\n" * ascii_row_count + f"{name},2\n"
    assert read_table(write_file(content.encode(encoding))).get_column("a")[-1] == name


@given(st.text(st.characters(min_codepoint=0x80, codec="utf-8"), min_size=1))
def test_any_utf8_text_is_decoded_as_utf8(text):
    assert read_table(write_file(f"a,b\n<{text}>,1\n")).get_column("a") == [f"<{text}>"]
