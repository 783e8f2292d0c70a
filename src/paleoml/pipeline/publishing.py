"""Replace paleoml's files in `artifacts/` with staged ones, and keep a user's files."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from paleoml.exceptions import InputError
from paleoml.inference.card import CARD_FILENAME
from paleoml.pipeline.outputs import ARTIFACTS_DIRECTORY
from paleoml.pipeline.ownership import (
    MANIFEST_FILE_NAME,
    list_files,
    list_owned_files,
    write_manifest,
)
from paleoml.reporting.recognition import PAGE_FILENAME
from paleoml.utils.files import create_staging_directory, move_paths

log = logging.getLogger(__name__)


def publish_outputs(replacements: Mapping[Path, Path | None]) -> None:
    """Replace each target file or directory with its staged one; None only removes the target.

    All old files are removed, in reverse order, before the first new one is added, so a killed
    process never leaves old and new files together. An exception restores the old files.
    The caller holds the lock, and has checked that each target that is a file is paleoml's.
    """
    old_files: list[Path] = []
    additions: list[tuple[Path, Path]] = []
    for target, staged_path in replacements.items():
        if target.is_dir():
            old_files += [target / name for name in _sort_for_publishing(list_owned_files(target))]
        elif target.exists():
            old_files.append(target)
        if staged_path and staged_path.is_dir():
            if not (staged_path / CARD_FILENAME).exists():
                write_manifest(staged_path)
            names = _sort_for_publishing(list_files(staged_path))
            additions += [(staged_path / name, target / name) for name in names]
        elif staged_path:
            additions.append((staged_path, target))
    # On Windows and macOS, an old file may differ from a new one only in letter case.
    removed_paths = {str(path).casefold() for path in old_files}
    conflicts = [
        (path, _find_backup_path(path))
        for _, path in additions
        if path.exists(follow_symlinks=False) and str(path).casefold() not in removed_paths
    ]
    with create_staging_directory(ARTIFACTS_DIRECTORY) as trash_directory:
        removals = [
            (path, trash_directory / str(index)) for index, path in enumerate(reversed(old_files))
        ]
        move_paths([*removals, *conflicts, *additions])
    for path, backup_path in conflicts:
        log.warning("%s was edited or is not paleoml's, and is kept as %s.", path, backup_path)
    for directory in {parent for path in old_files for parent in path.parents}:
        _remove_empty_directories(directory, replacements)


def check_directories(*directories: Path) -> None:
    """Raise InputError if a file has the path of one of these output directories."""
    for path in directories:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} must be a directory, but is a file. Move it elsewhere.")


@contextmanager
def stage_directory(target: Path) -> Iterator[Path]:
    """Yield an empty directory that is published as `target` if the block succeeds."""
    check_directories(target)
    with create_staging_directory(ARTIFACTS_DIRECTORY) as staging_root:
        staged_directory = staging_root / target.name
        staged_directory.mkdir()
        yield staged_directory
        publish_outputs({target: staged_directory})


def _sort_for_publishing(names: list[str]) -> list[str]:
    """Put first the files that identify the others, so that they are added first, removed last."""
    return sorted(
        names,
        key=lambda name: (name != MANIFEST_FILE_NAME, name not in (CARD_FILENAME, PAGE_FILENAME)),
    )


def _find_backup_path(path: Path) -> Path:
    backup_paths = (path.with_stem(f"{path.stem}.user-{number}") for number in count(1))
    return next(path for path in backup_paths if not path.exists(follow_symlinks=False))


def _remove_empty_directories(directory: Path, targets: Mapping[Path, object]) -> None:
    """Remove `directory` and its parents while they are empty and within one of `targets`."""
    with suppress(OSError):
        while any(map(directory.is_relative_to, targets)):
            directory.rmdir()
            directory = directory.parent
