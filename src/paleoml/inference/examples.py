"""The training samples that a bundle stores for similarity search, explanations and reports."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from paleoml.utils.arrays import IntArray, UInt8Array


@dataclass(frozen=True)
class TrainingExamples:
    """The field names are the keys of `examples.npz`. Each field has one entry per sample."""

    ids: NDArray[Any]
    labels: IntArray
    groups: NDArray[Any]
    shapes: NDArray[Any]
    """The modality's `similarity` feature set."""
    posteriors: NDArray[Any]
    """Out-of-fold probabilities, so that they are comparable with a new sample's."""
    pictures: UInt8Array
    """Thumbnails, shaped (samples, 0, 0) if the modality renders none."""
