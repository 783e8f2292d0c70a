"""The results of reproducing a paper. The field names are the keys of results.json."""

from typing import Self

from pydantic import BaseModel

from paleoml.config.settings import Metric
from paleoml.inference.card import ModelCard


class Comparison(BaseModel, frozen=True):
    """One metric: as published, under the paper's protocol, and with groups held out."""

    key: str
    description: str
    published: float | None
    same_protocol: float
    groups_held_out: float | None

    def build_row(self) -> list[str]:
        values = (self.published, self.same_protocol, self.groups_held_out)
        return [self.description, *format_percentages(*values)]


class ExperimentResult(BaseModel, frozen=True):
    """One of the paper's experiments, which is logged as an MLflow run."""

    name: str
    parameters: dict[str, str]
    metrics: dict[str, float]
    curves: dict[str, list[float]] = {}
    """Metrics by epoch."""


class TunedModel(BaseModel, frozen=True):
    """The best of the paper's models, as the training pipeline tuned and registered it."""

    name: str
    candidates: list[str]
    """Of its members: one, unless the entry overrides `train.max_members`."""
    metric: Metric
    groups_held_out: float

    @classmethod
    def from_card(cls, card: ModelCard) -> Self:
        return cls(
            name=card.name,
            candidates=list(dict.fromkeys(member.recipe.candidate for member in card.members)),
            metric=card.metric,
            groups_held_out=card.primary_score,
        )

    def describe(self) -> str:
        metric = self.metric.replace("_", " ")
        return f"Tuned {' + '.join(self.candidates)}, registered as {self.name}: {metric}"


class Reproduction(BaseModel, frozen=True):
    title: str
    full: bool
    comparisons: list[Comparison]
    """The first is the paper's headline result."""
    results: list[ExperimentResult]
    trials: list[ExperimentResult] = []
    """The Optuna trials of the protocol's own search."""
    model: TunedModel | None = None
    """Set by the stage after the protocol has run. Format 1 has none."""
    data_sha256: str
    git_commit: str | None = None

    def get_metrics(self) -> dict[str, float]:
        metrics = {
            f"{comparison.key}.{field_name}": value
            for comparison in self.comparisons
            for field_name, value in comparison
            if isinstance(value, float)
        }
        if self.model:
            metrics["tuned.groups_held_out"] = self.model.groups_held_out
        return metrics

    def build_comparison_table(self) -> tuple[list[str], list[list[str]]]:
        """Return the header and rows of the first table in a paper's report."""
        rows = [comparison.build_row() for comparison in self.comparisons]
        if self.model:
            cells = format_percentages(None, None, self.model.groups_held_out)
            rows.append([self.model.describe(), *cells])
        return ["", "Published", "Ours, same protocol", "Ours, groups held out"], rows


def format_percentages(*values: float | None) -> list[str]:
    return ["–" if value is None else f"{value:.1%}" for value in values]
