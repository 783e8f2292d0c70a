"""Pictures of samples and of class means, and perturbations for occlusion analysis."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from paleoml.data.samples import PerturbedSamples, SampleBatch
from paleoml.modalities.landmarks import point_clouds
from paleoml.modalities.landmarks.descriptors import select_spread_points
from paleoml.modalities.landmarks.drawing import Canvas
from paleoml.modalities.landmarks.samples import collect_points, replace_samples
from paleoml.modalities.landmarks.shape_model import ShapeModel
from paleoml.utils.arrays import FloatArray, UInt8Array

_MAX_REGION_COUNT = 20
_MASK_SIZE = 64
_MIN_MASK_RADIUS = 0.03
_CLASS_IMAGE_SIZE = 420
_CLOUD_MARGIN = 1.15
_MAGNIFICATIONS = (20, 10, 5, 3, 2)
_MAX_DISPLACEMENT_FRACTION = 0.13
"""Of the consensus's length, after magnification."""


def render_samples(model: ShapeModel | None, batch: SampleBatch) -> UInt8Array:
    if model is None:
        clouds = (point_clouds.orient_points(sample.points) for sample in batch.content)
        return np.array([Canvas(c, margin=_CLOUD_MARGIN).draw_points(c) for c in clouds])
    canvas = Canvas(model.reference)
    return np.array(
        list(map(canvas.draw_deformation, model.superimpose_points(collect_points(batch))))
    )


def render_mean_shapes(
    model: ShapeModel, labels: list[str], means: FloatArray
) -> tuple[UInt8Array, str]:
    """Return an image of each row of Procrustes coordinates in `means`, and their caption."""
    reference = model.reference
    displacements = means.reshape(-1, *reference.shape) - reference
    fraction = np.linalg.norm(displacements, axis=2).max() / np.ptp(reference[:, 0])
    factor = next((m for m in _MAGNIFICATIONS if m * fraction <= _MAX_DISPLACEMENT_FRACTION), 1)
    canvas = Canvas(reference, _CLASS_IMAGE_SIZE, margin=1.3)
    images = [canvas.draw_deformation(reference + factor * d, labels) for d in displacements]
    caption = (
        "A square grid on the consensus, deformed to each class's mean shape."
        if reference.shape[1] == 2
        else "Arrows from the consensus (grey) to each class's mean shape, in two views."
    )
    suffix = f" Differences are magnified {factor} times." if factor > 1 else ""
    return np.array(images), caption + suffix


def perturb_sample(model: ShapeModel | None, batch: SampleBatch) -> PerturbedSamples:
    """Move one region at a time onto the consensus or, without one, onto a smoothed surface."""
    (sample,) = batch.content
    points = model.estimate_missing_points(sample.points[None])[0] if model else sample.points
    if model:
        shape, target = model.superimpose_points(points[None])[0], model.reference
        canvas = Canvas(target)
    else:
        shape = point_clouds.orient_points(points)
        target, canvas = point_clouds.smooth_points(shape), Canvas(shape, margin=_CLOUD_MARGIN)
    indices = select_spread_points(target, _MAX_REGION_COUNT)
    distances = cdist(target[indices], target)
    # If every landmark is a region, the radius is nearly 0 and moves that landmark alone.
    radius = 0.7 * distances.min(axis=0).max() + 1e-9
    weights = np.exp(-0.5 * (distances / radius) ** 2)[..., None]
    scale = point_clouds.compute_radius(points) / point_clouds.compute_radius(shape)
    copies = [replace(sample, points=scale * (shape + w * (target - shape))) for w in weights]
    samples = replace_samples(batch.select(np.zeros(1 + len(copies), np.int64)), [sample, *copies])
    return PerturbedSamples(samples, _build_masks(canvas, shape[indices], radius))


def _build_masks(canvas: Canvas, centers: FloatArray, radius: float) -> FloatArray:
    """Return a blob around each center in every view, shaped (centers, size, size)."""
    views = canvas.project_points(centers)
    sigma = max((canvas.project_points(centers + radius) - views)[0, 0, 0], _MIN_MASK_RADIUS)
    positions = (np.arange(_MASK_SIZE) + 0.5) / _MASK_SIZE
    columns, rows = (np.exp(-0.5 * ((positions - views[..., [i]]) / sigma) ** 2) for i in (0, 1))
    return (rows[..., :, None] * columns[..., None, :]).max(axis=0)
