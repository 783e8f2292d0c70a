"""Identify fossils with models whose scores hold on the next fossil."""

import os

# Telemetry is off by default. The libraries read these on import, and workers inherit them.
os.environ.setdefault("DVC_NO_ANALYTICS", "1")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from paleoml.api import (
    compute_onnx_inputs,
    evaluate,
    export,
    measure,
    models,
    outline,
    predict,
    promote,
    rollback,
    similar,
    stack,
    train,
    validate,
)
from paleoml.exceptions import PaleomlError

__all__ = [
    "PaleomlError",
    "compute_onnx_inputs",
    "evaluate",
    "export",
    "measure",
    "models",
    "outline",
    "predict",
    "promote",
    "rollback",
    "similar",
    "stack",
    "train",
    "validate",
]
