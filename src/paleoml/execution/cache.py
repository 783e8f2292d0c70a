"""A content-addressed cache of computed results, in the user's cache directory."""

import hashlib
import os
import sqlite3
from collections.abc import Buffer, Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from paleoml.exceptions import InputError, SettingsError
from paleoml.execution.fingerprints import compute_fingerprint
from paleoml.execution.parallel import map_parallel
from paleoml.utils.progress import create_progress_bar

_MAX_CACHE_BYTES = 4 * 2**30

Job = Callable[..., bytes | InputError]


def hash_parts(*parts: Buffer | str) -> str:
    hashes = (hashlib.sha256(p.encode() if isinstance(p, str) else p).digest() for p in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()


def get_cache_directory() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("PALEOML_CACHE") or user_cache_dir("paleoml")).absolute()


def map_cached(
    progress_label: str,
    keys: Sequence[str],
    function: Job,
    get_arguments: Callable[[int], tuple[Any, ...]],
    min_parallel_count: int = 8,
    unit: str = "file",
    batch_size: int | None = None,
) -> Iterator[bytes | InputError]:
    """Yield the cached result for each key, or else `function(*get_arguments(index))`.

    Workers compute the missing results if there are at least `min_parallel_count`, and only this
    process stores them. Errors are not cached. An empty `progress_label` hides the progress bar.

    `keys` identify the arguments. The fingerprint of `function`'s module is added here; a caller
    that passes code among the arguments includes that code's fingerprint in `keys`.
    """
    fingerprint = compute_fingerprint(function.__module__)
    keys = [hash_parts(fingerprint, key) for key in keys]
    cache = _open_cache(get_cache_directory())
    missing = {index: key for index, key in enumerate(keys) if key not in cache}
    run_serially = len(missing) < min_parallel_count
    batch_size = batch_size or min(1 + len(missing) // 64, 32)
    computed_results = (
        map_parallel(function, map(get_arguments, missing), run_serially, batch_size)
        if missing
        else iter(())
    )
    with create_progress_bar(
        progress_label, len(missing), unit=unit, disable=run_serially or not progress_label
    ) as bar:
        for index, key in enumerate(keys):
            if index not in missing:
                yield cache.get(key) or function(*get_arguments(index))  # it may have been evicted
                continue
            result = next(computed_results)
            if isinstance(result, bytes):
                _store_result(cache, key, result)
            bar.update()
            yield result
    next(computed_results, None)  # exhaust the generator, so that joblib releases its workers


def unwrap_result(result: bytes | InputError) -> bytes:
    if isinstance(result, InputError):
        raise InputError(f"A file changed while it was in use: {result}. Run the command again.")
    return result


def _store_result(cache: Any, key: str, result: bytes) -> None:
    """Store `result` under `key`; ignore write errors, such as a full disk."""
    with suppress(OSError, sqlite3.OperationalError):
        cache[key] = result


@lru_cache(maxsize=1)
def _open_cache(directory: Path) -> Any:
    from diskcache import Cache

    try:
        return Cache(directory, size_limit=_MAX_CACHE_BYTES, disk_min_file_size=2**17)
    except sqlite3.DatabaseError as error:
        raise SettingsError(
            f"The cache in {directory} cannot be used ({error}). Delete that directory, or name "
            "another with PALEOML_CACHE."
        ) from None
