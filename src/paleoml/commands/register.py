"""Register what `artifacts/` holds, and apply the DVC experiments that produced it."""

from paleoml.commands.restore import restore_store
from paleoml.tracking import store
from paleoml.tracking.registry import ModelVersion, Registry


def register_workspace() -> list[ModelVersion]:
    versions = restore_store()
    with store.connect() as backend:
        for version in versions:
            Registry(backend).apply_version(version)
    return versions
