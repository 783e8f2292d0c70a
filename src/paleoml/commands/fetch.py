"""The `fetch` command: put public data sets, Dataverse deposits and archives into `data/`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from paleoml.exceptions import InputError
from paleoml.sources import archives, dataverse
from paleoml.sources import fetch as public
from paleoml.sources.doi import DOI_LABEL, parse_dataset_reference
from paleoml.sources.staging import lock_staging_directory

DATA_DIRECTORY = Path("data")


def fetch_sources(
    sources: Sequence[str], server: str | None = None, version: str | None = None
) -> None:
    """Fetch `sources`, by default every public data set. One failure does not stop the rest."""
    tasks = _plan_tasks(sources, server, version)
    errors = []
    with lock_staging_directory():
        for task in tasks:
            try:
                task()
            except InputError as error:
                errors.append(error)
    if errors:
        raise errors[0] if len(errors) == 1 else InputError("\n".join(map(str, errors)))


def _plan_tasks(
    sources: Sequence[str], server: str | None, version: str | None
) -> list[Callable[[], object]]:
    """Validate the arguments before anything is downloaded."""
    tasks: list[Callable[[], object]] = []
    public_names, has_doi = [], False
    for index, source in enumerate(sources):
        if DOI_LABEL.fullmatch(source) and index + 1 < len(sources):
            continue
        if not Path(source).is_file() and (reference := parse_dataset_reference(source)):
            tasks.append(
                partial(dataverse.fetch_dataset, reference, DATA_DIRECTORY, server, version)
            )
            has_doi = True
        elif name := archives.get_archive_stem(Path(source)):
            tasks.append(partial(_unpack_archive, Path(source), DATA_DIRECTORY / name))
        else:
            public_names.append(source)
    if public_names or not sources:
        tasks.append(
            partial(public.fetch_files, public.read_manifest(public_names), DATA_DIRECTORY)
        )
    if (server or version) and not has_doi:
        raise InputError("--server and --version apply only to a DOI, and no source is one.")
    return tasks


def _unpack_archive(archive: Path, output_directory: Path) -> None:
    archives.unpack_archive(archive, output_directory)
    archives.unpack_archives(output_directory.rglob("*"))
