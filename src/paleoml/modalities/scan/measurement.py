"""Measure the dental topography of one scan, in the alignment that its file has."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from paleoml.data.sample_file import SampleFile
from paleoml.modalities.scan import ariadne, features, pose, topography
from paleoml.modalities.scan.formats import read_surface
from paleoml.modalities.scan.mesh import Mesh
from paleoml.modalities.scan.raster import compute_projected_area
from paleoml.modalities.scan.repair import STANDARD_FACE_COUNT, simplify_mesh
from paleoml.utils.arrays import FloatArray

MEASURE_BY_COLUMN = {
    **{name: name for name in ("dne", "rfi", "opcr", "slope", "ariadne")},
    **dict.fromkeys(("area_3d", "area_2d"), "rfi"),
    **dict.fromkeys(("dne_convex", "dne_concave"), "dne"),
    **dict.fromkeys(features.ELEVATION_FEATURE_NAMES, "features"),
}
"""In the order of the output table."""
MEASURE_NAMES = tuple(dict.fromkeys(MEASURE_BY_COLUMN.values()))
_MAX_FACE_COUNT = 50_000
"""A face count up to this is assumed to be the user's choice, and is kept."""


@dataclass(frozen=True)
class MeasurementOptions:
    """The keyword arguments of `paleoml.measure` that affect the values."""

    only: Collection[str] = MEASURE_NAMES
    convention: topography.ConventionName = "molar"
    up: str = "auto"
    faces: int | None = None


@dataclass(frozen=True)
class MeasurementResult:
    mesh: Mesh
    """After repair and simplification, with its crown towards +z."""
    up: str
    warnings: list[str]
    values: dict[str, float]
    maps: dict[str, FloatArray]
    """For each measure, the per-face values that it summarizes."""


def measure_scan(file: SampleFile, options: MeasurementOptions) -> MeasurementResult:
    mesh, report = read_surface(file)
    warnings = report.list_warnings()
    if report.component_count > 1:
        warnings.append(f"measured {report.component_count} pieces together")
    if options.up == "auto":
        axis_name, up, warning = pose.select_up_axis(mesh)
        warnings += filter(None, [warning])
    else:
        axis_name, up = options.up, pose.AXES[options.up]
        if mesh.area_vectors.sum(axis=0) @ up < -pose.MIN_OPENNESS * mesh.area:
            mesh = mesh.flip_faces(True)
            warnings.append(
                f"the surface faces away from {axis_name}, so its underside was measured"
            )

    face_count = len(mesh.faces)
    if face_count > (options.faces or _MAX_FACE_COUNT):
        mesh = simplify_mesh(mesh, options.faces or STANDARD_FACE_COUNT)
        warnings.append(f"simplified from {face_count:,} faces")
    elif options.faces and face_count < options.faces:
        warnings.append(f"only {face_count:,} faces, fewer than were asked for")
    elif not options.faces and not 0.8 < face_count / STANDARD_FACE_COUNT < 1.2:
        warnings.append(f"DNE and OPCR grow with the face count; {STANDARD_FACE_COUNT:,} is usual")
    if axis_name != "+z":
        mesh = mesh.apply_transform(pose.compute_rotation_to_z(up))
    return MeasurementResult(mesh, axis_name, warnings, *_compute_values_and_maps(mesh, options))


def _compute_values_and_maps(
    mesh: Mesh, options: MeasurementOptions
) -> tuple[dict[str, float], dict[str, FloatArray]]:
    convention = topography.CONVENTIONS[options.convention]
    values, maps = dict[str, float](), dict[str, FloatArray]()
    if "dne" in options.only:
        maps["dne"] = topography.compute_energy_densities(mesh, convention)
        convex, concave = topography.compute_convex_and_concave_dne(mesh, maps["dne"])
        values |= {"dne": convex + concave, "dne_convex": convex, "dne_concave": concave}
    if "rfi" in options.only:
        projected_area = compute_projected_area(mesh) * convention.projected_area_factor
        rfi = topography.compute_relief_index(mesh.area, projected_area, convention)
        values |= {"rfi": rfi, "area_3d": mesh.area, "area_2d": projected_area}
        maps["rfi"] = mesh.corners[..., 2].mean(axis=0) - mesh.vertices[:, 2].min()
    if "opcr" in options.only:
        values["opcr"] = topography.compute_opcr(mesh, convention)
        sectors = topography.assign_face_sectors(mesh, convention)
        maps["opcr"] = (45 * sectors + convention.sector_offset_degrees + 22.5) % 360
    if "slope" in options.only:
        values["slope"] = topography.compute_mean_slope(mesh)
        maps["slope"] = topography.compute_face_slopes(mesh)
    if "ariadne" in options.only:
        curvatures = ariadne.compute_vertex_curvatures(mesh)
        values["ariadne"] = ariadne.compute_ariadne(mesh, curvatures)
        maps["ariadne"] = np.mean(curvatures[mesh.faces], axis=1)
    if "features" in options.only:
        feature_values = features.compute_elevation_features(mesh).tolist()
        values |= zip(features.ELEVATION_FEATURE_NAMES, feature_values, strict=True)
    return values, maps
