"""Fisher's linear discriminant analysis, untuned, as a baseline for comparison with other work."""

from typing import Any

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from paleoml.config.settings import TrainSettings
from paleoml.learn.candidates.spec import EstimatorSpec, list_search_feature_sets
from paleoml.modalities.protocols import ModalitySpec


def _select_first_feature_set(
    modality_spec: ModalitySpec[Any], settings: TrainSettings
) -> list[str]:
    return list_search_feature_sets(modality_spec, settings)[:1]


SPEC = EstimatorSpec(
    name="lda",
    estimator=LinearDiscriminantAnalysis(),
    select_feature_sets=_select_first_feature_set,
    is_default=False,
)
