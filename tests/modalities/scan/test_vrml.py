"""VRML97 scene graphs: transforms, instancing, declarations and limits."""

import gzip

import numpy as np
import pytest

from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import InputError, LimitError
from paleoml.modalities.scan import formats
from paleoml.modalities.scan.mesh import Mesh
from tests.meshes import format_vrml_shape, read_content, sort_triangles

HEADER = "#VRML V2.0 utf8\n"
TRIANGLE = Mesh(np.eye(3), np.array([[0, 1, 2]]))
SHAPE = format_vrml_shape(TRIANGLE)


def read_scene(text):
    return read_content("a.wrl", HEADER + text)


def test_transform_fields_apply_in_the_specified_order():
    fields = (
        f"translation 10 20 30 rotation 0 0 2 {np.pi / 2} center 1 0 0 "
        f"scale 3 1 1 scaleOrientation 1 1 1 {2 * np.pi / 3}"  # stretches y
    )
    inner = f"Transform {{ children {SHAPE} {fields} }}"
    mesh = read_scene(f"Transform {{ scale 2 1 1 rotation 0 0 0 0 children [ {inner} ] }}")
    np.testing.assert_allclose(mesh.vertices, [[22, 20, 30], [16, 19, 30], [22, 19, 31]])


@pytest.mark.parametrize(("scale", "sign"), [((-1, 1, 1), 1), ((-1, -1, 1), 1), ((-1, 1, 1), -1)])
def test_mirroring_preserves_the_outside(scale, sign):
    shape = SHAPE if sign > 0 else SHAPE.replace("coordIndex", "ccw FALSE coordIndex")
    mesh = read_scene(f"Transform {{ scale {' '.join(map(str, scale))} children {shape} }}")
    np.testing.assert_allclose(mesh.normals, sign * TRIANGLE.normals * scale)


def test_use_instantiates_the_latest_definition():
    mesh = read_scene(
        f"DEF a Group {{}} Switch {{ choice DEF a {SHAPE} }} "
        "Transform { translation 0 0 5 children USE a } USE a"
    )
    np.testing.assert_allclose(mesh.corners.mean(axis=0)[:, 2], [5 + 1 / 3, 1 / 3])


@pytest.mark.parametrize(
    "text",
    [
        f"PROTO Unused [ field MFFloat a [ 1 ] ] {{ {SHAPE} }}",
        "PROTO Note [ field SFBool a TRUE ] { DEF n WorldInfo { title IS a } } Note { a FALSE }",
        'EXTERNPROTO Unused [ field SFBool a ] [ "a.wrl" "b.wrl" ] EXTERNPROTO B [] "b.wrl"',
        "DEF t TimeSensor { loop TRUE } Group { ROUTE t.time TO t.set_startTime }",
        'Script { eventIn SFBool a field SFInt32 b 1 eventOut SFTime c url "vrmlscript: {" }',
        "Shape { geometry IndexedLineSet { coord Coordinate { point [] } coordIndex [] } }",
        f"Switch {{ whichChoice 3 choice [ {SHAPE} ] }}",
    ],
    ids=["proto", "instance", "externproto", "route", "script", "lines", "switch"],
)
def test_statements_without_visible_faces_are_skipped(text):
    assert sort_triangles(read_scene(f"{text}\n{SHAPE}")) == sort_triangles(TRIANGLE)


def test_omitted_primitives_are_reported():
    content = f"{HEADER}{SHAPE} Shape {{ geometry Sphere {{ radius 1 }} }}".encode()
    _, report = formats.read_surface(SampleFile("a.wrl", content))
    assert report.list_warnings() == ["left out its Sphere nodes"]


INVALID_SCENES = {
    "prototype 'Cusp'": f"PROTO Cusp [] {{ {SHAPE} }} Cusp {{}}",
    "prototype 'Root'": 'EXTERNPROTO Root [] "root.wrl" Root {}',
    "'Inline' node": 'Inline { url "root.wrl" }',
    "'ElevationGrid' node": "Shape { geometry ElevationGrid {} }",
    "'GeoLocation' node": f"GeoLocation {{ children {SHAPE} }}",
    "USE 'a' follows no complete DEF": "DEF a Group { children USE a }",
    "3 values in scale, got 2": f"Transform {{ scale 1 2 children {SHAPE} }}",
    "decimal commas": SHAPE.replace(".", ","),
    "3 coordinates per point, got 10": SHAPE.replace("point [", "point [ 1 "),
    "vertices that it does not have": SHAPE.replace("0 1 2", "0 1 3"),
    "cut short": SHAPE[:70],
    "more than 100 levels of nested nodes": "Group { children " * 5000,
}


@pytest.mark.parametrize("cause", INVALID_SCENES)
def test_invalid_scene_is_rejected_with_its_cause(cause):
    with pytest.raises(InputError, match=cause):
        read_scene(f"{SHAPE}\n{INVALID_SCENES[cause]}")


def build_doubling_scene(leaf, level_count):
    levels = (
        f"DEF n{k + 1} Group {{ children [ USE n{k} USE n{k} ] }}" for k in range(level_count)
    )
    return f"DEF n0 {leaf} {' '.join(levels)}"


def test_use_expansion_is_bounded():
    assert len(read_scene(build_doubling_scene(SHAPE, 3)).faces) == 15
    assert len(read_scene(build_doubling_scene("Group {}", 80) + SHAPE).faces) == 1
    with pytest.raises(LimitError, match="10,000,000 faces"):
        read_scene(build_doubling_scene(SHAPE, 80))
    with pytest.raises(LimitError, match="more than 100 levels of nested nodes"):
        read_scene(build_doubling_scene("Group {}", 5000))


def test_gzip_stream_is_checked_for_truncation_and_size(monkeypatch):
    content = gzip.compress((HEADER + SHAPE).encode())
    with pytest.raises(InputError, match="cut short"):
        read_content("a.wrl", content[:-10])
    monkeypatch.setattr(formats.vrml, "MAX_BYTES", 100)
    with pytest.raises(LimitError, match="more than 100 bytes"):
        read_content("a.wrl", content)
