"""The time of a training with live tracking against one without, in alternating order."""

import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import pandas as pd
import psutil

from benchmarks.common import ROOT_DIRECTORY, measure_time, print_table, use_empty_cache
from paleoml.config.settings import Params, StudyConfig
from paleoml.datasets.dataset import Dataset
from paleoml.execution.garbage_collection import reduce_garbage_collection
from paleoml.execution.parallel import use_workers
from paleoml.learn.training.trainer import train_bundle
from paleoml.pipeline.outputs import StudyPaths
from paleoml.pipeline.prepare import read_dataset
from paleoml.pipeline.train import train_into_staging
from paleoml.tracking import store

STUDY_NAME = "theropod-genus"
PAIR_COUNT = 3


def main() -> None:
    reduce_garbage_collection()  # as the command line does
    with chdir(ROOT_DIRECTORY):
        study = Params.load().get_study(STUDY_NAME)
        dataset = read_dataset(study.prepare)
    compare_tracking(study, dataset, PAIR_COUNT)


def compare_tracking(study: StudyConfig, dataset: Dataset, pair_count: int) -> None:
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with TemporaryDirectory() as directory, chdir(directory), use_workers(None):
        with measure_time() as timer, store.connect():
            pass
        print(f"Creating the store, once per workspace: {timer.seconds:.1f} s")
        time_training(study, dataset, is_tracked=False)  # starts the workers and imports modules
        order = [(index + side) % 2 == 1 for index in range(pair_count) for side in range(2)]
        rows = pd.DataFrame([time_training(study, dataset, is_tracked) for is_tracked in order])
    print_table("Each training", rows)
    medians = rows.groupby("is_tracked").median()
    print_table(
        "Tracked / untracked, of the medians",
        (medians.loc[True] / medians.loc[False]).to_frame("ratio"),
    )


def time_training(study: StudyConfig, dataset: Dataset, is_tracked: bool) -> dict[str, float]:
    """Each training has an empty cache, and writes a new Optuna study."""
    Path("mlruns/optuna.log").unlink(missing_ok=True)
    paths, start_cpu_seconds = (
        StudyPaths.for_study(study.name, Path(mkdtemp(dir="."))),
        get_cpu_seconds(),
    )
    with use_empty_cache(), measure_time() as timer:
        if is_tracked:
            train_into_staging(study, dataset, [], paths)
        else:
            paths.bundle.mkdir(parents=True)
            train_bundle(study.name, dataset, study.train, [], paths.bundle)
    cpu_seconds = get_cpu_seconds() - start_cpu_seconds
    return {"is_tracked": is_tracked, "seconds": timer.seconds, "cpu_seconds": cpu_seconds}


def get_cpu_seconds() -> float:
    """Return the user and system time of this process and of its running and ended children."""
    process = psutil.Process()
    return sum(sum(p.cpu_times()[:4]) for p in (process, *process.children(recursive=True)))
