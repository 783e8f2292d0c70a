"""Every format and repairable defect gives the clean mesh's result; other input is rejected."""

from pathlib import Path

import ezdxf
import numpy as np
import pytest
import trimesh
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import InputError
from paleoml.modalities.scan import clouds, formats, measurement
from paleoml.modalities.scan.mesh import Mesh
from paleoml.modalities.scan.modality import ScanState, compute_features, decode_sample
from tests.meshes import (
    compute_basic_measures,
    format_lines,
    format_off,
    format_vrml_shape,
    generate_crown,
    measure_mesh,
    revolve_profile,
    save_mesh,
    sort_triangles,
)

CLEAN = generate_crown()
VERTICES, FACES = CLEAN.vertices, CLEAN.faces
Y, X = np.mgrid[:30, :40] * 0.5
HEIGHTS = np.round(4 * np.exp(-((X - 8) ** 2 + (Y - 6) ** 2) / 20) + np.sin(X + Y / 2) / 3, 4)
GRID = clouds.triangulate_grid(HEIGHTS, 0.5, 0.5)
POINTS = np.column_stack([X.ravel(), Y.ravel(), HEIGHTS.ravel()]).tolist()


def assert_same_topography(scan, reference=CLEAN):
    expected = compute_basic_measures(reference, convention="morphotester")
    assert compute_basic_measures(scan, convention="morphotester") == pytest.approx(
        expected, rel=1e-4
    )


def write_text_file(name, text):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("name", ["a.ply", "a.STL", "a.obj", "a.off", "a.dxf", "é b.wrl"])
def test_every_format_gives_the_same_topography(name):
    assert_same_topography(save_mesh(CLEAN, name))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ply", {"encoding": "ascii", "vertex_normal": True}),
        ("a.stl", {"file_type": "stl_ascii"}),
        ("a.obj", {"include_normals": True}),
    ],
)
def test_normals_and_colors_in_text_files_are_ignored(name, options):
    trimesh.Trimesh(VERTICES, FACES, vertex_colors=[9, 9, 9, 255], process=False).export(
        name, **options
    )
    assert_same_topography(name)


def append_faces(corners):
    extra = np.arange(len(corners)).reshape(-1, 3) + len(VERTICES)
    return Mesh(np.vstack([VERTICES, corners]), np.vstack([FACES, extra]))


EDGE_START, EDGE_END = VERTICES[FACES[500, :2]]
IS_FLIPPED = np.arange(len(FACES)) % 3 > 0
DEFECTS = {
    "unmerged": (Mesh(VERTICES[FACES.ravel()], np.arange(FACES.size).reshape(-1, 3)), []),
    "zero area": (
        append_faces(
            [EDGE_START, EDGE_START, EDGE_END, EDGE_START, EDGE_END, (EDGE_START + EDGE_END) / 2]
        ),
        ["left out 2 faces of no area, or repeated"],
    ),
    "repeated": (
        Mesh(VERTICES, np.vstack([FACES, FACES[:9], FACES[9:12, ::-1]])),
        ["left out 12 faces of no area, or repeated"],
    ),
    "inverted": (CLEAN.flip_faces(True), [f"turned {len(FACES):,} faces right side out"]),
    "partly inverted": (
        CLEAN.flip_faces(IS_FLIPPED),
        [f"turned {IS_FLIPPED.sum():,} faces right side out"],
    ),
    "non-manifold": (
        append_faces([EDGE_START, EDGE_END, EDGE_START + 0.2]),
        ["left out 1 stray piece"],
    ),
    "small component": (append_faces(np.eye(3) / 4 + 500), ["left out 1 stray piece"]),
    "not finite": (
        append_faces([EDGE_START, EDGE_END, [np.nan] * 3]),
        ["left out 1 face without finite coordinates"],
    ),
    "unused vertex": (Mesh(np.vstack([VERTICES, [1e6, 0, 0]]), FACES), []),
}


@pytest.mark.parametrize("defect", DEFECTS)
def test_defect_is_repaired_and_reported(defect):
    mesh, expected_warnings = DEFECTS[defect]
    repaired, report = formats.read_surface(SampleFile("a.off", save_mesh(mesh, "a.off")))
    assert (len(repaired.vertices), len(repaired.faces)) == (len(VERTICES), len(FACES))
    assert sort_triangles(repaired) == sort_triangles(CLEAN)
    assert report.list_warnings() == expected_warnings
    assert_same_topography(mesh)


@pytest.mark.parametrize("suffix", [".off", ".obj", ".ply", ".dxf"])
def test_polygons_are_triangulated(suffix):
    corners = [0, 1, 2, 3, 4]
    vertices = np.array(
        [[0, 0, 0], [2, 0, 0], [3, 1, 0], [2, 2, 0], [0, 2, 0], [0, -1, 0], [2, -1, 0], [3, 0, 0.0]]
    )
    polygons = [corners, [5, 6, 1, 0], [1, 7, 2]]
    name = f"a{suffix}"
    if suffix == ".dxf":
        document = ezdxf.new()
        with document.modelspace().add_mesh().edit_data() as data:
            data.vertices, data.faces = vertices.tolist(), polygons
        document.saveas(name)
    else:
        header = "ply\nformat ascii 1.0\nelement vertex 8\n" + format_lines(
            ["property double", a] for a in "xyz"
        )
        header += "element face 3\nproperty list uchar int vertex_indices\nend_header\n"
        texts = {
            ".off": format_off(vertices, polygons),
            ".obj": format_lines(
                [*(["v", *v] for v in vertices), *(["f", *np.add(p, 1)] for p in polygons)]
            ),
            ".ply": header + format_off(vertices, polygons).split("\n", 2)[2],
        }
        write_text_file(name, texts[suffix])
    assert compute_basic_measures(name)["area_3d"] == pytest.approx(7.5)


def test_vrml_scene_is_assembled_from_its_transforms():
    untransformed = Mesh(VERTICES[:, [1, 0, 2]] * [0.5, -0.5, 0.5], FACES)
    shape = format_vrml_shape(untransformed)
    transform = f"Transform {{ rotation 0 0 1 {np.pi / 2} scale 2 2 2 children [{shape}] }}"
    scene = f"#VRML V2.0 utf8\n# a comment\nGroup {{ children [ {transform} ] }}"
    mesh = formats.read_mesh(SampleFile("a.wrl", scene.encode()))
    np.testing.assert_allclose(mesh.vertices, VERTICES, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.asc",
            "NCOLS 40\nnrows 30\nxllcorner 0\nyllcorner 0\ncellsize 0.5\n"
            + format_lines(HEIGHTS[::-1]),
        ),
        ("a.grd", "DSAA\n40 30\n0 19.5\n0 14.5\n0 5\n" + format_lines(HEIGHTS)),
    ],
    ids=["esri", "surfer"],
)
def test_height_grid_is_triangulated_without_its_no_data_cells(name, text):
    assert_same_topography(write_text_file(name, text), GRID)
    with_no_data = text.replace(
        f" {HEIGHTS[5, 5]} ", " -9999 " if name == "a.asc" else " 1.70141e38 ", 1
    )
    assert measure_mesh(write_text_file(name, with_no_data), only=["rfi"]).mesh.faces.shape == (
        len(GRID.faces) - 6,
        3,
    )


@pytest.mark.parametrize(
    "text",
    [
        format_lines(POINTS, "\t").replace("\n", "\r\n"),
        "\ufeffX,Y,Z\n" + format_lines(POINTS, ","),
        "Scan 12\n1200\n\n" + format_lines(POINTS, ", ") + "\n",
        format_lines(POINTS, ";").replace(".", ","),
        format_lines(POINTS).replace(".", ","),
        format_lines([*point, 255, 0, 0] for point in POINTS[::-1] + POINTS[:9]),
    ],
    ids=["tabs", "header", "title", "semicolons", "decimal commas", "colours and repeats"],
)
def test_point_cloud_dialects_give_the_same_topography(text):
    plain = write_text_file("plain.xyz", format_lines(POINTS))
    assert compute_basic_measures(plain)["area_3d"] == pytest.approx(GRID.area, rel=1e-3)
    assert_same_topography(write_text_file("a.asc", text), plain)


def test_concave_outline_crops_a_cloud():
    write_text_file(
        "a.bln",
        "6,0\n"
        + format_lines(
            [[-1, -1], [10.1, -1], [10.1, 5.1], [5.1, 5.1], [5.1, 10.1], [-1, 10.1]], ","
        ),
    )
    assert compute_basic_measures(write_text_file("a.xyz", format_lines(POINTS)))[
        "area_2d"
    ] == pytest.approx(75, rel=0.005)


def test_simplification_is_scale_invariant():
    dense = generate_crown(resolution=165)
    results = [
        measure_mesh(save_mesh(dense.apply_transform(np.eye(3) * s), "a.ply")) for s in (1, 2**-10)
    ]
    assert [len(result.mesh.faces) for result in results] == pytest.approx([10_000] * 2, abs=20)
    assert results[0].warnings == [f"simplified from {len(dense.faces):,} faces"]
    assert results[0].values["dne"] == pytest.approx(results[1].values["dne"])
    assert results[0].values["area_3d"] == pytest.approx(dense.area, rel=0.005)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ply", b"", "not a valid PLY"),
        ("a.stl", b"hello", "no faces"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\n", "save a point cloud as .xyz"),
        ("a.off", b"OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 7\n", "vertices that it does not have"),
        ("a.off", b"OFF\n3 1 0\n0 0 0\n1 0 0\n2 0 0\n3 0 1 2\n", "no face with"),
        ("a.off", b"OFF\n3 2 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n", "cut short"),
        ("a.wrl", b"#VRML V1.0 ascii\n", "not VRML 2.0"),
        ("a.grd", b"DSBB", "Surfer text grid"),
        ("a.asc", b"ncols 9000\nnrows 9000\ncellsize 1\n1 2", "the limit"),
        ("a.xyz", b"x y z\n", "no line"),
        ("a.pdf", b"%PDF", "ends in none of .ply"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(name, content, cause):
    with pytest.raises(InputError, match=cause):
        formats.read_surface(SampleFile(name, content))


@pytest.mark.parametrize(
    "options",
    [
        {"file_type": "ply"},
        {"file_type": "ply", "encoding": "ascii"},
        {"file_type": "stl"},
        {"file_type": "stl_ascii"},
    ],
    ids=str,
)
def test_truncated_file_is_rejected(options):
    content = trimesh.Trimesh(VERTICES, FACES, process=False).export(**options)
    content = content.encode() if isinstance(content, str) else content
    truncated = content[: content.rindex(b"\n", 0, len(content) * 9 // 10) + 1]
    with pytest.raises(InputError, match="cut short"):
        formats.read_surface(SampleFile(f"a.{options['file_type'][:3]}", truncated))


@pytest.mark.parametrize("suffix", [".ply", ".stl", ".obj", ".off", ".dxf", ".wrl", ".xyz"])
def test_corrupt_file_is_measured_or_rejected(suffix):
    small = revolve_profile([0, 1, 2], [1, 0.7, 0], segment_count=5)
    content = (
        format_lines(POINTS[::37]).encode()
        if suffix == ".xyz"
        else save_mesh(small, f"a{suffix}").read_bytes()
    )

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(
        st.floats(0, 1),
        st.integers(0, 60),
        st.sampled_from([b"", b"9", b"-", b"\xff\x7f", b"e300", b"\n"]),
    )
    def check_corruption(position, length, replacement):
        offset = int(position * len(content))
        file = SampleFile(f"a{suffix}", content[:offset] + replacement + content[offset + length :])
        try:
            values = measurement.measure_scan(file, measurement.MeasurementOptions()).values
            arrays, _ = decode_sample(file)
        except InputError:
            return
        assert values["area_3d"] > 0
        for name in ("measures", "features"):
            assert np.isfinite(compute_features(ScanState(template=[]), arrays, name)[name]).all()

    check_corruption()
