"""Silhouettes through the command line, Python and MLflow, on synthetic tracks."""

import base64
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from scipy.special import expit

import paleoml
from paleoml.exceptions import BundleError, SettingsError
from paleoml.inference.card import ModelCard
from paleoml.learn.deep import backbone_export
from paleoml.modalities.scan.clouds import triangulate_grid
from paleoml.sources.synthetic_tracks import generate_depth_map
from tests import meshes
from tests.drawings import (
    extract_outline,
    generate_rock_image,
    generate_track_mask,
    render_on_white,
    save_image,
    save_tracks,
)
from tests.photos import apply_stub_backbone
from tests.tables import QUICK_SETTINGS


@pytest.fixture(scope="module")
def track_workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tracks")
    with chdir(directory):
        save_tracks("known", count_per_class=30, seed=0)
        save_tracks("new", count_per_class=3, seed=1)
        paleoml.train("known", "tracks", **QUICK_SETTINGS)
        paleoml.promote("tracks")
    return directory


@pytest.fixture
def model_directory(track_workspace):
    return track_workspace / "artifacts" / "tracks" / "bundle"


def test_prediction_is_independent_of_drawing_style(model_directory):
    assert ModelCard.load(model_directory).scores.accuracy > 0.95
    mask = generate_track_mask("blunt-toed", seed=9)
    plain = render_on_white(mask)
    drawings = {
        "plain.png": plain,
        "mirrored.bmp": ImageOps.mirror(plain),
        "inverted.tif": ImageOps.invert(plain),
        "outline.png": render_on_white(extract_outline(mask)),
        "turned.jpg": plain.rotate(120, expand=True, fillcolor=255),
    }
    for name, drawing in drawings.items():
        save_image(drawing, f"finds/{name}")
    rows = paleoml.predict(model_directory, "finds").set_index("id")
    assert set(rows.prediction) == {"blunt-toed"}
    assert np.ptp(rows.probability) < 0.02
    assert rows.note.str.contains(r"turned 1[12]\d° clockwise").tolist() == [False] * 4 + [True]


def test_blank_image_photograph_and_square_are_never_confident(cli, model_directory):
    save_image(Image.new("L", (80, 80), 255), "finds/blank.png")
    save_image(generate_rock_image(), "finds/rock.jpg")
    save_image(render_on_white(np.pad(np.ones((100, 100), bool), 20)), "finds/square.png")
    result = cli("predict", model_directory, "finds")
    assert result.exit_code == 1
    assert result.read_table().verdict.tolist() == ["unreadable", "unfamiliar", "unfamiliar"]


def test_predictions_are_aggregated_by_directory_pattern_or_label_table(
    cli, model_directory, track_workspace
):
    shutil.copytree(track_workspace / "new", "site")
    Path("site/blunt-toed/4.png").touch()
    predictions = paleoml.predict(model_directory, "site")
    result = cli("predict", model_directory, "site", "--by", "folder")
    rows = result.read_table().set_index("id")
    assert result.exit_code == 1
    assert rows[["samples", "agreeing", "unreadable"]].to_numpy().tolist() == [[4, 3, 1], [3, 3, 0]]
    probabilities = predictions.groupby(predictions.id.str.split("/").str[0])["p_blunt-toed"]
    assert rows["p_blunt-toed"].tolist() == pytest.approx(probabilities.mean().tolist())
    assert rows["sd_blunt-toed"].tolist() == pytest.approx(probabilities.std().tolist(), abs=1e-8)

    by_number = paleoml.predict(model_directory, "site", by="number", pattern=r"(?P<number>\d)")
    assert by_number.samples.tolist() == [2, 2, 2, 1]
    authors = pd.DataFrame({"file": predictions.id, "author": ["A", "a ", "B", "B", "B", "B", "B"]})
    authors.to_csv("authors.csv", index=False)
    by_author = paleoml.predict(model_directory, "site", by="author", labels="authors.csv")
    assert by_author.samples.tolist() == [2, 5]
    shutil.copytree("site", "other site")
    assert (
        len(cli("predict", model_directory, "site", "other site", "--by", "folder").read_table())
        == 4
    )
    partly_matched = paleoml.predict(model_directory, "site", by="number", pattern=r"(?P<number>1)")
    assert partly_matched.samples.tolist() == [2, 1, 1, 1, 1, 1]
    assert "no column 'author'" in cli("predict", model_directory, "site", "--by", "author").stderr


def test_table_predictions_are_aggregated_and_explained(trained_workspace, bundle):
    teeth = pd.read_csv(trained_workspace / "teeth.csv").head(30)
    summary = paleoml.predict(bundle, teeth, by="individual", explain="why")
    assert dict(zip(summary.id, summary.samples, strict=True)) == dict(
        teeth.individual.value_counts()
    )
    nearest = pd.read_csv("why/nearest.csv").query("rank == 1")
    assert nearest.match.tolist() == teeth.tooth.tolist()


def test_explanation_finds_the_training_track_without_training_libraries(
    model_directory, track_workspace
):
    save_image(
        ImageOps.mirror(Image.open(track_workspace / "known/sharp-toed/7.png")), "finds/a/b.png"
    )
    script = (
        "import sys, pathlib, paleoml; "
        "paleoml.predict(pathlib.Path(sys.argv[1]), 'finds', explain='why'); "
        "assert not {'tensorflow', 'keras', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, model_directory], check=True)
    assert pd.read_csv("why/nearest.csv").match[0] == "sharp-toed/7.png"
    assert Image.open("why/a_b.png.png").width > 800


def test_explanation_directory_inside_the_input_is_rejected(cli, model_directory, track_workspace):
    result = cli(
        "predict",
        model_directory,
        track_workspace / "new",
        "--explain",
        track_workspace / "new" / "why",
    )
    assert (result.exit_code, "taken for samples" in result.stderr) == (1, True)


def test_explanations_never_overwrite_the_label_file(cli, model_directory, track_workspace):
    Path("nearest.csv").write_text("file,trackway\nblunt-toed/1.png,T1\n")
    result = cli(
        "predict",
        model_directory,
        track_workspace / "new",
        "--labels",
        "nearest.csv",
        "--explain",
        ".",
    )
    assert "would be overwritten" in result.stderr


def test_mlflow_model_gives_the_same_probabilities(model_directory, track_workspace, monkeypatch):
    files = sorted((track_workspace / "new").rglob("*.png"))
    content = [base64.b64encode(path.read_bytes()).decode() for path in files]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{track_workspace}/mlruns/mlflow.db")
    loaded = mlflow.pyfunc.load_model("models:/tracks@production")
    actual = loaded.predict(pd.DataFrame({"file": [f.name for f in files], "content": content}))
    expected = paleoml.predict(model_directory, track_workspace / "new")
    np.testing.assert_allclose(actual.filter(like="p_"), expected.filter(like="p_"), atol=1e-6)


def test_validation_names_the_files_that_violate_each_rule():
    for seed in range(20):
        save_image(render_on_white(generate_track_mask("blunt-toed", seed)), f"tracks/a/{seed}.png")
    images_by_code = {
        "not-a-shape": generate_rock_image(),
        "clipped": render_on_white(generate_track_mask(seed=1)[:120]),
        "small-shape": render_on_white(generate_track_mask(seed=2, size=40)),
        "odd-area": render_on_white(np.pad(np.ones((100, 100), bool), 20)),
        "duplicates": ImageOps.mirror(render_on_white(generate_track_mask("blunt-toed", 3))).resize(
            (500, 500)
        ),
        "samples-left-out": Image.new("L", (50, 50)),
    }
    for code, image in images_by_code.items():
        save_image(image, f"tracks/b/{code}.png")
    findings = paleoml.validate("tracks").set_index("code")
    for code in images_by_code:
        assert f"b/{code}.png" in findings.message[code]
    assert "b/" in findings.message["class-imbalance"]
    assert "a/" not in findings.message["class-imbalance"]


def generate_height_map():
    """Return a track's heights on sloping, noisy ground, and the mask inside its steepest wall."""
    signed_distances = np.pad(
        generate_depth_map("blunt-toed", np.random.default_rng(5), 160), 20, constant_values=-1
    )
    y, x = np.indices(signed_distances.shape)
    noise = np.random.default_rng(0).normal(0, 0.15, x.shape)
    return 0.1 * x - 0.05 * y + noise - 10 * expit(signed_distances / 0.02), signed_distances > 0


@pytest.mark.parametrize("filename", ["mould.png", "cast.tif", "mould.ply", "backdrop.png"])
def test_outlines_are_traced_from_heights_and_scored_by_depth(cli, model_directory, filename):
    heights, mask = generate_height_map()
    if filename == "mould.ply":
        meshes.save_mesh(triangulate_grid(heights[::-1], 1, 1), filename)
    else:
        pixels = (
            (30_000 + 500 * heights).astype(np.uint16)
            if "png" in filename
            else -heights.astype("f")
        )
        if filename == "backdrop.png":
            pixels[np.hypot(*(np.indices(mask.shape) - 100)) > 100] = 0
        save_image(Image.fromarray(pixels), filename)
    result = cli("outline", filename, "-o", "traced", "--model", model_directory)
    rows = result.read_table()
    shapes = [
        np.asarray(Image.open(f"traced/outlines/{name}").resize((200, 200))) < 128
        for name in rows.id
    ]
    assert ("read as a cast" in result.stderr) == ("cast" in filename)
    assert (np.diff([shape.sum() for shape in shapes[:-1]]) < 0).all()
    assert (shapes[-1] & mask).sum() / (shapes[-1] | mask).sum() > 0.93
    assert rows.prediction.iloc[-1] == "blunt-toed"
    assert len(list(Path("traced").glob("*.png"))) == 2


@pytest.mark.parametrize(
    ("image", "message"),
    [(Image.new("L", (99, 99), 7), "is flat"), (Image.new("RGB", (99, 99), "red"), "colours")],
)
def test_flat_or_color_height_map_is_rejected(cli, image, message):
    assert message in cli("outline", save_image(image, "map.png"), "-o", "traced").stderr


def test_exported_bundle_contains_its_backbone(track_workspace, monkeypatch, tmp_path):
    """A small random network replaces DINOv2, whose export tests/learn/test_backbones.py covers."""
    monkeypatch.setattr(backbone_export, "_apply_backbone", apply_stub_backbone)
    monkeypatch.setenv("PALEOML_CACHE", str(tmp_path / "training cache"))
    save_tracks("few", count_per_class=8, seed=2)
    options = {"backbones": ["dinov2"], "candidates": ["discriminant"], "trials": 1}
    trained = paleoml.train("few", "embedded", workers=1, **options)
    assert trained.card.feature_set_names == ["dinov2"]
    expected = paleoml.predict(trained.model, track_workspace / "new").filter(like="p_")

    paleoml.export("embedded", "bundle")
    shutil.rmtree(tmp_path / "training cache" / "backbones")
    monkeypatch.setenv("PALEOML_CACHE", str(tmp_path / "empty cache"))
    actual = paleoml.predict("bundle", track_workspace / "new").filter(like="p_")
    pd.testing.assert_frame_equal(actual, expected)
    assert len(actual.drop_duplicates()) > 1
    assert not (tmp_path / "empty cache" / "backbones").exists()

    next(Path("bundle").glob("backbone-*")).write_bytes(b"replaced")
    with pytest.raises(BundleError, match="backbone-dinov2"):
        paleoml.predict("bundle", track_workspace / "new")


def test_backbones_and_convolution_are_rejected_for_tables(trained_workspace):
    for options in ({"backbones": ["dinov2"]}, {"candidates": ["convolution"]}):
        with pytest.raises(SettingsError, match=r"for images|cannot learn from kind .table."):
            paleoml.train(trained_workspace / "teeth.csv", "teeth", label="taxon", **options)
