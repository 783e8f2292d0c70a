"""AutoGluon on outer folds of real tables, with four times the time of `paleoml train`.

paleoml's time is a whole process with an empty cache. AutoGluon's excludes its imports.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import paleoml
from benchmarks.autogluon_process import AutoGluonProcess
from benchmarks.common import PALEOML_EXECUTABLE, use_empty_cache
from benchmarks.processes import time_process
from benchmarks.result_table import ResultTable, Row, print_row
from benchmarks.sections import add_list_option
from benchmarks.suite.runner import FOLD_COUNT
from benchmarks.suite.sets import SETS, load_set
from benchmarks.suite.textbook import compute_features
from paleoml.learn.training.splitting import assign_folds

TIME_FACTOR = 4
TABLE_NAMES = [name for name, suite_set in SETS.items() if suite_set.kind == "table"]


def add_options(parser: argparse.ArgumentParser) -> None:
    add_list_option(parser, "--sets", TABLE_NAMES, choices=TABLE_NAMES)
    add_list_option(parser, "--seeds", [0], item_type=int)
    add_list_option(parser, "--folds", range(FOLD_COUNT), item_type=int)
    parser.add_argument("--trials", type=int, help="default: paleoml's")


def main(options: argparse.Namespace) -> None:
    title = "Accuracy of the pooled predictions, and mean seconds per fit"
    with AutoGluonProcess() as autogluon, ResultTable(title) as table:
        for name in options.sets:
            with table.add_row(name) as row:
                fits = pd.DataFrame(score_outer_folds(name, autogluon, options))
                accuracies = fits.filter(like="accuracy")
                row |= (fits.rows @ accuracies / fits.rows.sum()).to_dict()
                row["gain"] = row["paleoml accuracy"] - row["AutoGluon accuracy"]
                row |= fits.filter(like="seconds").mean().to_dict()
                row["time ratio"] = row["AutoGluon seconds"] / row["paleoml seconds"]


def score_outer_folds(
    name: str, autogluon: AutoGluonProcess, options: argparse.Namespace
) -> list[Row]:
    """Both get the same columns. paleoml also gets the groups; AutoGluon has its defaults."""
    dataset, rows = load_set(name)[1], []
    features, labels = compute_features(dataset), np.array(dataset.label_names)
    labeled_table = features.assign(label=labels, group=dataset.groups)
    arguments = ["--features", ",".join(features)]
    arguments += [f"--trials={options.trials}"] if options.trials else []
    for seed in options.seeds:
        folds = assign_folds(dataset.labels, dataset.groups, FOLD_COUNT, seed)
        for fold in options.folds:
            is_test = folds == fold
            predictions, seconds = fit_paleoml(
                labeled_table[~is_test], features[is_test], [*arguments, f"--seed={seed}"]
            )
            fit = autogluon.fit_and_predict(
                features, dataset.labels, np.flatnonzero(is_test), TIME_FACTOR * seconds
            )
            row = {
                "rows": is_test.sum(),
                "paleoml accuracy": np.mean(labels[is_test] == predictions),
                "AutoGluon accuracy": np.mean(dataset.labels[is_test] == fit["predictions"]),
                "paleoml seconds": seconds,
                "AutoGluon seconds": fit["seconds"],
                "AutoGluon limit seconds": fit["time_limit"],
            }
            print_row(f"  {name}, seed {seed}, fold {fold}", row)
            rows.append(row)
    return rows


def fit_paleoml(
    training_table: pd.DataFrame, test_table: pd.DataFrame, arguments: list[str]
) -> tuple[list[str], float]:
    """Return the predicted classes, and the seconds that `paleoml train` took."""
    command = ["train", "train.csv", "--name=m", "--label=label", "--group=group", *arguments]
    with TemporaryDirectory() as directory, use_empty_cache():
        training_table.to_csv(Path(directory, "train.csv"), index=False)
        seconds = time_process([PALEOML_EXECUTABLE, *command], directory)
        predictions = paleoml.predict(Path(directory, "artifacts", "m", "bundle"), test_table)
    return predictions["prediction"].tolist(), seconds
