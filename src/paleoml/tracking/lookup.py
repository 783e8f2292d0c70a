"""Resolve a registry reference to a bundle directory.

The workspace's store is only read, whatever its schema revision, so a prediction needs neither
MLflow nor write access. The registry handles other stores, and references that this does not find.
"""

import logging
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from paleoml.exceptions import RegistryError
from paleoml.tracking import location
from paleoml.tracking.artifacts import get_local_path
from paleoml.tracking.references import BUNDLE_ARTIFACT_PATH, PRODUCTION, Reference
from paleoml.tracking.sqlite_backend import SqliteBackend

log = logging.getLogger(__name__)


class RegisteredBundle(NamedTuple):
    directory: Path
    version_number: int
    is_production: bool


def find_registered_bundle(model: str) -> RegisteredBundle:
    reference = Reference.parse(model)
    bundle = find_local_bundle(reference) or _find_in_registry(model)
    if reference.is_bare_name and not bundle.is_production:
        message = "%s was never promoted, so its candidate, %s/%d, is used."
        log.info(message, model, model, bundle.version_number)
    return bundle


def find_local_bundle(reference: Reference) -> RegisteredBundle | None:
    """Return None if only the registry can resolve `reference`."""
    if not (location.is_local() and location.store_exists()):
        return None
    with suppress(sqlite3.Error, RegistryError):
        backend = SqliteBackend()
        aliases = backend.list_aliases().get(reference.name, {})
        number = reference.resolve_version(aliases)
        if number and (root := get_local_path(backend.get_version_uri(reference.name, number))):
            directory = root / BUNDLE_ARTIFACT_PATH
            # In a moved or copied workspace, the URI is stale until `store.connect` rewrites it.
            is_current = directory.is_relative_to(location.ARTIFACT_DIRECTORY.resolve())
            if is_current and directory.is_dir():
                return RegisteredBundle(directory, number, aliases.get(PRODUCTION) == number)
    return None


def _find_in_registry(model: str) -> RegisteredBundle:
    from paleoml.tracking.registry import open_registry

    with open_registry(model) as registry:
        version = registry.find_version(model)
        directory = registry.fetch_bundle(version)
    return RegisteredBundle(directory, version.number, PRODUCTION in version.aliases)
