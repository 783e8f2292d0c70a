"""Compute one decoded silhouette's feature sets, from its upright mask and its contour."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paleoml.modalities.backbones import BACKBONES, BackboneProvider
from paleoml.modalities.protocols import Arrays
from paleoml.modalities.silhouette import descriptors, preprocessing
from paleoml.modalities.silhouette.curve_descriptors import describe_registration
from paleoml.modalities.silhouette.decoding import extract_outline
from paleoml.modalities.silhouette.orientation import rotate_and_crop
from paleoml.modalities.silhouette.rasterization import rasterize_curve
from paleoml.modalities.silhouette.state import SilhouetteState
from paleoml.utils.arrays import FloatArray, UInt8Array

_MASK_NAMES = ("rotation", "proportions", "pixels", "edges")
_CONTOUR_NAMES = ("contour", "invariants", "elastic", "fourier")
_MAX_BLENDED_OFFSET = 0.004
"""As a fraction of the image's width."""


def get_primary_array_names(state: SilhouetteState) -> dict[str, str]:
    """Map each array to the name under which `compute_features` computes it with related ones."""
    mask_name = "masks" if state.upright or not state.template else "contours"
    return dict.fromkeys(_MASK_NAMES, mask_name) | dict.fromkeys(_CONTOUR_NAMES, "contours")


def compute_features(
    backbones: BackboneProvider, state: SilhouetteState, arrays: Arrays, name: str
) -> Arrays:
    if name in BACKBONES:
        image = render_backbone_image(state, arrays, backbones.image_size)
        weights = compute_side_weights(state, image[None])[0]
        sides = np.stack([image, image[:, ::-1]])[weights > 0, ..., None].repeat(3, axis=3)
        embedding = weights[weights > 0] @ backbones.compute_embeddings(name, sides)
        return {name: embedding.astype(np.float32)}
    if name == "contours" and state.template:
        registration = state.template.register_curve(extract_outline(arrays))
        mask_arrays = (
            {} if state.upright else _describe_mask(rasterize_curve(registration.curve), 0)
        )
        return describe_registration(registration) | mask_arrays
    return _describe_mask(*_estimate_pose(state, arrays))


def render_upright_mask(state: SilhouetteState, arrays: Arrays, size: int) -> UInt8Array:
    return rotate_and_crop(*_estimate_pose(state, arrays), size)


def render_backbone_image(state: SilhouetteState, arrays: Arrays, size: int) -> UInt8Array:
    return 255 - preprocessing.smooth_edges(render_upright_mask(state, arrays, size))


def compute_side_weights(state: SilhouetteState, images: UInt8Array) -> FloatArray:
    """Return the weights of each backbone image and its mirror image, shaped (images, 2).

    The side whose centroid is right of the center has all the weight. Near the center the weights
    are blended, so that the embedding is continuous as well as mirror invariant.
    """
    column_areas = (1 - images / 255).sum(axis=1)
    positions = np.linspace(-0.5, 0.5, images.shape[2])[:, None]
    offsets = column_areas @ positions / (column_areas.sum(axis=1, keepdims=True) + 1e-9)
    slope = 0.5 / _MAX_BLENDED_OFFSET if state.embeds_one_side else 0
    return (0.5 + offsets * np.array([slope, -slope])).clip(0, 1)


def _estimate_pose(state: SilhouetteState, arrays: Arrays) -> tuple[UInt8Array, float]:
    """Return a mask of the shape, and the rotation in degrees that makes it upright."""
    if state.upright:
        return arrays["shape"], state.upright.estimate_rotation(arrays["shape"])
    if state.template:
        return rasterize_curve(state.template.register_curve(extract_outline(arrays)).curve), 0
    return arrays["shape"], 0


def _describe_mask(shape: UInt8Array, rotation: float) -> dict[str, NDArray[Any]]:
    mask = rotate_and_crop(shape, rotation, descriptors.MASK_SIZE)
    return {
        "rotation": np.array([rotation]),
        "proportions": descriptors.compute_proportions(mask),
        "pixels": mask,
        "edges": descriptors.compute_edge_histograms(mask),
    }
