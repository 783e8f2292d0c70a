"""The files of a finished training, as the stages after `train` read them."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from paleoml.exceptions import InputError
from paleoml.inference.card import CARD_FILENAME, ModelCard
from paleoml.inference.history import TrainingHistory
from paleoml.pipeline.outputs import StudyPaths, load_json
from paleoml.pipeline.ownership import check_study_files, copy_owned_files
from paleoml.reporting.recognition import PAGE_FILENAME, is_report_of
from paleoml.tracking.registry import ModelVersion, Registry
from paleoml.utils.files import hash_file

if TYPE_CHECKING:
    from paleoml.inference.bundle import Bundle

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedStudy:
    """Valid while the study's lock is held."""

    name: str
    """The directory's name. Where file names ignore case, it can differ from `card.name`."""
    paths: StudyPaths
    history: TrainingHistory
    card: ModelCard
    card_sha256: str

    @cached_property
    def bundle(self) -> Bundle:
        from paleoml.inference.bundle import Bundle  # slow, and `register` may not need it

        return Bundle(self.paths.bundle)

    def find_version(self, registry: Registry) -> ModelVersion | None:
        """Return the newest registered version of this bundle."""
        versions = reversed(registry.list_versions(self.card.name))
        return next((v for v in versions if v.tags.get("card_sha256") == self.card_sha256), None)

    def attach_report(self, registry: Registry, version: ModelVersion) -> None:
        """Log the report to the run of `version`, if it describes this bundle."""
        with copy_owned_files(self.paths.report) as report_copy:
            if not registry.restore_run(version):
                log.warning("The run of %s no longer exists. `paleoml register` logs it.", version)
            elif is_report_of(report_copy / PAGE_FILENAME, self.card, self.card_sha256):
                registry.attach_report(version, report_copy)
            else:
                message = "%s holds no report of %s. `paleoml report %s` writes and attaches it."
                log.warning(message, self.paths.report, version, self.name)

    def check_history(self) -> None:
        if self.history.card_sha256 not in (None, self.card_sha256):
            raise self.build_mismatch_error(self.paths.history)

    def build_mismatch_error(self, path: Path) -> InputError:
        return InputError(
            f"{self.paths.bundle} and {path} are from different runs, one of which was "
            "interrupted. Train again, or restore both with `dvc checkout`."
        )


def load_trained_study(name: str) -> TrainedStudy:
    paths = StudyPaths.for_study(name)
    check_study_files(paths)
    history = load_json(TrainingHistory, paths.history)
    card = ModelCard.load(paths.bundle)
    return TrainedStudy(name, paths, history, card, hash_file(paths.bundle / CARD_FILENAME))
