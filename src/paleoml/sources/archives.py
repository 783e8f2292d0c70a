"""Unpack a ZIP or TAR archive into a new directory."""

import logging
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePosixPath

from paleoml.exceptions import InputError, LimitError
from paleoml.sources.dataverse_manifest import MANIFEST_NAME, inspect_manifest
from paleoml.sources.portable_paths import PathAllocator, log_renamed_paths
from paleoml.utils.files import write_directory_atomically

log = logging.getLogger(__name__)

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
MAX_BYTES = 50_000_000_000
MAX_FILES = 500_000
_UNSUPPORTED_SUFFIXES = (".rar", ".7z")


def get_archive_stem(archive: Path) -> str | None:
    """Return the name without its archive suffix, or None if it has none."""
    suffixes = (suffix for suffix in SUFFIXES if archive.name.lower().endswith(suffix))
    return next((archive.name[: -len(suffix)] for suffix in suffixes), None)


def unpack_archive(archive: Path, target: Path) -> None:
    """Nothing is written outside `target`, which is created atomically."""
    if target.exists():
        raise InputError(f"{target} exists. Move it aside to unpack {archive} again.")
    allocator = PathAllocator()
    try:
        with write_directory_atomically(target) as temporary_directory:
            extract = _extract_zip if archive.suffix.lower() == ".zip" else _extract_tar
            extract(archive, temporary_directory, allocator)
    except NotImplementedError as error:
        raise InputError(f"{archive} cannot be read here ({error}). Unpack it yourself.") from None
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{archive} cannot be unpacked ({error}). Download it again.") from None
    log_renamed_paths(allocator.renamed_paths, target)
    log.info("Unpacked %s into %s.", archive, target)


def _extract_zip(archive: Path, output_directory: Path, allocator: PathAllocator) -> None:
    with zipfile.ZipFile(archive) as zip_file:
        # macOS adds this directory of metadata, under the files' own names.
        entries = [e for e in zip_file.infolist() if not e.filename.startswith("__MACOSX")]
        _check_archive_size(archive, len(entries), sum(entry.file_size for entry in entries))
        for entry in entries:
            # Some Windows programs write backslashes as separators.
            name = entry.filename.replace("\\", "/")
            parts = [part for part in name.split("/") if part not in ("", ".", "..")]
            if not parts:
                continue
            if name.endswith("/"):
                entry.filename = allocator.allocate_directory(parts) + "/"
            elif name == MANIFEST_NAME and inspect_manifest(zip_file, entry):
                entry.filename = allocator.allocate_file([f".{name}"])  # hidden: never a sample
            else:
                entry.filename = allocator.allocate_file(parts)
            zip_file.extract(entry, output_directory)


def _extract_tar(archive: Path, output_directory: Path, allocator: PathAllocator) -> None:
    # In a TAR archive, a later member replaces an earlier one of the same name.
    allocate_file = cache(allocator.allocate_file)
    with tarfile.open(archive) as tar:
        total_size = 0
        for count, member in enumerate(tar, 1):
            _check_archive_size(archive, count, total_size := total_size + member.size)
            parts = PurePosixPath(member.name.lstrip("/")).parts
            if ".." in parts:
                raise tarfile.FilterError(f"member {member.name!r} contains '..'")
            if not parts:
                continue
            member.name = (
                allocator.allocate_directory(parts) if member.isdir() else allocate_file(parts)
            )
            if member.islnk():
                member.linkname = allocate_file(PurePosixPath(member.linkname).parts)
            tar.extract(member, output_directory, filter="data")


def unpack_archives(files: Iterable[Path]) -> None:
    """Unpack each archive among `files` into a sibling directory, unless that exists."""
    for path in sorted(filter(Path.is_file, files), key=lambda path: path.parts):
        if (name := get_archive_stem(path)) and not path.with_name(name).exists():
            unpack_archive(path, path.with_name(name))
        elif path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
            log.warning("%s is not a ZIP or TAR archive. Unpack it in its directory.", path)


def _check_archive_size(archive: Path, file_count: int, byte_count: int) -> None:
    if file_count > MAX_FILES or byte_count > MAX_BYTES:
        raise LimitError(
            f"{archive} holds over {MAX_FILES:,} files or {MAX_BYTES // 10**9} GB, the limit. "
            "Unpack the part that you need yourself."
        )
