"""What a logged MLflow model's `predict` does."""

import logging
from collections.abc import Mapping
from typing import Any

import pandas as pd

from paleoml.data.sample_file import SampleFile, read_table_file
from paleoml.datasets.sample_tables import load_sample_table
from paleoml.inference.bundle import Bundle
from paleoml.inference.identification import IdentifyOptions, InputBatch, identify_samples
from paleoml.tabular.raw_table import RawTable

log = logging.getLogger(__name__)


def predict_frame(
    bundle: Bundle, frame: pd.DataFrame, params: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    values = {name: value for name, value in (params or {}).items() if value}
    if priors := values.get("priors"):
        values["priors"] = read_table_file(SampleFile("priors.csv", priors.encode()))
    table = load_sample_table(bundle.modality.spec, RawTable.from_frame(frame))
    batch = InputBatch(table, bundle.modality.read_samples(table))
    result = identify_samples(bundle, [batch], IdentifyOptions(**values))
    for warning in result.warnings:
        log.warning("%s", warning)
    return pd.DataFrame(result.columns)
