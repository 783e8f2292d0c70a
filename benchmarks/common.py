"""Paths, timers, training helpers and output that the benchmarks share."""

import os
import subprocess
import sys
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.processes import time_process
from paleoml.config.settings import TrainSettings
from paleoml.datasets.dataset import Dataset
from paleoml.inference.bundle import Bundle
from paleoml.inference.card import PipelineConfig
from paleoml.learn.training.cross_validation import CrossValidation
from paleoml.learn.training.intervals import GroupCounts, compute_recall, estimate_class_interval
from paleoml.learn.training.search import TrialResult
from paleoml.learn.training.splitting import assign_folds
from paleoml.learn.training.trainer import build_bundle_from_trials, train_bundle
from paleoml.pipeline.outputs import StudyPaths, load_json

PALEOML_EXECUTABLE = Path(sys.executable).with_name("paleoml")
BENCHMARK_DIRECTORY = Path(__file__).parent
ROOT_DIRECTORY = BENCHMARK_DIRECTORY.parent
PEER_DIRECTORY = Path(os.environ.get("PALEOML_PEERS") or BENCHMARK_DIRECTORY).absolute()
"""Holds the other tools' environments. Clones that set one `PALEOML_PEERS` share them."""
TEETH_DIRECTORY = ROOT_DIRECTORY / "data" / "theropod-teeth"
MOLAR_DIRECTORY = ROOT_DIRECTORY / "data" / "primate-molars" / "meshes"
TRACK_DIRECTORY = ROOT_DIRECTORY / "data" / "dinosaur-tracks"
SEEDS = (0, 1, 2)


@dataclass
class Timer:
    seconds: float = np.nan


def find_reference_directory(name: str) -> Path | None:
    """Find other authors' results, which may not be redistributed, beside `PALEOML_MIRROR`."""
    path = Path(os.environ.get("PALEOML_MIRROR", "-")).parent / "reference" / name
    return path if path.exists() else None


def load_study_bundle(study_name: str) -> Bundle:
    return Bundle(StudyPaths.for_study(study_name).bundle)


def load_study_dataset(study_name: str) -> Dataset:
    return load_json(Dataset, StudyPaths.for_study(study_name).dataset)


def train_temporary_bundle(dataset: Dataset, settings: TrainSettings) -> Bundle:
    """Run the whole training. The bundle's files are deleted, so it cannot use a backbone."""
    with TemporaryDirectory() as directory:
        train_bundle("benchmark", dataset, settings, [], Path(directory))
        return Bundle(Path(directory))


def create_cross_validation(dataset: Dataset, settings: TrainSettings) -> CrossValidation:
    """Use the group folds that training with `settings` uses."""
    folds = assign_folds(dataset.labels, dataset.groups, settings.folds, settings.seed)
    return CrossValidation(dataset, folds, settings)


def write_bundle_without_search(
    configs: Mapping[int, PipelineConfig], validation: CrossValidation, output_directory: Path
) -> None:
    """Select, calibrate and export an ensemble of `configs`, whose keys are trial numbers."""
    predictions = validation.predict_all_folds(list(configs.values()))
    trials = [
        TrialResult(number, config, probabilities)
        for (number, config), probabilities in zip(configs.items(), predictions, strict=True)
    ]
    output_directory.mkdir(exist_ok=True)
    build_bundle_from_trials("benchmark", trials, validation, [], output_directory)


def create_peer_environment(name: str, *requirements: str | Path) -> Path:
    """Create a virtual environment, and return its interpreter.

    `requirements` are arguments of `uv pip install`; by default, `NAME.lock` is installed.
    """
    uv = ROOT_DIRECTORY / ".venv-uv" / Path(sys.executable).parent.name / "uv"
    environment = PEER_DIRECTORY / f".venv-{name}"
    python = environment / "bin" / "python"
    requirements = requirements or ("-r", BENCHMARK_DIRECTORY / f"{name}.lock")
    for arguments in (
        ["venv", "-q", "--allow-existing", "-p", sys.executable, environment],
        ["pip", "install", "-q", "--compile-bytecode", "-p", python, *requirements],
    ):
        subprocess.run([uv, *arguments], check=True)
    return python


def set_tensorflow_threads_to_cpu_count() -> None:
    """Call this before TensorFlow is imported."""
    os.environ |= {f"TF_NUM_{pool}OP_THREADS": str(os.cpu_count()) for pool in ("INTRA", "INTER")}


@contextmanager
def use_empty_cache() -> Generator[None]:
    with TemporaryDirectory() as directory, patch.dict(os.environ, PALEOML_CACHE=directory):
        yield


@contextmanager
def measure_time() -> Generator[Timer]:
    timer, start_time = Timer(), perf_counter()
    yield timer
    timer.seconds = perf_counter() - start_time


def time_command(command: str, working_directory: str | Path) -> float:
    """Return the seconds that `paleoml COMMAND` takes."""
    return time_process([PALEOML_EXECUTABLE, *command.split()], working_directory)


def compute_paired_gain(
    hits: np.ndarray,
    baseline_hits: np.ndarray,
    groups: np.ndarray,
    classes: np.ndarray | None = None,
) -> dict[str, float]:
    """Compare two models by each sample's mean correctness. With `classes`, balance the classes.

    `low` and `high` bound the gain, which is rescaled from [-1, 1] to a recall for that purpose.
    """
    labels = np.zeros_like(groups) if classes is None else classes
    weights = 1 / np.bincount(labels)[labels]
    gains = np.subtract(hits, baseline_hits, dtype=float)
    table = GroupCounts.from_samples(labels, labels, (gains + 1) / 2, groups)
    low, high = estimate_class_interval(table, compute_recall, macro=classes is not None)
    return {
        "accuracy": np.average(hits, weights=weights),
        "gain": np.average(gains, weights=weights),
        "low": 2 * low - 1,
        "high": 2 * high - 1,
    }


def print_table(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n{table.to_string(float_format='{:.4g}'.format)}\n", flush=True)
