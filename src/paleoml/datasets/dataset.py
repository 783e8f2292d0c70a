"""A sample table with its labels, groups and fitted modality state."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, Field, with_config
from pydantic_core import to_json

from paleoml.config.settings import PrepareSettings
from paleoml.data.findings import Finding
from paleoml.data.offenders import Offender
from paleoml.data.samples import SampleBatch
from paleoml.modalities.protocols import Ablation, FeatureRole, Modality
from paleoml.modalities.registry import dump_state, load_modality
from paleoml.tabular.raw_table import RawTable
from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.neighbors import find_connected_components


@with_config(serialize_by_alias=True)  # an alias is the key in dataset.json
@dataclass(frozen=True)
class Dataset:
    """The output of the `prepare` stage. The lists of names have one entry per sample."""

    modality_name: Annotated[str, Field(alias="kind_name")]
    inputs: dict[str, Any]
    """The modality's fitted state."""
    settings: PrepareSettings
    sample_table: Annotated[RawTable, Field(alias="catalogue")]
    label_names: list[str]
    group_names: list[str]
    """An empty name makes a sample its own group."""
    parents: dict[str, str]
    """The parent of each class, such as a genus's clade."""
    findings: list[Finding]
    offenders: list[Offender] = field(default_factory=list)
    """The rows that `findings` are about, including those that were left out."""

    @cached_property
    def modality(self) -> Modality:
        return load_modality(self.modality_name, self.inputs)

    @cached_property
    def samples(self) -> SampleBatch:
        return self.modality.read_samples(self.sample_table, self.settings.id)

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.label_names))

    @cached_property
    def labels(self) -> IntArray:
        """Indices into `classes`."""
        class_indices = {name: index for index, name in enumerate(self.classes)}
        return np.array([class_indices[name] for name in self.label_names])

    @cached_property
    def duplicate_ids(self) -> IntArray:
        """An integer per sample, shared with its exact and near duplicates."""
        if find_duplicate_pairs := self.modality.find_duplicate_pairs:
            return find_connected_components(
                len(self.sample_table), find_duplicate_pairs(self.samples)
            )
        features = np.nan_to_num(self.get_features_for("similarity"), nan=np.inf)
        return np.unique(features, axis=0, return_inverse=True)[1]

    @cached_property
    def groups(self) -> IntArray:
        """An integer per sample, shared with its group and with its duplicates' groups."""
        first_indices: dict[str | int, int] = {}
        edges = [
            (index, first_indices.setdefault(name, index))
            for names in (self.group_names, self.duplicate_ids.tolist())
            for index, name in enumerate(names)
            if name != ""
        ]
        return find_connected_components(len(self.sample_table), np.array(edges))

    @cached_property
    def sha256(self) -> str:
        """A hash of the cells, labels and groups, independent of the file's path."""
        table = self.sample_table
        content = to_json([table.header, table.columns, self.label_names, self.group_names])
        return hashlib.sha256(content).hexdigest()

    def get_features(self, name: str) -> FloatArray:
        """Return the feature set `name`, which is extracted once and cached."""
        if name not in self._feature_cache:
            self._feature_cache[name] = self.modality.extract_features(self.samples, name)
        return self._feature_cache[name]

    def get_features_for(self, role: FeatureRole) -> FloatArray:
        return self.get_features(self.modality.spec.get_feature_set_for(role).name)

    def list_ablations(self) -> Sequence[Ablation]:
        build_ablations = self.modality.build_ablations
        return build_ablations(self.samples) if build_ablations else []

    def select(self, indices: IntArray) -> Self:
        """Return a subset whose samples stay grouped as in the whole data set."""
        subset = replace(
            self,
            sample_table=self.sample_table.select_rows(indices),
            label_names=[self.label_names[index] for index in indices],
            group_names=[self.group_names[index] for index in indices],
        )
        for name in ("duplicate_ids", "groups"):
            vars(subset)[name] = np.unique(getattr(self, name)[indices], return_inverse=True)[1]
        subset.set_samples(self.samples.select(indices))
        return subset

    def set_samples(self, samples: SampleBatch) -> None:
        """Keep samples that were already read from `sample_table`."""
        vars(self)["samples"] = samples

    def with_state(self, state: BaseModel | Mapping[str, Any]) -> Self:
        """Return the same rows, duplicates and groups, read with another modality state."""
        if isinstance(state, BaseModel):
            state = dump_state(replace(self.modality, state=state))
        dataset = replace(self, inputs=dict(state))
        vars(dataset)["duplicate_ids"] = self.duplicate_ids
        return dataset

    @cached_property
    def _feature_cache(self) -> dict[str, FloatArray]:
        return {}
