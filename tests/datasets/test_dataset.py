import json
import re

import numpy as np
import pandas as pd
import pytest

from paleoml.data.samples import Verdict
from paleoml.datasets.dataset import Dataset
from paleoml.exceptions import InputError, SettingsError
from paleoml.pipeline.outputs import load_json, save_json
from paleoml.tabular.raw_table import RawTable
from tests.tables import build_table_dataset, generate_blobs, generate_teeth, get_messages_by_code


def get_variables(data):
    return {variable.name: variable for variable in data.modality.state.variables}


def test_identifiers_and_text_are_not_features():
    frame = generate_blobs()
    rng = np.random.default_rng(0)
    frame = frame.assign(
        serial=rng.permutation(120) + 500,
        sorted=np.sort(rng.choice(10**6, 120, replace=False)),
        padded=[f"{number:04}" for number in rng.integers(999, size=120)],
        specimenNo=rng.integers(10**5, size=120),
        locality=rng.choice(["north", "south"], 120),
        taxon_number=frame.label.str[-1].astype(int),
        museum=rng.choice(9000, 120, replace=False) + 1000,
        FieldNo=rng.integers(1000, 1020, size=120),
        denticle_number=rng.integers(5, 30, size=120),
        specimen_length=rng.uniform(1, 9, size=120),
    )
    data = build_table_dataset(frame.iloc[:, ::-1])
    assert list(get_variables(data)) == ["a", "b", "c", "denticle_number", "specimen_length"]
    finding_text = " ".join(finding.message for finding in data.findings)
    assert all(name in finding_text for name in ("serial", "padded", "locality", "taxon_number"))


def test_features_setting_accepts_any_column_except_the_label():
    frame = generate_blobs().assign(row=range(120))
    assert list(get_variables(build_table_dataset(frame, features=("A", "row")))) == ["a", "row"]
    with pytest.raises(SettingsError, match="cannot be a feature"):
        build_table_dataset(frame, features=("a", "label"))


def test_spellings_of_labels_and_groups_are_merged_and_reported():
    frame = generate_blobs(12).assign(animal=["FMNH PR2100", "fmnh pr 2100", "B"] * 4)
    frame.loc[0, "label"] = " Class  0\N{ZERO WIDTH SPACE}"
    data = build_table_dataset(frame, group="animal")
    assert data.classes == ["class 0", "class 1", "class 2"]
    assert data.groups.max() == 1
    assert "'Class 0' = 'class 0'" in get_messages_by_code(data.findings)["names-merged"]


def test_unlabeled_and_unreadable_rows_are_dropped_and_reported():
    frame = generate_blobs().astype(object)
    frame.loc[2, "label"] = "#REF!"
    frame.loc[5, ["a", "b", "c"]] = "?"
    data = build_table_dataset(frame)
    drop_messages = [f.message for f in data.findings if f.code == "samples-left-out"]
    assert len(data.labels) == 118
    assert [re.findall(r"row (\d+)", message) for message in drop_messages] == [["3"], ["6"]]


def test_exact_and_near_duplicates_join_their_groups():
    frame = generate_blobs().assign(animal=[f"A{number}" for number in range(120)])
    frame.loc[1, ["a", "b", "c"]] = frame.loc[0, ["a", "b", "c"]]
    frame.loc[3, ["a", "b", "c"]] = frame.loc[2, ["a", "b", "c"]] * 1.001
    groups = build_table_dataset(frame, group="animal").groups
    assert (groups[0], groups[2], groups.max() + 1) == (groups[1], groups[3], 118)


@pytest.mark.parametrize(
    "coarsen",
    [lambda f: f.round(), lambda f: f[["a"]].round(1), lambda f: (f > f.median()) + 1],
)
def test_chance_ties_of_coarse_values_are_not_duplicates(coarsen):
    frame = generate_blobs(300)
    coarse = coarsen(frame[["a", "b", "c"]])
    assert coarse.duplicated().sum() > 50
    data = build_table_dataset(
        coarse.assign(label=frame.label, animal=frame.index // 5), group="animal"
    )
    assert data.groups.max() + 1 == 60


def test_duplicates_are_found_with_two_variables():
    frame = pd.concat([generate_blobs(90)[["a", "b", "label"]]] * 3)
    assert build_table_dataset(frame).groups.max() + 1 == 90


def test_variable_is_core_up_to_max_missing():
    frame = generate_blobs(100)
    frame.loc[:14, "a"] = frame.loc[:15, "b"] = np.nan
    assert [v.core for v in get_variables(build_table_dataset(frame)).values()] == [
        True,
        False,
        True,
    ]


def test_absent_structure_is_not_a_missing_value():
    data = build_table_dataset(generate_teeth(), label="taxon", features=("DC",))
    is_unserrated = np.array(data.label_names) == "Synthetic cone"
    assert get_variables(data)["DC"].core
    assert data.get_features("log")[:, 1].tolist() == (~is_unserrated).tolist()
    assert not data.get_features_for("confound").any()


def test_derived_variables_are_computed_and_never_read():
    frame = generate_blobs().rename(columns={"b": "b (mm)"}).assign(ratio=99)
    data = build_table_dataset(frame, derived={"ratio": "sqrt(A) / `b (mm)`"})
    assert data.samples.content[:, 3] == pytest.approx(frame.a**0.5 / frame["b (mm)"])
    assert "ratio '99' disagrees" in data.samples.notes[0]


@pytest.mark.parametrize(
    "formula", ["a / nothing", "__import__('os').getcwd()", "a +", "a.real", "2"]
)
def test_invalid_formula_raises(formula):
    with pytest.raises(SettingsError, match="formula"):
        build_table_dataset(generate_blobs(), derived={"x": formula})


def test_anomalous_cell_gets_note_and_input_verdict():
    modality = build_table_dataset(generate_blobs()).modality
    a, b, c = generate_blobs().iloc[0, :3]
    rows = [[c, b, f">{a}"], [c, "worn", a], [c, b, -a], [c, b, 100 * a], ["?", "", "x"]]
    samples = modality.read_samples(
        RawTable.from_frame(pd.DataFrame(rows, columns=["C", "b ", "a (mm)"]))
    )
    assert samples.content[0].tolist() == [a, b, c]
    expected_phrases = [
        "is a bound",
        "'worn' is not a number",
        "not above zero",
        "far outside",
        "no usable",
    ]
    assert all(phrase in note for phrase, note in zip(expected_phrases, samples.notes, strict=True))
    verdicts = [Verdict(value).name.lower() for value in samples.input_verdicts]
    assert verdicts == ["confident", "ambiguous", "ambiguous", "unfamiliar", "unreadable"]


def test_different_unit_or_missing_columns_raise():
    modality = build_table_dataset(generate_blobs().rename(columns={"a": "a (mm)"})).modality
    with pytest.raises(InputError, match=r"'a \(cm\)' where the model has 'a \(mm\)'"):
        modality.read_samples(RawTable.from_frame(generate_blobs().rename(columns={"a": "a (cm)"})))
    with pytest.raises(InputError, match="lacks the columns"):
        modality.read_samples(RawTable.from_frame(generate_teeth()))


def test_dataset_round_trips_through_json_with_stored_keys(tmp_path):
    data = build_table_dataset(generate_teeth(), label="taxon", group="individual", parent="family")
    digest = data.sha256
    save_json(data, Dataset, tmp_path / "dataset.json")
    stored = load_json(Dataset, tmp_path / "dataset.json")
    assert (stored, stored.sha256) == (data, digest)
    content = json.loads((tmp_path / "dataset.json").read_text())
    assert content["kind_name"] == "table"
    assert {"rows", "semicolons", "short_rows"} <= content["catalogue"].keys()


def test_one_column_is_not_read_as_two_variables():
    frame = generate_blobs().rename(columns={"b": "a (mesial)"})
    modality = build_table_dataset(frame).modality
    values = modality.read_samples(RawTable.from_frame(frame[["a", "c"]])).content
    assert np.isnan(values).all(axis=0).tolist() == [False, True, False]


def test_unmatched_rename_is_reported():
    data = build_table_dataset(generate_blobs(), rename={"class 0": "first", "clas 1": "second"})
    assert get_messages_by_code(data.findings)["names-merged"].endswith("no sample has: clas1.")


def test_labels_that_differ_by_a_final_period_are_merged():
    frame = generate_blobs().replace("class 0", "Allosaurus sp.")
    frame.loc[0, "label"] = "Allosaurus sp"
    assert build_table_dataset(frame).classes == ["Allosaurus sp.", "class 1", "class 2"]
