"""The reports, the Data Docs and MLflow's UI, in a real browser."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path
from urllib.parse import urljoin

import numpy as np
import pytest
from playwright.sync_api import expect

import paleoml
from paleoml.tracking import store
from tests import offline
from tests.servers import http, start_server
from tests.tables import generate_blobs

HTML_PAYLOAD = "<script>document.title='run'</script><img src=x onerror=document.title='run'> $_$"


def test_user_text_is_escaped_in_every_page(page):
    frame = (
        generate_blobs()
        .replace("class 0", HTML_PAYLOAD)
        .rename(columns={"a": f"a {HTML_PAYLOAD}"})
        .astype(object)
    )
    frame.iloc[0, 0] = HTML_PAYLOAD
    result = paleoml.train(
        frame, "m", trials=1, workers=1, min_class_size=50, citation=HTML_PAYLOAD
    )
    page.goto(Path("artifacts/index.html").resolve().as_uri())
    page.get_by_role("link", name="m", exact=True).click()
    expect(page.get_by_role("cell", name=HTML_PAYLOAD).first).to_be_visible()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
    assert (page.title(), page.external_requests) == ("m", [])
    assert page.url == result.report.resolve().as_uri()
    assert page.locator("img[onerror]").count() == 0
    page.get_by_role("link", name="Data Docs").click()
    expect(page.get_by_role("cell", name=HTML_PAYLOAD, exact=True).first).to_be_visible()
    assert (page.locator("img, script").count(), page.title()) == (0, "Data Docs: m")

    frame[1:3].to_csv("finds.csv", index=False)
    with start_server("paleoml", "serve", "m@candidate") as server:
        page.goto(server.url)
        expect(page.get_by_label(f"a {HTML_PAYLOAD}")).to_be_visible()
        page.set_input_files("#files", "finds.csv")
        expect(page.locator("#answer").get_by_text(HTML_PAYLOAD).first).to_be_visible()
        expect(page.get_by_text("What mattered")).to_have_count(1)
        assert (page.locator("main img, main script").count(), page.title() == "run") == (0, False)


@pytest.mark.parametrize("study", ["teeth", "tracks", "marks", "crowns"])
def test_report_of_each_modality_displays_its_figures(page, demo, study):
    report_directory = demo / f"artifacts/synthetic-{study}/report"
    page.goto((report_directory / "index.html").as_uri())
    expect(page.get_by_text("We classified")).to_contain_text("synthetic samples")
    for figure in ("scores", "confusion", "importance", "morphospace", "tuning"):
        assert "<path" in (report_directory / f"{figure}.svg").read_text(encoding="utf-8")
    image_widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(image_widths) >= 5
    assert min(image_widths) > 0
    importance = json.loads((report_directory.parent / "history.json").read_bytes())["importance"]
    assert all(np.abs(heatmap).max() > 1e-3 for heatmap in importance["maps"].values())


def test_mlflow_ui_opens_on_runs_that_show_their_version_source_and_report(
    trained_workspace, page, tmp_path
):
    workspace = shutil.copytree(trained_workspace / "mlruns", tmp_path / "lab/mlruns").parent
    with chdir(workspace), store.connect() as backend:
        run_id = backend.client.get_model_version_by_alias("teeth", "production").run_id
        backend.client.set_tag(run_id, "mlflow.source.git.commit", "c0ffee1" + "0" * 33)
    page.set_default_timeout(60_000)
    page.set_viewport_size({"width": 1600, "height": 1000})
    with start_server(
        "paleoml", "ui", cwd=workspace, env=offline.build_environment(tmp_path)
    ) as server:
        assert http.get(server.url, headers={"Host": "lab.invalid"}).status_code == 403
        page.goto(server.url)
        page.get_by_role("link", name=re.compile(r"\d+\.\d% \w+")).first.click()
        page.get_by_text("c0ffee1").first.wait_for()
        page.locator('a[href*="/models/teeth/versions/1"]').first.wait_for()
        assert page.get_by_text("Not registered").count() == 0
        page.goto(
            urljoin(server.url, page.get_by_role("link", name="Report").get_attribute("href"))
        )
        page.frame_locator("iframe").get_by_role("heading", name="How good it is").wait_for()
        page.goto(f"{server.url}/#/experiments/1")
        page.wait_for_url(re.compile("/experiments/1/runs"))
        page.goto(f"{server.url}/#/models/teeth")
        page.get_by_text("production").first.wait_for()
    assert offline.read_connection_attempts(tmp_path) == []
