"""Connect to the MLflow store, creating or migrating it first."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from paleoml.exceptions import RegistryError
from paleoml.tracking import location
from paleoml.tracking.backend import Backend, add_imported_error, add_mlflow_error
from paleoml.tracking.database import rewrite_artifact_locations
from paleoml.tracking.location import DATABASE_PATH, STORE_DIRECTORY
from paleoml.tracking.migrations import migrate_wrappers
from paleoml.tracking.run_lifecycle import terminate_orphaned_runs
from paleoml.tracking.sqlite_backend import SqliteBackend
from paleoml.utils.files import write_atomically, write_text

_CONNECT_TIMEOUT_SECONDS = 6


@contextmanager
def connect(error_hint: str = "") -> Iterator[Backend]:
    """Yield the store's backend. MLflow's global settings are not changed.

    `error_hint` is appended to the error message if MLflow or its server fails.
    """
    with translate_errors(error_hint):
        if not location.store_exists():
            _create_store()
        backend = _select_backend(error_hint)
        migrate_wrappers(backend)
        # A read-only store must remain usable.
        with suppress(*add_mlflow_error(sqlite3.OperationalError)):
            terminate_orphaned_runs(backend)
        yield backend


@contextmanager
def translate_errors(error_hint: str = "") -> Iterator[None]:
    """Raise `RegistryError` for a failure of MLflow or its database."""
    try:
        yield
    except sqlite3.OperationalError as error:  # locked, read-only, or on a full disk
        raise RegistryError(
            f"{DATABASE_PATH} cannot be used ({error}). {error_hint}".strip()
        ) from error
    except add_imported_error("sqlalchemy.exc.SQLAlchemyError", sqlite3.DatabaseError) as error:
        raise RegistryError(
            f"The MLflow store cannot be used ({getattr(error, 'orig', error)}). If "
            f"{DATABASE_PATH} is damaged, move {STORE_DIRECTORY}/ aside and run `paleoml register`."
        ) from error
    except add_mlflow_error() as error:
        message = re.sub(r"(?<=://)[^/\s]+@", "", str(error))  # a URL's credentials
        raise RegistryError(f"MLflow refused: {message} {error_hint}".strip()) from error


def get_failure_status(error: BaseException) -> str:
    return "FAILED" if isinstance(error, Exception) else "KILLED"


def create_store_directory() -> None:
    """Create `mlruns/`, whose contents git ignores."""
    STORE_DIRECTORY.mkdir(exist_ok=True)
    if not (STORE_DIRECTORY / ".gitignore").exists():
        write_text(STORE_DIRECTORY / ".gitignore", "*\n")


def _create_store() -> None:
    from filelock import FileLock

    from paleoml.tracking.empty_database import build_empty_database

    create_store_directory()
    with FileLock(STORE_DIRECTORY / ".creating"):
        if not location.store_exists():
            with write_atomically(DATABASE_PATH) as temporary_path:
                temporary_path.write_bytes(build_empty_database())


def _select_backend(error_hint: str) -> Backend:
    if location.is_local():
        backend = SqliteBackend()
        rewrite_artifact_locations(backend.database)
        if backend.supports_schema():
            return backend
    elif location.is_served():
        _check_server_health(location.get_tracking_uri(), error_hint)

    from paleoml.tracking.client_backend import ClientBackend

    return ClientBackend(location.get_tracking_uri())


def _check_server_health(tracking_uri: str, error_hint: str) -> None:
    """Fail fast, since MLflow would retry for minutes. Any HTTP status counts as reachable."""
    import requests

    try:
        with suppress(requests.exceptions.SSLError):  # MLflow has its own TLS settings
            requests.get(f"{tracking_uri.rstrip('/')}/health", timeout=_CONNECT_TIMEOUT_SECONDS)
    except requests.RequestException:
        address = urlsplit(tracking_uri).netloc.rpartition("@")[2]  # without credentials
        raise RegistryError(
            f"The MLflow server at {address} does not answer. Start it, or change "
            f"MLFLOW_TRACKING_URI. {error_hint}".strip()
        ) from None
