"""Coverage and mean width of every score's 95% interval, in simulation.

A scenario is a finite population of groups with synthetic predictions. Each repetition draws groups
from it with replacement, so the true scores are the population's own.
"""

from dataclasses import asdict, dataclass
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import compute_paired_gain, print_table
from paleoml.learn.training.metrics import compute_reliability, compute_scores

GROUP_COUNTS = (3, 5, 10, 20, 50, 400)
ACCURACIES = (0.02, 0.5, 0.8, 0.95, 0.99)
FACTORS = {
    "class_count": (2, 3, 10, 30),
    "sizes": ("singleton", "equal", "lognormal"),
    "errors": ("independent", "mixed", "by group"),
    "classes": ("balanced", "imbalanced", "within groups"),
    "calibration": ("exact", "overconfident", "underconfident", "saturated"),
}
POPULATION_GROUP_COUNT = 5000


@dataclass(frozen=True)
class Scenario:
    group_count: int
    accuracy: float
    """That of the most frequent class; with imbalanced classes, the rarer ones have more errors."""
    class_count: int
    sizes: str
    errors: str
    classes: str
    calibration: str


class Population:
    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        count, class_count = POPULATION_GROUP_COUNT, scenario.class_count
        self.sizes = {
            "singleton": np.ones(count, int),
            "equal": np.full(count, 8),
            "lognormal": np.ceil(rng.lognormal(0.5, 1.3, count)).astype(int),
        }[scenario.sizes]
        self.starts = np.cumsum(self.sizes) - self.sizes
        groups = np.repeat(np.arange(count), self.sizes)
        sample_count = len(groups)
        is_shared = rng.random(sample_count) < FACTORS["errors"].index(scenario.errors) / 2

        def draw_uniform() -> np.ndarray:
            return np.where(is_shared, rng.random(count)[groups], rng.random(sample_count))

        is_imbalanced = scenario.classes == "imbalanced"
        frequencies = np.geomspace(1, 0.1 if is_imbalanced else 1, class_count)
        self.labels = rng.choice(class_count, sample_count, p=frequencies / frequencies.sum())
        if scenario.classes != "within groups":
            self.labels = self.labels[self.starts][groups]

        # The odds of an error vary between samples, and are inverse to the class's frequency.
        odds = (1 / scenario.accuracy - 1) / frequencies[self.labels] * 9 ** (draw_uniform() - 0.5)
        self.is_correct = draw_uniform() > odds / (1 + odds)
        offsets = 1 + (draw_uniform() * (class_count - 1)).astype(int)
        self.predicted = np.where(self.is_correct, self.labels, self.labels + offsets) % class_count
        bias = {"exact": 1, "overconfident": 0.2, "underconfident": 5, "saturated": 1e-9}
        top_probability = np.maximum(
            1 / (1 + odds * bias[scenario.calibration]), 1.01 / class_count
        )
        remainder = rng.uniform(0.99, 1, (sample_count, class_count))
        is_top = np.eye(class_count, dtype=bool)[self.predicted]
        remainder *= ((1 - top_probability) / (remainder * ~is_top).sum(axis=1))[:, None]
        self.probabilities = np.where(is_top, top_probability[:, None], remainder)
        self.is_confident = top_probability >= np.median(top_probability)
        self.is_peer_correct = np.where(draw_uniform() < 0.3, draw_uniform() < 0.5, self.is_correct)

        self.confusion = np.zeros((class_count, class_count))
        np.add.at(self.confusion, (self.labels, self.predicted), 1)
        label_probability = self.probabilities[np.arange(sample_count), self.labels]
        ranks = (self.probabilities > label_probability[:, None]).sum(axis=1)
        residuals = np.bincount(
            np.minimum(top_probability * 10, 9).astype(int), self.is_correct - top_probability
        )
        self.scores = {
            "accuracy": self.is_correct.mean(),
            "top3": np.mean(ranks < 3),
            "log_loss": -np.log(label_probability).mean(),
            "calibration_error": np.abs(residuals).sum() / sample_count,
            "confident_accuracy": self.is_correct[self.is_confident].mean(),
            "paired_gain": self.is_correct.mean() - self.is_peer_correct.mean(),
        }

    def draw_groups(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the drawn samples' indices in the population, and their group indices."""
        drawn = rng.integers(len(self.sizes), size=count)
        sizes = self.sizes[drawn]
        groups = np.repeat(np.arange(count), sizes)
        shifts = self.starts[drawn] - (np.cumsum(sizes) - sizes)
        return np.arange(len(groups)) + shifts[groups], groups

    def compute_true_scores(self, classes: np.ndarray) -> dict[str, float]:
        """Average over the population's samples with a label in `classes`.

        These are the reference values, so they do not use the metrics code under test.
        """
        confusion = self.confusion[classes]
        support, hits = confusion.sum(axis=1), self.confusion.diagonal()[classes]
        f1 = 2 * hits / (support + confusion.sum(axis=0)[classes])
        return self.scores | {
            "balanced_accuracy": np.mean(hits / support),
            "f1_weighted": np.average(f1, weights=support),
            "f1_macro": f1.mean(),
        }


def simulate_scenario(scenario: Scenario, repetition_count: int, seed: int) -> pd.DataFrame:
    """Return each score's `coverage` and mean `width`, one score a row."""
    rng = np.random.default_rng(seed)
    population, rows = Population(scenario, rng), []
    for _ in range(repetition_count):
        indices, groups = population.draw_groups(scenario.group_count, rng)
        labels, is_correct = population.labels[indices], population.is_correct[indices]
        scores = compute_scores(population.probabilities[indices], labels, groups)
        intervals = {name: scores.get_interval(name) for name in scores.get_point_estimates()}
        confident = compute_reliability(population.is_confident[indices], is_correct, groups)
        if confident.accuracy_interval:
            intervals["confident_accuracy"] = confident.accuracy_interval
        gain = compute_paired_gain(is_correct, population.is_peer_correct[indices], groups)
        intervals["paired_gain"] = gain["low"], gain["high"]
        expected = population.compute_true_scores(np.unique(labels))
        rows += [
            (name, low - 1e-6 <= expected[name] <= high + 1e-6, high - low)  # bounds are rounded
            for name, (low, high) in intervals.items()
        ]
    results = pd.DataFrame(rows, columns=["score", "coverage", "width"])
    return results.groupby("score", sort=False).mean()


def draw_scenarios(variant_count: int, seed: int) -> list[Scenario]:
    """Every group count with every accuracy, `variant_count` times, with random other factors."""
    rng = np.random.default_rng(seed)
    return [
        Scenario(
            count, accuracy, **{name: rng.choice(levels).item() for name, levels in FACTORS.items()}
        )
        for count, accuracy, _ in product(GROUP_COUNTS, ACCURACIES, range(variant_count))
    ]


def main() -> None:
    results = pd.concat(
        {
            (index, *asdict(scenario).values()): simulate_scenario(scenario, 1000, seed=index)
            for index, scenario in enumerate(draw_scenarios(2, seed=0))
        },
        names=["scenario", "group_count", "accuracy", *FACTORS],
    )
    print_table("Coverage", results.coverage.unstack().round(3))
    print_table("Mean width", results.width.unstack().round(3))
    by_group_count = results.groupby(["score", "group_count"])
    print_table("Minimum coverage by group count", by_group_count.coverage.min().unstack())
    print_table("Mean width by group count", by_group_count.width.mean().unstack())
