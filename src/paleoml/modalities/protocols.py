"""What a modality provides: a `ModalitySpec` to register, and the `Modality` that it builds."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from numpy.typing import NDArray
from pydantic import BaseModel

from paleoml.config.settings import PrepareSettings, Settings, VariableDescription
from paleoml.data.findings import Finding
from paleoml.data.rules import RuleSet
from paleoml.data.sample_file import SampleFile
from paleoml.data.samples import PerturbedSamples, SampleBatch, Verdict
from paleoml.modalities.backbones import BackboneProvider
from paleoml.tabular.raw_table import Cell, RawTable
from paleoml.utils.arrays import FloatArray, IntArray, UInt8Array

type Arrays = Mapping[str, NDArray[Any]]
type FeatureRole = Literal[
    "search", "covariate", "novelty", "centroid_novelty", "similarity", "confound"
]
"""
- `search`: candidates may learn from it; the search starts with the first such set.
- `covariate`: a few features, such as a size, that join each searched set after its reduction.
- `novelty`: a sample is unfamiliar if its Mahalanobis distance in this set is large. Required.
- `centroid_novelty`: it is also unfamiliar if far from every class mean in this set.
- `similarity`: samples that look alike are close in this set. Required.
- `confound`: what should not matter, from which the shortcut model learns. Required.
"""


@dataclass(frozen=True, kw_only=True)
class FeatureSetSpec:
    name: str
    """Stored in model cards."""
    roles: Collection[FeatureRole] = ()
    description: str = ""
    """A noun phrase that completes "a model that sees only ...", for reports."""
    layout: Literal["vector", "image"] = "vector"
    """In the `image` layout each row is a flattened square image with values in [0, 1]."""
    has_shared_scale: bool = False
    """Whether all features have one unit, and so are not standardized separately."""
    allows_missing: bool = False


@dataclass(frozen=True, kw_only=True)
class InputSchema:
    description: str
    """A noun phrase that completes "the model learns from ..."."""
    columns: Mapping[str, bool]
    """The table columns that the reader uses, and whether each is required."""
    example_row: Mapping[str, Cell]
    """A readable row that is not a training sample."""
    numeric_columns: Collection[str] = ()
    form_fields: Mapping[str, str] = field(default_factory=dict)
    """The values that a user can type, each with a hint."""
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The values that each categorical column may have."""
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The minimum and maximum of each numeric column in the training data."""
    descriptions: Mapping[str, VariableDescription] = field(default_factory=dict)


class SampleReader(Protocol):
    def __call__(self, table: RawTable, id_column: str | None = None) -> SampleBatch:
        """Return one sample per row. An unreadable row gets `Verdict.UNREADABLE` and a note."""


@dataclass(frozen=True)
class SamplePerturber:
    description: str
    """A predicate that completes "the probability lost when a part ..."."""
    perturb_sample: Callable[[SampleBatch], PerturbedSamples]


@dataclass(frozen=True)
class Ablation:
    """A variant of the training samples, whose score is reported beside the headline."""

    name: str
    samples: SampleBatch
    state: BaseModel | None = None
    """If set, the members are refitted on this state's features. Otherwise they only predict."""


@dataclass(frozen=True, kw_only=True)
class Modality:
    """A modality fitted to a data set. An optional capability is None if unsupported."""

    spec: ModalitySpec[Any]
    """The registered spec, or a copy with the feature sets that `state` supports."""
    state: BaseModel
    input_schema: InputSchema
    preprocessing_description: str = ""
    """Sentences for the methods paragraph. `reporting/references.py` resolves their citations."""
    read_samples: SampleReader
    extract_features: Callable[[SampleBatch, str], FloatArray]
    """Returns the named feature set, shaped (samples, features), with NaN for missing values."""
    find_duplicate_pairs: Callable[[SampleBatch], IntArray] | None = None
    """Returns sample indices, shaped (pairs, 2). By default, equal similarity features."""
    build_quality_rules: Callable[[RawTable, IntArray, Any], RuleSet] | None = None
    """Takes the table, its class indices, and an instance of `validation_settings_type`."""
    render_samples: Callable[[SampleBatch], UInt8Array] | None = None
    """Returns grayscale images of what the model sees, shaped (samples, height, width)."""
    render_mean_shapes: Callable[[FloatArray], tuple[UInt8Array, str]] | None = None
    """Takes class means of the similarity features. Returns an image of each, and a caption."""
    perturber: SamplePerturber | None = None
    build_ablations: Callable[[SampleBatch], Sequence[Ablation]] | None = None
    refit: Callable[[SampleBatch], Modality] | None = None
    """Returns the modality fitted to a fold's training samples. It accepts the same samples."""
    measurements: Modality | None = None
    """The table modality that reads the variables beside each sample; see `measurements.py`."""

    def extract_features_for(self, samples: SampleBatch, role: FeatureRole) -> FloatArray:
        return self.extract_features(samples, self.spec.get_feature_set_for(role).name)


class FileInspection(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """The quality measures and warnings of one decoded sample."""

    quality: dict[str, float] = {}
    warnings: list[str] = []
    input_verdict: Verdict = Verdict.CONFIDENT
    exceeds_limit: bool = False


@dataclass(frozen=True, kw_only=True)
class FileDecoder:
    """How a file modality decodes its files. The functions must be picklable."""

    decode_sample: Callable[[SampleFile, int], tuple[Arrays, FileInspection]]
    """Takes a file and a record index. Raises `InputError` if the record is unreadable."""
    list_records: Callable[[SampleFile], Sequence[str | Mapping[str, Cell]]] | None = None
    """Returns the name, or the table cells, of each sample in a file. By default there is one."""
    matches_file: Callable[[SampleFile], bool] | None = None
    """Decides between modalities that share a suffix; one without it takes the other files."""
    companion_suffixes: tuple[str, ...] = ()
    """The suffixes of files that belong to the sample with the same stem."""
    has_texture_files: bool = False
    """Whether other files whose names start with a sample's stem are not samples."""
    min_parallel_file_count: int = 8


@dataclass(frozen=True, kw_only=True)
class BackboneInput:
    """Declares that a modality also has one feature set per pretrained backbone."""

    image_size: int
    transformer_image_size: int | None = None
    """Replaces `image_size` for a vision transformer."""
    has_shared_scale: bool = False
    has_image_features: bool = False
    """Whether it has `<backbone>-input` too: RGB levels, flattened from (size, size, 3)."""
    has_tiles: bool = False
    """Whether `<backbone>-tiles` is searched too."""
    is_recommended: bool = False
    """Whether the modality's own feature sets are so weak that a backbone is used by default."""


@dataclass(frozen=True, kw_only=True)
class ModalitySpec[State: BaseModel]:
    name: str
    suffixes: tuple[str, ...]
    """Lowercase file name endings, which may have several parts, such as `.mrk.json`."""
    feature_sets: Sequence[FeatureSetSpec]
    state_type: type[State]
    """What is fitted to the training data, and stored as the model card's `inputs`."""
    fit_state: Callable[[RawTable, PrepareSettings], tuple[State, list[Finding]]]
    build_modality: Callable[[State, BackboneProvider], Modality]
    validation_settings_type: type[Settings] = Settings
    """Declares this modality's keys of the `validate` section."""
    file_decoder: FileDecoder | None = None
    """None if each sample is a table row."""
    backbone: BackboneInput | None = None
    requirements: tuple[str, ...] = ()
    """The distributions that prediction needs, beyond those of every logged model."""

    def get_feature_set(self, name: str) -> FeatureSetSpec:
        """Return the declared set `name`; any other name is derived from backbones'."""
        declared_sets = (spec for spec in self.feature_sets if spec.name == name)
        has_shared_scale = bool(self.backbone and self.backbone.has_shared_scale)
        return next(declared_sets, FeatureSetSpec(name=name, has_shared_scale=has_shared_scale))

    def list_feature_sets(self, role: FeatureRole) -> list[FeatureSetSpec]:
        return [spec for spec in self.feature_sets if role in spec.roles]

    def get_feature_set_for(self, role: FeatureRole) -> FeatureSetSpec:
        return self.list_feature_sets(role)[0]
