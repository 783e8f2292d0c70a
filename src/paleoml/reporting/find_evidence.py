"""The evidence for each find in its report: nearest training samples and occlusion importance."""

import base64
import io
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from paleoml.data.samples import SampleBatch
from paleoml.inference.bundle import Bundle
from paleoml.inference.explanations import (
    MIN_HEATMAP_LIMIT,
    OcclusionImportance,
    compute_occlusion_importance,
    explain_sample,
)
from paleoml.modalities.measurements import perturb_measurements
from paleoml.utils.arrays import FloatArray, UInt8Array
from paleoml.utils.progress import create_progress_bar, hide_progress_bars

OCCLUSION_TIMEOUT_SECONDS = 30
_NEIGHBOR_COUNT = 5
_MAX_VARIABLE_COUNT = 6
_IMAGE_SIZE, _NEIGHBOR_IMAGE_SIZE = 192, 96
_RED, _BLUE = np.array([214, 64, 46]), np.array([33, 102, 172])


@dataclass(frozen=True)
class Neighbor:
    id: str
    label: str
    distance: float
    image_url: str | None


@dataclass
class FindEvidence:
    neighbors: Sequence[Neighbor]
    image_url: str | None
    has_occlusion: bool = False
    drops_by_variable: dict[str, float] = field(default_factory=dict)
    """The largest changes in probability, in either direction."""
    heatmap_url: str | None = None
    largest_change: float = 0
    """The largest absolute value in the heatmap."""


def collect_evidence(
    bundle: Bundle, samples: SampleBatch, class_indices: Sequence[int]
) -> list[FindEvidence]:
    """Explain one class per sample. No occlusion starts after OCCLUSION_TIMEOUT_SECONDS."""
    deadline = time.monotonic() + OCCLUSION_TIMEOUT_SECONDS
    evidence, count = [], len(samples)
    with create_progress_bar("Explaining", count, count < 3) as progress_bar, hide_progress_bars():
        for row, class_index in enumerate(class_indices):
            sample = samples.select(np.array([row]))
            evidence.append(_explain_find(bundle, sample, class_index, time.monotonic() < deadline))
            progress_bar.update()
    return evidence


def _explain_find(
    bundle: Bundle, sample: SampleBatch, class_index: int, include_occlusion: bool
) -> FindEvidence:
    explanation = explain_sample(
        bundle, sample, neighbor_count=_NEIGHBOR_COUNT, include_occlusion=False
    )
    thumbnail = explanation.thumbnail
    neighbors = [
        Neighbor(n.id, n.label, n.distance, _encode_image(n.thumbnail, _NEIGHBOR_IMAGE_SIZE))
        for n in explanation.neighbors
    ]
    evidence = FindEvidence(neighbors, _encode_image(thumbnail, _IMAGE_SIZE), include_occlusion)
    if not include_occlusion:
        return evidence
    occlusion = compute_occlusion_importance(bundle, sample, class_index)
    drops = occlusion.get_drops_by_name()
    drops |= compute_measurement_importance(bundle, sample, class_index)
    names = sorted(drops, key=lambda name: -abs(drops[name]))[:_MAX_VARIABLE_COUNT]
    evidence.drops_by_variable = {name: drops[name] for name in names}
    if thumbnail is not None and (heatmap := occlusion.compute_heatmap()) is not None:
        evidence.largest_change = np.abs(heatmap).max()
        evidence.heatmap_url = _encode_image(overlay_heatmap(thumbnail, heatmap), _IMAGE_SIZE)
    return evidence


def compute_measurement_importance(
    bundle: Bundle, sample: SampleBatch, class_index: int
) -> dict[str, float]:
    """Return the probability drop when each measurement beside a file is set to missing."""
    if (measurements := bundle.modality.measurements) is None:
        return {}
    perturbed = perturb_measurements(measurements, sample)
    probabilities = bundle.predict_proba(perturbed.samples)[:, class_index]
    drops = probabilities[0] - probabilities[1:]
    return OcclusionImportance(drops, perturbed.parts).get_drops_by_name()


def overlay_heatmap(thumbnail: UInt8Array, heatmap: FloatArray) -> UInt8Array:
    """Return RGB pixels. `heatmap` holds probability drops, and may have another resolution."""
    from PIL import Image

    height, width = thumbnail.shape
    resized = Image.fromarray(heatmap.astype(np.float32)).resize(
        (width, height), Image.Resampling.BILINEAR
    )
    values = np.asarray(resized)[..., None] / max(np.abs(heatmap).max(), MIN_HEATMAP_LIMIT)
    colors = 255 + np.abs(values) * (np.where(values > 0, _RED, _BLUE) - 255)
    return (colors * (0.5 + thumbnail[..., None] / 510)).astype(np.uint8)


def _encode_image(pixels: UInt8Array | None, max_size: int) -> str | None:
    """Return a data URL. A deployment for tables has no Pillow, and no images either."""
    if pixels is None:
        return None
    from PIL import Image

    image, stream = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((max_size, max_size))
    image.save(stream, "WEBP", quality=80, method=2)  # the default method takes twice as long
    return f"data:image/webp;base64,{base64.b64encode(stream.getvalue()).decode()}"
