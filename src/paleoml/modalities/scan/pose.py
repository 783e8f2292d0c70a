"""Find a scan's up axis, and normalize its pose."""

import numpy as np

from paleoml.modalities.scan.mesh import Mesh, normalize_vectors
from paleoml.utils.arrays import FloatArray

AXES = {
    f"{sign}{name}": float(f"{sign}1") * axis
    for name, axis in zip("zyx", np.eye(3)[::-1], strict=True)
    for sign in "+-"
}
MIN_OPENNESS = 0.1
"""A surface with a lower openness is treated as closed: its mean normal is unreliable."""
_MAX_TILT_DEGREES = 40
"""Between a crown's mean normal and the axis that it was aligned to. Uneven cropping tilts the
mean normal: among 116 aligned primate molars, the maximum is 36 degrees."""


def compute_openness(mesh: Mesh) -> float:
    """Return the norm of the mean face normal: 1 for a plane, 0.5 for a hemisphere, 0 if closed."""
    return float(np.linalg.norm(mesh.area_vectors.sum(axis=0)) / mesh.area)


def select_up_axis(mesh: Mesh) -> tuple[str, FloatArray, str]:
    """Return the name and direction of the axis that the crown is aligned to, and any warning."""
    if compute_openness(mesh) < MIN_OPENNESS:
        return "+z", AXES["+z"], "no axis fits a closed surface, so +z is taken as up; see --up"
    normal = mesh.mean_normal
    name = max(AXES, key=lambda axis: AXES[axis] @ normal)
    if AXES[name] @ normal < np.cos(np.radians(_MAX_TILT_DEGREES)):
        return "mean normal", normal, "no axis fits the crown, so its mean normal is taken as up"
    return name, AXES[name], ""


def compute_rotation_to_z(up: FloatArray) -> FloatArray:
    """Return the rotation of row vectors that maps `up` to +z: by right angles, for an axis."""
    x_axis = np.eye(3)[np.argmin(np.abs(up))]
    x_axis = normalize_vectors(x_axis - (x_axis @ up) * up)
    return np.column_stack([x_axis, np.cross(up, x_axis), up])


def normalize_pose(mesh: Mesh) -> Mesh:
    """Remove translation, rotation, scale and reflection.

    The area becomes 1, the centroid the origin, the mean normal +z, and the major axis x. Each
    principal axis gets positive skewness. For a closed surface, z is the minor axis instead.
    """
    points, weights = mesh.vertices - mesh.centroid, mesh.vertex_areas

    def compute_principal_axes(basis: FloatArray) -> FloatArray:
        projected = points @ basis
        axes = basis @ np.linalg.eigh(projected.T * weights @ projected)[1][:, ::-1]
        return axes * np.where(weights @ (points @ axes) ** 3 < 0, -1, 1)

    if compute_openness(mesh) < MIN_OPENNESS:
        frame = compute_principal_axes(np.eye(3))
    else:
        frame = compute_rotation_to_z(mesh.mean_normal)
        frame[:, :2] = compute_principal_axes(frame[:, :2])
    return mesh.apply_transform(frame / np.sqrt(mesh.area), mesh.centroid)
