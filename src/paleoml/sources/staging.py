"""The workspace's directory for partial downloads, and the lock that serializes fetches."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)

STAGING_DIRECTORY = Path(".paleoml-downloads")
"""Outside `data/`, which DVC hashes with its hidden files."""
_LOCK_PATH = STAGING_DIRECTORY / "lock"


@contextmanager
def lock_staging_directory() -> Iterator[None]:
    """Wait for any other fetch in this workspace. The lock ends with the process that holds it."""
    STAGING_DIRECTORY.mkdir(exist_ok=True)
    lock = FileLock(_LOCK_PATH)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another `paleoml fetch` in this workspace to finish.")
        lock.acquire()
    try:
        (STAGING_DIRECTORY / ".gitignore").write_bytes(b"*\n")
        yield
    finally:
        lock.release()


def get_partial_path(target: Path, checksum: str) -> Path:
    """Return a path that is the same in every run, and differs for other expected content."""
    digest = hashlib.sha256(f"{target.as_posix()}\n{checksum}".encode()).hexdigest()
    return STAGING_DIRECTORY / f"{digest[:32]}.part"
