"""Every layout of a point list or grid gives the same surface, or an error with the cause."""

import numpy as np
import pytest

from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import InputError
from paleoml.modalities.scan import formats
from tests.meshes import format_lines, read_content, sort_triangles

Y, X = np.mgrid[:12, :14] * 0.5
HEIGHTS = np.round(np.sin(X) + np.cos(Y + X / 3), 4)
POINTS = np.column_stack([X.ravel(), Y.ravel(), HEIGHTS.ravel()]).tolist()
NUMBERED = [[index + 1, *point] for index, point in enumerate(POINTS)]
ESRI_HEADER = "ncols 14\nnrows 12\nxllcorner 0\nyllcorner 0\ncellsize 0.5\n"


def read_triangles(text, name="a.xyz"):
    return sort_triangles(read_content(name, text))


def read_warnings(text):
    return formats.read_surface(SampleFile("a.xyz", text.encode()))[1].list_warnings()


def write_random_dialect(rng):
    delimiter = rng.choice([" ", "   ", "\t", ",", ", ", ";"])
    columns = dict(zip("xyz", zip(*POINTS, strict=True), strict=True))
    if rng.random() < 0.5:
        template = rng.choice(["{}", "P{}", '"{}"'])
        columns = {"id": [template.format(k) for k in rng.permutation(len(POINTS))], **columns}
    for name in rng.choice(["red", "nx", "intensity"], rng.integers(4), replace=False):
        columns[name] = rng.integers(255, size=len(POINTS)).tolist()
    names = list(columns)
    preamble = rng.choice(["", "//cloud 1\n", "# 1 2 3 4\n\n", f"{len(POINTS)}\n", "Scan 1 of 2\n"])
    if rng.random() < 0.7:
        names = rng.permutation(names).tolist()
        axis_names = rng.choice(
            ["x|y|z", "X|Y|Z", "Easting|Northing|Elevation", "X (mm)|Y (mm)|Z (mm)"]
        )
        aliases = dict(zip("xyz", axis_names.split("|"), strict=True))
        preamble += rng.choice(["", "//", "# "]) + format_lines(
            [[aliases.get(n, n) for n in names]], delimiter
        )
    rows = format_lines(zip(*(columns[name] for name in names), strict=True), delimiter)
    if "," not in delimiter and rng.random() < 0.4:
        rows = rows.replace(".", ",")
    text = preamble + rows + rng.choice(["", "\n\n", "# end\n", "END\n"])
    text = text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def test_random_dialects_give_the_same_triangles():
    expected = read_triangles(format_lines(POINTS))
    assert len(expected) == 2 * 11 * 13
    for seed in range(200):
        content = write_random_dialect(np.random.default_rng(seed))
        assert read_triangles(content) == expected, f"{seed=}"


LAYOUTS = {
    "header below a comment": "//cloud 1\n//ID X Y Z\n" + format_lines(NUMBERED),
    "header above a count": "Z Y X\n168\n" + format_lines(point[::-1] for point in POINTS),
    "row names": '"z" "y" "x"\n' + format_lines([f'"{k}"', z, y, x] for k, x, y, z in NUMBERED),
    "unnamed index": ",x,y,z\n" + format_lines(NUMBERED, ","),
    "name with a space": "Point ID X Y Z\n" + format_lines(NUMBERED),
    "unnamed z": "y x value\n" + format_lines([y, x, z] for x, y, z in POINTS),
    "empty cells": "note,x,y,z\n" + format_lines((["a" * (k % 2), *p] for k, *p in NUMBERED), ","),
    "paraview": "Id,Points:2,Points:0,Points:1\n"
    + format_lines(([k, z, x, y] for k, x, y, z in NUMBERED), ","),
    "qualified names": "ZCoord y_mm PosX\n" + format_lines(point[::-1] for point in POINTS),
    "aligned tabs": format_lines(POINTS, "\t\t"),
    "partly coloured": format_lines(point + [9, 9, 9] * (k > 50) for k, *point in NUMBERED),
    "scanner pose": "14\n12\n1 0 0\n0 1 0\n" + format_lines([*point, 0.5] for point in POINTS),
    "concatenated": (
        f"x y z\n{format_lines(POINTS[:70])}z y x\n{format_lines(p[::-1] for p in POINTS[70:])}"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_same_triangles(layout):
    assert read_triangles(LAYOUTS[layout]) == read_triangles(format_lines(POINTS))


def test_inferred_id_column_is_reported():
    assert read_warnings(format_lines(NUMBERED)) == ["read its first column as point IDs"]


def test_integer_coordinates_are_neither_ids_nor_sentinels():
    points = (np.array(POINTS) * 2000).round().astype(int)
    points[40, 2] = -999
    mesh = read_content("a.xyz", format_lines([*point, 255, 0, 0] for point in points.tolist()))
    assert sorted(mesh.vertices.tolist()) == sorted(points.tolist())


@pytest.mark.parametrize("marker", ["-9999", "-999.0", "1.70141e38", "NaN", "NA", "", "1.#QNAN"])
def test_no_data_points_are_omitted_and_counted(marker):
    text = format_lines(([x, y, z if k % 10 != 1 else marker] for k, x, y, z in NUMBERED), ",")
    expected = format_lines(point for k, *point in NUMBERED if k % 10 != 1)
    assert read_triangles(text) == read_triangles(expected)
    assert read_warnings(text) == ["left out 17 points with a no-data value"]


def test_repeated_origin_is_a_no_data_value():
    points = (np.array(POINTS) - [3.2, 3.2, 50]).tolist()
    assert read_triangles(format_lines(points + [[0, 0, 0]] * 30)) == read_triangles(
        format_lines(points)
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + ESRI_HEADER + format_lines(HEIGHTS[::-1]),
        ESRI_HEADER.replace("cellsize 0.5", "dx 0,5\ndy 0,5")
        + format_lines(HEIGHTS[::-1]).replace(".", ","),
        "DSAA\n14 12\n0 6.5\n0 5.5\n-2 2\n" + format_lines(HEIGHTS).replace(".", ","),
    ],
    ids=["esri with BOM", "esri with commas", "surfer with commas"],
)
@pytest.mark.parametrize("name", ["a.asc", "a.xyz", "a.grd"])
def test_grids_are_recognized_by_content(text, name):
    assert read_content(name, text).vertices.tolist() == POINTS


def test_grid_with_a_descending_axis_faces_up():
    mesh = read_content("a.grd", "DSAA\n14 12\n0 6.5\n5.5 0\n-2 2\n" + format_lines(HEIGHTS[::-1]))
    assert mesh.normals[:, 2].min() > 0


@pytest.mark.parametrize(
    ("declared", "stored"), [("-3.4028234663852886e+38", -3.402823e38), ("-9999", -32768), ("7", 7)]
)
def test_grid_no_data_cells_are_omitted_and_counted(declared, stored):
    heights = HEIGHTS.copy()
    heights[5, 5] = stored
    text = f"{ESRI_HEADER}NODATA_value {declared}\n{format_lines(heights)}"
    assert len(read_triangles(text, "a.asc")) == 2 * 11 * 13 - 6
    assert read_warnings(text) == ["left out 1 cell with a no-data value"]


def write_square(low, high):
    return format_lines([[low, low], [high, low], [high, high], [low, high], [low, low]], ",")


@pytest.mark.parametrize(
    ("outline", "expected_area"),
    [
        (write_square(-0.1, 2.1), 4),
        (f'5,1,"crown"\n{write_square(-0.1, 2.1)}', 4),
        (f"5\n{write_square(-0.1, 2.1)}".replace(",", " ").replace(".", ","), 4),
        (f"5,0\n{write_square(-0.1, 1.1)}6,0\n2.9,2.9\n{write_square(2.9, 5.1)}", 5),
    ],
    ids=["no header", "named", "decimal commas", "two polygons"],
)
def test_outline_dialects_keep_the_same_area(outline, expected_area):
    mesh = read_content("a.xyz", format_lines(POINTS), bln=outline)
    assert mesh.area_vectors[:, 2].sum() == pytest.approx(expected_area)


def test_outline_with_a_wrong_count_is_rejected():
    with pytest.raises(InputError, match="corner counts do not match"):
        read_content("a.xyz", format_lines(POINTS), bln=f"4,0\n{write_square(-0.1, 2.1)}")


INVALID_FILES = {
    "collinear": format_lines([round(k / 7, 3), round(k / 3, 3), z] for k, _, _, z in NUMBERED),
    "point index, which leaves 2": format_lines(row[:3] for row in NUMBERED),
    "latitude and longitude": "lat lon height\n" + format_lines(POINTS),
    "no column z": "depth x y\n" + format_lines(POINTS),
    "it is a mesh": format_lines(["v", *point] for point in POINTS) + "f 1 2 3\n",
    "matrix of heights": format_lines(np.hstack([HEIGHTS, HEIGHTS])),
    "both as delimiter and as decimal": format_lines(POINTS, ",").replace(".", ","),
    "got the line '1.5 2.5'": format_lines(POINTS) + "1.5 2.5",
    "got the line '1.5 2.5 3.5'": "id x y z\n" + format_lines(NUMBERED) + "1.5 2.5 3.5",
    "cut short: its header declares 12 × 14 heights, got 154": ESRI_HEADER
    + format_lines(HEIGHTS[1:]),
    "12 × 14 heights, got 169": ESRI_HEADER + format_lines(HEIGHTS) + "1",
    "cell size": ESRI_HEADER.replace("0.5", "0") + format_lines(HEIGHTS),
    "no three adjacent cells": ESRI_HEADER + "-9999 " * HEIGHTS.size,
}


@pytest.mark.parametrize("cause", INVALID_FILES)
def test_invalid_file_is_rejected_with_its_cause(cause):
    with pytest.raises(InputError, match=cause):
        read_content("a.asc", INVALID_FILES[cause])
