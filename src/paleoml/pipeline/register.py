"""Stage `register`: log a trained study to MLflow from its files alone."""

import logging

from paleoml.config.settings import Params
from paleoml.data.findings import Finding
from paleoml.exceptions import BundleError
from paleoml.pipeline.locks import lock_artifacts
from paleoml.pipeline.outputs import load_json, save_json
from paleoml.pipeline.ownership import copy_owned_files
from paleoml.pipeline.trained_study import TrainedStudy, load_trained_study
from paleoml.tracking import store
from paleoml.tracking.backend import Backend
from paleoml.tracking.registry import ModelVersion, Registry

log = logging.getLogger(__name__)


def run_register_stage(_params: Params, name: str) -> None:
    with lock_artifacts(name):
        _register_bundle(load_trained_study(name), force_new_version=False)


def register_with_report(study: TrainedStudy, *, force_new_version: bool = False) -> ModelVersion:
    """Register the bundle, unless it has a version already, and attach its report."""
    version = _register_bundle(study, force_new_version=force_new_version)
    with store.connect() as backend:
        study.attach_report(Registry(backend), version)
    return version


def _register_bundle(study: TrainedStudy, *, force_new_version: bool) -> ModelVersion:
    paths = study.paths
    with store.connect(f"{paths.bundle} is kept, and `paleoml register` logs it.") as backend:
        registry = Registry(backend)
        version = None if force_new_version else study.find_version(registry)
        if version and registry.restore_run(version):
            registry.repair_candidate_alias(study.card.name)
        else:
            version = _log_new_version(backend, study)
            log.info("Registered %s.", version)
        registry.link_run(version)
    # Version numbers differ between stores, so the DVC output identifies the card instead.
    registration = {"name": study.card.name, "card_sha256": study.card_sha256}
    save_json(registration, dict[str, str], paths.registration, indent=2)
    return version


def _log_new_version(backend: Backend, study: TrainedStudy) -> ModelVersion:
    from paleoml.inference.bundle import Bundle
    from paleoml.tracking.runs import log_study

    _check_same_run(study)
    paths = study.paths
    with copy_owned_files(paths.bundle) as bundle_copy:
        try:
            bundle = Bundle(bundle_copy)
        except BundleError as error:  # name the original, not the temporary copy
            raise BundleError(str(error).replace(str(bundle_copy), str(paths.bundle))) from error
        run_files = [paths.dataset, paths.validation, paths.history]
        return log_study(backend, bundle, study.history, run_files)


def _check_same_run(study: TrainedStudy) -> None:
    from paleoml.datasets.dataset import Dataset

    study.check_history()
    if load_json(Dataset, study.paths.dataset).sha256 != study.card.data.sha256:
        raise study.build_mismatch_error(study.paths.dataset)
    validation_codes = {
        finding.code for finding in load_json(list[Finding], study.paths.validation)
    }
    if not validation_codes <= {finding.code for finding in study.card.findings}:
        raise study.build_mismatch_error(study.paths.validation)
