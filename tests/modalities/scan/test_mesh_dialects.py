"""Every dialect of a mesh format gives the same triangles, or an error that names the cause."""

import gzip
import io
import re
import struct

import ezdxf
import numpy as np
import pytest

from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import InputError
from paleoml.modalities.scan import formats
from paleoml.modalities.scan.mesh import Mesh
from tests.meshes import format_lines, format_off, read_content, sort_triangles


def generate_surface(rng, side=5):
    """Return vertices that are exact in single precision, and mixed triangles and quads."""
    y, x = np.indices((side, side)).reshape(2, -1)
    vertices = np.column_stack([x, y, x * 0]) - 2 + rng.integers(-9, 9, (side**2, 3)) / 128
    polygons = []
    for a in np.flatnonzero((x < side - 1) & (y < side - 1)).tolist():
        b, c, d = a + 1, a + side + 1, a + side
        polygons += [[a, b, c, d]] if rng.random() < 0.4 else [[a, b, c], [a, c, d]]
    return vertices.tolist(), polygons


def build_fans(polygons):
    return [[p[0], p[k], p[k + 1]] for p in polygons for k in range(1, len(p) - 1)]


def choose_option(rng, *options):
    return options[rng.integers(len(options))]


def encode_text(rng, text, allow_utf16=True, allow_commas=True):
    """Apply a random separator, indentation, decimal separator, line ending and encoding."""
    if allow_commas and rng.random() < 0.3:
        text = re.sub(r"(?<=\d)\.(?=\d)", ",", text)
    text = text.replace(" ", choose_option(rng, " ", "\t", "  ")).replace(
        "\n", choose_option(rng, "\n", " \n  ")
    )
    text = choose_option(rng, text, text.rstrip()).replace(
        "\n", choose_option(rng, "\n", "\r\n", "\r")
    )
    return text.encode(
        choose_option(rng, "utf-8", "utf-8-sig", "utf-16" if allow_utf16 else "utf-8")
    )


def write_obj(rng, vertices, polygons):
    rows, vertex_count = ["# v 9 9 9", "mtllib C:\\textures\\"], 0
    for group in (polygons[:7], polygons[7:]):
        used = sorted({index for polygon in group for index in polygon})
        suffix = choose_option(rng, "", " 1.0", " 0.5 0.25 1", " # comment")
        rows += [f"v {' '.join(map(str, vertices[index]))}{suffix}" for index in used]
        rows += [
            "vt 0 0",
            "vn 0 0 1",
            f"{choose_option(rng, 'g', 'o', 'usemtl')} part{vertex_count}",
        ]
        for polygon in group:
            offset = choose_option(rng, vertex_count + 1, -len(used))
            template = choose_option(rng, "{}", "{}/1", "{}//1", "{}/1/1")
            corners = [template.format(used.index(index) + offset) for index in polygon]
            rows.append("f " + choose_option(rng, " ", " \\\n").join(corners))
        vertex_count += len(used)
    return encode_text(rng, "\n".join([*rows, "l 1 2", ""]))


def write_off(rng, vertices, polygons):
    keyword, scale, extras = choose_option(
        rng,
        ("OFF", 1, []),
        ("", 1, []),
        ("COFF", 1, [255, 0, 0, 255]),
        ("STCNOFF", 1, [0, 0, 1, 0.5, 0.5, 0.5, 1, 0, 0]),
        ("4OFF", 2, [2]),
        ("nOFF\n3 ", 1, []),
    )
    header = keyword + choose_option(rng, "\n", " ", "", "\n# comment\n\n")
    rows = [[len(vertices), len(polygons), 0]]
    rows += [[*(scale * value for value in vertex), *extras] for vertex in vertices]
    color = choose_option(rng, [], [7], [0.5, 0.5, 0.5])
    return encode_text(rng, header + format_lines(rows + [[len(p), *p, *color] for p in polygons]))


def write_ply(rng, vertices, polygons):
    """Each value is a pair of a `struct` code and a number."""
    encoding, order = choose_option(
        rng, ("ascii", ""), ("binary_little_endian", "<"), ("binary_big_endian", ">")
    )
    type_name, code = choose_option(rng, ("float", "f"), ("float64", "d"))
    names = rng.permutation(["x", "y", "z", "nx"]).tolist()
    vertex_header = f"element vertex {len(vertices)}\nproperty uchar red\n"
    vertex_header += format_lines(["property", type_name, name] for name in names)
    vertex_rows = [
        [("B", 9), *((code, [*vertex, 1]["xyzn".index(name[0])]) for name in names)]
        for vertex in vertices
    ]
    if rng.random() < 0.3:
        strips = [[p[1], p[2], p[0], *p[3:], -1] for p in polygons]
        indices = [index for strip in strips for index in strip]
        face_header = "element tristrips 1\nproperty list int int vertex_indices\n"
        face_rows = [[("i", value) for value in (len(indices), *indices)]]
    else:
        face_header = (
            f"element face {len(polygons)}\nproperty list uchar float texcoord\n"
            f"property list uint8 uint {choose_option(rng, 'vertex_indices', 'vertex_index')}\n"
            "property short flags\n"
        )
        face_rows = [
            [("B", len(p)), *[("f", 0.5)] * len(p), ("B", len(p)), *(("I", i) for i in p), ("h", 1)]
            for p in polygons
        ]
    edges = "element edge 1\nproperty int vertex1\nproperty int vertex2\n", [[("i", 0), ("i", 1)]]
    elements = [(vertex_header, vertex_rows), (face_header, face_rows), edges]
    elements = [elements[index] for index in rng.permutation(3)]
    header = f"ply\nformat {encoding} 1.0\ncomment element face 1\n"
    header += "".join(text for text, _ in elements) + "end_header\n"
    rows = [row for _, element_rows in elements for row in element_rows]
    if encoding == "ascii":
        body = format_lines([value for _, value in row] for row in rows)
        return encode_text(rng, header + body, allow_utf16=False)
    body = b"".join(struct.pack(order + code, value) for row in rows for code, value in row)
    return header.replace("\n", choose_option(rng, "\n", "\r\n")).encode() + body


def pack_stl(triangles, declared_count, title=b""):
    records = (struct.pack("<12fH", 0, 0, 1, *np.ravel(corners), 0) for corners in triangles)
    return title.ljust(80) + struct.pack("<I", declared_count) + b"".join(records)


def write_stl(rng, vertices, polygons):
    if rng.random() < 0.4:
        triangles = np.array(vertices)[build_fans(polygons)]
        count, padding = choose_option(
            rng, (0, b""), *((len(triangles), b"\0" * n) for n in (0, 2, 128))
        )
        return pack_stl(triangles, count, choose_option(rng, b"", b"solid crown")) + padding
    text = ""
    for group in (polygons[:7], polygons[7:]):
        name = choose_option(rng, "", "crown", "solid vertex 1")
        text += f"solid {name}\n"
        for polygon in choose_option(rng, group, build_fans(group)):
            corners = format_lines(["vertex", *vertices[index]] for index in polygon)
            text += f"facet normal -1.#IND00 0 0\nouter loop\n{corners}endloop\nendfacet\n"
        text += f"endsolid {name}\n"
    return encode_text(rng, choose_option(rng, text, text.upper()))


def serialize_dxf(document, encoding="asc"):
    stream = io.StringIO() if encoding == "asc" else io.BytesIO()
    document.write(stream, encoding)
    return stream.getvalue().encode() if encoding == "asc" else stream.getvalue()


def write_dxf(rng, vertices, polygons):
    document = ezdxf.new()
    layout, offset = document.modelspace(), choose_option(rng, 0, 3)
    layout.add_polyline2d([(0, 0), (9, 0)], dxfattribs={"default_start_width": 3})
    if offset:
        layout.add_blockref("crown", (offset,) * 3)
        layout = document.blocks.new("crown")
    points = np.array(vertices) - offset
    match choose_option(rng, "3DFACE", "MESH", "POLYLINE"):
        case "3DFACE":
            for polygon in polygons:
                layout.add_3dface(points[polygon])
        case "MESH":
            with layout.add_mesh().edit_data() as data:
                data.vertices, data.faces = points.tolist(), polygons
        case "POLYLINE":
            layout.add_polyface().append_faces([points[polygon].tolist() for polygon in polygons])
    if rng.random() < 0.3:
        return serialize_dxf(document, "bin")
    return re.sub(
        rb"(?m)^(-?\d+)\.(?=\d+$)", choose_option(rng, rb"\1.", rb"\1,"), serialize_dxf(document)
    )


def write_vrml(rng, vertices, polygons):
    is_ccw = rng.random() < 0.5
    polygons = polygons if is_ccw else [[p[0], *p[:0:-1]] for p in polygons]
    separator = choose_option(rng, " ", ",", ", ", " # ] }\n")
    points = separator.join(
        choose_option(rng, " ", ",").join(map(str, vertex)) for vertex in vertices
    )
    coordinates = f"DEF points Coordinate{{point[{points}]}}", "USE points"
    text = 'WorldInfo { title "a } # \\" [" info [ "{", "b" ] }\n'
    for coordinate, group in zip(coordinates, (polygons[:7], polygons[7:]), strict=True):
        indices = f" -1{separator}".join(" ".join(map(str, polygon)) for polygon in group)
        shape = (
            "Shape { appearance Appearance { material NULL } geometry IndexedFaceSet { "
            f"coordIndex [ {indices} {choose_option(rng, '', '-1')} ] ccw {str(is_ccw).upper()} "
            f"creaseAngle .5 coord {coordinate} }} }}"
        )
        template = choose_option(
            rng,
            "%s",
            "Group { children %s }",
            'Anchor { url "#top" children [ %s ] }',
            "Collision { proxy Shape { geometry Box {} } children [ %s ] }",
            "Switch { choice [ Group {}, %s ] whichChoice 1 }",
            "LOD { range [ 5 ] level [ %s Shape { geometry Box {} } ] }",
        )
        text += template % shape + "\n"
    content = (
        b"#VRML V2.0 utf8\n" + text.replace("\n", choose_option(rng, "\n", "\r\n", "\r")).encode()
    )
    return choose_option(rng, content, gzip.compress(content))


WRITERS = {
    "obj": write_obj,
    "off": write_off,
    "ply": write_ply,
    "stl": write_stl,
    "dxf": write_dxf,
    "wrl": write_vrml,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_random_dialects_give_the_same_triangles(suffix):
    for seed in range(15 if suffix == "dxf" else 60):
        rng = np.random.default_rng(seed)
        vertices, polygons = generate_surface(rng)
        expected = sort_triangles(Mesh(np.array(vertices), np.array(build_fans(polygons))))
        mesh = read_content(f"a.{suffix}", WRITERS[suffix](rng, vertices, polygons))
        assert sort_triangles(mesh) == expected, f"{seed=}"


def test_negative_obj_indices_are_relative_to_the_preceding_vertices():
    triangles = np.arange(18.0).reshape(2, 3, 3) ** 2
    groups = (format_lines(["v", *corner] for corner in corners) for corners in triangles)
    mesh = read_content("a.obj", "".join(f"g part\n{group}f -3 -2 -1\n" for group in groups))
    np.testing.assert_array_equal(mesh.vertices[mesh.faces], triangles)


@pytest.mark.parametrize("corner_count", [4, 5, 12, 100])
def test_concave_polygons_keep_their_area_and_winding(corner_count):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        angles = 2 * np.pi * (np.arange(corner_count) + rng.uniform(0, 0.9, corner_count))
        corners = rng.uniform(0.05, 1, corner_count) * np.exp(1j * angles / corner_count)
        corners *= 10.0 ** rng.integers(-6, 4)
        expected_area = (corners.conj() * np.roll(corners, -1)).imag.sum() / 2
        basis = np.linalg.qr(rng.normal(size=(3, 3)))[0][:2]
        vertices = np.column_stack([corners.real, corners.imag]) @ basis
        mesh = read_content("a.off", format_off(vertices, [range(corner_count)]))
        assert mesh.area / expected_area == pytest.approx(1)
        np.testing.assert_allclose(mesh.normals @ np.cross(*basis), 1)


def test_vertex_on_a_polygon_edge_stays_connected():
    vertices = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0.0]])
    mesh = read_content("a.off", format_off(vertices, [range(5)]))
    assert len(mesh.faces) == 3
    assert mesh.face_areas.min() > 0


def test_dxf_polygon_mesh_is_closed_and_not_rounded():
    document, radius = ezdxf.new(), 1.2345e-5
    tube = document.modelspace().add_polymesh((2, 4))
    for row in range(2):
        for column, (x, y) in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)]):
            tube.set_mesh_vertex((row, column), np.multiply((x, y, row), radius))
    tube.close(m_close=False, n_close=True)
    assert read_content("a.dxf", serialize_dxf(document)).area / radius**2 == pytest.approx(32**0.5)


def test_dxf_solids_are_reported():
    document = ezdxf.new("R2010")
    ezdxf.render.forms.cube().render_3dsolid(document.modelspace())
    with pytest.raises(InputError, match="no faces; left out ACIS geometry: 1 3DSOLID"):
        read_content("a.dxf", serialize_dxf(document))
    document.modelspace().add_3dface(np.eye(3))
    _, report = formats.read_surface(SampleFile("a.dxf", serialize_dxf(document)))
    assert report.list_warnings() == ["left out ACIS geometry: 1 3DSOLID"]


POINTS = "0 0 0\n1 0 0\n0 1 0\n"
OBJ = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
PLY = (
    "ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\n"
    "property float z\nelement face 1\nproperty list uchar int vertex_indices\nend_header\n"
) + POINTS
FACET = f"facet\nouter loop\n{OBJ.replace('v', 'vertex')}endloop\nendfacet\n"
DXF = "0 SECTION 2 ENTITIES 0 3DFACE 10 0 20 0 30 0 11 1 21 0 31 0 12 0 22 2.0 32 0 "
DXF = DXF.replace(" ", "\n")
DXF_END = "0\nENDSEC\n0\nEOF\n"


def test_dxf_face_without_a_fourth_corner_is_a_triangle():
    assert read_content("a.dxf", DXF + DXF_END).face_areas.tolist() == [1]


INVALID_FILES = [
    ("obj", OBJ + "f 0 1 2\n", "index 0, but OBJ indices start at 1"),
    ("obj", OBJ + "f -4 -2 -1\n" + OBJ, "vertices that it does not have"),
    ("obj", OBJ + "v 1 1\nf 1 2 3\n", "expected 3 coordinates per vertex, got '1 1'"),
    ("obj", OBJ + "v 1 1 one\nf 1 2 3\n", "expected a number, got 'one'"),
    ("obj", OBJ + "f 1 2 3\nsurf 0 1 0 1 1 2 3\n", "free-form"),
    ("off", f"OFF\n3 1 0\n{POINTS}3 0 1 2\n3 2 1 0\n", "declares 4 vertex and face lines, got 5"),
    ("off", f"OFF\n3 1 0\n{POINTS}4 0 1 2\n", "that many indices, got '4 0 1 2'"),
    ("off", f"nOFF\n2\n3 1 0\n{POINTS}3 0 1 2\n", "dimension 2, expected 3"),
    ("off", "OFF BINARY\n\0\0\0\3", "binary OFF"),
    ("off", "OFF\n3 10000001 0\n", "the limit"),
    ("ply", PLY + "3 0 1 2\n3 2 1 0\n", "more values than its header declares"),
    ("ply", PLY + "3 0 1\n", "cut short"),
    ("ply", PLY + "3 0 1 1.5\n", "integer vertex index, got 1.5"),
    ("ply", PLY + "0.5 3 0 1 2\n", "do not match its header"),
    ("ply", PLY.replace("float z", "float w") + "3 0 1 2\n", "x, y and z, got x, y, w"),
    ("ply", PLY.replace("float z", "real z"), "header line 'property real z'"),
    ("ply", PLY.replace("face 1", "face 10000001"), "the limit"),
    ("stl", pack_stl([np.eye(3)] * 3, 4), "cut short: .* declares 4 faces, but it holds 3"),
    ("stl", pack_stl([np.eye(3)] * 3, 2), "declares 2 faces, but it holds 3"),
    ("stl", f"solid a\n{FACET}endsolid a\nsolid b\n{FACET}", "cut short"),
    ("dxf", DXF, "cut short"),
    ("dxf", DXF.replace("2.0", "2x5") + DXF_END, "2x5"),
]


@pytest.mark.parametrize(
    ("suffix", "content", "cause"), INVALID_FILES, ids=[f"{s}-{c}" for s, _, c in INVALID_FILES]
)
def test_invalid_file_is_rejected_with_its_cause(suffix, content, cause):
    with pytest.raises(InputError, match=cause):
        read_content(f"a.{suffix}", content)
