"""The `landmarks` modality, on synthetic configurations."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.linalg import orthogonal_procrustes
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score

from paleoml.config.settings import PrepareSettings, ValidateSettings
from paleoml.data.rules import FindingRule
from paleoml.data.sample_file import build_in_memory_table
from paleoml.data.samples import Verdict
from paleoml.datasets.sample_tables import load_sample_table
from paleoml.exceptions import InputError
from paleoml.inference.explanations import explain_sample
from paleoml.inference.onnx_model import build_onnx_model, compute_model_inputs
from paleoml.modalities.landmarks import procrustes
from paleoml.modalities.landmarks.duplicates import find_duplicate_pairs
from paleoml.modalities.landmarks.semilandmarks import read_sliders
from paleoml.modalities.landmarks.splines import build_warp_matrix
from paleoml.pipeline.prepare import read_dataset
from paleoml.sources.synthetic_landmarks import (
    CLASSES,
    format_tps,
    generate_shapes,
    randomize_poses,
)
from paleoml.validation.common import build_rule_set
from tests.tables import train_quick_bundle


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def generate_records(rng, count=12, point_count=10, dimension=2):
    """Return `count` records of each class in turn, with random poses and sizes."""
    shapes = np.concatenate(
        [generate_shapes(c, count, rng, point_count, dimension) for c in CLASSES]
    )
    return randomize_poses(shapes * rng.lognormal(0, 0.1, (len(shapes), 1, 1)), rng)


def generate_surfaces(rng, point_count=120):
    """Return 12 saddles whose points correspond."""
    grid = rng.uniform(-1, 1, (point_count, 2)) * [2, 1]
    heights = rng.normal(0.3, 0.05, (12, 1)) * (grid[:, 1] ** 2 - 0.2 * grid[:, 0] ** 3)
    points = np.dstack([np.broadcast_to(grid, (12, *grid.shape)), heights])
    return points + rng.normal(0, 0.01, points.shape)


def build_dataset(records, **settings):
    """Take records or TPS text. Consecutive thirds of them are the classes."""
    text = records if isinstance(records, str) else format_tps(records, "r")
    Path("records.tps").write_text(text)
    labels = np.repeat(CLASSES, text.count("ID=") // 3)
    pd.DataFrame({"label": labels}).to_csv("labels.csv", index=False)
    settings = {"data": "records.tps", "labels": "labels.csv", "group": "none"} | settings
    return read_dataset(PrepareSettings(**settings))


def read_records(modality, records):
    text = records if isinstance(records, str) else format_tps(records)
    files = build_in_memory_table({"finds.tps": text.encode()})
    return modality.read_samples(load_sample_table(modality.spec, files))


def list_failures(dataset):
    """Return the failing samples' indices and values, by finding code."""
    rule_set, failures = build_rule_set(dataset, ValidateSettings()), {}
    for rule in rule_set.rules:
        if isinstance(rule, FindingRule):
            failures[rule.code] = rule.message
        elif getattr(rule, "high", None) == 0 and any(values := rule_set.measures[rule.measure]):
            failures[rule.code] = {i: rule.display_values[i] for i in np.flatnonzero(values)}
    return failures


def extract_learned_features(modality, samples):
    names = [spec.name for spec in modality.spec.feature_sets if "confound" not in spec.roles]
    return np.hstack([modality.extract_features(samples, name) for name in names])


@pytest.mark.parametrize("dimension", [2, 3])
def test_alignment_matches_scipy_and_the_consensus_minimizes_distances(rng, dimension):
    points = generate_records(rng, dimension=dimension)
    consensus = procrustes.fit_consensus(points, points[0])
    shape = procrustes.normalize_points(points[1])
    rotation, cosine = orthogonal_procrustes(shape, consensus)
    aligned = procrustes.align_points(points[1], consensus)
    np.testing.assert_allclose(aligned, shape @ rotation, atol=1e-12)
    assert procrustes.compute_distances(aligned, consensus) == pytest.approx(np.arccos(cosine))

    def compute_loss(mean):
        distances = procrustes.compute_distances(procrustes.align_points(points, mean), mean)
        return np.sum(np.sin(distances) ** 2)

    neighbors = procrustes.normalize_points(consensus + rng.normal(0, 1e-5, points.shape))
    assert compute_loss(consensus) < min(map(compute_loss, neighbors))


@pytest.mark.parametrize("dimension", [2, 3])
def test_spline_interpolates_landmarks_and_reproduces_affine_maps(rng, dimension):
    reference, target, queries = procrustes.normalize_points(rng.normal(size=(3, 8, dimension)))
    matrix = rng.normal(size=(dimension, dimension))
    np.testing.assert_allclose(build_warp_matrix(reference, reference) @ target, target, atol=5e-3)
    warped = build_warp_matrix(reference, queries) @ (reference @ matrix + 1)
    np.testing.assert_allclose(warped, queries @ matrix + 1, atol=1e-8)


@pytest.mark.parametrize("case", ["2D", "3D", "incomplete", "sliders", "surface", "cloud"])
def test_pose_and_record_order_change_no_feature_in_training_or_prediction(rng, case):
    is_dense = case in ("surface", "cloud")
    points = (
        generate_surfaces(rng) if is_dense else generate_records(rng, 6, 10, 2 + (case == "3D"))
    )
    if case == "cloud":
        points = np.array([rng.permutation(record) for record in points])
    if case == "incomplete":
        points[rng.random(points.shape[:2]) < 0.1] = np.nan
    Path("sliders.csv").write_text("1,2,3\n2,3,4\n")
    settings = {"sliders": "sliders.csv"} if case == "sliders" else {}
    dataset = build_dataset(points, **settings)
    expected = extract_learned_features(dataset.modality, dataset.samples)
    assert dataset.modality.state.scheme.has_correspondence == (case != "cloud")

    order = rng.permutation(len(points))
    moved = randomize_poses(points, rng)[order]
    mirrored = read_records(dataset.modality, moved[..., ::-1])
    actual = extract_learned_features(dataset.modality, mirrored)
    np.testing.assert_allclose(actual, expected[order], atol=1e-6)
    assert all("mirrored" in note for note in mirrored.notes) or case == "cloud"
    other = build_dataset(moved, **settings)
    actual = extract_learned_features(other.modality, other.samples)
    np.testing.assert_allclose(actual, expected[order], atol=1e-5)


def test_clouds_may_differ_in_point_count_and_order(rng):
    clouds = [record[: rng.integers(90, 120)] for record in generate_surfaces(rng)]
    dataset = build_dataset(clouds)
    assert "no-correspondence" in [finding.code for finding in dataset.findings]
    assert len(dataset.samples) == len(clouds)
    samples = read_records(dataset.modality, [clouds[0], rng.permutation(clouds[0]), clouds[0][:9]])
    original, permuted, _ = extract_learned_features(dataset.modality, samples)
    np.testing.assert_allclose(permuted, original, atol=1e-8)
    assert samples.notes[2] == "it has 9 points, and at least 24 are needed"
    perturbed = dataset.modality.perturber.perturb_sample(samples.select(np.array([0])))
    assert len(np.unique(dataset.modality.extract_features(perturbed.samples, "cloud"), axis=0)) > 9


def test_refit_uses_its_training_samples_only(rng):
    points = generate_records(rng)
    dataset = build_dataset(points)
    refitted = dataset.modality.refit(dataset.samples.select(np.arange(12)))
    expected = build_dataset(points[:12]).modality.state.shape_model.reference
    np.testing.assert_allclose(refitted.state.shape_model.reference, expected, atol=1e-9)
    assert np.abs(dataset.modality.state.shape_model.reference - expected).max() > 0.01


def test_record_that_does_not_fit_is_unreadable_with_the_cause(rng):
    points = generate_records(rng)
    modality = build_dataset(points).modality
    sparse = np.where(np.arange(10)[:, None] < 2, points[0], np.nan)
    samples = read_records(modality, [points[0, :9], np.ones((10, 3)), np.ones((10, 2)), sparse])
    assert set(samples.input_verdicts) == {Verdict.UNREADABLE}
    assert samples.notes == [
        "it has 9 landmarks instead of 10",
        "it is 3D, and 2D is expected",
        "its points coincide, or their coordinates are out of range",
        "it has 2 points, and at least 3 are needed",
    ]
    assert np.isfinite(modality.extract_features(samples, "distances")).all()


def test_missing_landmark_is_estimated_from_the_others_and_noted(rng):
    modality = build_dataset(generate_records(rng, 20)).modality
    complete = generate_records(rng, 4)
    incomplete = complete.copy()
    incomplete[:, 2] = np.nan
    samples = read_records(modality, incomplete)
    assert set(samples.notes) == {"missing landmarks were estimated: 3"}
    expected = modality.extract_features(read_records(modality, complete), "procrustes")
    error = np.std(modality.extract_features(samples, "procrustes")[:, 4:6] - expected[:, 4:6])
    assert error < 0.6 * np.std(expected[:, 4:6] - expected[:, 4:6].mean(axis=0))


def test_missingness_cannot_be_learned(rng):
    points = generate_shapes(CLASSES[0], 210, rng)
    is_incomplete = np.arange(len(points)) < 70
    points[np.ix_(is_incomplete, [1, 4, 8])] = np.nan
    model = build_dataset(points).modality.state.shape_model

    def compute_auc(shape_model):
        features = shape_model.superimpose_points(points).reshape(len(points), -1)
        classifier = ExtraTreesClassifier(25, random_state=0)
        return cross_val_score(classifier, features, is_incomplete, cv=3, scoring="roc_auc").mean()

    assert compute_auc(model) < 0.62
    assert compute_auc(model.model_copy(update={"draws_estimates": False})) > 0.7


def test_landmark_that_most_records_lack_is_left_out(rng):
    points = generate_records(rng)
    points[3:, 6] = np.nan
    dataset = build_dataset(points)
    assert "most records lack: 7" in " ".join(finding.message for finding in dataset.findings)
    assert dataset.get_features("procrustes").shape == (len(points), 18)


def format_curve_record(landmarks, curve):
    rows = "".join(f"{x} {y}\n" for x, y in curve)
    return format_tps([landmarks]).replace("ID=", f"CURVES=1\nPOINTS={len(curve)}\n{rows}ID=")


def test_curves_are_resampled_whatever_their_point_count_and_spacing(rng):
    def format_record(landmarks, positions):
        curve = np.column_stack([4 * positions - 2, 1.5 + 0.5 * np.sin(np.pi * positions)])
        return format_curve_record(landmarks, curve)

    shapes = generate_shapes(CLASSES[0], 12, rng)
    dataset = build_dataset("".join(format_record(s, np.linspace(0, 1, 12)) for s in shapes))
    assert "22 2D landmarks (10 sliding)" in dataset.modality.input_schema.description
    text = "".join(format_record(shapes[0], np.linspace(0, 1, n) ** 1.5) for n in (30, 47))
    features = dataset.modality.extract_features(read_records(dataset.modality, text), "procrustes")
    assert np.abs(features - dataset.get_features("procrustes")[0]).max() < 2e-3


def test_sliding_removes_variation_along_the_tangent(rng):
    points = np.tile([[0, 0], [1, 0], [2, 0], [3, 0], [3, 2], [0, 2.0]], (12, 1, 1))
    points[:, 1:3, 0] += rng.normal(0, 0.1, (12, 2))
    Path("sliders.csv").write_text("before,slide,after\n1,2,3\n2,3,4\n")
    fixed, slid = (
        build_dataset(points, sliders=sliders).get_features("procrustes").std(axis=0).max()
        for sliders in (None, "sliders.csv")
    )
    assert slid < fixed / 50


@pytest.mark.parametrize(
    "text",
    [
        "before,slide,after \r\n1,2,3\r\n\r\n4,3,2\r\n",
        '\ufeff"","before","slide","after"\n"1",1,2,3\n"2",4,3,2\n',
        "Slide;After;Before\n2;3;1\n3;2;4\n",
        "1 2 3\n4.0 3.0 2.0",
    ],
)
def test_sliders_are_read_as_users_save_them(text):
    Path("sliders.csv").write_text(text, encoding="utf-8")
    assert read_sliders(Path("sliders.csv"), 4) == [(0, 1, 2), (3, 2, 1)]


@pytest.mark.parametrize("row", ["0,1,2", "3,4,5", "1,1,2", "1,2", "1,x,3"])
def test_invalid_slider_is_refused_with_its_row(row):
    Path("sliders.csv").write_text(f"1,2,3\n{row}\n")
    with pytest.raises(InputError, match=r"row 2 of sliders\.csv must hold three different"):
        read_sliders(Path("sliders.csv"), 4)


def test_size_is_converted_or_left_out_where_scales_differ(rng):
    points = generate_records(rng)
    sizes = np.log(procrustes.compute_norms(procrustes.center_points(points))).ravel()
    points[0] *= 1000
    points[1] *= 30
    dataset = build_dataset(format_tps(points[:-1], "r") + format_tps(points[-1:], "s", None))
    sizes[[1, -1]] = np.nan
    np.testing.assert_allclose(dataset.get_features("log_size")[:, 0], sizes)
    assert list_failures(dataset)["mixed-scales"].keys() == {0, 1, 35}
    assert "multiplied by 0.001" in dataset.samples.notes[0]


def test_size_is_no_feature_in_pixels_or_after_a_procrustes_fit(rng):
    points = generate_records(rng)
    for records in (
        format_tps((100 * points).round(), scale=None),
        procrustes.normalize_points(points),
    ):
        dataset = build_dataset(records)
        assert not dataset.modality.spec.list_feature_sets("covariate")
        assert "size-unused" in [finding.code for finding in dataset.findings]


def test_scaled_coordinates_keep_their_size_in_a_tps_file_without_scale(rng):
    points = generate_records(rng)
    datasets = (build_dataset(format_tps(points, scale=scale)) for scale in (None, 1))
    actual, expected = (dataset.get_features("log_size") for dataset in datasets)
    assert actual == pytest.approx(expected)


def test_clean_records_fail_no_rule_and_each_fault_fails_its_own(rng):
    points = generate_records(rng, 20)
    assert list_failures(build_dataset(points)) == {}
    points[3, [1, 6]] = points[3, [6, 1]]
    points[5, 4] += 3
    points[7] = points[7, :, ::-1]
    points[9] = randomize_poses(points[[10]], rng)[0] + rng.normal(0, 0.005, (10, 2))
    dataset = build_dataset(format_tps(points, "r").replace("ID=r20\n", "ID=r19\n"))
    failures = list_failures(dataset)
    assert failures["swapped-landmarks"] == {3: "2 and 7"}
    assert {code: list(rows) for code, rows in failures.items()} == {
        "swapped-landmarks": [3],
        "shape-outlier": [5],
        "mirrored": [7],
        "duplicates": [10],
        "repeated-ids": [18, 19],
    }
    assert dataset.samples.input_verdicts[3] == Verdict.AMBIGUOUS
    assert dataset.groups[9] == dataset.groups[10]


@pytest.mark.parametrize(("kind", "expected_kind"), [(None, "landmarks"), ("table", "table")])
def test_table_of_raw_coordinates_is_recognized(rng, kind, expected_kind):
    points = generate_shapes(CLASSES[0], 36, rng) + np.repeat([0, 5, 10], 12)[:, None, None]
    columns = [f"{axis}{number}" for number in range(1, 11) for axis in "xy"]
    frame = pd.DataFrame(points.reshape(36, -1), columns=columns)
    frame.assign(taxon=np.repeat(CLASSES, 12)).to_csv("wide.csv", index=False)
    dataset = read_dataset(PrepareSettings(data="wide.csv", kind=kind))
    (finding,) = (finding for finding in dataset.findings if finding.code == "raw-coordinates")
    assert (dataset.modality_name, "--kind landmarks" in finding.message) == (expected_kind, True)
    assert finding.severity == ("warning" if kind else "note")
    assert kind or "against 33%" in list_failures(dataset)["pose-predicts-class"]


def test_named_columns_are_matched_by_name(rng):
    names = ["apex", "base", "notch", "crest", "heel", "spur"]
    points = generate_records(rng, point_count=len(names))
    columns = [f"{name}_{axis}" for name in names for axis in "xy"]
    frame = pd.DataFrame(points.reshape(36, -1), columns=columns)
    frame.assign(taxon=np.repeat(CLASSES, 12)).to_csv("wide.csv", index=False)
    dataset = read_dataset(PrepareSettings(data="wide.csv"))
    modality = dataset.modality

    def read_columns(selected_columns):
        frame[selected_columns].to_csv("finds.csv", index=False)
        return modality.read_samples(load_sample_table(modality.spec, Path("finds.csv")))

    features = modality.extract_features(read_columns(columns[::-1]), "procrustes")
    np.testing.assert_allclose(features, dataset.get_features("procrustes"), atol=1e-9)
    assert read_columns(columns[2:]).notes[0] == "missing landmarks were estimated: apex"


@pytest.mark.parametrize("dimension", [2, 3])
def test_onnx_model_takes_raw_coordinates_and_explanations_are_images(rng, dimension):
    dataset = build_dataset(generate_records(rng, dimension=dimension))
    bundle, _ = train_quick_bundle(dataset, trials=4, candidates=("discriminant",))
    finds = generate_records(rng, 3, dimension=dimension)
    finds[0] = finds[0, :, ::-1]
    samples = read_records(bundle.modality, finds)
    expected = bundle.predict_proba(samples)
    assert expected.argmax(axis=1).tolist() == np.repeat([0, 1, 2], 3).tolist()
    inputs = compute_model_inputs(bundle, samples)
    np.testing.assert_array_equal(inputs["landmarks"], finds)
    session = onnxruntime.InferenceSession(build_onnx_model(bundle).SerializeToString())
    np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-5)

    explanation = explain_sample(bundle, samples.select(np.array([4])), neighbor_count=2)
    assert [neighbor.label for neighbor in explanation.neighbors] == [CLASSES[1]] * 2
    assert len(explanation.occlusion.probability_drops) == 10
    assert (explanation.thumbnail != explanation.neighbors[0].thumbnail).any()
    images, caption = bundle.modality.render_mean_shapes(bundle.examples.shapes[:2])
    assert (len(images), caption.split()[0]) == (2, "A" if dimension == 2 else "Arrows")


def test_records_of_one_image_share_a_fold_only_if_their_shapes_are_alike(rng):
    features = rng.normal(size=(30, 20))
    image_names = [f"{index}.jpg" for index in range(30)] * 2
    for noise_std, expected_count in ((0.8, 30), (10, 0)):
        repeats = features + rng.normal(0, noise_std, features.shape)
        pairs = find_duplicate_pairs(np.vstack([features, repeats / np.std(repeats)]), image_names)
        assert len({i for i, j in pairs.tolist() if j == i + 30}) == expected_count
