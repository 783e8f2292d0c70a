import hashlib
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial import procrustes
from scipy.stats import special_ortho_group

from benchmarks.sections import run_section
from benchmarks.suite import downloads, textbook
from paleoml.sources.fetch import DownloadEntry
from tests.sources.conftest import mock_server  # noqa: F401


def test_procrustes_alignment_agrees_with_scipy():
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(8, 3)) + rng.normal(scale=0.1, size=(2, 8, 3))
    shapes[1] = 5 * shapes[1] @ special_ortho_group.rvs(3, random_state=rng) + 9
    aligned, _ = textbook.align_procrustes(shapes)
    assert 1 - np.sum(aligned[0] * aligned[1]) ** 2 == pytest.approx(procrustes(*shapes)[2])


def test_fourier_coefficients_ignore_pose_direction_and_scale():
    angles = np.linspace(0.3, 0.3 + 2 * np.pi, 200, endpoint=False)
    outline = np.c_[2 * np.cos(angles), np.sin(angles) + 0.3 * np.sin(2 * angles + 1)]
    expected, size = textbook.compute_elliptic_fourier(outline)
    posed = 3 * np.roll(outline, 5, axis=0)[::-1] @ special_ortho_group.rvs(2, random_state=0) + 7
    actual, posed_size = textbook.compute_elliptic_fourier(posed)
    np.testing.assert_allclose(actual, expected, atol=1e-9)
    np.testing.assert_allclose(expected[0, :3], [1, 0, 0], atol=1e-9)
    assert posed_size == pytest.approx(3 * size)


def test_crops_are_derived_from_downloaded_originals(mock_server, monkeypatch):  # noqa: F811
    original = Image.new("RGB", (600, 400))
    original.paste("white", (100, 50, 400, 350))
    original.save(stream := io.BytesIO(), "JPEG")
    content = mock_server.contents["/a.jpg"] = stream.getvalue()
    checksum, url = hashlib.sha256(content).hexdigest(), f"{mock_server.url}/a.jpg"
    entry = DownloadEntry("phytoliths/originals/Cross/a.jpg", len(content), checksum, url)
    Path("phytolith-crops.csv").write_text("file,x,y,side\nCross/a.jpg,100,50,300")
    monkeypatch.setattr(downloads, "read_suite_manifest", lambda: [entry])
    monkeypatch.setattr(downloads, "DATA_DIRECTORY", Path("downloads"))
    monkeypatch.setattr(downloads, "LABELS_DIRECTORY", Path())

    crop = np.asarray(Image.open(downloads.fetch_directory(downloads.CROPS_PATH) / "Cross/a.jpg"))
    assert crop.shape == (224, 224, 3)
    assert crop.min() > 200


def test_a_study_is_scored_on_outer_folds_and_a_rerun_resumes(capsys):
    labels, groups = np.repeat(["a", "b"], 20), np.arange(40) // 2
    values = np.random.default_rng(0).normal(size=(40, 2)) + 10 + 9 * (labels == "a")[:, None]
    table = pd.DataFrame(values, columns=["width", "height"])
    table.assign(label=labels, individual=groups).to_csv("table.csv", index=False)
    Path("params.yaml").write_text(
        "studies: {toy: {prepare: {data: table.csv, group: individual}}}"
    )
    arguments = ["--sets=toy", "--seeds=10", "--methods=paleoml", "--results=out", "--workers=1"]
    arguments.append("--train={trials: 1, candidates: [discriminant]}")

    run_section("suite", arguments)
    first_output = capsys.readouterr().out
    folds = json.loads(Path("out/toy/10/paleoml.json").read_text())["folds"]
    assert sorted(index for fold in folds for index in fold["test_indices"]) == list(range(40))
    assert sum(len(set(fold["columns"]["group"])) for fold in folds) == 20
    assert all(fold["columns"]["prediction"] == fold["columns"]["label"] for fold in folds)
    assert "100.0" in first_output

    Path("table.csv").unlink()
    run_section("suite", arguments)
    assert capsys.readouterr().out == first_output.partition("\n")[2]
