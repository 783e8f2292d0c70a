"""A number that stands for "not measured" is read as missing, in training and in prediction."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import paleoml
from paleoml.datasets.sample_tables import load_sample_table
from paleoml.modalities.registry import get_modality_spec
from paleoml.tabular.raw_table import RawTable
from tests.tables import build_table_dataset, generate_blobs, get_messages_by_code

CODES = [-999, -9999, -99, -999.9, -9, -1, 0, 99, 999, 9999, 99999.99]


def write_workbook(stored_results, is_calculation_pending=True):
    """Write one tooth per row, with a formula for DC. A result of None is stored as empty."""
    with xlsxwriter.Workbook("draft.xlsx") as workbook:
        sheet = workbook.add_worksheet("Finds")
        sheet.write_row(0, 0, ["tooth", "CBL", "CBW", "CH", "DC"])
        for row, result in enumerate(stored_results, start=1):
            sheet.write_row(row, 0, [f"t{row}", 16.4, 8.2, 40.1])
            sheet.write_formula(row, 4, "=28/2", None, -7 if result is None else result)
    with zipfile.ZipFile("draft.xlsx") as source, zipfile.ZipFile("finds.xlsx", "w") as target:
        for name in source.namelist():
            content = source.read(name).replace(b"<v>-7</v>", b"<v/>")
            if not is_calculation_pending:
                content = content.replace(b' fullCalcOnLoad="1"', b"")
            target.writestr(name, content)
    return Path("finds.xlsx")


@pytest.mark.parametrize(
    ("results", "is_calculation_pending"),
    [([0, 0], True), ([0, 14], True), ([0, 0], False), ([None, 14], False), ([None], True)],
)
def test_uncalculated_formula_is_missing_with_its_cause(bundle, results, is_calculation_pending):
    predictions = paleoml.predict(bundle, write_workbook(results, is_calculation_pending))
    uncoded = paleoml.predict(
        bundle, pd.DataFrame({"CBL": [16.4], "CBW": 8.2, "CH": 40.1, "DC": ""})
    )
    assert predictions.probability[0] == pytest.approx(uncoded.probability[0])
    assert predictions.verdict[0] == "ambiguous"
    assert predictions.note.str.contains("never calculated").tolist() == [r != 14 for r in results]


def test_calculated_zero_is_a_value():
    table = load_sample_table(
        get_modality_spec("table"), write_workbook([0, 14], is_calculation_pending=False)
    )
    assert (table.get_column("DC"), table.warnings) == ([0, 14], [])


def test_uncalculated_label_is_not_a_class():
    with xlsxwriter.Workbook("known.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row, cells in enumerate([["a", "b", "c", "label"], *generate_blobs(30).to_numpy()]):
            sheet.write_row(row, 0, cells)
        sheet.write_formula(5, 3, "=D3")
    findings = paleoml.validate("known.xlsx").set_index("code").message
    assert "row 6" in findings["samples-left-out"]
    assert "1 formula never calculated" in findings["reader-warning"]
    assert "small-class" not in findings


@given(code=st.sampled_from(CODES), count=st.integers(1, 14), as_text=st.booleans())
def test_missing_code_reads_like_an_empty_cell(code, count, as_text):
    coded, uncoded = generate_blobs().astype(object), generate_blobs()
    rows = np.random.default_rng(count).choice(120, count, replace=False)
    coded.loc[rows, "b"], uncoded.loc[rows, "b"] = str(code) if as_text else code, np.nan
    actual, expected = build_table_dataset(coded), build_table_dataset(uncoded)
    np.testing.assert_array_equal(actual.get_features("log"), expected.get_features("log"))
    np.testing.assert_array_equal(actual.samples.input_verdicts, expected.samples.input_verdicts)


def test_missing_code_is_reported_by_row():
    frame = generate_blobs()
    frame.loc[::10, "b"] = -999
    findings = paleoml.validate(frame).set_index("code")
    assert findings.severity["missing-code"] == "warning"
    assert re.search(r"b in row 1 \(-999\), row 11", findings.message["missing-code"])


@pytest.mark.parametrize("code", [-999, -99, 999, 9999])
def test_conventional_code_is_missing_in_prediction_without_training_examples(code):
    modality = build_table_dataset(generate_blobs().assign(c=lambda frame: frame.c - 10)).modality
    samples = modality.read_samples(
        RawTable.from_frame(pd.DataFrame({"a": [9.0], "b": [9.0], "c": [code]}))
    )
    assert np.isnan(samples.content).tolist() == [[False, False, True]]
    assert "is a code for a missing value" in samples.notes[0]


@pytest.mark.parametrize(
    "values",
    [
        np.linspace(0, 99, 120).round(),
        np.linspace(500, 999, 120).round(1),
        np.tile([-1, 0, 1], 40),
        np.tile(np.arange(12), 10),
        np.append(np.zeros(20), np.geomspace(0.5, 90, 100)),
        np.where(np.arange(120) % 3, np.linspace(10, 20, 120), 0),
    ],
    ids=["percent", "mass", "scores", "counts", "spread", "absent in one class"],
)
def test_real_value_that_resembles_a_code_is_kept(values):
    data = build_table_dataset(generate_blobs().assign(x=values), features=("a", "x"))
    np.testing.assert_array_equal(data.samples.content[:, 1], values)


def test_zero_dispersion_is_kept():
    frame = generate_blobs().rename(columns={"c": "angle_std"})
    frame.loc[0, "angle_std"] = 0
    assert build_table_dataset(frame, features=("angle_std",)).samples.content[0, 0] == 0


def test_missing_codes_setting_replaces_inference():
    frame = generate_blobs()
    frame.loc[0, "a"], frame.loc[1, "a"] = 0, 888
    values = build_table_dataset(frame, missing_codes=[888]).samples.content[:2, 0]
    np.testing.assert_array_equal(values, [0, np.nan])
    assert "missing-code" not in get_messages_by_code(
        build_table_dataset(frame, missing_codes=[]).findings
    )


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.tile([0, 1, 2], 40), [-9]),
        (np.linspace(-1, 0.9, 120), [-9]),
        (np.linspace(10, 20, 120), [-888]),
        (np.linspace(10, 20, 120), [-999, -998]),
        (np.linspace(100, 12_000, 120), [9999]),
    ],
    ids=["coded character", "signed", "eights", "two codes", "within the range"],
)
def test_repeated_code_is_missing(values, codes):
    coded, expected = values.astype(float), values.astype(float)
    coded[5::10], expected[5::10] = np.resize(codes, 12), np.nan
    data = build_table_dataset(generate_blobs().assign(x=coded), features=("a", "x"))
    np.testing.assert_array_equal(data.samples.content[:, 1], expected)
