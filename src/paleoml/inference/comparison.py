"""The result of comparing a version with production. Field names are stored keys."""

from typing import Literal

from pydantic import BaseModel, computed_field

from paleoml.config.settings import Metric
from paleoml.inference.card import Interval
from paleoml.utils.formatting import format_count

type Verdict = Literal["better", "worse", "no clear difference"]


class Comparison(BaseModel, frozen=True):
    """Two models' scores on the same held-out groups."""

    metric: Metric
    score: float
    production_score: float
    interval: Interval
    """The paired 95% confidence interval of `difference`, over groups."""
    group_count: int
    is_refitted: bool = False
    """Whether production's recipe was refitted, because its data or folds differ."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def difference(self) -> float:
        return round(self.score - self.production_score, 6)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "no clear difference"

    def __str__(self) -> str:
        low, high = self.interval
        method = (
            "production's recipe, scored again on the new data and folds"
            if self.is_refitted
            else "the same data and folds"
        )
        return (
            f"{self.verdict}. {self.metric.replace('_', ' ').capitalize()} {self.score:.1%} "
            f"against {self.production_score:.1%}: {100 * self.difference:+.1f} points, 95% "
            f"interval {100 * low:+.1f} to {100 * high:+.1f}, paired over "
            f"{format_count(self.group_count, 'held-out group')} ({method})."
        )
