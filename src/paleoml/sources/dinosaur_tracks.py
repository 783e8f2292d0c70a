"""The silhouettes of DinoTracker (Hartmann et al. 2026), most from Lallensack et al. (2022)."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from paleoml.data.findings import Finding
from paleoml.data.sample_file import build_in_memory_table
from paleoml.modalities.images import encode_png
from paleoml.tabular.raw_table import RawTable
from paleoml.utils.arrays import BoolArray

CLASS_SIZES = {"ornithopod": 662, "theropod": 978, "bird": 215, "quadruped": 94}
"""The archive holds the classes one after another."""


class Tracks(NamedTuple):
    images: BoolArray
    """(tracks, 100, 100), toes up."""
    files: list[str]
    makers: list[str]
    publications: list[str]


def parse_publication(file: str) -> str:
    """`Lockley_2021 6c.png` is from `lockley_2021`; a name with no year is its first word."""
    name = Path(file).stem.lower().replace(" ", "_")
    dated_prefix = re.match(r".*?\d{4}", name)
    return dated_prefix[0] if dated_prefix else name.split("_")[0]


@dataclass(frozen=True)
class TrackSubset:
    class_count: int

    def read_tracks(self, directory: Path) -> Tracks:
        makers = [
            name for name in list(CLASS_SIZES)[: self.class_count] for _ in range(CLASS_SIZES[name])
        ]
        images = np.load(directory / "images_compressed.npz")["images"][: len(makers)] > 0
        names = np.load(directory / "names.npy")[: len(makers)].tolist()
        files = [unicodedata.normalize("NFC", name) for name in names]
        return Tracks(images, files, makers, list(map(parse_publication, files)))

    def read_study_table(self, directory: Path) -> tuple[RawTable, list[Finding]]:
        images, files, makers, publications = self.read_tracks(directory)
        drawings = (encode_png(np.uint8(255) * ~image) for image in images)
        table = build_in_memory_table(dict(zip(files, drawings, strict=True)), str(directory))
        return table.with_column("maker", makers).with_column("publication", publications), []


TWO_CLASSES, FOUR_CLASSES = TrackSubset(2), TrackSubset(4)
