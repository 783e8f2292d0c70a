"""The feature sets of landmark samples. Only the confounds depend on pose and side."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from paleoml.data.samples import SampleBatch
from paleoml.execution.cache import hash_parts, map_cached, unwrap_result
from paleoml.modalities.landmarks import descriptors, point_clouds, procrustes
from paleoml.modalities.landmarks.samples import collect_points
from paleoml.modalities.landmarks.state import LandmarkState
from paleoml.modalities.protocols import FeatureSetSpec
from paleoml.utils.arrays import FloatArray

SIZE_SET = FeatureSetSpec(
    name="log_size", description="log size", roles={"covariate"}, allows_missing=True
)
POSE_SET = FeatureSetSpec(
    name="pose", roles={"confound"}, description="position, orientation, side and missing points"
)
_PROCRUSTES_SET = FeatureSetSpec(
    name="procrustes",
    description="Procrustes coordinates",
    roles={"search", "similarity"},
    has_shared_scale=True,
)
_DISTANCE_SET = FeatureSetSpec(
    name="distances",
    description="log distances between superimposed landmarks",
    roles={"search"},
    has_shared_scale=True,
)
_SUMMARY_SET = FeatureSetSpec(name="summary", roles={"novelty"})
_PATCH_SET = FeatureSetSpec(
    name="patches",
    description="log principal variances of local patches of points",
    roles={"search"},
)
_CLOUD_SET = FeatureSetSpec(
    name="cloud",
    description="the proportions, cross sections and roughness of the point cloud",
    roles={"search"},
)
SHAPE_DESCRIPTORS: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "procrustes": descriptors.flatten_shapes,
    "distances": descriptors.compute_log_distances,
    "patches": descriptors.compute_patch_extents,
    "summary": descriptors.summarize_shapes,
}
"""Each takes the superimposed shapes and the consensus."""
_MIN_SURFACE_POINT_COUNT = 100
_MIN_PARALLEL_CLOUD_COUNT = 200


def list_feature_sets(state: LandmarkState) -> list[FeatureSetSpec]:
    scheme = state.scheme
    if not scheme.has_correspondence:
        shape_sets = [replace(_CLOUD_SET, roles={"search", "similarity"})]
    elif scheme.dimension == 3 and len(scheme.list_point_labels()) >= _MIN_SURFACE_POINT_COUNT:
        shape_sets = [_PATCH_SET, _PROCRUSTES_SET, _CLOUD_SET]
    else:
        shape_sets = [_PROCRUSTES_SET, _DISTANCE_SET]
    return [*shape_sets, *([SIZE_SET] if state.size_range else []), _SUMMARY_SET, POSE_SET]


def extract_features(state: LandmarkState, batch: SampleBatch, name: str) -> FloatArray:
    model = state.shape_model
    if name == SIZE_SET.name:
        return np.log(compute_sizes(state, batch))
    if name == POSE_SET.name:
        return _compute_poses(state, batch)
    if name == _CLOUD_SET.name:
        return _describe_clouds(_complete_points(state, batch))
    if model is None:
        cloud_features = _describe_clouds(_complete_points(state, batch))
        return cloud_features[:, : point_clouds.EXTENT_FEATURE_COUNT]
    return SHAPE_DESCRIPTORS[name](model.superimpose_points(collect_points(batch)), model.reference)


def compute_sizes(state: LandmarkState, batch: SampleBatch) -> FloatArray:
    """Return one column of centroid sizes, or without correspondence RMS radii. NaN is unknown."""
    radii = np.array(list(map(point_clouds.compute_radius, _complete_points(state, batch))))
    sizes = radii * [sample.unit_factor for sample in batch.content]
    point_count = len(state.shape_model.consensus) if state.shape_model else 1
    return sizes[:, None] * np.sqrt(point_count)


def _complete_points(state: LandmarkState, batch: SampleBatch) -> Sequence[FloatArray]:
    if state.shape_model:
        return list(state.shape_model.estimate_missing_points(collect_points(batch)))
    return [sample.points for sample in batch.content]


def _compute_poses(state: LandmarkState, batch: SampleBatch) -> FloatArray:
    """Return centroids, rotations, counts of observed points, and sizes if those are no feature."""
    rows = []
    for sample, points in zip(batch.content, _complete_points(state, batch), strict=True):
        centered = procrustes.center_points(points)
        if model := state.shape_model:
            rotation = procrustes.compute_rotations(centered, model.reference)
            orientation = np.append(rotation, np.sign(np.linalg.det(rotation)))
        else:
            orientation = np.abs(procrustes.compute_principal_axes(centered)).ravel()
        has_size = sample.unit_factor == 1
        unused_size = 0 if state.size_range else np.log(point_clouds.compute_radius(points))
        observed_count = np.isfinite(sample.points[:, 0]).sum()
        rows.append([*points.mean(axis=0), *orientation, observed_count, has_size, unused_size])
    return np.array(rows).round(9)


def _describe_clouds(clouds: Sequence[FloatArray]) -> FloatArray:
    results = map_cached(
        "Describing points" if len(clouds) >= _MIN_PARALLEL_CLOUD_COUNT else "",
        [hash_parts(str(points.shape), points.tobytes()) for points in clouds],
        _encode_descriptor,
        lambda index: (clouds[index],),
        _MIN_PARALLEL_CLOUD_COUNT,
        unit="sample",
    )
    return np.array([np.frombuffer(unwrap_result(result)) for result in results])


def _encode_descriptor(points: FloatArray) -> bytes:
    return point_clouds.compute_descriptor(points).tobytes()
