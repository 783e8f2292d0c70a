"""A class is never taken for a missing label, nor a marker for a class."""

from pathlib import Path

import pandas as pd
import pytest

import paleoml
from paleoml.data.labeling import label_by_table
from paleoml.datasets.sample_tables import load_sample_table
from paleoml.exceptions import InputError
from paleoml.modalities.registry import get_modality_spec
from paleoml.tabular.raw_table import RawTable
from tests.tables import build_table_dataset, generate_blobs, generate_teeth, get_messages_by_code


def build_labeled_frame(*names):
    return generate_blobs().replace({f"class {index}": name for index, name in enumerate(names)})


@pytest.mark.parametrize(
    "names",
    [
        ("Na", "Nc", "Nf"),
        ("NA", "NC", "NF"),
        ("na", "nc", "nf"),
        ("N. a.", "N. c.", "Pm"),
        ("Nan", "x", "y"),
    ],
)
def test_abbreviation_that_resembles_a_marker_is_a_class(names):
    assert build_table_dataset(build_labeled_frame(*names)).classes == sorted(names)


@pytest.mark.parametrize(
    "marker",
    [
        "NA",
        "n/a",
        "NaN",
        "???",
        "indet.",
        "Unknown",
        "-999",
        "#N/A",
        "undet.",
        "not identified",
        "Indet ?",
    ],
)
def test_missing_marker_is_dropped_and_reported(marker):
    data = build_table_dataset(build_labeled_frame(marker, "Allosaurus", "Troodon"))
    assert data.classes == ["Allosaurus", "Troodon"]
    assert f"row 1 ({marker})" in get_messages_by_code(data.findings)["samples-left-out"]


def test_ambiguous_marker_raises_unless_renamed():
    frame = build_labeled_frame("NA", "PM", "MC")
    with pytest.raises(InputError, match=r"'NA' in column 'label', first in row 1, could be"):
        build_table_dataset(frame)
    assert build_table_dataset(frame, rename={"NA": "Neotoma"}).classes == ["MC", "Neotoma", "PM"]


def test_group_name_that_resembles_a_marker_is_kept():
    frame = generate_blobs().assign(animal=["NA", "JB", "Na1", "KL"] * 30)
    assert build_table_dataset(frame, group="animal").groups.max() + 1 == 4


@pytest.mark.parametrize("mark", ['"', "”", "''", "do.", "Ditto", "idem", "〃"])
def test_ditto_mark_repeats_the_cell_above(mark):
    plain = generate_teeth()
    marked = plain.copy()
    for name in ("taxon", "individual"):
        marked.loc[plain[name] == plain[name].shift(), name] = mark
    for name, frame in {"plain.csv": plain, "marked.csv": marked}.items():
        frame.to_csv(name, index=False)
    table = load_sample_table(get_modality_spec("table"), Path("marked.csv"))
    assert table.columns == load_sample_table(get_modality_spec("table"), Path("plain.csv")).columns
    findings = paleoml.validate(marked, label="taxon", group="individual")
    assert "ditto marks in column 'taxon'" in findings.message.str.cat()


def test_ditto_mark_in_a_label_table_follows_that_tables_order():
    files = RawTable("d", ["file"], [["a.png", "b.png", "c.png"]], [1, 2, 3], paths=["a", "b", "c"])
    table = pd.DataFrame({"file": ["c", "a", "b"], "maker": ["bird", '"', "lizard"]})
    labeled_files, _ = label_by_table(files, RawTable.from_frame(table))
    assert labeled_files.get_column("maker") == ["bird", "lizard", "bird"]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("column", [0, 1, 2])
def test_unquoted_ditto_marks_raise(separator, column):
    rows = [["CH", "CBL"], ["1.5", "2.5"], ["3.5", "4.5"], ["5.5", "6.5"], ["7.5", "8.5"]]
    for row, label in zip(rows, ["taxon", "Alpha", '"', '"', "Beta"], strict=True):
        row.insert(column, label)
    Path("t.csv").write_text("".join(f"{separator.join(row)}\n" for row in rows))
    with pytest.raises(InputError, match=r"row 3: .* ditto mark"):
        load_sample_table(get_modality_spec("table"), Path("t.csv"))


def test_upper_and_lower_teeth_are_different_classes_but_not_different_groups():
    frame = build_labeled_frame("M1", "m1", "P4").assign(animal=["M2", "m2", "B", "C"] * 30)
    data = build_table_dataset(frame, group="animal")
    assert (data.classes, len(set(data.group_names))) == (["M1", "P4", "m1"], 3)
