"""Synthetic tables, and helpers that read and train on them."""

import os
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import numpy as np
import pandas as pd

from paleoml.config.settings import PrepareSettings, TrainSettings
from paleoml.datasets.building import build_dataset
from paleoml.execution.parallel import use_workers
from paleoml.inference.bundle import Bundle
from paleoml.learn.training.trainer import train_bundle
from paleoml.modalities.registry import get_modality_spec
from paleoml.sources import synthetic
from paleoml.tabular.raw_table import RawTable

QUICK_SETTINGS = {"trials": 4, "workers": 1}


def generate_teeth(seed=0):
    frame = pd.DataFrame(synthetic.teeth(seed=seed))
    is_flat = frame.taxon.isin(["Synthetic blade", "Synthetic dagger"])
    return frame.assign(family=frame.taxon.mask(is_flat, "Synthetic knives"))


def generate_blobs(row_count=120, class_count=3, noise_scale=0.1, seed=0):
    """Positive measurements a, b and c around a center for each label."""
    rng = np.random.default_rng(seed)
    labels = np.arange(row_count) % class_count
    centers = 2 + 0.8 * np.array([[1, 0, 0], [0, 1, 0], [1, 1, 1], [0, 0, 1]])
    values = np.exp(centers[labels] + rng.normal(0, noise_scale, (row_count, 3))).round(3)
    return pd.DataFrame(values, columns=list("abc")).assign(label=[f"class {k}" for k in labels])


def build_table_dataset(frame, **settings):
    return build_dataset(
        RawTable.from_frame(frame), PrepareSettings(**settings), get_modality_spec("table")
    )


def train_quick_bundle(dataset, workers=1, scheduler=None, **settings):
    """The bundle and history of a short search, without validation, tracking or cached fits."""
    directory = Path(mkdtemp(dir="."))
    with use_workers(workers, scheduler), patch.dict(os.environ, PALEOML_CACHE=mkdtemp(dir=".")):
        history = train_bundle(
            "test", dataset, TrainSettings.parse({"trials": 4} | settings), [], directory
        )
    return Bundle(directory), history


def predict_frame(bundle, frame):
    return pd.DataFrame(
        bundle.predict(bundle.modality.read_samples(RawTable.from_frame(frame))).to_columns()
    )


def get_messages_by_code(findings):
    return {finding.code: finding.message for finding in reversed(findings)}
