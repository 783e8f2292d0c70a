"""The location of the MLflow store: `MLFLOW_TRACKING_URI`, by default the workspace's `mlruns/`."""

import os
from pathlib import Path
from urllib.parse import quote, unquote

EXPERIMENT_TAG = "dvc.experiment"


def get_experiment_tags() -> dict[str, str]:
    """Return the tag that names the running DVC experiment, or `{}` outside one."""
    name = os.environ.get("DVC_EXP_NAME")
    return {EXPERIMENT_TAG: name} if name else {}


def _find_workspace() -> Path:
    """Return `.`, or in a DVC experiment's temporary copy, the directory of which it is a copy.

    DVC makes the copy below `.dvc/` of the original repository, whose root is `DVC_ROOT`.
    """
    if get_experiment_tags() and "DVC_ROOT" in os.environ:
        root, directory = Path(os.environ["DVC_ROOT"]).resolve(), Path.cwd().resolve()
        if directory.is_relative_to((root / ".dvc" / "tmp").resolve()):
            copy_root = next(p for p in (directory, *directory.parents) if (p / ".dvc").is_dir())
            return root / directory.relative_to(copy_root)
    return Path()


STORE_DIRECTORY = _find_workspace() / "mlruns"
DATABASE_PATH = STORE_DIRECTORY / "mlflow.db"
ARTIFACT_DIRECTORY = STORE_DIRECTORY / "artifacts"


def build_sqlite_uri(database_path: Path) -> str:
    """SQLAlchemy percent-decodes the path of a URI, and ends it at `?`."""
    return f"sqlite:///{quote(database_path.resolve().as_posix(), safe='/:')}"


def get_sqlite_path(uri: str) -> str:
    return unquote(uri.partition(":///")[2].partition("?")[0])


def get_tracking_uri() -> str:
    return build_sqlite_uri(DATABASE_PATH) if is_local() else os.environ["MLFLOW_TRACKING_URI"]


def is_local() -> bool:
    """Whether MLFLOW_TRACKING_URI is unset or names the workspace's store, escaped or not."""
    paths = (Path(*DATABASE_PATH.parts[-2:]), DATABASE_PATH.resolve())
    unescaped_uris = (f"sqlite:///{path.as_posix()}" for path in paths)
    configured_uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    return configured_uri in ("", build_sqlite_uri(DATABASE_PATH), *unescaped_uris)


def is_served() -> bool:
    return get_tracking_uri().startswith(("http://", "https://"))


def store_exists() -> bool:
    """False if connecting would create the store, which a read-only command must not do."""
    return not is_local() or DATABASE_PATH.exists()
