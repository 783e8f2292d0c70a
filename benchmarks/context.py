"""Context, pooled finds and assemblages on true outer folds, from the results of `suite`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import print_table
from benchmarks.suite.identifications import simulate_assemblages
from benchmarks.suite.results import ResultStore
from benchmarks.suite.runner import add_options as add_options
from paleoml.config.settings import PrepareSettings, TrainSettings
from paleoml.datasets.building import build_dataset
from paleoml.inference.bundle import Bundle
from paleoml.inference.prediction_sets import SET_SEPARATOR
from paleoml.learn.training.trainer import train_bundle
from paleoml.modalities.registry import get_modality_spec
from paleoml.tabular.raw_table import RawTable

_MIN_FIND_COUNT = 10


def simulate_synthetic_assemblages(training_count: int) -> list[dict[str, float]]:
    """Four Gaussian classes, of which about 70% can be identified, each sample its own group."""
    rng = np.random.default_rng(0)

    def generate_table(row_count: int) -> tuple[RawTable, np.ndarray]:
        labels = np.arange(row_count) % 4
        values = np.exp(2 + 0.1 * rng.normal(1.5 * np.eye(4)[labels]))
        frame = pd.DataFrame(values, columns=list("abcd")).assign(label=np.array([*"ABCD"])[labels])
        return RawTable.from_frame(frame), labels

    results = []
    for _ in range(5):
        settings = PrepareSettings(label="label", group="none")
        dataset = build_dataset(
            generate_table(training_count)[0], settings, get_modality_spec("table")
        )
        with TemporaryDirectory() as directory:
            train_settings = TrainSettings(trials=2, candidates=["discriminant"])
            train_bundle("synthetic", dataset, train_settings, [], Path(directory))
            held_out = (bundle := Bundle(Path(directory))).held_out
        table, labels = generate_table(10_000)
        probabilities = bundle.predict_proba(bundle.modality.read_samples(table))
        results += simulate_assemblages(held_out, probabilities, labels, np.arange(len(labels)), 20)
    return results


def score_answers(rows: pd.DataFrame, prefix: str = "") -> dict[str, float]:
    """Score the columns that start with `prefix`."""
    is_correct = rows[f"{prefix}prediction"] == rows["label"]
    is_confident = rows[f"{prefix}verdict"] == "confident"
    sets = _split_sets(rows[f"{prefix}prediction_set"])
    return {
        "accuracy": is_correct.mean(),
        "stated": rows[f"{prefix}probability"].mean(),
        "confident": is_confident.mean(),
        "confident_accuracy": is_correct[is_confident].mean(),
        "coverage": np.mean([label in s for label, s in zip(rows["label"], sets, strict=True)]),
        "set_size": np.mean(list(map(len, sets))),
    }


def score_context(rows: pd.DataFrame) -> pd.DataFrame:
    """A specific answer is a set of one class or, failing that, a parent set of one parent."""
    rows = rows[rows["is_testable"]]
    has_one_class = rows["set_size"] == 1
    is_specific = has_one_class | (rows["parent_set"] == rows["parent"])
    is_correct = (rows["prediction"] == rows["label"]).where(
        has_one_class, rows["parent"] == rows["true_parent"]
    )
    context_scores = score_answers(rows) | {
        "specific": is_specific.mean(),
        "specific_accuracy": is_correct[is_specific].mean(),
        "conflicts": (rows["context_conflict"] == "yes").mean(),
    }
    return pd.DataFrame({"shape": score_answers(rows, "shape_"), "context": context_scores}).T


def score_pooling(rows: pd.DataFrame) -> pd.DataFrame:
    """Score one sample of each find with several, at random, and the pooled answer."""
    rows = rows[rows.duplicated(["seed", "find"], keep=False)]
    rows = rows.sample(frac=1, random_state=0).drop_duplicates(["seed", "find"])
    if len(rows) < _MIN_FIND_COUNT * rows["seed"].nunique() or rows.empty:
        return pd.DataFrame()
    scores = {"one": score_answers(rows), "pooled": score_answers(rows, "pooled_")}
    testable_rows = rows[rows["is_testable"]]
    for name, prefix in (("one", ""), ("pooled", "pooled_")):
        scores[name]["coverage"] = score_answers(testable_rows, prefix)["coverage"]
    return pd.DataFrame(scores).T.assign(finds=len(rows) / rows["seed"].nunique())


def _split_sets(cells: pd.Series) -> Sequence[list[str]]:
    return [cell.split(SET_SEPARATOR) if isinstance(cell, str) else [] for cell in cells]


def main(options: argparse.Namespace) -> None:
    store = ResultStore(options.results)
    context_tables, pooling_tables, assemblages = {}, {}, {}
    for name in options.sets:
        results = {seed: store.load(name, seed, "paleoml") for seed in options.seeds}
        folds = [
            (seed, fold["identifications"])
            for seed, result in results.items()
            for fold in (result["folds"] if result else ())
            if "identifications" in fold
        ]
        if not folds:
            print(f"{name} has no results. Run `python -m benchmarks suite` with these options.")
            continue
        frames = (pd.DataFrame(fold["columns"]).assign(seed=seed) for seed, fold in folds)
        rows = pd.concat(frames, ignore_index=True)
        if "context_conflict" in rows:
            context_tables[name] = score_context(rows)
        pooling_tables[name] = score_pooling(rows)
        assemblages[name] = [draw for _, fold in folds for draw in fold["assemblages"]]
    for count in (200, 2_000):
        assemblages[f"synthetic, {count} to train on"] = simulate_synthetic_assemblages(count)
    for title, tables in (
        ("Context, on testable classes", context_tables),
        ("Finds of several samples; coverage is of testable classes", pooling_tables),
    ):
        if tables:
            print_table(title, pd.concat(tables))
    table = pd.DataFrame({name: pd.DataFrame(draws).mean() for name, draws in assemblages.items()})
    print_table("Assemblages", table.T.eval("error_ratio = error / counting_error"))
