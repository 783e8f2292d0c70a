"""The study on which a paper's data is validated and its models are tuned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from paleoml.config.settings import (
    PaperSettings,
    PrepareSettings,
    StudyConfig,
    TrainSettings,
    ValidateSettings,
)

_MODEL_NAME_PREFIX = "_paper-"
"""No study's name starts with an underscore, so a paper's model cannot collide with a study's."""


class _PaperStudyConfig(StudyConfig):
    def __post_init__(self) -> None:
        StudyConfig(self.name.removeprefix(_MODEL_NAME_PREFIX))  # validates the entry's name


@dataclass(frozen=True, kw_only=True)
class StudyDeclaration:
    prepare: PrepareSettings
    candidates: Sequence[str]
    """Every model of the paper. `train["candidates"]` may select fewer."""
    train: Mapping[str, Any]
    differences: Sequence[str]
    """How the study departs from the paper, for the report."""

    def build_study(
        self, name: str, settings: PaperSettings, shared_validation: Mapping[str, Any]
    ) -> StudyConfig:
        """Apply the entry's overrides. `shared_validation` is the top-level `validate` section."""
        validation = {**shared_validation, **settings.validation}
        train = {"candidates": self.candidates, "max_members": 1, **self.train, **settings.train}
        return _PaperStudyConfig(
            _MODEL_NAME_PREFIX + name,
            self.prepare,
            ValidateSettings.parse(validation, f"papers.{name}: validate."),
            TrainSettings.parse(train, f"papers.{name}: train."),
        )
