"""Synthetic surfaces, and helpers that save and measure them."""

from pathlib import Path

import ezdxf
import numpy as np
import trimesh

from paleoml.data.sample_file import SampleFile
from paleoml.modalities.scan import formats, measurement
from paleoml.modalities.scan.mesh import Mesh
from paleoml.sources import synthetic_crowns

BASIC_MEASURES = ("dne", "rfi", "opcr", "slope")


def generate_crown(dental_type="selenodont", seed=0, resolution=24):
    """Its coordinates are exact in single precision, so that every format holds the same mesh."""
    mesh = synthetic_crowns.generate_crown(dental_type, np.random.default_rng(seed), resolution)
    return Mesh(mesh.vertices.astype(np.float32).astype(float), mesh.faces)


def revolve_profile(radii, heights, segment_count=180):
    """A surface of revolution, whose profile starts on the axis."""
    directions = np.exp(2j * np.pi * (np.arange(segment_count) + 0.3) / segment_count)
    rings = np.outer(radii, directions).ravel()
    vertices = np.column_stack([rings.real, rings.imag, np.repeat(heights, segment_count)])
    starts = np.arange(len(rings) - segment_count)
    ends = starts - starts % segment_count + (starts + 1) % segment_count
    outer_starts, outer_ends = starts + segment_count, ends + segment_count
    faces = np.hstack([[starts, outer_starts, outer_ends], [starts, outer_ends, ends]]).T.copy()
    return Mesh(vertices, faces)


def generate_orthogonal_matrix(rng):
    """A random rotation, with or without a reflection."""
    return np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.choice([-1, 1], 3)


def save_mesh(mesh, name):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    match path.suffix.lower():
        case ".off":
            path.write_text(format_off(mesh.vertices, mesh.faces))
        case ".dxf":
            document = ezdxf.new()
            for corners in mesh.vertices[mesh.faces]:
                document.modelspace().add_3dface(corners)
            document.saveas(path)
        case ".wrl":
            path.write_text(f"#VRML V2.0 utf8\n{format_vrml_shape(mesh)}")
        case suffix:
            trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path, suffix[1:])
    return path


def format_off(vertices, polygons):
    rows = [*vertices.tolist(), *([len(corners), *corners] for corners in polygons)]
    return f"OFF\n{len(vertices)} {len(polygons)} 0\n" + format_lines(rows)


def format_lines(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def format_vrml_shape(mesh):
    points, indices = (
        format_lines(mesh.vertices.tolist()),
        format_lines([*f, "-1,"] for f in mesh.faces),
    )
    faces = f"coord Coordinate {{ point [{points}] }} coordIndex [{indices}]"
    return f"Shape {{ geometry IndexedFaceSet {{ {faces} }} }}"


def measure_mesh(scan, **options):
    """`scan` is a path, or a mesh that is first written to a file."""
    path = save_mesh(scan, "scratch.off") if isinstance(scan, Mesh) else Path(scan)
    return measurement.measure_scan(
        SampleFile(path.name, path), measurement.MeasurementOptions(**options)
    )


def compute_basic_measures(scan, **options):
    return measure_mesh(scan, only=BASIC_MEASURES, **options).values


def save_crowns(directory, count_per_class, seed):
    """Write a subdirectory per dental type."""
    for dental_type, number, mesh in synthetic_crowns.generate_crowns(
        count_per_class, seed, resolution=24
    ):
        save_mesh(mesh, Path(directory, dental_type, f"{dental_type[:3]}-{seed}_{number}.ply"))
    return Path(directory)


def read_content(name, content, **companions):
    """Return the unrepaired mesh of a file's `content`; `companions` are keyed by suffix."""
    content = content.encode() if isinstance(content, str) else content
    by_suffix = {f".{suffix}": text.encode() for suffix, text in companions.items()}
    return formats.read_mesh(SampleFile(name, content, by_suffix))


def sort_triangles(mesh):
    """Return the triangles' corners in a form that depends on winding, but on no other order."""
    triangles = mesh.vertices[mesh.faces].tolist()
    return sorted(min(t[k:] + t[:k] for k in range(3)) for t in triangles)
