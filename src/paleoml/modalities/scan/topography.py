"""DNE, RFI, OPCR and slope of a repaired crown facing +z, as molaR and MorphoTester define them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from paleoml.modalities.scan.ariadne import compute_ariadne, compute_vertex_curvatures
from paleoml.modalities.scan.mesh import Mesh, compute_dot_products
from paleoml.modalities.scan.patches import assign_sectors, compute_aspects, compute_patch_sizes
from paleoml.modalities.scan.raster import compute_projected_area
from paleoml.utils.arrays import FloatArray

ConventionName = Literal["molar", "morphotester"]

_OUTLIER_QUANTILE = 0.999
_MAX_CONDITION_NUMBER = 1e5
_OPCR_ROTATIONS_DEGREES: FloatArray = np.arange(8, dtype=float) * 5.625


@dataclass(frozen=True)
class Convention:
    boundary_exclusion: Literal["vertex", "edge"]
    """DNE excludes the faces that have a vertex, or an edge, on the boundary."""
    edge_weights: tuple[int, int, int]
    """The weight of each edge's curvature in deciding whether a face is convex."""
    projected_area_factor: float
    has_logarithmic_rfi: bool
    min_patch_face_count: int
    sector_offset_degrees: float


CONVENTIONS: dict[ConventionName, Convention] = {
    "molar": Convention(
        boundary_exclusion="vertex",
        edge_weights=(2, 0, 1),
        projected_area_factor=1,
        has_logarithmic_rfi=True,
        min_patch_face_count=3,
        sector_offset_degrees=0,
    ),
    "morphotester": Convention(
        boundary_exclusion="edge",
        edge_weights=(1, 1, 1),
        # It counts the pixels of a plot 480 pixels high, whose stroke adds about 1.2 on each side.
        projected_area_factor=(1 + 2 * 1.2 / 480) ** 2,
        has_logarithmic_rfi=False,
        min_patch_face_count=5,
        sector_offset_degrees=22.5,
    ),
}


def compute_log_measures(mesh: Mesh) -> FloatArray:
    """Return the `measures` feature set. `log1p` keeps it finite for a plane."""
    convention = CONVENTIONS["morphotester"]  # molaR's convexity depends on the corner order
    values = (
        *compute_convex_and_concave_dne(mesh, compute_energy_densities(mesh, convention)),
        100 * compute_ariadne(mesh, compute_vertex_curvatures(mesh)),
        mesh.area / compute_projected_area(mesh),
        compute_opcr(mesh, convention),
        compute_mean_slope(mesh),
    )
    return np.log1p(values)


def compute_energy_densities(mesh: Mesh, convention: Convention) -> FloatArray:
    """Return each face's Dirichlet normal energy per unit area (Bunn et al. 2011); 0 if excluded.

    That is tr(G⁻¹H), where G and H are the Gram matrices of two of its edges and of the changes of
    the normal along them. It is negated where the surface is concave.
    """
    points, normals = mesh.corners, mesh.vertex_normals.take(mesh.faces.T, axis=0)
    (u, v), (du, dv) = points[1:] - points[0], normals[1:] - normals[0]
    uu, uv, vv = compute_dot_products(u, u), compute_dot_products(u, v), compute_dot_products(v, v)
    determinants = 4 * mesh.face_areas**2
    densities = (
        vv * compute_dot_products(du, du)
        - 2 * uv * compute_dot_products(du, dv)
        + uu * compute_dot_products(dv, dv)
    ) / determinants

    max_eigenvalues = (uu + vv) / 2 + np.hypot((uu - vv) / 2, uv)
    densities[max_eigenvalues**2 / determinants > _MAX_CONDITION_NUMBER] = 0
    if convention.boundary_exclusion == "edge":
        densities[mesh.edges.boundary // 3] = 0
    else:
        densities[np.isin(mesh.faces, mesh.half_edges[mesh.edges.boundary]).any(axis=1)] = 0
    densities[densities > np.quantile(densities, _OUTLIER_QUANTILE)] = 0

    curvatures = [
        compute_dot_products(u, du) / uu,
        compute_dot_products(v - u, dv - du) / compute_dot_products(v - u, v - u),
        compute_dot_products(v, dv) / vv,
    ]
    return np.where(np.dot(convention.edge_weights, curvatures) < 0, -densities, densities)


def compute_convex_and_concave_dne(mesh: Mesh, densities: FloatArray) -> tuple[float, float]:
    areas = mesh.face_areas
    return float(np.maximum(densities, 0) @ areas), float(np.maximum(-densities, 0) @ areas)


def compute_relief_index(area: float, projected_area: float, convention: Convention) -> float:
    ratio = area / projected_area if projected_area else np.nan
    return float(np.log(ratio) / 2 if convention.has_logarithmic_rfi else ratio)


def assign_face_sectors(
    mesh: Mesh, convention: Convention, degrees: FloatArray | float = 0
) -> FloatArray:
    """Return which of eight sectors, rotated by `degrees`, holds each face's aspect."""
    aspects = compute_aspects(*mesh.normals.T[:2])
    return assign_sectors(aspects, 8, convention.sector_offset_degrees + degrees)


def compute_opcr(mesh: Mesh, convention: Convention) -> float:
    """Return the orientation patch count, averaged over rotations (Evans and Jernvall 2009)."""
    adjacent_faces = mesh.edges.manifold // 3
    patch_counts = [
        (compute_patch_sizes(sectors, adjacent_faces) >= convention.min_patch_face_count).sum()
        for sectors in assign_face_sectors(mesh, convention, _OPCR_ROTATIONS_DEGREES[:, None])
    ]
    return float(np.mean(patch_counts))


def compute_mean_slope(mesh: Mesh) -> float:
    return float(compute_face_slopes(mesh) @ mesh.face_areas / mesh.area)


def compute_face_slopes(mesh: Mesh) -> FloatArray:
    """Return each face's angle to the xy-plane in degrees; over 90 on an overhang."""
    return np.degrees(np.arccos(np.clip(mesh.normals[:, 2], -1, 1)))
