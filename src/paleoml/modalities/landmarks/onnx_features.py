"""Landmarks' feature sets in ONNX, from coordinates in any pose."""

from functools import partial

import numpy as np

from paleoml.data.samples import SampleBatch
from paleoml.modalities.backbones import BackboneProvider
from paleoml.modalities.landmarks.features import SHAPE_DESCRIPTORS, SIZE_SET, compute_sizes
from paleoml.modalities.landmarks.procrustes import compute_norms, normalize_points
from paleoml.modalities.landmarks.samples import collect_points
from paleoml.modalities.landmarks.shape_model import ShapeModel
from paleoml.modalities.landmarks.state import LandmarkState
from paleoml.modalities.onnx_features import FeatureGraph, ModelInput
from paleoml.modalities.protocols import Modality
from paleoml.utils.arrays import FloatArray
from paleoml.utils.onnx_tracing import Traced

_TRACED_SETS = ("procrustes", "distances")
_ITERATION_COUNT = 56
"""Each multiplies a small singular value by 1.5, so that one of 1e-9 reaches 1."""


def build_feature_graph(
    modality: Modality, backbones: BackboneProvider, name: str
) -> FeatureGraph | None:
    state = modality.state
    assert isinstance(state, LandmarkState)
    model = state.shape_model
    if name == SIZE_SET.name:
        size = ModelInput(
            name="size",
            description=("the centroid size" if model else "the RMS distance from the centroid")
            + ", in the unit of the training data; NaN if unknown",
            dtype=np.float64,
            sample_shape=[1],
            compute_values=partial(compute_sizes, state),
        )
        return FeatureGraph(size, np.log)
    if model is None or name not in _TRACED_SETS:
        return None
    landmarks = ModelInput(
        name="landmarks",
        description="the complete coordinates, in any position, orientation, size and side"
        + (", with semilandmarks as paleoml slides them" if model.sliders else ""),
        dtype=np.float64,
        sample_shape=model.reference.shape,
        compute_values=partial(_compute_coordinates, model),
    )
    describe_shapes, reference = SHAPE_DESCRIPTORS[name], model.reference
    return FeatureGraph(
        landmarks, lambda points: describe_shapes(_trace_alignment(points, reference), reference)
    )


def _compute_coordinates(model: ShapeModel, batch: SampleBatch) -> FloatArray:
    points = collect_points(batch)
    return (
        model.superimpose_points(points) if model.sliders else model.estimate_missing_points(points)
    )


def _trace_alignment(points: Traced, reference: FloatArray) -> Traced:
    """ONNX has no SVD, so the rotation is the polar factor by Newton-Schulz iteration."""
    shapes = normalize_points(points)
    rotations = _multiply_transposed(shapes, reference[None])
    rotations = rotations / compute_norms(rotations)
    for _ in range(_ITERATION_COUNT):
        rotations = 1.5 * rotations - 0.5 * rotations @ _multiply_transposed(rotations, rotations)
    return shapes @ rotations


def _multiply_transposed(left: Traced, right: Traced) -> Traced:
    """Return `left.mT @ right`."""
    return (left[:, :, :, None] * right[:, :, None, :]).sum(axis=1)
