"""Prediction sets on the suite's outer folds, beside MAPIE's around a tuned random forest.

Run `python -m benchmarks suite` first: this reads its folds and predictions. Only testable classes
are scored. MAPIE's size is interpolated at the coverage that paleoml reached.
"""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import BENCHMARK_DIRECTORY, create_peer_environment, print_table
from benchmarks.suite.results import FOLDS, Result, ResultStore
from benchmarks.suite.runner import add_options as add_options
from benchmarks.suite.sets import load_set
from paleoml.inference.prediction_sets import SET_SEPARATOR
from paleoml.learn.training.default_backbone import resolve_backbones
from paleoml.learn.training.ensemble import find_single_group_classes
from paleoml.learn.training.metrics import find_rare_classes

_METHOD = "mapie"


def main(options: argparse.Namespace) -> None:
    """Takes the suite's `--sets`, `--seeds`, `--results` and `--no-run`."""
    store = ResultStore(options.results)
    runs = [(n, seed) for n in options.sets for seed in options.seeds if store.load(n, seed, FOLDS)]
    pending_runs = [run for run in runs if not store.load(*run, _METHOD)]
    if pending_runs and not options.no_run:
        run_mapie(store, pending_runs)
    rows = [{"set": name} | compare_sets(store, name, seed) for name, seed in runs]
    table = pd.DataFrame(rows).groupby("set", sort=False).mean()
    table.loc["mean"] = table.mean()
    print_table("Means over seeds; `reduction` is of the mean set size", table)


def run_mapie(store: ResultStore, runs: list[tuple[str, int]]) -> None:
    """Store the scores at each confidence level."""
    with TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.npz") for index in range(len(runs))]
        features = {name: load_features(name) for name in dict(runs)}
        for (name, seed), path in zip(runs, paths, strict=True):
            folds = store.load(name, seed, FOLDS)
            labels = np.unique(folds["labels"], return_inverse=True)[1]
            groups = folds["groups"]
            np.savez(
                path, features=features[name], labels=labels, groups=groups, folds=folds[FOLDS]
            )
        script = BENCHMARK_DIRECTORY / "mapie_fit.py"
        subprocess.run([create_peer_environment(_METHOD), "-I", script, *paths], check=True)
        for run, path in zip(runs, paths, strict=True):
            folds, sets = store.load(*run, FOLDS), np.load(path)["sets"]
            levels = [score_sets(level_sets, folds) for level_sets in np.moveaxis(sets, 2, 0)]
            store.save(*run, _METHOD, {"levels": levels})


def load_features(name: str) -> np.ndarray:
    """Return what paleoml's search starts with: the backbone or first set, and the covariates."""
    study, dataset = load_set(name)
    spec = dataset.modality.spec
    names = resolve_backbones(study.train, spec).backbones[:1]
    names = [*(names or [spec.get_feature_set_for("search").name])]
    names += [feature_set.name for feature_set in spec.list_feature_sets("covariate")]
    return np.hstack(list(map(dataset.get_features, names)))


def compare_sets(store: ResultStore, name: str, seed: int) -> dict[str, float]:
    folds, result = store.load(name, seed, FOLDS), store.load(name, seed, "paleoml")
    if not result:
        return {}
    scores = score_sets(read_sets(result, folds), folds)
    if result := store.load(name, seed, _METHOD):
        levels = pd.DataFrame(result["levels"]).drop_duplicates("coverage")
        for metric in ("rare_coverage", "size"):
            scores[f"mapie_{metric}"] = np.interp(
                scores["coverage"], levels["coverage"], levels[metric], left=np.nan, right=np.nan
            )
        scores["reduction"] = 1 - scores["size"] / scores["mapie_size"]
    return scores


def read_sets(result: Result, folds: Result) -> np.ndarray:
    classes = np.unique(folds["labels"])
    sets = np.zeros((len(folds["labels"]), len(classes)), dtype=bool)
    for fold in result["folds"]:
        for index, text in zip(
            fold["test_indices"], fold["columns"]["prediction_set"], strict=True
        ):
            sets[index] = np.isin(classes, (text or "").split(SET_SEPARATOR))
    return sets


def score_sets(sets: np.ndarray, folds: Result) -> dict[str, float]:
    labels = np.unique(folds["labels"], return_inverse=True)[1]
    is_testable = ~np.isin(labels, find_single_group_classes(labels, np.array(folds["groups"])))
    sets, labels = sets[is_testable], labels[is_testable]
    is_covered = sets[np.arange(len(labels)), labels]
    return {
        "coverage": is_covered.mean(),
        "rare_coverage": is_covered[np.isin(labels, find_rare_classes(labels))].mean(),
        "size": sets.sum(axis=1).mean(),
    }
