"""Log a reproduced paper to MLflow, and register its model, from its files alone."""

from collections.abc import Sequence

from paleoml.papers.reproduction import ExperimentResult, Reproduction
from paleoml.pipeline.outputs import (
    ARTIFACTS_DIRECTORY,
    PAPERS_DIRECTORY_NAME,
    RESULTS_FILE_NAME,
    load_json,
)
from paleoml.pipeline.ownership import copy_owned_files
from paleoml.pipeline.register import register_with_report
from paleoml.pipeline.trained_study import load_trained_study
from paleoml.tracking.papers import RunRecord, log_paper
from paleoml.tracking.registry import ModelVersion
from paleoml.utils.files import hash_file


def get_artifacts_name(paper_name: str) -> str:
    """Return the paper's directory within `artifacts/`, which also holds its study's files."""
    return f"{PAPERS_DIRECTORY_NAME}/{paper_name}"


def register_paper(name: str) -> ModelVersion | None:
    """Return the model's version, or None for format 1, which has no model.

    It is idempotent. The caller holds the paper's lock.
    """
    directory = ARTIFACTS_DIRECTORY / get_artifacts_name(name)
    results_path = directory / RESULTS_FILE_NAME
    paper = load_json(Reproduction, results_path)
    tags = {"results_sha256": hash_file(results_path), "data_sha256": paper.data_sha256}
    if paper.git_commit:
        tags["mlflow.source.git.commit"] = paper.git_commit
    scope = "full" if paper.full else "headline"
    parameters = {"scope": scope} | ({"model": paper.model.name} if paper.model else {})
    parent_run: RunRecord = (f"{name} ({scope})", parameters, paper.get_metrics(), {})
    child_runs = {"result": _build_records(paper.results), "trial": _build_records(paper.trials)}
    with copy_owned_files(directory) as report_copy:
        log_paper(name, parent_run, child_runs, tags, report_copy)
    if paper.model is None:
        return None
    return register_with_report(load_trained_study(get_artifacts_name(name)))


def _build_records(results: Sequence[ExperimentResult]) -> list[RunRecord]:
    return [(run.name, run.parameters, run.metrics, run.curves) for run in results]
