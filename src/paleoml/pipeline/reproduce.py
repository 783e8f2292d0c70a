"""Stage `reproduce`: validate a paper's data, run its protocol, and tune and register its model.

The paper's directory holds its report, under one manifest, and beside it the files of a study.
"""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paleoml.config.settings import PaperSettings, Params
from paleoml.data.findings import Finding
from paleoml.datasets.dataset import Dataset
from paleoml.inference.history import TrainingHistory
from paleoml.learn.training.search_space import select_estimator_specs
from paleoml.modalities.validation_settings import check_validation_settings
from paleoml.papers import get_paper_spec
from paleoml.papers.model_sections import build_model_section, build_validation_section
from paleoml.papers.reproduction import Reproduction, TunedModel
from paleoml.pipeline.locks import lock_study
from paleoml.pipeline.outputs import (
    ARTIFACTS_DIRECTORY,
    REPORTS_DIRECTORY,
    RESULTS_FILE_NAME,
    StudyPaths,
    get_git_commit,
    load_json,
    save_json,
)
from paleoml.pipeline.paper_registration import get_artifacts_name, register_paper
from paleoml.pipeline.prepare import read_dataset
from paleoml.pipeline.publishing import check_directories, publish_outputs
from paleoml.pipeline.report import publish_report
from paleoml.pipeline.train import train_into_staging
from paleoml.pipeline.trained_study import load_trained_study
from paleoml.pipeline.validate import raise_on_errors, validate_and_publish
from paleoml.reporting.metrics import check_metrics_file, write_metrics_file
from paleoml.reporting.page import write_page
from paleoml.utils.files import create_staging_directory

log = logging.getLogger(__name__)


def run_reproduce_stage(params: Params, name: str) -> None:
    reproduce_paper(name, params.get_paper(name), params.validation)


def reproduce_paper(
    name: str, settings: PaperSettings, shared_validation: Mapping[str, Any] | None = None
) -> None:
    """`shared_validation` is the top-level `validate` section. A failure keeps earlier results."""
    artifacts_name, paper = get_artifacts_name(name), get_paper_spec(name, settings)
    output_directory = ARTIFACTS_DIRECTORY / artifacts_name
    paths = StudyPaths.for_study(artifacts_name)
    metrics_path = REPORTS_DIRECTORY / f"{artifacts_name}.json"
    check_metrics_file(metrics_path)
    check_directories(output_directory, paths.bundle, paths.report)
    declaration = paper.declare_study(settings)
    study = declaration.build_study(name, settings, shared_validation or {})
    check_validation_settings(study.validate)

    with lock_study(artifacts_name):
        dataset = read_dataset(study.prepare)
        findings = validate_and_publish(study, dataset, paths.data_docs)
        raise_on_errors(study, dataset, findings)
        select_estimator_specs(study.train, dataset)  # rejects bad candidates before any fit
        with create_staging_directory(ARTIFACTS_DIRECTORY) as staging_directory:
            staged_paths = StudyPaths.for_study(study.name, staging_directory)
            staged_directory = staging_directory / "paper"
            staged_directory.mkdir()
            reproduction, sections = paper.load_protocol()(settings, staged_directory)
            card = train_into_staging(study, dataset, findings, staged_paths)
            reproduction = reproduction.model_copy(
                update={"model": TunedModel.from_card(card), "git_commit": get_git_commit()}
            )
            history = load_json(TrainingHistory, staged_paths.history)
            sections[1:1] = [
                build_model_section(reproduction, declaration, card, history),
                build_validation_section(findings),
            ]
            write_page(staged_directory, reproduction.title, sections)
            save_json(reproduction, Reproduction, staged_directory / RESULTS_FILE_NAME, indent=1)
            save_json(dataset, Dataset, staged_paths.dataset)
            save_json(findings, list[Finding], staged_paths.validation, indent=2)
            _publish_paper(staged_paths, paths, staged_directory, output_directory)
        publish_report(load_trained_study(artifacts_name))
        write_metrics_file(reproduction.get_metrics(), metrics_path)
        register_paper(name)
    log.info("Report: %s", output_directory / "index.html")


def _publish_paper(
    staged_paths: StudyPaths, paths: StudyPaths, staged_directory: Path, output_directory: Path
) -> None:
    """The paper's own files are removed first and added last, so results.json implies a bundle."""
    publish_outputs(
        {
            paths.report: None,
            paths.registration: None,
            paths.bundle: staged_paths.bundle,
            paths.dataset: staged_paths.dataset,
            paths.validation: staged_paths.validation,
            paths.history: staged_paths.history,
            output_directory: staged_directory,
        }
    )
