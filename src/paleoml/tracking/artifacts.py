"""Read and write a store's artifacts. MLflow is imported only for those that are not local."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from paleoml.tracking.location import get_tracking_uri
from paleoml.utils.files import create_staging_directory, move_path, write_atomically


def get_local_path(uri: str) -> Path | None:
    with suppress(ValueError):
        return Path.from_uri(uri)
    return Path(uri) if Path(uri).is_absolute() else None


def fetch_artifact(root_uri: str, relative_path: str, run_id: str) -> Path:
    """Return a local artifact's path. A remote one is immutable, so its download is cached."""
    if directory := get_local_path(root_uri):
        (directory / relative_path).stat()
        return directory / relative_path

    from paleoml.execution.cache import get_cache_directory, hash_parts

    key = hash_parts(run_id, f"{root_uri}/{relative_path}")
    if not (cache_path := get_cache_directory() / "models" / key).exists():
        with write_atomically(cache_path) as temporary_path:
            repository = open_repository(root_uri)
            download = repository.download_artifacts(relative_path, str(temporary_path.parent))
            Path(download).rename(temporary_path)
    return cache_path


@contextmanager
def stage_artifacts(root_uri: str) -> Iterator[Path]:
    """Yield an empty directory, whose files are added to `root_uri` if the block succeeds."""
    if directory := get_local_path(root_uri):
        with create_staging_directory(directory.parent) as staging_directory:
            yield staging_directory
            _merge_directory(staging_directory, directory)
    else:
        with TemporaryDirectory() as temporary_directory:
            yield Path(temporary_directory)
            open_repository(root_uri).log_artifacts(temporary_directory)


def open_repository(root_uri: str) -> Any:
    """Return MLflow's `ArtifactRepository`."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(root_uri, get_tracking_uri(), get_tracking_uri())


def _merge_directory(source: Path, target: Path) -> None:
    for path in list(source.iterdir()):
        if path.is_dir() and (target / path.name).is_dir():
            _merge_directory(path, target / path.name)
        else:
            move_path(path, target / path.name)
