"""The form in which a member needs each feature set.

Most members see a wide set only through its principal components, which are far smaller to keep
and to send to a worker.
"""

from typing import NamedTuple

from paleoml.datasets.dataset import Dataset
from paleoml.inference.card import PipelineConfig
from paleoml.learn.candidates import EstimatorSpec
from paleoml.learn.training.training_set import MAX_UNREDUCED_FEATURES, TrainingSet
from paleoml.modalities.protocols import FeatureSetSpec
from paleoml.utils.arrays import FloatArray, IntArray

MAX_SENT_BYTES = 2**26
"""A larger feature set is prepared in the parent, since each worker would hold several copies."""


class FeatureRequest(NamedTuple):
    name: str
    is_reduced: bool
    """Whether the principal components under the set's default scaler suffice."""


def list_feature_requests(
    dataset: Dataset, spec: EstimatorSpec, config: PipelineConfig
) -> list[FeatureRequest]:
    """Return one request for each of `config.feature_set_names`."""
    first_set = dataset.modality.spec.get_feature_set(config.representation)
    has_default_scaler = config.scaler == ("shared" if first_set.has_shared_scale else "standard")
    is_reducible = spec.uses_preprocessing and has_default_scaler
    return [
        request_principal_axes(dataset, name)
        if is_reducible and 0 < config.components < dataset.get_features(name).shape[1]
        else FeatureRequest(name, is_reduced=False)
        for name in config.feature_set_names
    ]


def request_principal_axes(dataset: Dataset, name: str) -> FeatureRequest:
    """A narrow set is kept whole, so that all its members share one `TrainingSet`."""
    return FeatureRequest(name, dataset.get_features(name).shape[1] > MAX_UNREDUCED_FEATURES)


def prepare_training_set(
    features: FloatArray,
    labels: IntArray,
    groups: IntArray,
    seed: int,
    feature_set: FeatureSetSpec,
    is_reduced: bool,
) -> TrainingSet:
    training_set = TrainingSet.prepare(
        features, labels, groups, seed, feature_set.allows_missing, feature_set.has_shared_scale
    )
    return training_set.reduce_to_principal_axes() if is_reduced else training_set
