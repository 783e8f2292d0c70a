"""Outlines as coordinates: invariances, descriptors, size, and their exchange with drawings."""

from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw

import paleoml
from paleoml.config.settings import PrepareSettings
from paleoml.data.sample_file import build_in_memory_table
from paleoml.data.samples import Verdict
from paleoml.datasets.sample_tables import load_sample_table
from paleoml.exceptions import InputError
from paleoml.modalities.coordinates.record import CoordinateRecord
from paleoml.modalities.images import encode_png
from paleoml.modalities.registry import load_modality
from paleoml.modalities.silhouette import registration
from paleoml.modalities.silhouette.coordinate_outlines import preprocess_record
from paleoml.modalities.silhouette.curve_descriptors import (
    compute_elastic_descriptors,
    compute_elliptic_fourier,
    describe_registration,
)
from paleoml.modalities.silhouette.curves import (
    compute_edges,
    compute_signed_area,
    convert_to_points,
    normalize_polygon,
)
from paleoml.modalities.silhouette.modality import SPEC
from paleoml.modalities.silhouette.rasterization import rasterize_curve, trace_outline
from paleoml.modalities.silhouette.registration import OutlineTemplate
from paleoml.modalities.silhouette.state import fit_state

ANGLES = np.linspace(0, 2 * np.pi, 60, endpoint=False)
CLASSES = {"small": (0.2, 10), "large": (0.2, 20), "notched": (0.6, 14)}
"""The depth of the notch, and the size. Only size separates the first two."""


def generate_outline(seed=0, notch_depth=0.4, size=10):
    """A synthetic oval with a notch, a cusp beside it, and smooth noise."""
    rng = np.random.default_rng(seed)
    radii = 1 - notch_depth * np.exp(-np.square((ANGLES - 1.6) / 0.25))
    radii += 0.25 * np.exp(-np.square((ANGLES - 2.6) / 0.2))
    radii += sum(rng.normal(0, 0.015) * np.cos(k * ANGLES + rng.uniform(0, 7)) for k in range(6))
    return size * radii * (1.5 * np.cos(ANGLES) + 1j * np.sin(ANGLES))


def redigitize_outline(vertices, seed):
    """Change the point density, start point, direction, side, rotation and position."""
    rng = np.random.default_rng(seed)
    intermediates = vertices + rng.random(len(vertices)) * compute_edges(vertices)
    is_kept = np.column_stack([np.ones(len(vertices), bool), rng.random(len(vertices)) < 0.5])
    vertices = np.column_stack([vertices, intermediates])[is_kept]
    vertices = np.roll(vertices, rng.integers(len(vertices)))[:: rng.choice([-1, 1])]
    vertices = vertices.conj() if rng.random() < 0.5 else vertices
    return vertices * np.exp(1j * rng.uniform(0, 7)) + 500 + 500j + rng.uniform(0, 100)


def format_points(vertices):
    return "".join(f"{vertex.real} {vertex.imag}\n" for vertex in vertices)


def format_tps(vertices, name, scale=1):
    points = format_points(vertices / (scale or 1))
    scale_line = f"SCALE={scale}\n" if scale else ""
    return f"LM=0\nOUTLINES=1\nPOINTS={len(vertices)}\n{points}ID={name}\n{scale_line}"


def draw_outline(vertices):
    image = Image.new("L", (400, 400), 255)
    pixels = convert_to_points(vertices * 180 / np.abs(vertices).max()) + 200
    ImageDraw.Draw(image).polygon(pixels.ravel().tolist(), 0)
    return image


def inspect_record(**fields):
    return preprocess_record(CoordinateRecord(**fields))


def fit_modality(files):
    table = load_sample_table(SPEC, build_in_memory_table(files))
    modality = load_modality("silhouette", fit_state(table, PrepareSettings(data=Path()))[0])
    return modality, modality.read_samples(table)


@pytest.fixture(scope="module")
def template():
    return OutlineTemplate.fit(np.array([normalize_polygon(generate_outline(s)) for s in range(8)]))


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("outlines")):
        labels = list(CLASSES) * 10
        records = (
            format_tps(redigitize_outline(generate_outline(i, *CLASSES[label]), i), f"t{i}", 0.1)
            for i, label in enumerate(labels)
        )
        Path("teeth.tps").write_text("".join(records))
        pd.DataFrame({"id": [f"t{i}" for i in range(30)], "taxon": labels}).to_csv(
            "labels.csv", index=False
        )
        options = {"candidates": ["discriminant"], "trials": 2, "workers": 1}
        paleoml.train("teeth.tps", "teeth", labels="labels.csv", label="taxon", **options)
        return Path("artifacts/teeth/bundle").absolute()


@settings(max_examples=20)
@given(shape_seed=st.integers(0, 1000), pose_seed=st.integers(0, 1000))
def test_descriptors_and_size_do_not_depend_on_digitizing(template, shape_seed, pose_seed):
    vertices = generate_outline(shape_seed)
    (expected_curve, expected), (actual_curve, actual) = (
        inspect_record(points=convert_to_points(polygon))
        for polygon in (vertices, redigitize_outline(vertices, pose_seed))
    )
    for name in ("log root area", "log length", "log width"):
        assert actual.quality[name] == pytest.approx(expected.quality[name])
    actual_sets = describe_registration(template.register_curve(actual_curve))
    for name, values in describe_registration(template.register_curve(expected_curve)).items():
        np.testing.assert_allclose(actual_sets[name], values, atol=1e-6)


def test_state_does_not_depend_on_record_order_or_digitizing():
    outlines = [generate_outline(seed) for seed in range(6)]
    redigitized = [redigitize_outline(outline, seed) for seed, outline in enumerate(outlines)]
    expected, actual = (
        fit_modality({"a.tps": "".join(map(format_tps, polygons, "abcdef", strict=True)).encode()})[
            0
        ].state
        for polygons in (outlines, redigitized[::-1])
    )
    assert actual == expected


def test_registration_puts_the_notch_and_cusp_of_every_outline_on_the_same_side(template):
    curves = [
        template.register_curve(normalize_polygon(generate_outline(seed))).curve
        for seed in range(20, 40)
    ]
    assert np.abs(curves - np.mean(curves, axis=0)).max() < 0.25


def test_warping_matches_a_notch_that_rigid_registration_displaces(template):
    registrations = [
        template.register_curve(normalize_polygon(generate_outline(0, depth)))
        for depth in (0.3, 0.7)
    ]
    warped = np.diff([compute_elastic_descriptors(r.matches) for r in registrations], axis=0)
    rigid = np.diff([compute_elastic_descriptors(r.curve[::4]) for r in registrations], axis=0)
    assert np.linalg.norm(warped) < 0.9 * np.linalg.norm(rigid)


def test_fourier_coefficients_are_in_the_order_of_kuhl_and_giardina():
    curve = (
        2 * np.cos(ANGLES)
        + 0.1 * np.sin(2 * ANGLES)
        + 1j * (np.sin(ANGLES) + 0.2 * np.cos(3 * ANGLES))
    )
    expected = np.zeros((20, 4))
    expected[:3] = [[2, 0, 0, 1], [0, 0.1, 0, 0], [0, 0, 0.2, 0]]
    np.testing.assert_allclose(compute_elliptic_fourier(curve), expected.ravel(), atol=1e-12)


def test_curve_segments_closed_curves_and_planar_3d_points_give_the_same_outline():
    points = convert_to_points(generate_outline())
    expected, _ = inspect_record(points=points)
    tilt = np.array([[0.6, 0, 0.8], [0, 1, 0]])
    for fields in (
        {"points": np.vstack([points, points[:1]])},
        {"points": points @ tilt},
        {"curves": [points[:20], points[40:], points[20:40][::-1]]},
        {"curves": [points / 5, points]},
        {"outlines": [points], "points": points[:4]},
    ):
        actual, inspection = inspect_record(**fields)
        np.testing.assert_allclose(actual, expected, atol=1e-9)
        assert inspection.input_verdict == Verdict.CONFIDENT


@pytest.mark.parametrize(
    ("indices", "message"),
    [(np.arange(30), "ends are far apart"), (np.r_[:20, 45:19:-1, 46:60], "crosses itself")],
)
def test_open_or_crossed_outline_is_ambiguous(indices, message):
    _, inspection = inspect_record(points=convert_to_points(generate_outline())[indices])
    assert message in inspection.warnings[0]
    assert inspection.input_verdict == Verdict.AMBIGUOUS


@settings(max_examples=60)
@given(
    arrays(
        float,
        st.tuples(st.integers(0, 8), st.integers(2, 3)),
        elements=st.integers(-3, 3) | st.sampled_from([np.nan, 1e300, 1e-300]),
        fill=st.nothing(),
    )
)
def test_any_points_give_finite_descriptors_or_an_input_error(template, points):
    with suppress(InputError):
        curve, _ = inspect_record(points=points)
        assert rasterize_curve(curve).any()
        feature_sets = describe_registration(template.register_curve(curve))
        assert all(np.isfinite(values).all() for values in feature_sets.values())


def test_tracing_joins_separate_components():
    mask = np.zeros((160, 160), np.uint8)
    mask[40:120, 30:70] = mask[40:120, 80:120] = 255
    assert compute_signed_area(trace_outline(mask)) > 80 * 90


@pytest.mark.parametrize(("is_split", "expected"), [(False, "contour"), (True, "edges")])
def test_contour_sets_are_searched_only_for_drawings_in_one_piece(is_split, expected):
    drawings = np.array([draw_outline(generate_outline(seed)) for seed in range(3)])
    if is_split:
        drawings[:, :, 195:205] = 255
    modality, _ = fit_modality({f"{i}.png": encode_png(d) for i, d in enumerate(drawings)})
    assert modality.spec.get_feature_set_for("search").name == expected
    assert not modality.spec.list_feature_sets("covariate")


def test_model_of_drawings_describes_coordinates_like_their_drawing():
    outlines = [generate_outline(seed, 0.1 * seed) for seed in range(2, 7)]
    modality, drawings = fit_modality(
        {f"{i}.png": encode_png(np.array(draw_outline(o))) for i, o in enumerate(outlines)}
    )
    files = {f"{i}.txt": format_points(o).encode() for i, o in enumerate(outlines)}
    samples = modality.read_samples(load_sample_table(SPEC, build_in_memory_table(files)))
    assert not any(samples.notes)
    for name in ("contour", "edges"):
        expected, actual = (modality.extract_features(batch, name) for batch in (drawings, samples))
        distances = np.linalg.norm(actual[:, None] - expected, axis=2)
        assert distances.argmin(axis=1).tolist() == list(range(5))


def test_size_separates_classes_in_every_format_and_in_the_onnx_model(model_directory):
    outlines = {name: generate_outline(99, *values) for name, values in CLASSES.items()}
    Path("finds").mkdir()
    Path("finds/small.tps").write_text(format_tps(outlines["small"], "a", scale=0.003))
    Path("finds/large.txt").write_text(format_points(outlines["large"]))
    draw_outline(outlines["notched"]).save("finds/notched.png")
    rows = paleoml.predict(model_directory, "finds")
    assert rows.prediction.tolist() == ["large", "notched", "small"]
    assert rows.note.tolist() == ["", "its size was not used: a drawing has no scale", ""]
    assert rows.verdict[1] != "confident"

    paleoml.export(model_directory, "exported")
    inputs = paleoml.compute_onnx_inputs(model_directory, Path("finds"))
    (probabilities,) = onnxruntime.InferenceSession("exported/model.onnx").run(None, inputs)
    np.testing.assert_allclose(probabilities, rows.filter(regex="^p_"), atol=1e-4)


@pytest.mark.parametrize(
    ("size", "scale", "note", "is_known"),
    [
        (10, 0.01, "", True),
        (10_000, 1, "multiplied its size by 0.001", True),
        (500, 1, "far outside the training range", False),
        (10, None, "it has no SCALE", False),
    ],
)
def test_size_in_another_unit_is_converted_or_missing(size, scale, note, is_known):
    modality, training = fit_modality({"a.tps": format_tps(generate_outline(), "a").encode()})
    files = {"b.tps": format_tps(generate_outline(size=size), "b", scale).encode()}
    sample = modality.read_samples(load_sample_table(SPEC, build_in_memory_table(files)))
    expected = modality.extract_features(training, "size") if is_known else np.full((1, 3), np.nan)
    np.testing.assert_allclose(modality.extract_features(sample, "size"), expected)
    assert note in sample.notes[0]
    assert bool(sample.notes[0]) == bool(note)
    assert (sample.input_verdicts[0] == Verdict.CONFIDENT) == is_known


def test_outline_is_registered_once_for_all_feature_sets(monkeypatch, tmp_path):
    monkeypatch.setenv("PALEOML_CACHE", str(tmp_path / "empty cache"))
    modality, sample = fit_modality({"a.txt": format_points(generate_outline()).encode()})
    register_curve = Mock(wraps=registration._register_curve)
    monkeypatch.setattr(registration, "_register_curve", register_curve)
    for feature_set in modality.spec.feature_sets:
        modality.extract_features(sample, feature_set.name)
    assert register_curve.call_count == 1


def test_perturbed_outlines_keep_their_size():
    modality, sample = fit_modality({"a.txt": format_points(generate_outline()).encode()})
    perturbed = modality.perturber.perturb_sample(sample).samples
    differences = modality.extract_features(perturbed, "size") - modality.extract_features(
        sample, "size"
    )
    assert len(differences) > 5
    assert np.abs(differences).max() < 0.1


def test_validation_names_mixed_scales_and_only_true_duplicates():
    outlines = [generate_outline(seed) for seed in range(12)]
    records = [format_tps(outline, f"t{index}") for index, outline in enumerate(outlines)]
    records += [
        format_tps(generate_outline(20), "unscaled", scale=None),
        format_tps(generate_outline(21, size=10_000), "microns"),
        format_tps(redigitize_outline(outlines[3], 0), "copy"),
    ]
    Path("teeth.tps").write_text("".join(records))
    Path("labels.csv").write_text("taxon\n" + "a\nb\nc\n" * 5)
    findings = paleoml.validate("teeth.tps", labels="labels.csv", label="taxon")
    messages = findings.set_index("code").message
    assert "unscaled" in messages["mixed-scales"]
    assert "microns" in messages["mixed-scales"]
    assert "t3" in messages["duplicates"]
    assert "t1" not in messages["duplicates"]
