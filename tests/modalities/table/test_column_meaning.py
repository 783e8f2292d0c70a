"""No column is taken for another quantity, or in another unit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from paleoml.data.samples import Verdict
from paleoml.datasets.sample_tables import load_sample_table
from paleoml.exceptions import InputError
from paleoml.modalities.registry import get_modality_spec
from paleoml.tabular.raw_table import RawTable
from tests.tables import build_table_dataset, generate_blobs, generate_teeth, get_messages_by_code

TOOTH = {"CBL": 16.4, "CBW": 8.2, "CH": 40.1, "DC": 14}


@pytest.fixture(scope="module")
def modality():
    """Its optional variables are AL, and MA from 6 to 60. Its lengths span a factor of 20."""
    frame = generate_teeth()
    counts = np.linspace(6, 60, len(frame)).round(1)
    return build_table_dataset(
        frame.assign(MA=np.where(frame.AL == "?", np.nan, counts)), label="taxon"
    ).modality


def read_values(modality, rows):
    samples = modality.read_samples(RawTable.from_frame(pd.DataFrame(rows)))
    names = [variable.name for variable in modality.state.variables]
    return pd.DataFrame(samples.content, columns=names), samples


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Ma", 68),
        ("Ma", 30),
        ("ma", 150),
        ("MA (SD)", 12),
        ("Al", 45),
        ("AL (log)", 45),
        ("AL (log mm)", 45),
    ],
)
def test_similar_header_of_another_quantity_is_not_matched(modality, header, value):
    values, samples = read_values(modality, [TOOTH | {header: value}])
    pd.testing.assert_frame_equal(values, read_values(modality, [TOOTH])[0])
    assert f"column {header!r} was not used" in samples.notes[0]
    assert header in samples.warnings[0]


def test_column_of_another_quantity_under_the_exact_name_is_not_read(modality):
    values, samples = read_values(modality, [TOOTH | {"MA": age} for age in (150, 95, 68)])
    assert values.MA.isna().all()
    assert "far outside" in samples.notes[2]


@pytest.mark.parametrize(
    "transform_header", [str.lower, str.capitalize, "{} (mm)".format, " {} ".format]
)
def test_header_case_spacing_and_unit_are_ignored(modality, transform_header):
    row = TOOTH | {"AL": 45.0}
    values, _ = read_values(
        modality, [{transform_header(name): value for name, value in row.items()}]
    )
    pd.testing.assert_frame_equal(values, read_values(modality, [row])[0])


def test_variable_is_matched_beside_a_similar_header(modality):
    assert read_values(modality, [TOOTH | {"Ma": 68, "MA (n)": 12}])[0].MA[0] == 12


@pytest.mark.parametrize(
    "content",
    [
        "CBL (cm),CBW (cm),CH (cm),DC\n3.1,2.2,6.4,9\n",
        "CBL (cm.),CBW (cm.),CH (cm.),DC\n3.1,2.2,6.4,9\n",
        "CBL (max cm),CBW (max cm),CH (max cm),DC\n3.1,2.2,6.4,9\n",
        "All measurements cm\nCBL,CBW,CH,DC\n3.1,2.2,6.4,9\n",
        "Teeth in cm and depths in m\nCBL,CBW,CH,DC\n3.1,2.2,6.4,9\n",
        "CBL_cm,CBW_cm,CH_cm,DC\n3.1,2.2,6.4,9\n",
        "CBL (inches),CBW (inches),CH (inches),DC\n1.2,0.9,2.5,9\n",
        "CBL,CBW,CH,DC\ncm,cm,cm,\n3.1,2.2,6.4,9\n",
        "Measurements in centimetres\nCBL,CBW,CH,DC\n3.1,2.2,6.4,9\n",
    ],
)
def test_stated_unit_that_may_differ_from_training_raises(modality, content):
    Path("finds.csv").write_text(content)
    with pytest.raises(InputError, match=r"is in ((max )?cm\.?|inches|centimetres), which may"):
        modality.read_samples(load_sample_table(get_modality_spec("table"), Path("finds.csv")))


def test_stated_unit_is_accepted_if_only_it_fits_the_training_range():
    frame = generate_blobs()
    centimeter_frame = frame.rename(columns={name: f"{name} (cm)" for name in "abc"})
    values, _ = read_values(build_table_dataset(frame).modality, centimeter_frame)
    pd.testing.assert_frame_equal(values, frame[["a", "b", "c"]])


def test_table_at_another_scale_is_never_confident(modality):
    rows = [TOOTH | {"CBL": 2.6 + shift, "CBW": 1.3, "CH": 5.0} for shift in (0, 0.1, 0.2)]
    _, samples = read_values(modality, rows)
    assert (samples.input_verdicts >= Verdict.AMBIGUOUS).all()
    assert all("another unit" in note for note in samples.notes)


def build_metadata_column(frame, layout):
    rng = np.random.default_rng(0)
    classes = frame.taxon.factorize()[0]
    offsets = rng.integers(3, size=len(frame))
    return {
        "blocks": 3 * classes + offsets + 1,
        "spaced blocks": 100 * classes + offsets,
        "scattered": rng.permutation(90)[3 * classes + offsets],
        "loose": classes + rng.integers(4, size=len(frame)),
        "decimal": 60.5 + classes + rng.random(len(frame)),
    }[layout]


@pytest.mark.parametrize(
    ("header", "layout"),
    [
        ("Drawer", "blocks"),
        ("Schublade", "blocks"),
        ("Area", "blocks"),
        ("x", "spaced blocks"),
        ("x", "scattered"),
        ("Box no.", "loose"),
        ("Storage cabinet", "loose"),
        ("Ma", "decimal"),
        ("Age (Ma)", "decimal"),
        ("decimalLatitude", "decimal"),
    ],
)
def test_metadata_column_is_not_a_feature(header, layout):
    frame = generate_teeth()
    frame[header] = build_metadata_column(frame, layout)
    data = build_table_dataset(frame, label="taxon", group="individual")
    assert (
        data.inputs
        == build_table_dataset(generate_teeth(), label="taxon", group="individual").inputs
    )
    assert any(header in f.message for f in data.findings if f.code == "columns-left-out")


@pytest.mark.parametrize("header", ["denticles", "MA", "Bounding box", "crown elevation", "Lat"])
def test_measurement_that_resembles_metadata_is_a_feature(header):
    frame = generate_teeth()
    frame[header] = build_metadata_column(frame, "loose")
    assert (
        header
        in build_table_dataset(
            frame, label="taxon", group="individual"
        ).modality.input_schema.columns
    )


def test_consecutive_numbers_that_partition_two_classes_are_not_a_feature():
    frame = generate_blobs(class_count=2).assign(x=lambda f: 4 * (f.index % 2) + f.index // 2 % 4)
    assert "x" not in build_table_dataset(frame).modality.input_schema.columns


def test_count_that_separates_few_classes_is_a_feature():
    frame = generate_blobs().assign(cusps=lambda f: 10 * f.label.factorize()[0] + f.index // 3 % 3)
    data = build_table_dataset(frame)
    assert "cusps" in data.modality.input_schema.columns
    assert "columns-left-out" not in get_messages_by_code(data.findings)


@pytest.mark.parametrize(
    "header", ["mass", "skull width", "Volume", "CSA (mm2)", "ID (mm)", "mass of individual"]
)
def test_distinct_integers_under_a_quantity_header_are_a_feature(header):
    values = np.random.default_rng(0).choice(np.arange(800, 9000), 120, replace=False)
    assert (
        header
        in build_table_dataset(
            generate_blobs().assign(**{header: values})
        ).modality.input_schema.columns
    )


@pytest.mark.parametrize(
    "headers",
    [
        ("Lat (N)", "Long (W)"),
        ("Lat_dd", "Lon_dd"),
        ("UTM_E", "GPS_X"),
        ("FAD", "LAD"),
        ("cal BP", "14C BP"),
        ("Altitude (masl)", "Stratigraphic height (m)"),
        ("Year collected", "Year of publication"),
    ],
)
def test_age_and_location_columns_are_not_features(headers):
    frame = generate_blobs().assign(**dict.fromkeys(headers, np.linspace(30, 50, 120)))
    assert build_table_dataset(frame).inputs == build_table_dataset(generate_blobs()).inputs


@pytest.mark.parametrize(("factor", "is_suspect"), [(1, False), (1000, True)])
def test_largest_training_class_is_not_taken_for_another_unit(factor, is_suspect):
    frame = generate_blobs()
    is_large = frame.label == "class 2"
    frame.loc[is_large, ["a", "b", "c"]] *= 10
    _, samples = read_values(
        build_table_dataset(frame).modality, frame.loc[is_large, ["a", "b", "c"]] * factor
    )
    assert {"another unit" in note for note in samples.notes} == {is_suspect}


@pytest.mark.parametrize("title", ["Units in mm", "Measurements in mm"])
def test_preposition_in_a_title_is_not_inches(modality, title):
    Path("finds.csv").write_text(f"{title}\nCBL,CBW,CH,DC\n3.1,2.2,4.4,9\n")
    table = load_sample_table(get_modality_spec("table"), Path("finds.csv"))
    assert modality.read_samples(table).warnings == []
