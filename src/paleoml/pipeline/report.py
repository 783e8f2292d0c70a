"""Stage `report`: a study's page and figures, and the tables and metrics that git tracks."""

import logging
from pathlib import Path

from paleoml.config.settings import Params
from paleoml.pipeline.locks import lock_artifacts
from paleoml.pipeline.publishing import stage_directory
from paleoml.pipeline.study_tables import write_study_tables
from paleoml.pipeline.trained_study import TrainedStudy, load_trained_study
from paleoml.reporting.methods import write_methods
from paleoml.reporting.metrics import write_metrics
from paleoml.reporting.recognition import PAGE_FILENAME
from paleoml.reporting.study import write_report
from paleoml.tracking import store
from paleoml.tracking.registry import Registry

log = logging.getLogger(__name__)


def run_report_stage(_params: Params, name: str) -> None:
    with lock_artifacts(name):
        study = load_trained_study(name)
        study.check_history()
        write_metrics(study.card, study.history, study.paths.metrics)
        write_study_tables(study)
        publish_report(study)
        with store.connect() as backend:
            if version := study.find_version(Registry(backend)):
                study.attach_report(Registry(backend), version)
                # `dvc repro` can reproduce an experiment's bundle, and restore `register` from the
                # run cache. This stage has a persistent output, so it is never restored.
                Registry(backend).apply_version(version)
            else:
                message = (
                    "%s is not in the MLflow store. `paleoml register` logs it and its report."
                )
                log.warning(message, study.paths.bundle)


def publish_report(study: TrainedStudy) -> Path:
    """Write the report without MLflow, and return the path of its page."""
    with stage_directory(study.paths.report) as staged_directory:
        write_report(study.bundle, study.history, staged_directory, link_data_docs=True)
        write_methods(study.card, study.history, staged_directory)
    return study.paths.report / PAGE_FILENAME
