"""Run the stages after `prepare` in one process, and publish their files together."""

from contextlib import ExitStack
from pathlib import Path

from paleoml.config.settings import StudyConfig
from paleoml.data.findings import Finding
from paleoml.datasets.dataset import Dataset
from paleoml.execution.parallel import use_local_backend
from paleoml.inference.card import ModelCard
from paleoml.pipeline.index import check_index, is_indexed, publish_index
from paleoml.pipeline.locks import lock_artifacts
from paleoml.pipeline.outputs import (
    ARTIFACTS_DIRECTORY,
    OFFENDING_ROWS_FILE_NAME,
    StudyPaths,
    save_json,
)
from paleoml.pipeline.ownership import check_offending_rows, check_study_files
from paleoml.pipeline.publishing import check_directories, publish_outputs
from paleoml.pipeline.register import register_with_report
from paleoml.pipeline.report import publish_report
from paleoml.pipeline.study_tables import check_study_tables, write_study_tables
from paleoml.pipeline.train import train_into_staging
from paleoml.pipeline.trained_study import load_trained_study
from paleoml.pipeline.validate import (
    STANDALONE_DATA_DOCS,
    list_stopping_errors,
    log_data_docs,
    publish_validation,
    raise_on_errors,
    stage_findings,
)
from paleoml.tracking.registry import ModelVersion
from paleoml.utils.files import create_staging_directory, move_path


def run_all_stages(study: StudyConfig, dataset: Dataset) -> tuple[ModelVersion, ModelCard, Path]:
    """Train in a staging directory, then replace the study's artifacts under its lock.

    Until training has succeeded, an earlier run's files stay as they were. The result is the
    registered version, its card, and its report's page.
    """
    paths = StudyPaths.for_study(study.name)
    _check_outputs(paths)
    with ExitStack() as stack:
        staged_paths = StudyPaths.for_study(
            study.name, stack.enter_context(create_staging_directory(ARTIFACTS_DIRECTORY))
        )
        findings = _validate_staged(study, dataset, staged_paths)
        card = train_into_staging(study, dataset, findings, staged_paths)
        save_json(findings, list[Finding], staged_paths.validation, indent=2)
        save_json(dataset, Dataset, staged_paths.dataset)

        stack.enter_context(use_local_backend())
        stack.enter_context(lock_artifacts(study.name))
        _publish_training(staged_paths, paths)
        if is_indexed(study.name):
            publish_index()  # drops the previous model's scores and the link to its report
        log_data_docs(paths.data_docs)
        trained_study = load_trained_study(study.name)
        write_study_tables(trained_study)
        page_path = publish_report(trained_study)
        publish_index()
        version = register_with_report(trained_study, force_new_version=True)
    return version, card, page_path


def _check_outputs(paths: StudyPaths) -> None:
    check_directories(paths.dataset.parent, paths.data_docs, paths.bundle, paths.report)
    check_index()
    check_study_files(paths)
    check_study_tables(paths)
    check_offending_rows(paths.offending_rows)


def _validate_staged(
    study: StudyConfig, dataset: Dataset, staged_paths: StudyPaths
) -> list[Finding]:
    findings = stage_findings(study, dataset, staged_paths)
    if list_stopping_errors(study, findings):
        raise_on_errors(
            study, dataset, findings, _publish_failed_validation(study.name, staged_paths)
        )
    return findings


def _publish_failed_validation(name: str, staged_paths: StudyPaths) -> Path:
    """Publish its outputs, but not beside another training's. Return the offending rows' path."""
    paths = StudyPaths.for_study(name)
    with lock_artifacts(name), lock_artifacts(STANDALONE_DATA_DOCS.name):
        if not paths.dataset.exists():
            publish_validation(staged_paths, paths)
            return paths.offending_rows
        check_directories(STANDALONE_DATA_DOCS)
        move_path(staged_paths.offending_rows, staged_paths.data_docs / OFFENDING_ROWS_FILE_NAME)
        publish_outputs({STANDALONE_DATA_DOCS: staged_paths.data_docs})
    log_data_docs(STANDALONE_DATA_DOCS)
    return STANDALONE_DATA_DOCS / OFFENDING_ROWS_FILE_NAME


def _publish_training(staged_paths: StudyPaths, paths: StudyPaths) -> None:
    """The history is removed first and added last, so it marks a complete training."""
    _check_outputs(paths)
    publish_outputs(
        {
            paths.dataset: staged_paths.dataset,
            paths.validation: staged_paths.validation,
            paths.data_docs: staged_paths.data_docs,
            paths.offending_rows: staged_paths.offending_rows,
            paths.bundle: staged_paths.bundle,
            paths.registration: None,
            paths.report: None,
            paths.held_out: None,
            paths.classes: None,
            paths.history: staged_paths.history,
        }
    )
