"""Without `group`, a column that identifies a group keeps related samples in one fold."""

import numpy as np
import pandas as pd
import pytest

from tests.tables import (
    build_table_dataset,
    generate_blobs,
    generate_teeth,
    get_messages_by_code,
    train_quick_bundle,
)


def build_jaws(seed=0):
    """Teeth that resemble their own jaw far more than their class."""
    rng = np.random.default_rng(seed)
    jaws = np.repeat(np.arange(40), 6)
    centers = rng.normal(0, 1, (40, 3)) + 0.7 * (np.arange(40) % 2)[:, None]
    frame = pd.DataFrame((20 + centers[jaws] + rng.normal(0, 0.15, (240, 3))).round(2))
    return frame.set_axis(list("abc"), axis=1).assign(label=jaws % 2, Specimen=jaws + 100)


def test_default_score_equals_the_score_with_the_group_named():
    def train_card(**settings):
        return train_quick_bundle(
            build_table_dataset(build_jaws(), **settings), trials=1, candidates=["knn"]
        )[0].card

    default, named, ungrouped = train_card(), train_card(group="Specimen"), train_card(group="none")
    assert (default.scores, default.data.group) == (named.scores, "Specimen")
    assert ungrouped.data.group is None
    assert ungrouped.primary_score > default.primary_score + 0.1


@pytest.mark.parametrize(
    "header", ["individual", "Specimen No.", "catalogNumber", "jaw", "bone_id", "Exemplar"]
)
def test_group_column_is_inferred_and_reported(header):
    data = build_table_dataset(
        generate_teeth().rename(columns={"individual": header}), label="taxon"
    )
    assert data.group_names == generate_teeth().individual.tolist()
    assert f"Grouped by column {header!r}" in get_messages_by_code(data.findings)["inferred-group"]


@pytest.mark.parametrize("word", ["none", "None"])
def test_group_none_disables_inference_with_warning(word):
    data = build_table_dataset(generate_teeth(), label="taxon", group=word)
    assert (data.settings.group, set(data.group_names)) == (None, {""})
    assert "'individual' looks like a group" in get_messages_by_code(data.findings)["no-group"]


def test_individual_is_preferred_to_catalog_number_and_site():
    frame = generate_teeth()
    frame["specimen"] = frame.individual + np.where(frame.index % 2, "a", "b")
    frame["site"] = frame.individual.factorize()[0] % 11
    assert build_table_dataset(frame, label="taxon").settings.group == "individual"


def test_column_of_numbers_and_codes_is_a_group():
    frame = build_jaws().rename(columns={"Specimen": "Kern"}).astype({"Kern": str})
    frame["Kern"] = frame.Kern.replace({"138": "K_38", "139": "K_39"})
    assert build_table_dataset(frame).settings.group == "Kern"


def test_repeated_id_is_a_group():
    assert build_table_dataset(build_jaws(), id="Specimen").settings.group == "Specimen"


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("specimen", [f"S{index}" for index in range(120)]),
        ("jaw", ["upper", "lower"] * 60),
        ("bone", ["femur", "tibia", "rib", "ulna"] * 30),
        ("group", ["A", "B", "C"] * 40),
        ("animal", ["elk", "deer", "deer"] * 40),
        ("sex", ["f", "m"] * 60),
        ("jaw length", np.arange(120) % 30),
        ("Length of specimen", np.arange(120) % 31),
        ("Length jaw", np.arange(120) % 31),
        ("Pace trackway", np.arange(120) % 31 + 0.5),
        ("Number of specimens", np.arange(120) % 7),
        ("Year of publication", np.arange(120) % 31 + 1980),
        ("Type of specimen", ["tooth", "jaw", "skull", "cast"] * 30),
        ("cusps", np.arange(120) % 15),
    ],
)
def test_other_columns_are_not_groups(header, values):
    data = build_table_dataset(generate_blobs().assign(**{header: values}))
    assert data.settings.group is None
    assert (
        "assumes that the samples are independent"
        in get_messages_by_code(data.findings)["no-group"]
    )


def test_group_named_only_in_its_first_row_covers_its_block():
    frame = generate_teeth()
    frame.loc[frame.individual.duplicated(), "individual"] = ""
    assert (
        build_table_dataset(frame, label="taxon").group_names
        == generate_teeth().individual.tolist()
    )


def test_jaw_is_preferred_to_catalog_numbers_with_one_repeat():
    frame = generate_teeth().rename(columns={"individual": "jaw"})
    frame["specimen"] = ["S1", *(f"S{index}" for index in range(1, len(frame)))]
    assert build_table_dataset(frame, label="taxon").settings.group == "jaw"
    assert (
        build_table_dataset(frame.drop(columns="jaw"), label="taxon").settings.group == "specimen"
    )
