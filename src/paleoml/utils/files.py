"""Atomic writes and content hashes."""

import hashlib
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

_RETRY_DELAYS_SECONDS = (0.02, 0.1, 0.3, 1)


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty hidden directory in `parent`, and delete it afterwards."""
    # On Windows, `tempfile` sets an owner-only ACL, which files keep when they are moved out.
    directory = parent / f".partial-{secrets.token_hex(4)}"
    directory.mkdir(parents=True)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def move_path(source: Path, target: Path) -> None:
    """Rename `source` to `target`, replacing an existing file.

    Windows raises PermissionError while another process, such as a virus scanner, has either
    path open, so that error is retried.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    for delay in _RETRY_DELAYS_SECONDS:
        try:
            source.move(target)
            return
        except PermissionError:
            time.sleep(delay)
    try:
        source.move(target)
    except PermissionError as error:
        path = target if target.exists() else source
        message = f"{error.strerror}. If another program has it open, close it"
        raise PermissionError(error.errno, message, str(path)) from error


def move_paths(moves: Iterable[tuple[Path, Path]]) -> None:
    """Apply each (source, vacant target) move in order; on any exception, revert them all."""

    def revert_move(source: Path, target: Path) -> None:
        if not source.exists(follow_symlinks=False):
            move_path(target, source)

    with ExitStack() as rollback:
        for source, target in moves:
            # Registered first, since KeyboardInterrupt may be raised right after the rename.
            rollback.callback(revert_move, source, target)
            move_path(source, target)
        rollback.pop_all()


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a path for a file or directory, which replaces `target` if the block succeeds.

    All of an existing `target` is lost, so the caller must have checked that paleoml wrote it.
    """
    with create_staging_directory(target.parent) as staging_directory:
        temporary_path = staging_directory / f"new{target.suffix}"
        yield temporary_path
        if temporary_path.is_dir() and target.is_dir():
            # Windows cannot replace a directory, even an empty one.
            move_paths([(target, staging_directory / "old"), (temporary_path, target)])
        else:
            move_path(temporary_path, target)


@contextmanager
def write_directory_atomically(target: Path) -> Iterator[Path]:
    """Yield an empty directory that replaces `target` if the block succeeds."""
    with write_atomically(target) as temporary_path:
        temporary_path.mkdir()
        yield temporary_path


def write_text(target: Path, text: str) -> None:
    """Write `text` as UTF-8 without newline translation, so that it is the same on every system."""
    with write_atomically(target) as temporary_path:
        temporary_path.write_bytes(text.encode())


def hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@cache
def hash_source_code(*relative_paths: str) -> str:
    """A hash of paleoml's own modules and packages, given by their paths within it.

    It is independent of the system's path order and of the checkout's line endings.
    """
    digest = hashlib.sha256()
    for path in (Path(__file__).parents[1] / relative_path for relative_path in relative_paths):
        modules = path.rglob("*.py") if path.is_dir() else [path]
        for module in sorted(modules, key=lambda module: module.parts):
            digest.update(module.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()
