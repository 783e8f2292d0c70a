"""The process that `interruptions` kills. It prints each step's name, and `fit` for each fit."""

from types import FunctionType, ModuleType
from typing import Any
from unittest.mock import patch

# Everything is imported first, so that a kill interrupts a step's writes rather than its imports.
import paleoml
import paleoml.commands.promote
from paleoml.learn.training import cross_validation
from paleoml.learn.training.member import fit_member
from paleoml.pipeline import all_stages
from paleoml.pipeline.register import register_with_report
from paleoml.pipeline.report import publish_report
from paleoml.pipeline.train import train_into_staging

MODEL_NAME = "m"


def train_model(candidates: list[str], trial_count: int) -> None:
    paleoml.train(
        "known.csv",
        MODEL_NAME,
        label="taxon",
        group="specimen",
        candidates=candidates,
        trials=trial_count,
        workers=1,
    )


def trace_calls(calling_module: ModuleType, function: FunctionType, event: str) -> None:
    def call_function(*args: Any, **kwargs: Any) -> Any:
        print(event, flush=True)
        return function(*args, **kwargs)

    patch.object(calling_module, function.__name__, call_function).start()


def main() -> None:
    trace_calls(cross_validation, fit_member, "fit")
    trace_calls(all_stages, train_into_staging, "train")
    trace_calls(all_stages, register_with_report, "register")
    patch.object(all_stages, publish_report.__name__, return_value=None).start()
    train_model(["extra_trees", "discriminant", "svm"], trial_count=6)
    print("promote", flush=True)
    paleoml.promote(MODEL_NAME, force=True)


if __name__ == "__main__":
    main()
