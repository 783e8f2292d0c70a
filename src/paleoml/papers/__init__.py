"""Reproductions of papers: each one's protocol, published figures and study."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from paleoml.config.settings import PaperSettings
from paleoml.exceptions import SettingsError
from paleoml.papers.declaration import StudyDeclaration
from paleoml.papers.reproduction import Reproduction
from paleoml.utils.formatting import format_list

if TYPE_CHECKING:
    from paleoml.reporting.page import Section


class PaperSpec(NamedTuple):
    """Names of code that is imported on first use, so that no paper depends on another."""

    protocol_module: str
    """The module that defines `run_protocol`."""
    study_function: str
    """`module:name` of a function from `PaperSettings` to `StudyDeclaration`."""
    has_options: bool = False

    def load_protocol(self) -> Callable[[PaperSettings, Path], tuple[Reproduction, list[Section]]]:
        """Return `run_protocol`, which may write tables to its output directory."""
        return import_module(self.protocol_module).run_protocol

    def declare_study(self, settings: PaperSettings) -> StudyDeclaration:
        return resolve_name(self.study_function)(settings)


PAPERS = {
    "carnivore-marks": PaperSpec(
        "paleoml.papers.bone_marks.carnivores",
        "paleoml.papers.bone_marks.study:declare_carnivore_study",
        has_options=True,
    ),
    "dinosaur-tracks": PaperSpec(
        "paleoml.papers.dinosaur_tracks.protocol",
        "paleoml.papers.dinosaur_tracks.study:declare_study",
    ),
    "mark-reassessment": PaperSpec(
        "paleoml.papers.bone_marks.reassessment",
        "paleoml.papers.bone_marks.study:declare_reassessment_study",
        has_options=True,
    ),
    "theropod-teeth": PaperSpec(
        "paleoml.papers.theropod_teeth.protocol",
        "paleoml.papers.theropod_teeth.study:declare_study",
    ),
    "tooth-topography": PaperSpec(
        "paleoml.papers.tooth_topography.protocol",
        "paleoml.papers.tooth_topography.study:declare_study",
    ),
}


def get_paper_spec(name: str, settings: PaperSettings) -> PaperSpec:
    """Return the paper that the entry `name` runs. Raise SettingsError if the entry is invalid."""
    method = settings.method or name
    if method not in PAPERS:
        raise SettingsError(f"papers: method must be one of {format_list(PAPERS)}, got {method!r}.")
    if settings.options and not PAPERS[method].has_options:
        raise SettingsError(
            f"papers: {method} takes no options, got {format_list(settings.options)}."
        )
    return PAPERS[method]
