"""A study's curves, and the files behind `dvc metrics` and `dvc plots`."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from paleoml.inference.blending import assign_calibration_bins
from paleoml.inference.card import ModelCard
from paleoml.inference.history import TrainingHistory
from paleoml.inference.output import check_replaceable, write_columns
from paleoml.inference.predictions import Columns
from paleoml.inference.result_tables import read_header
from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.files import write_text


def write_metrics(card: ModelCard, history: TrainingHistory, output_directory: Path) -> None:
    probabilities, bin_accuracies, _ = compute_calibration_curve(history)
    coverages, accuracies = compute_coverage_curve(history)
    completed_trials = [trial for trial in history.trials if not trial.pruned]
    tables = {
        "calibration": {"stated": probabilities, "observed": bin_accuracies},
        "coverage": {"answered": coverages, "accuracy": accuracies},
        "tuning": {
            "trial": np.array([trial.number for trial in completed_trials]),
            "brier": np.array([trial.metrics["brier"] for trial in completed_trials]),
        },
    }
    columns_by_path: dict[Path, Columns] = {
        output_directory / f"{name}.csv": {
            column: values.round(4).tolist() for column, values in table.items()
        }
        for name, table in tables.items()
    }
    labels_by_column = {"actual": history.labels, "predicted": history.predicted}
    columns_by_path[output_directory / "confusion.csv"] = {
        column: [card.classes[label] for label in labels]
        for column, labels in labels_by_column.items()
    }
    for path, columns in columns_by_path.items():
        check_replaceable(path, partial(_has_header, list(columns)))
    synthetic_flag = {"synthetic": True} if card.data.synthetic else {}
    write_metrics_file(
        card.collect_metrics() | synthetic_flag,
        output_directory / "metrics.json",
        "confident_share",
    )
    for path, columns in columns_by_path.items():
        write_columns(columns, path)


def write_metrics_file(metrics: Mapping[str, float], path: Path, *required_keys: str) -> None:
    """Write `metrics` as JSON, rounded to 4 decimals, after `check_metrics_file`."""
    check_metrics_file(path, *required_keys)
    rounded = {k: v if isinstance(v, bool) else round(v, 4) for k, v in metrics.items()}
    write_text(path, json.dumps(rounded, indent=2) + "\n")


def check_metrics_file(path: Path, *required_keys: str) -> None:
    """Raise InputError if `path` exists and is not a JSON object of numbers with these keys."""

    def is_metrics_file(path: Path) -> bool:
        try:
            metrics = TypeAdapter(dict[str, float]).validate_json(path.read_bytes())
        except ValidationError:
            return False
        return metrics.keys() >= set(required_keys)

    check_replaceable(path, is_metrics_file)


def _has_header(expected_header: list[str], path: Path) -> bool:
    return read_header(path) == expected_header


def compute_calibration_curve(history: TrainingHistory) -> tuple[FloatArray, FloatArray, IntArray]:
    """Return the mean probability, the accuracy and the sample count of each non-empty bin."""
    probabilities = np.array(history.probability)
    is_correct = np.equal(history.labels, history.predicted)
    _, bins, counts = np.unique(
        assign_calibration_bins(probabilities), return_inverse=True, return_counts=True
    )
    return np.bincount(bins, probabilities) / counts, np.bincount(bins, is_correct) / counts, counts


def compute_coverage_curve(history: TrainingHistory) -> tuple[FloatArray, FloatArray]:
    """Return fractions of the samples, highest probability first, and the accuracy on each."""
    order = np.argsort(np.negative(history.probability), kind="stable")
    is_correct = np.equal(history.labels, history.predicted)[order]
    counts = np.unique(np.ceil(np.linspace(0.02, 1, 50) * len(order)).astype(int))
    return counts / len(order), is_correct.cumsum()[counts - 1] / counts
