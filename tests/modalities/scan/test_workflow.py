"""Scans through the command line, Python and MLflow, on synthetic crowns."""

import base64
import shutil
from contextlib import chdir
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import trimesh
from PIL import Image

import paleoml
from paleoml.config.settings import PrepareSettings
from paleoml.inference.card import ModelCard
from paleoml.modalities.scan import modality, preprocessing
from paleoml.modalities.scan.mesh import Mesh
from paleoml.modalities.scan.repair import simplify_mesh
from paleoml.pipeline.prepare import read_dataset
from tests.meshes import (
    generate_crown,
    generate_orthogonal_matrix,
    revolve_profile,
    save_crowns,
    save_mesh,
)
from tests.tables import QUICK_SETTINGS, train_quick_bundle


@pytest.fixture(scope="module")
def scan_workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scans")
    with chdir(directory):
        save_crowns("known", count_per_class=6, seed=0)
        Path("known/bunodont/empty.ply").touch()
        save_crowns("new", count_per_class=1, seed=1)
        paleoml.train("known", "crowns", **QUICK_SETTINGS)
        paleoml.promote("crowns")
    return directory


@pytest.fixture
def model_directory(scan_workspace):
    return scan_workspace / "artifacts" / "crowns" / "bundle"


def test_training_is_accurate_and_reports_unreadable_files(model_directory):
    card = ModelCard.load(model_directory)
    assert (card.kind, len(card.classes), card.data.samples) == ("scan", 5, 30)
    assert card.scores.accuracy > 0.9
    assert any("bunodont/empty.ply (it is not a valid PLY" in f.message for f in card.findings)


def test_unreadable_file_does_not_abort_the_batch(cli, model_directory, scan_workspace):
    shutil.copytree(scan_workspace / "new", "finds")
    Path("finds/broken.stl").write_bytes(b"\0" * 90)
    angles = np.linspace(0, np.pi, 30)
    sphere = save_mesh(
        revolve_profile(np.sin(angles).round(12), np.cos(angles), 40), "elsewhere/sphere.obj"
    )
    result = cli("predict", model_directory, "finds", sphere, "gone.ply")
    rows = result.read_table().set_index("id")
    assert result.exit_code == 1
    assert rows.verdict[["broken.stl", "gone.ply", "sphere.obj"]].tolist() == [
        "unreadable",
        "unreadable",
        "unfamiliar",
    ]
    assert "cannot be opened" in rows.note["gone.ply"]
    readable = rows[rows.index.str.contains("/")]
    assert readable.prediction.tolist() == [name.split("/")[0] for name in readable.index]
    assert len(readable) == 5


def test_crown_of_an_unknown_type_is_unfamiliar(scan_workspace):
    unknown = ("lophodont", "selenodont")
    shutil.copytree(scan_workspace / "known", "known", ignore=shutil.ignore_patterns(*unknown))
    bundle, _ = train_quick_bundle(read_dataset(PrepareSettings(data="known")), trials=1)
    predictions = paleoml.predict(bundle.directory, scan_workspace / "new")
    assert (predictions.verdict == "unfamiliar").equals(predictions.id.str.startswith(unknown))


def test_mlflow_model_gives_the_same_probabilities_and_reads_no_paths(
    model_directory, scan_workspace, monkeypatch
):
    files = sorted((scan_workspace / "new").rglob("*.ply"))
    content = [base64.b64encode(path.read_bytes()).decode() for path in files]
    request = pd.DataFrame({"file": list(map(str, [*files, files[0]])), "content": [*content, ""]})
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{scan_workspace}/mlruns/mlflow.db")
    loaded = mlflow.pyfunc.load_model("models:/crowns@production")
    predictions = loaded.predict(request)
    expected = paleoml.predict(model_directory, scan_workspace / "new")
    np.testing.assert_allclose(
        predictions.filter(like="p_")[:5], expected.filter(like="p_"), atol=1e-6
    )
    assert predictions.verdict[5] == "unreadable"
    assert loaded.predict(loaded.input_example).verdict[0] == "unfamiliar"


def test_evaluate_detects_training_scans(cli, model_directory, scan_workspace):
    result = cli("evaluate", model_directory, scan_workspace / "new")
    assert result.read_table().set_index("metric").value["accuracy"] == 1
    assert "seen-in-training" not in result.stderr
    assert (
        "30 samples also trained"
        in cli("evaluate", model_directory, scan_workspace / "known").stderr
    )


def test_similar_finds_a_scan_in_any_pose(cli, model_directory, scan_workspace):
    known = trimesh.load(scan_workspace / "known/lophodont/lop-0_2.ply", process=False)
    transformed = Mesh(known.vertices, known.faces).apply_transform(
        9 * generate_orthogonal_matrix(np.random.default_rng(0))
    )
    save_mesh(transformed, "find.stl")
    rows = cli("similar", model_directory, "find.stl", "-k", 3).read_table()
    assert rows.match[0] == "lophodont/lop-0_2.ply"
    assert rows.distance[0] < 0.02 < rows.distance[1] <= rows.distance[2]
    assert set(rows["class"]) == {"lophodont"}

    assert cli("export", model_directory, "-o", "bare", "--no-examples").exit_code == 0
    assert "--in" in cli("similar", "bare", "find.stl").stderr
    for by in ("shape", "posterior"):
        rows = cli(
            "similar", "bare", "find.stl", "--in", scan_workspace / "new", "--by", by, "-k", 9
        ).read_table()
        assert (len(rows), rows.match[0]) == (5, "lophodont/lop-1_1.ply")


def test_similar_accepts_tables(bundle, trained_workspace):
    known = pd.read_csv(trained_workspace / "teeth.csv")
    rows = paleoml.similar(bundle, known.iloc[[40, 41]].assign(CH=[known.CH[40], "?"]), k=1)
    assert rows.match.tolist() == known.tooth[[40, 41]].tolist()
    assert rows.distance.max() < 1e-4


def test_features_are_cached_by_file_content(model_directory, monkeypatch):
    first = paleoml.predict(model_directory, save_mesh(generate_crown(seed=77), "a.ply"))
    # Decoding calls `preprocess_scan`, and every feature set needs `_build_mesh`.
    monkeypatch.setattr(preprocessing, "preprocess_scan", None)
    monkeypatch.setattr(modality, "_build_mesh", None)
    repeated = paleoml.predict(model_directory, shutil.copy("a.ply", "b.ply"))
    assert repeated.probability.tolist() == first.probability.tolist()


def test_validation_names_the_files_that_violate_each_rule():
    for seed in range(4):
        save_mesh(generate_crown("bunodont", seed, resolution=34), f"scans/a/{seed}.off")
    mesh = generate_crown(resolution=50)
    vertices, faces = mesh.vertices, mesh.faces
    angles = np.linspace(0, np.pi, 40)
    meshes_by_code = {
        "not-finite": Mesh(
            np.vstack([[np.inf, 0, 0], generate_crown(seed=1, resolution=34).vertices[1:]]),
            generate_crown(seed=1, resolution=34).faces,
        ),
        "few-faces": generate_crown(seed=2),
        "degenerate-faces": Mesh(vertices, np.vstack([faces, faces[:200]])),
        "duplicates": simplify_mesh(mesh, 3500).apply_transform(
            generate_orthogonal_matrix(np.random.default_rng(0))
        ),
        "holes": (other := generate_crown(seed=3, resolution=34)).select_faces(
            np.hypot(*other.corners[0, :, :2].T) > 0.4
        ),
        "pieces": Mesh(
            np.vstack([vertices, np.add(vertices, [12, 0, 0])]),
            np.vstack([faces, faces + len(vertices)]),
        ),
        "scale-outlier": generate_crown(seed=4, resolution=34).apply_transform(1000 * np.eye(3)),
        "doubtful-orientation": revolve_profile(np.sin(angles).round(12), 2 * np.cos(angles), 40),
    }
    for code, scan in meshes_by_code.items():
        save_mesh(scan, f"scans/b/{code}.off")
    findings = paleoml.validate("scans").set_index("code")
    for code in meshes_by_code:
        assert f"b/{code}.off" in findings.message[code]
        assert "a/" not in findings.message[code]
    assert findings.index[findings.severity == "error"].tolist() == ["not-finite"]


def test_measure_writes_the_documented_columns_and_maps(cli):
    save_mesh(generate_crown(), "scans/jaw/=m1.ply")
    Path("scans/m2.obj").write_text("nonsense")
    result = cli("measure", "scans", "--maps", "maps")
    rows = result.read_table()
    assert result.exit_code == 1
    assert list(rows)[:8] == ["id", "dne", "rfi", "opcr", "slope", "ariadne", "area_3d", "area_2d"]
    assert (list(rows)[-1], len(rows.columns)) == ("note", 113)
    assert rows.id.tolist() == ["jaw/=m1.ply", "m2.obj"]
    assert rows.note[1].startswith("unreadable")
    assert len(list(Path("maps").iterdir())) == 10
    assert len(Image.open("maps/jaw_=m1.ply.dne.png").getcolors(10**6)) > 100
    colored = trimesh.load("maps/jaw_=m1.ply.opcr.ply", process=False)
    assert len(np.unique(colored.visual.face_colors, axis=0)) == 8

    opcr_only = paleoml.measure("scans/jaw", only=["opcr"])
    assert opcr_only.to_dict("list") | {"note": 0} == {
        "id": ["=m1.ply"],
        "opcr": [rows.opcr[0]],
        "faces": [rows.faces[0]],
        "up": ["+z"],
        "note": 0,
    }
    assert "none of dne" in cli("measure", "scans", "--only", "dne,height").stderr
    assert "taken for samples" in cli("measure", "scans", "--maps", "scans/maps").stderr


def test_cloud_header_selects_columns_and_swapped_axes_get_a_warning():
    points = pd.DataFrame(generate_crown().vertices, columns=list("xyz"))
    points.to_csv("plain.xyz", header=False, index=False)
    points.to_csv("numbered.xyz", index_label="id")
    points[list("xzy")].to_csv("sideways.xyz", header=False, index=False)
    rows = paleoml.measure("plain.xyz", "numbered.xyz", "sideways.xyz", only="dne")
    assert rows.dne[0] == rows.dne[1]
    assert rows.note.str.contains("jagged").tolist() == [False, False, True]
