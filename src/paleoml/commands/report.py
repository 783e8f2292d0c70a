"""Write the report of a trained study or of a registered version."""

from collections.abc import Iterator
from pathlib import Path

from paleoml.commands.comparison import load_history
from paleoml.inference.bundle import Bundle
from paleoml.pipeline.applied_experiments import follow_applied_experiment
from paleoml.pipeline.index import publish_index
from paleoml.pipeline.locks import lock_artifacts
from paleoml.pipeline.outputs import ARTIFACTS_DIRECTORY, select_trained_studies
from paleoml.pipeline.publishing import stage_directory
from paleoml.pipeline.register import register_with_report
from paleoml.pipeline.report import publish_report
from paleoml.pipeline.study_tables import write_study_tables
from paleoml.pipeline.trained_study import load_trained_study
from paleoml.reporting.methods import write_methods
from paleoml.reporting.recognition import PAGE_FILENAME
from paleoml.reporting.study import write_report
from paleoml.tracking.references import Reference
from paleoml.tracking.registry import open_registry

_VERSIONS_DIRECTORY_NAME = "_versions"
"""A subdirectory of `artifacts/`. No study can have this name."""


def write_reports(model: str | None = None) -> Iterator[Path]:
    """Yield each page written: a registered version's, or those of the studies and their index."""
    if model and not Reference.parse(model).is_bare_name:
        yield write_version_report(model)
    else:
        yield from map(regenerate_report, select_trained_studies(model))
        yield publish_index()


def write_version_report(model: str) -> Path:
    """Write the report of `NAME@alias` or `NAME/version` from the registry alone."""
    reference = Reference.parse(model)
    follow_applied_experiment(reference)
    with open_registry(reference.name) as registry:
        version = registry.find_version(model)
        bundle, history = Bundle(registry.fetch_bundle(version)), load_history(registry, version)
    name = f"{_VERSIONS_DIRECTORY_NAME}/{version}"
    with lock_artifacts(name), stage_directory(ARTIFACTS_DIRECTORY / name) as staged_directory:
        write_report(bundle, history, staged_directory)
        write_methods(bundle.card, history, staged_directory)
    return ARTIFACTS_DIRECTORY / name / PAGE_FILENAME


def regenerate_report(name: str) -> Path:
    """Also register the bundle if necessary, and attach the report. Return the page's path."""
    with lock_artifacts(name):
        study = load_trained_study(name)
        study.check_history()
        write_study_tables(study)
        page_path = publish_report(study)
        register_with_report(study)
    return page_path
