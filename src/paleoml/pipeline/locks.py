"""Serialize the processes that read or write one directory of `artifacts/`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from paleoml.pipeline.outputs import ARTIFACTS_DIRECTORY, StudyPaths
from paleoml.pipeline.ownership import check_study_files

log = logging.getLogger(__name__)


@contextmanager
def lock_artifacts(name: str) -> Iterator[None]:
    """Hold the lock of `artifacts/NAME`. It is not reentrant, and ends with its process."""
    # Windows and macOS ignore case in file names, and Windows also ignores trailing dots.
    lock = FileLock(ARTIFACTS_DIRECTORY / ".locks" / f"{name.casefold().rstrip('.')}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.warning(
            "Waiting for another paleoml process that is using %s.", ARTIFACTS_DIRECTORY / name
        )
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def lock_study(name: str) -> Iterator[None]:
    """Hold the study's lock, after checking that its JSON files are paleoml's to replace."""
    with lock_artifacts(name):
        check_study_files(StudyPaths.for_study(name))
        yield
