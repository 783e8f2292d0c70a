"""Mutual exclusion for updates of a registered model, since MLflow has no transactions.

A SQLite store uses an operating system file lock, which lasts exactly as long as its owner.
Any other store uses a lease.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from paleoml.exceptions import RegistryError
from paleoml.tracking.backend import Backend, Setter
from paleoml.tracking.location import get_sqlite_path
from paleoml.tracking.references import LOCK_PREFIX

_ACQUIRE_TIMEOUT_SECONDS = 120

Writer = Callable[[Setter, str, str], None]
"""`write(setter, key, value)` calls `setter(model_name, key, value)` under the lock."""


@contextmanager
def lock_model(backend: Backend, model_name: str) -> Iterator[Writer]:
    """Hold the lock of `model_name`. Write its aliases and tags with the yielded function."""
    from filelock import FileLock, Timeout

    delete_ownerless_locks(backend, [model_name])
    if not backend.tracking_uri.startswith("sqlite"):
        from paleoml.tracking.leases import Lease

        with Lease(backend.client, model_name, _ACQUIRE_TIMEOUT_SECONDS) as lease:
            yield lease.write_value
        return
    lock_path = f"{get_sqlite_path(backend.tracking_uri)}.lock"
    try:
        with FileLock(lock_path, timeout=_ACQUIRE_TIMEOUT_SECONDS):
            yield lambda setter, key, value: setter(model_name, key, value)
    except Timeout:
        raise RegistryError(
            f"Timed out after {_ACQUIRE_TIMEOUT_SECONDS} s waiting for {lock_path}. Another "
            "paleoml process holds it: resume or stop that process, and run the command again."
        ) from None


def delete_ownerless_locks(backend: Backend, model_names: Iterable[str]) -> None:
    """Delete each model `_locked NAME`, which a killed process could leave in a format-1 store."""
    for record_name in backend.list_aliases().keys() & {LOCK_PREFIX + name for name in model_names}:
        from paleoml.tracking.client_backend import DOES_NOT_EXIST, ignore_error

        with ignore_error(DOES_NOT_EXIST):
            backend.client.delete_registered_model(record_name)
