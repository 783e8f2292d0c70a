"""Smooth one region of a preprocessed crown at a time, for occlusion analysis."""

import numpy as np
from scipy import ndimage

from paleoml.modalities.occlusion import build_occlusion_masks
from paleoml.modalities.scan.mesh import Mesh
from paleoml.modalities.scan.thumbnail import THUMBNAIL_SIZE, project_vertices, sample_heights
from paleoml.utils.arrays import FloatArray

_GRID_SHAPE = (3, 3)
_BLUR_SIGMA = 0.07
"""As a fraction of the thumbnail's size."""
_PLY_HEADER = """\
ply
format binary_little_endian 1.0
element vertex {vertex_count}
property double x
property double y
property double z
element face {face_count}
property list int int vertex_indices
end_header
"""


def generate_perturbations(mesh: Mesh) -> tuple[list[Mesh], FloatArray]:
    """Return `mesh` followed by its perturbed copies, and each copy's mask over the thumbnail."""
    heights, is_inside = sample_heights(mesh)
    delta = ndimage.gaussian_filter(heights, _BLUR_SIGMA * THUMBNAIL_SIZE) - heights
    masks = build_occlusion_masks(heights.shape, _GRID_SHAPE, radius=0.65, exponent=4)
    coordinates, meshes = project_vertices(mesh), [mesh]
    for mask in masks:
        z_offsets = ndimage.map_coordinates(mask * delta, coordinates, order=1, mode="nearest")
        meshes.append(Mesh(mesh.vertices + np.outer(z_offsets, (0, 0, 1)), mesh.faces))
    return meshes, masks * is_inside


def encode_ply(mesh: Mesh) -> bytes:
    """Return a binary file, which is many times faster to write and to read than text."""
    header = _PLY_HEADER.format(vertex_count=len(mesh.vertices), face_count=len(mesh.faces))
    faces = np.insert(mesh.faces, 0, 3, axis=1)
    return header.encode() + mesh.vertices.astype("<f8").tobytes() + faces.astype("<i4").tobytes()
