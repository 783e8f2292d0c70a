"""Run all the stages of one study in order, without DVC."""

from dataclasses import dataclass
from pathlib import Path

from paleoml.config.settings import StudyConfig
from paleoml.data.samples import Source
from paleoml.execution.parallel import preload_workers, use_workers
from paleoml.inference.card import ModelCard
from paleoml.modalities.validation_settings import check_validation_settings
from paleoml.pipeline.prepare import read_dataset
from paleoml.pipeline.stages import STAGES


@dataclass(frozen=True)
class TrainingResult:
    model: str
    """`NAME/version`, as the other commands accept it."""
    card: ModelCard
    report: Path


def run_study(
    study: StudyConfig,
    source: Source | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> TrainingResult:
    check_validation_settings(study.validate)
    with use_workers(workers, scheduler):
        dataset = read_dataset(study.prepare, source)
        with preload_workers(STAGES["train"].worker_module):
            from paleoml.pipeline.all_stages import run_all_stages  # slow, so the workers go first

            version, card, page_path = run_all_stages(study, dataset)
    return TrainingResult(str(version), card, page_path)
