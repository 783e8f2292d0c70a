"""What searching on a subsample of a large synthetic table costs in accuracy on held-out rows."""

import argparse
from unittest.mock import patch

import numpy as np

from benchmarks.common import (
    compute_paired_gain,
    measure_time,
    train_temporary_bundle,
    use_empty_cache,
)
from benchmarks.result_table import ResultTable
from benchmarks.synthetic_inputs import SEED, TEST_SEED, generate_table
from paleoml.config.settings import Params
from paleoml.execution.parallel import use_workers
from paleoml.inference.bundle import Bundle
from paleoml.learn.training import subsampled_search
from paleoml.pipeline.prepare import read_dataset
from paleoml.tabular.raw_table import RawTable


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=15_000, help="default: 15000")
    default_count = subsampled_search.MAX_SEARCH_SAMPLES
    parser.add_argument(
        "--subsample", type=int, default=default_count, help=f"default: {default_count}"
    )
    parser.add_argument("--trials", type=int, help="default: paleoml's")


@use_workers(None)
def main(options: argparse.Namespace) -> None:
    test_table = generate_table(options.rows, TEST_SEED)
    labels, groups = test_table.pop("taxon"), test_table.pop("specimen").factorize()[0]
    train_with_subsample(300, 300, trial_count=8)  # starts the workers and imports modules
    hits, seconds = [], []
    with ResultTable(f"{options.rows} rows to train on, and as many held out") as table:
        for search_count in (options.subsample, options.rows):
            with table.add_row(f"search on {search_count}") as row:
                with measure_time() as timer:
                    bundle = train_with_subsample(options.rows, search_count, options.trials)
                samples = bundle.modality.read_samples(RawTable.from_frame(test_table))
                hits.append((labels == bundle.predict(samples).to_columns()["prediction"]).values)
                seconds.append(timer.seconds)
                row |= {"seconds": timer.seconds, "accuracy": np.mean(hits[-1])}
        with table.add_row("subsample against all rows") as row:
            row |= compute_paired_gain(hits[0], hits[1], groups)
            row["speedup"] = seconds[1] / seconds[0]


def train_with_subsample(row_count: int, search_count: int, trial_count: int | None) -> Bundle:
    study = Params().create_study("m", label="taxon", group="specimen", trials=trial_count)
    with use_empty_cache(), patch.object(subsampled_search, "MAX_SEARCH_SAMPLES", search_count):
        dataset = read_dataset(study.prepare, RawTable.from_frame(generate_table(row_count, SEED)))
        return train_temporary_bundle(dataset, study.train)
