"""The options and the labeled image library that both bone-mark papers use."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field

from paleoml.config.settings import PrepareSettings, Settings
from paleoml.data.samples import SampleBatch, Verdict
from paleoml.datasets.building import build_dataset
from paleoml.datasets.dataset import Dataset
from paleoml.datasets.sample_tables import load_labeled_table, load_sample_table
from paleoml.exceptions import InputError
from paleoml.learn.deep.transfer.heads import HeadSettings
from paleoml.learn.training.splitting import assign_folds
from paleoml.modalities.backbones import BACKBONES, BackboneVariant
from paleoml.modalities.file_decoding import load_arrays, read_file_samples
from paleoml.modalities.photo import transforms
from paleoml.modalities.photo.modality import DECODER, SPEC
from paleoml.tabular.raw_table import RawTable, normalize_key
from paleoml.utils.arrays import FloatArray, IntArray, UInt8Array
from paleoml.utils.formatting import format_list

log = logging.getLogger(__name__)

type Folds = Sequence[tuple[IntArray, IntArray]]
"""The training indices and test indices of each fold."""

_SEED = 0
_MIN_CLASS_SIZE = 8


class BoneMarkOptions(Settings, frozen=True):
    """The options of both methods, which docs/photos.md describes."""

    folder: Path = Path()
    """The directory of training images, relative to `data`."""
    prepare: dict[str, Any] = Field({})
    head: HeadSettings = HeadSettings()
    views: int = Field(7, ge=0)
    """The number of augmented views per image. Epochs cycle through them and the original."""
    published: dict[str, float] = Field({})
    """Published accuracies, by comparison key."""
    same_images: bool = False
    """Whether `published` was measured on the images in `data`."""

    def build_prepare_settings(self, directory: Path) -> PrepareSettings:
        values = self.prepare | {"data": directory, "kind": SPEC.name}
        return PrepareSettings.parse(values, "papers: options.prepare.")


@dataclass(frozen=True)
class ImageLibrary:
    ids: Sequence[str]
    images: Sequence[UInt8Array]
    """RGB, with the long axis vertical."""
    classes: Sequence[str]
    labels: IntArray
    """Indices into `classes`, or −1 for an image of no known class."""
    groups: IntArray
    sha256: str

    @classmethod
    def from_directory(cls, data_directory: Path, options: BoneMarkOptions) -> Self:
        directory = data_directory / options.folder
        dataset = _load_dataset(directory, options)
        class_sizes = np.bincount(dataset.labels)
        if len(class_sizes) < 2 or class_sizes.min() < _MIN_CLASS_SIZE:
            actual = format_list(zip(dataset.classes, class_sizes.tolist(), strict=True))
            raise InputError(
                f"{directory} must hold two classes or more, each of {_MIN_CLASS_SIZE} images or "
                f"more, got {actual}."
            )
        return cls(
            dataset.samples.ids,
            _load_rgb_images(dataset.samples),
            dataset.classes,
            dataset.labels,
            dataset.groups,
            dataset.sha256,
        )

    def load_external_images(self, directory: Path, options: BoneMarkOptions) -> Self:
        """Load test images, labeled by `options.prepare`, by subdirectory, or not at all."""
        try:
            dataset = _load_dataset(directory, options)
            samples, label_names = dataset.samples, dataset.label_names
        except InputError as error:
            log.info("Any labels in %s are taken from its subfolders, since: %s", directory, error)
            samples = _read_all_samples(load_sample_table(SPEC, directory))
            label_names = [sample_id.partition("/")[0] for sample_id in samples.ids]
        images = _load_rgb_images(samples)
        training_pixels = {image.tobytes() for image in self.images}
        if leaked_ids := [
            sample_id
            for sample_id, image in zip(samples.ids, images, strict=True)
            if image.tobytes() in training_pixels
        ]:
            raise InputError(
                f"{directory} holds images that are also trained on: {format_list(leaked_ids)}. "
                "The options `external` and `folder` must not overlap."
            )
        class_indices = {normalize_key(name): index for index, name in enumerate(self.classes)}
        labels = np.array([class_indices.get(normalize_key(name), -1) for name in label_names])
        groups = np.arange(len(labels))
        return replace(self, ids=samples.ids, images=images, labels=labels, groups=groups)

    def resize_images(self, backbone: BackboneVariant) -> list[UInt8Array]:
        """The aspect ratio is not preserved, as in the papers."""
        return [transforms.resize_image(image, *backbone.shape) for image in self.images]

    def split_stratified(
        self, *fractions: float, indices: IntArray | None = None
    ) -> list[IntArray]:
        """Split at random into `fractions` and the remainder, ignoring groups."""
        indices = np.arange(len(self.labels)) if indices is None else indices
        shuffled = np.random.default_rng(_SEED).permutation(indices)
        by_class = (shuffled[self.labels[shuffled] == label] for label in range(len(self.classes)))
        parts_by_class = [
            np.split(members, (np.cumsum(fractions) * len(members)).round().astype(int))
            for members in by_class
        ]
        return [
            np.random.default_rng(_SEED).permutation(np.hstack(parts))
            for parts in zip(*parts_by_class, strict=True)
        ]

    def build_folds(
        self, fold_count: int, *, by_group: bool, indices: IntArray | None = None, seed: int = _SEED
    ) -> Folds:
        indices = np.arange(len(self.labels)) if indices is None else indices
        groups = self.groups[indices] if by_group else indices
        folds = assign_folds(self.labels[indices], groups, fold_count, seed)
        return [(indices[folds != fold], indices[folds == fold]) for fold in np.unique(folds)]

    def pool_predictions(self, folds: Folds, predictions: Sequence[FloatArray]) -> FloatArray:
        """Return shape (images, classes), with zeros for an image that is in no test fold."""
        pooled = np.zeros((len(self.labels), len(self.classes)))
        for (_, test_indices), probabilities in zip(folds, predictions, strict=True):
            pooled[test_indices] = probabilities
        return pooled


def get_feature_map_variant(name: str, shape: tuple[int, int]) -> BackboneVariant:
    """For a transformer, `shape` becomes the square of whole patches that is nearest in area."""
    if patch_size := BACKBONES[name].patch_size:
        image_size = round(np.sqrt(np.prod(shape)) / patch_size) * patch_size
        shape = (image_size, image_size)
    return BackboneVariant(name, shape, outputs_feature_maps=True)


def _load_dataset(directory: Path, options: BoneMarkOptions) -> Dataset:
    settings = options.build_prepare_settings(directory)
    return build_dataset(load_labeled_table(SPEC, directory, settings)[0], settings, SPEC)


def _read_all_samples(table: RawTable) -> SampleBatch:
    """Raise `InputError` for the first unreadable file."""
    samples = read_file_samples(DECODER, table)
    if (unreadable := np.flatnonzero(samples.input_verdicts == Verdict.UNREADABLE)).size:
        index = unreadable[0]
        raise InputError(f"{table.origin}: {samples.ids[index]}: {samples.notes[index]}.")
    return samples


def _load_rgb_images(samples: SampleBatch) -> list[UInt8Array]:
    return [
        transforms.convert_to_rgb(arrays["image"])
        for arrays in load_arrays(DECODER, samples.content)
    ]
