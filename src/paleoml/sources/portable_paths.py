"""Relative paths that are valid and distinct on Linux, macOS and Windows."""

import logging
import ntpath
import re
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

from paleoml.utils.formatting import format_count, format_list

log = logging.getLogger(__name__)

_INVALID_CHARACTERS = re.compile(r'[\x00-\x1f<>:"\\|?*]|[. ]\Z')


class PathAllocator:
    """Assigns each file of one directory tree its own POSIX path, the same on every system.

    A name that equals an earlier one, ignoring case and Unicode normalization, gets `~2`, `~3`...
    Directories are kept apart too, since `M1/` and `m1/` may be different classes.
    """

    def __init__(self) -> None:
        self.renamed_paths: list[tuple[str, str]] = []
        self._directories: dict[tuple[str, str], str] = {}
        self._used_keys: set[str] = set()

    def allocate_file(self, parts: Sequence[str]) -> str:
        path = self._allocate_name(self.allocate_directory(parts[:-1]), parts[-1])
        if path != (original_path := "/".join(parts)):
            self.renamed_paths.append((original_path, path))
        return path

    def allocate_directory(self, parts: Sequence[str]) -> str:
        path = ""
        for name in parts:
            key = (path, normalize("NFC", name))
            if key not in self._directories:
                self._directories[key] = self._allocate_name(path, name)
            path = self._directories[key]
        return path

    def _allocate_name(self, parent: str, name: str) -> str:
        name = _INVALID_CHARACTERS.sub("_", name)
        if ntpath.isreserved(name):
            name = f"_{name}"
        prefix = f"{parent}/" if parent else ""
        stem, suffix = re.split(r"(?i)(?<=.)(?=(?:\.tar)?\.[^.]+\Z|\Z)", name, maxsplit=1)
        path, number = prefix + name, 1
        while (key := normalize("NFD", path).casefold()) in self._used_keys:
            number += 1
            path = f"{prefix}{stem}~{number}{suffix}"
        self._used_keys.add(key)
        return path


def log_renamed_paths(renamed_paths: Sequence[tuple[str, str]], directory: Path) -> None:
    if renamed_paths:
        log.warning(
            "Renamed %s in %s whose paths collide or are invalid on Windows or macOS: %s.",
            format_count(len(renamed_paths), "file"),
            directory,
            format_list(f"{original!r} to {renamed!r}" for original, renamed in renamed_paths),
        )
