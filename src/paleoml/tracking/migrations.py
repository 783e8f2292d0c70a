"""Upgrade the logged models of a format-1 store in place.

A format-1 wrapper imports internal modules, so it fails in a process that has imported a later
release. Only the wrapper is replaced: the model keeps its copy of paleoml and its requirements.
"""

import hashlib
import logging
import sqlite3
from pathlib import Path
from tempfile import TemporaryDirectory

from paleoml.tracking.artifacts import open_repository
from paleoml.tracking.backend import Backend, add_mlflow_error

log = logging.getLogger(__name__)

WRAPPER_PATH = Path(__file__).with_name("pyfunc_model.py")
WRAPPER_TAG, WRAPPER_FORMAT = "paleoml.wrapper_format", "2"
"""The tag of a model version whose wrapper needs no migration, and its value."""

_FORMAT_1_WRAPPER_SHA256 = "0ca6eb978cf4f47125e837f242268f3574148306bdc5848f540b35874dc51e5b"
_FORMAT_1_PREAMBLE = """\
# A format-1 release, such as this model's copy of paleoml, lacks `load_predictor`. It is added to
# the package, since newer models that the process loads later run against the same copy.
import paleoml.tracking


def load_format_1_predictor(bundle_directory):
    from paleoml.inference.bundle import Bundle
    from paleoml.kinds.sheet import Sheet

    bundle = Bundle(Path(bundle_directory))

    def predict_frame(frame):
        samples = bundle.kind.read(bundle.kind.catalogue(Sheet.from_frame(frame)))
        return pd.DataFrame(bundle.identify(samples).columns())

    return predict_frame


if not hasattr(paleoml.tracking, "load_predictor"):
    paleoml.tracking.load_predictor = load_format_1_predictor

"""


_migrated_uris: set[str] = set()


def migrate_wrappers(backend: Backend) -> None:
    """Migrate every version in the store, once per process.

    A version is tagged last, so the next process resumes an interrupted migration. Concurrent
    processes write the same bytes, and need no lock.
    """
    if backend.tracking_uri in _migrated_uris:
        return
    for name, number, _, _, tags in backend.list_versions():
        if WRAPPER_TAG in tags or "card_sha256" not in tags:
            continue
        try:
            if _replace_wrapper(backend.get_version_uri(name, number)):
                backend.set_version_tag(name, number, WRAPPER_TAG, WRAPPER_FORMAT)
        # A read-only store must remain usable.
        except add_mlflow_error(OSError, sqlite3.OperationalError) as error:
            log.warning(
                "Failed to migrate %s/%s, so MLflow cannot load it after `import paleoml`: %s",
                name,
                number,
                error,
            )
    _migrated_uris.add(backend.tracking_uri)


def _replace_wrapper(model_uri: str) -> bool:
    """Replace an unedited format-1 wrapper. Return False if `model_uri` holds no wrapper."""
    repository = open_repository(model_uri)
    if WRAPPER_PATH.name not in (file.path for file in repository.list_artifacts("")):
        return False
    with TemporaryDirectory() as directory:
        path = Path(repository.download_artifacts(WRAPPER_PATH.name, directory))
        stored_source = path.read_bytes().replace(b"\r\n", b"\n")
        if hashlib.sha256(stored_source).hexdigest() == _FORMAT_1_WRAPPER_SHA256:
            path.write_bytes(_FORMAT_1_PREAMBLE.encode() + WRAPPER_PATH.read_bytes())
            repository.log_artifact(str(path))  # MLflow writes a temporary file and renames it
    return True
