"""Known values: of analytic surfaces, of other tools, and of the same crown in another pose."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from paleoml.data.sample_file import SampleFile
from paleoml.modalities.scan import clouds
from paleoml.modalities.scan.ariadne import compute_vertex_curvatures
from paleoml.modalities.scan.features import ELEVATION_FEATURE_NAMES
from paleoml.modalities.scan.mesh import Mesh
from paleoml.modalities.scan.modality import ScanState, compute_features, decode_sample
from paleoml.modalities.scan.nearest import PointIndex, sample_farthest_points
from paleoml.modalities.scan.patches import compute_patch_sizes
from paleoml.modalities.scan.pose import AXES, compute_rotation_to_z, normalize_pose
from paleoml.sources.synthetic_crowns import DENTAL_TYPES
from paleoml.utils.neighbors import find_connected_components
from tests.meshes import (
    compute_basic_measures,
    generate_crown,
    generate_orthogonal_matrix,
    measure_mesh,
    revolve_profile,
    save_mesh,
)

RADII = np.linspace(0, 1, 80)


def test_plane_matches_analytic_values():
    values = measure_mesh(clouds.triangulate_grid(np.zeros((41, 41)), 1, 1)).values
    for name in ("dne", "rfi", "opcr", "slope", "ariadne", "MROPC-8-0.001-9"):
        assert values[name] == pytest.approx(0, abs=1e-6)
    assert (values["area_2d"], values["relief"]) == pytest.approx((1600, 1))
    assert values["D2dist-100000-mean"] == pytest.approx(0.5214, rel=0.005)  # of a unit square


def test_cone_matches_analytic_values():
    values = measure_mesh(revolve_profile(RADII, 2 * (1 - RADII))).values
    assert values["slope"] == pytest.approx(np.degrees(np.arctan(2)), abs=0.01)
    assert values["rfi"] == pytest.approx(np.log(5**0.25), rel=0.001)
    assert values["relief"] == pytest.approx(5**0.5, rel=0.001)
    assert values["opcr"] == 8
    assert [values[f"MROPC-{n}-0.01-9"] for n in range(4, 11)] == list(range(4, 11))
    depths = 0.75 * np.sqrt(np.pi) * np.arange(1, 51) / 50
    areas = [values[f"sectionAreas-10-5-{n}"] for n in range(1, 11)]
    assert areas == pytest.approx(((depths / 2) ** 2).reshape(10, 5).mean(axis=1), abs=0.02)
    assert values["sectionConv-10-5-8"] == pytest.approx(2 * np.sqrt(np.pi), rel=0.01)


def test_hemisphere_matches_analytic_values_from_both_sides():
    hemisphere = revolve_profile(np.sin(RADII * np.pi / 2), np.cos(RADII * np.pi / 2))
    values = compute_basic_measures(hemisphere)
    # Both curvatures are 1. The faces at the boundary, which are left out, hold 2% of the area.
    assert values["dne"] == values["dne_convex"] == pytest.approx(0.98 * 4 * np.pi, rel=0.003)
    assert values["rfi"] == pytest.approx(np.log(2) / 2, rel=0.001)
    assert values["slope"] == pytest.approx(np.degrees(1), abs=0.01)
    assert values["opcr"] == 8
    assert compute_basic_measures(hemisphere, up="-z")["dne_concave"] == pytest.approx(
        values["dne"]
    )


def test_overhang_counts_once_in_the_projected_area():
    angles = RADII * 0.7 * np.pi
    assert compute_basic_measures(revolve_profile(np.sin(angles), np.cos(angles)))[
        "area_2d"
    ] == pytest.approx(np.pi, rel=0.001)


def test_feature_order_matches_the_paper():
    expected_names = {
        15: "sectionConv-10-5-5",
        42: "MROPC-5-0.1-9",
        73: "MROPC-8-0.06-9",
        98: "relief",
    }
    assert len(ELEVATION_FEATURE_NAMES) == 100
    assert {
        number: ELEVATION_FEATURE_NAMES[number - 1] for number in expected_names
    } == expected_names


@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 2**31), st.sampled_from(list(AXES)), st.booleans())
def test_measures_are_invariant_to_translation_scale_mirroring_and_up_axis(seed, axis, is_mirrored):
    rng = np.random.default_rng(seed)
    mesh = generate_crown(DENTAL_TYPES[seed % 5], seed)
    angle = np.radians(5.625 * rng.integers(64))  # OPCR's rotation step
    cos, sin = np.cos(angle), np.sin(angle)
    rotation = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) * [
        1,
        -1 if is_mirrored else 1,
        1,
    ]
    matrix = rotation @ compute_rotation_to_z(AXES[axis]).T * 10 ** rng.uniform(-3, 3)
    before = measure_mesh(mesh, convention="morphotester").values
    after = measure_mesh(
        mesh.apply_transform(matrix, rng.normal(0, 100, 3)), convention="morphotester"
    )
    assert after.up == axis
    for name in ("dne", "dne_convex", "opcr", "slope", "ariadne"):
        assert after.values[name] == pytest.approx(before[name], rel=1e-4)
    for name in (
        "rfi",
        "sectionAreas-10-5-6",
        "sectionConv-10-5-9",
        "relief",
        "D2dist-100000-mean",
    ):
        assert after.values[name] == pytest.approx(
            before[name], rel=0.001 if name == "rfi" else 0.02
        )


@pytest.mark.parametrize("seed", range(8))
def test_feature_sets_are_pose_invariant(seed):
    """The seeds are fixed: for rare ones, such as 269, registration amplifies rounding errors."""
    rng = np.random.default_rng(seed)
    template = sample_farthest_points(normalize_pose(generate_crown(resolution=30)).vertices, 400)
    state = ScanState(template=template.tolist())
    mesh = generate_crown(DENTAL_TYPES[seed % 5], seed)
    transformed = mesh.apply_transform(
        generate_orthogonal_matrix(rng) * 10 ** rng.uniform(-3, 3), rng.normal(0, 100, 3)
    )
    arrays = [
        decode_sample(SampleFile("a.off", save_mesh(m, "a.off")))[0] for m in (mesh, transformed)
    ]
    for name in ("normals", "points", "features", "measures"):
        expected, actual = (compute_features(state, sample, name)[name] for sample in arrays)
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_tilt_is_kept_up_to_the_maximum_angle():
    def measure_tilted(degrees):
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        axis = np.array([1, -1, 0]) / np.sqrt(2)
        matrix = (
            cos * np.eye(3) + sin * np.cross(np.eye(3), axis) + (1 - cos) * np.outer(axis, axis)
        )
        return measure_mesh(generate_crown().apply_transform(matrix), only=["rfi"])

    upright, slightly_tilted, strongly_tilted = map(measure_tilted, (0, 25, 55))
    assert slightly_tilted.up == "+z"
    assert slightly_tilted.values["area_2d"] < 0.98 * upright.values["area_2d"]
    assert strongly_tilted.up == "mean normal"
    assert "no axis fits" in strongly_tilted.warnings[0]
    assert strongly_tilted.values == pytest.approx(upright.values, rel=0.001)


def test_closed_surface_gets_an_up_axis_warning():
    sphere = revolve_profile(
        np.sin(RADII * np.pi).round(12), np.cos(RADII * np.pi), segment_count=60
    )
    result = measure_mesh(Mesh(sphere.vertices, sphere.faces[:, ::-1]), only=["dne"])
    assert "no axis fits a closed surface" in "".join(result.warnings)
    assert result.values["dne_convex"] == pytest.approx(8 * np.pi, rel=0.01)


def test_values_match_molar(reference):
    directory = reference / "topography" / "molar"
    expected = (
        pd.read_csv(directory / "vignette_values.csv").groupby(["mesh", "metric"]).value.first()
    )
    for name in ("Hills", "Tooth"):
        values = compute_basic_measures(directory / f"{name}.ply")
        assert values["dne"] == pytest.approx(expected[name, "DNE"], rel=0.001)
        assert values["dne_convex"] == pytest.approx(expected[name, "convex_DNE"], rel=0.003)
    assert values["opcr"] == pytest.approx(expected["Tooth", "OPCR"], abs=0.5)
    assert values["rfi"] == pytest.approx(expected["Tooth", "RFI_log"], rel=0.01)
    assert values["slope"] == pytest.approx(expected["Tooth", "mean_slope_deg"], abs=0.1)


def test_values_match_morphotester(reference):
    directory = reference / "topography" / "morphotester"
    for row in pd.read_csv(directory / "expected_morphoresults.txt", sep="\t").itertuples():
        values = compute_basic_measures(directory / row.Filename, convention="morphotester")
        assert values["dne"] == pytest.approx(row.DNE, rel=0.001)
        assert values["rfi"] == pytest.approx(row.RFI, rel=0.01)
        assert values["opcr"] == pytest.approx(row.OPCR, abs=0.5)


def test_ariadne_matches_the_matlab_implementation(reference):
    directory = reference / "topography" / "signdne"
    names = ("normal", "low", "high", "noise1", "noise2", "smooth")
    actual = [
        measure_mesh(directory / f"{name}.ply", only=["ariadne"]).values["ariadne"]
        for name in names
    ]
    assert actual == pytest.approx(
        np.loadtxt(directory / "MATLAB_dnes.txt", delimiter=","), rel=0.001
    )


@pytest.mark.parametrize("point_count", [1, 2, 7, 400])
def test_nearest_points_match_a_kd_tree(point_count):
    rng = np.random.default_rng(point_count)
    points, queries = rng.normal(size=(point_count, 3)), rng.normal(0, 2, (5, 40, 3))
    points[:, 0] = points[:, 0].round(1)  # ties along the sorted axis
    squared_distances, indices = PointIndex(points).find_nearest(queries)
    expected_distances, expected_indices = KDTree(points).query(queries)
    np.testing.assert_allclose(squared_distances, expected_distances**2)
    np.testing.assert_array_equal(indices, expected_indices)


def test_patch_sizes_match_scipy_components():
    rng = np.random.default_rng(0)
    sectors, pairs = rng.choice([0, 1, np.nan], 300), rng.integers(300, size=(700, 2))
    components = find_connected_components(300, pairs[np.equal(*sectors[pairs.T])])
    _, expected = np.unique(components[~np.isnan(sectors)], return_counts=True)
    assert expected.max() > 10
    assert sorted(compute_patch_sizes(sectors, pairs)) == sorted(expected)


@pytest.mark.parametrize(
    "mesh",
    [
        generate_crown(resolution=20),
        clouds.triangulate_grid(np.zeros((21, 21)), 1, 1),  # equal eigenvalues
        clouds.triangulate_grid(np.random.default_rng(0).random((80, 4)), 1, 1),  # a narrow band
    ],
)
def test_ariadne_curvatures_match_the_sum_over_all_vertex_pairs(mesh):
    offsets = (mesh.vertices - mesh.vertices[:, None]) / (0.08 * np.sqrt(mesh.area))
    weights = np.exp(-np.square(offsets).sum(axis=2, keepdims=True))
    eigenvalues, eigenvectors = np.linalg.eigh((weights * offsets).mT @ offsets)
    axes = np.abs(mesh.vertex_normals[:, None] @ eigenvectors).argmax(axis=2)
    expected = np.take_along_axis(eigenvalues, axes, axis=1)[:, 0] / eigenvalues.sum(axis=1)
    np.testing.assert_allclose(compute_vertex_curvatures(mesh), expected, atol=1e-3)
