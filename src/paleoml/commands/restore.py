"""Fill an MLflow store from the stages' outputs in `artifacts/`."""

from paleoml.pipeline.locks import lock_artifacts
from paleoml.pipeline.outputs import (
    list_paper_result_paths,
    list_study_names,
    select_trained_studies,
)
from paleoml.pipeline.paper_registration import get_artifacts_name, register_paper
from paleoml.pipeline.register import register_with_report
from paleoml.pipeline.trained_study import load_trained_study
from paleoml.tracking.registry import ModelVersion


def restore_store() -> list[ModelVersion]:
    """Register every paper and study, and return their versions. It is idempotent."""
    paper_names = [path.parent.name for path in list_paper_result_paths()]
    versions = []
    for name in paper_names:
        with lock_artifacts(get_artifacts_name(name)):
            if version := register_paper(name):
                versions.append(version)
    # With neither papers nor studies, `select_trained_studies` raises.
    for name in list_study_names() if paper_names else select_trained_studies():
        with lock_artifacts(name):
            versions.append(register_with_report(load_trained_study(name)))
    return versions
