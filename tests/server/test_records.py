"""Requests that hold several records: one file, a ZIP archive, or rows of coordinates."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paleoml
from paleoml.exceptions import LimitError
from paleoml.server import limits
from paleoml.server.model_pool import LoadedModel
from paleoml.server.payload import RequestPayload
from paleoml.server.predicting import handle_predict
from paleoml.server.queries import PredictQuery
from tests.server.samples import format_tps, generate_specimens

FINDS = generate_specimens(4, seed=1).drop(columns="label")


def build_payload(*filenames):
    Path("finds.tps").write_text(format_tps(FINDS))
    Path("corrupt.zip").write_text("not an archive")
    with zipfile.ZipFile("finds.zip", "w") as archive:
        archive.writestr("a.tps", format_tps(FINDS[:2]))
        archive.writestr("b.tps", format_tps(FINDS[2:]))
    FINDS[["id", "mass"]][::-1].to_csv("masses.csv", index=False)
    return RequestPayload(
        files={Path(name).absolute(): name for name in filenames},
        labels={Path("masses.csv").absolute(): "masses.csv"},
    )


@pytest.fixture
def predict_rows(get_bundle):
    model, query = LoadedModel("pentagons", 1, get_bundle("pentagons")), PredictQuery(keep=["mass"])
    return lambda payload: json.loads(handle_predict(model, payload, query)[0])["predictions"]


@pytest.mark.parametrize("filename", ["finds.tps", "finds.zip"])
def test_upload_and_json_rows_give_one_equal_answer_per_record(get_bundle, predict_rows, filename):
    expected = paleoml.predict(get_bundle("pentagons").directory, FINDS, workers=1)
    assert expected.prediction.tolist() == ["tall", "short"] * 2
    json_body = json.dumps({"rows": FINDS.to_dict("records")}).encode()
    for payload in (build_payload(filename), RequestPayload(json_body=json_body)):
        rows = predict_rows(payload)
        assert [row["id"] for row in rows] == FINDS.id.tolist()
        assert [float(row["mass"]) for row in rows] == FINDS.mass.tolist()
        np.testing.assert_allclose([row["p_tall"] for row in rows], expected.p_tall, atol=1e-6)


@pytest.mark.parametrize("labels", [{}, {Path("sites.csv"): "sites.csv"}])
def test_sheet_selects_the_coordinates_of_a_workbook(get_bundle, labels):
    FINDS[["id"]].assign(site="north").to_csv("sites.csv", index=False)
    with pd.ExcelWriter("finds.xlsx", engine="xlsxwriter") as workbook:
        FINDS[:1].to_excel(workbook, sheet_name="First", index=False)
        FINDS.to_excel(workbook, sheet_name="All", index=False)
    model = LoadedModel("pentagons", 1, get_bundle("pentagons"))
    payload = RequestPayload(files={Path("finds.xlsx").absolute(): "finds.xlsx"}, labels=labels)
    query = PredictQuery(sheet="All", keep=["site"] if labels else [])
    rows = json.loads(handle_predict(model, payload, query)[0])["predictions"]
    assert [row["id"] for row in rows] == FINDS.id.tolist()
    assert [row["prediction"] for row in rows] == ["tall", "short"] * 2
    assert {row.get("site") for row in rows} == {"north" if labels else None}


def test_corrupt_archive_among_files_is_one_unreadable_sample(predict_rows):
    *records, archive = predict_rows(build_payload("corrupt.zip", "finds.tps"))
    assert [row["prediction"] for row in records] == ["tall", "short"] * 2
    assert (archive["id"], archive["verdict"]) == ("corrupt.zip", "unreadable")


def test_records_count_toward_the_limit(predict_rows, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORDS", 3)
    with pytest.raises(LimitError, match="rows"):
        predict_rows(build_payload("finds.zip"))
