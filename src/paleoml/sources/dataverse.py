"""A data set in a Dataverse repository, with its directories, version and checksums."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from http import HTTPStatus
from pathlib import Path, PureWindowsPath
from typing import Literal
from urllib.parse import quote, urlencode

from pydantic import AliasGenerator, BaseModel
from pydantic.alias_generators import to_camel

from paleoml.exceptions import InputError
from paleoml.sources.archives import unpack_archives
from paleoml.sources.doi import DatasetReference
from paleoml.sources.fetch import DownloadEntry, DownloadError, fetch_files
from paleoml.sources.http_client import HttpClient, describe_error, get_status_code
from paleoml.sources.portable_paths import PathAllocator, log_renamed_paths
from paleoml.utils.files import write_text
from paleoml.utils.formatting import format_count, format_list

log = logging.getLogger(__name__)

RECORD_FILENAME = "dataverse.json"
_HARVARD = ("10.7910", "https://dataverse.harvard.edu")


class _ApiModel(BaseModel, alias_generator=AliasGenerator(validation_alias=to_camel)):
    pass


class _Version(_ApiModel):
    version_number: int
    version_minor_number: int


class _Checksum(_ApiModel):
    type: Literal["MD5", "SHA-1", "SHA-256", "SHA-512"]
    value: str


class _Embargo(_ApiModel):
    date_available: date


class _Retention(_ApiModel):
    date_unavailable: date


class _DataFile(_ApiModel):
    id: int
    filesize: int
    checksum: _Checksum
    original_file_name: str | None = None
    """Dataverse converts a table to its own format, but its checksum is the original's."""
    original_file_size: int | None = None
    embargo: _Embargo | None = None
    retention: _Retention | None = None


class _FileMetadata(_ApiModel):
    label: str
    directory_label: str = ""
    restricted: bool = False
    data_file: _DataFile


class _VersionResponse(_ApiModel):
    data: _Version


class _FilesResponse(_ApiModel):
    data: list[_FileMetadata]
    total_count: int = 0
    """Absent in older releases, which do not paginate."""


class FetchRecord(BaseModel):
    """Stored with the files, so that a later fetch gets the same version."""

    doi: str
    version: str
    files: dict[str, str]


def fetch_dataset(
    reference: DatasetReference, data_directory: Path, server: str | None, version: str | None
) -> Path:
    """`server` and `version` override those in `reference`."""
    doi, server, version = reference.doi, server or reference.server, version or reference.version
    if server is None and reference.prefix != _HARVARD[0]:
        raise InputError(f"{doi} is not in Harvard Dataverse. Name its Dataverse with --server.")
    if version and version.upper() == "DRAFT":
        raise InputError(
            f"A draft of {doi} requires a login. Name a published version with --version, or "
            "download the draft's ZIP in a browser and give that to `paleoml fetch`."
        )
    server = (server or _HARVARD[1]).rstrip("/")
    directory = data_directory / re.sub(r"\W+", "-", reference.suffix.lower())
    recorded_files = {}
    if (directory / RECORD_FILENAME).exists():
        record = FetchRecord.model_validate_json((directory / RECORD_FILENAME).read_bytes())
        if version not in (None, record.version, record.version.removesuffix(".0")):
            raise InputError(
                f"{directory} holds version {record.version}. Move it aside to fetch {version}."
            )
        version, recorded_files = record.version, record.files

    version, listed_files = _list_files(server, doi, version or ":latest-published")
    log.info("%s, version %s.", doi, version)
    entries = _select_entries(server, listed_files, directory, recorded_files)
    checksums = recorded_files | {entry.file: entry.checksum for entry in entries}
    record = FetchRecord(doi=doi, version=version, files=checksums)
    write_text(directory / RECORD_FILENAME, record.model_dump_json(indent=1))
    try:
        fetch_files(entries, directory)
    except DownloadError as error:
        # After a cancellation, an archive that exists may not have been verified.
        unpack_archives(
            path
            for entry in entries
            if (path := directory / entry.file).is_file()
            and entry.compute_checksum(path) == entry.checksum
        )
        page_url = f"{server}/dataset.xhtml?persistentId={doi}&version={version}"
        _check_guestbook_error(error, page_url, directory)
        raise
    unpack_archives(directory / entry.file for entry in entries)
    return directory


def _list_files(server: str, doi: str, version: str) -> tuple[str, list[_FileMetadata]]:
    """Return the version as `major.minor`, and its files in the order of their IDs."""
    with HttpClient() as client:

        def query_api[Model: _ApiModel](model: type[Model], path: str, **query: object) -> Model:
            url = f"{server}/api/datasets/:persistentId/versions/{path}"
            url += f"?{urlencode({'persistentId': doi, **query})}"
            try:
                return model.model_validate(client.get_json(url))
            except ValueError:
                raise InputError(
                    f"{url} does not answer as a Dataverse does. Check --server."
                ) from None
            except OSError as error:
                raise InputError(
                    f"Could not list {doi} at {server} ({describe_error(error)}). Check the DOI "
                    "and the version, or download the archive in a browser and give that to "
                    "`paleoml fetch`."
                ) from None

        resolved = query_api(_VersionResponse, quote(version, ":"), excludeFiles="true").data
        version = f"{resolved.version_number}.{resolved.version_minor_number}"
        # Without `limit`, Dataverse returns every file, unless the installation caps the page size.
        page = query_api(_FilesResponse, f"{version}/files")
        files_by_id = {file.data_file.id: file for file in page.data}
        while (offset := len(files_by_id)) < page.total_count:
            next_page = query_api(_FilesResponse, f"{version}/files", offset=offset)
            files_by_id |= {file.data_file.id: file for file in next_page.data}
            if len(files_by_id) == offset:
                raise InputError(f"{server} lists {offset} of {page.total_count} files of {doi}.")
    return version, [files_by_id[file_id] for file_id in sorted(files_by_id)]


def _select_entries(
    server: str,
    listed_files: Sequence[_FileMetadata],
    directory: Path,
    recorded_files: dict[str, str],
) -> list[DownloadEntry]:
    """Return the files that are available today, and warn of the others."""
    allocator = PathAllocator()
    entries, renamed_paths, unavailable_paths = [], [], defaultdict(list)
    for file in listed_files:
        # Unavailable files get a path too, so that the end of an embargo renames nothing.
        parts = _split_listed_path(server, file)
        listed_path, path = "/".join(parts), allocator.allocate_file(parts)
        checksum = file.data_file.checksum.value.lower()
        if path not in recorded_files and recorded_files.get(listed_path) == checksum:
            path = listed_path  # already fetched under that name
        if reason := _get_unavailability_reason(file):
            if not (directory / path).exists():
                unavailable_paths[reason].append(listed_path)
            continue
        if path != listed_path:
            renamed_paths.append((listed_path, path))
        entries.append(_build_entry(server, file.data_file, path))
    for (adjective, detail), paths in unavailable_paths.items():
        file_count = format_count(len(paths), f"{adjective} file")
        log.warning("Left out %s%s: %s.", file_count, detail, format_list(paths))
    log_renamed_paths(renamed_paths, directory)
    return entries


def _get_unavailability_reason(file: _FileMetadata) -> tuple[str, str] | None:
    """Return an adjective and a detail for the warning; None if the file is available."""
    embargo, retention = file.data_file.embargo, file.data_file.retention
    if retention and retention.date_unavailable < date.today():
        return "expired", f" (the retention period ended on {retention.date_unavailable})"
    if file.restricted:
        return "restricted", ""
    if embargo and embargo.date_available > date.today():
        return "embargoed", f" (run this command again on or after {embargo.date_available})"
    return None


def _split_listed_path(server: str, file: _FileMetadata) -> list[str]:
    # Read as Windows would, so that no system takes any part of it for a root or a parent.
    path = PureWindowsPath(file.directory_label, file.data_file.original_file_name or file.label)
    if path.anchor or ".." in path.parts or path.as_posix().lower() in (RECORD_FILENAME, "."):
        raise InputError(f"{server} names a file {str(path)!r}, which cannot be written safely.")
    return list(path.parts)


def _build_entry(server: str, file: _DataFile, path: str) -> DownloadEntry:
    size = file.original_file_size if file.original_file_name else file.filesize
    query = "?format=original" if file.original_file_name else ""
    return DownloadEntry(
        path,
        None if size is None or size < 0 else size,
        file.checksum.value.lower(),
        f"{server}/api/access/datafile/{file.id}{query}",
        file.checksum.type.lower().replace("-", ""),
        is_mirrored=False,
    )


def _check_guestbook_error(error: DownloadError, page_url: str, directory: Path) -> None:
    """Raise `InputError` with instructions if a download requires a guestbook response."""
    rejected_paths = [
        entry.file
        for entry, cause in error.failures.items()
        if get_status_code(cause) == HTTPStatus.BAD_REQUEST and "guestbook" in str(cause).lower()
    ]
    if not rejected_paths:
        return
    if [path.name for path in directory.iterdir()] == [RECORD_FILENAME]:
        # Free the directory's name for the ZIP.
        (directory / RECORD_FILENAME).unlink()
        directory.rmdir()
    archive_name = directory.name + ("-guestbook.zip" if directory.exists() else ".zip")
    other_failures = [
        f"{entry.file} ({describe_error(cause)})"
        for entry, cause in error.failures.items()
        if entry.file not in rejected_paths
    ]
    raise InputError(
        f"A guestbook response is required for {format_count(len(rejected_paths), 'file')}: "
        f"{format_list(rejected_paths)}.\nOpen {page_url}\nin a browser, fill in the guestbook, "
        f"download the ZIP in its original format as {archive_name}, and run "
        f"`paleoml fetch {archive_name}`."
        + (f"\nAlso failed: {format_list(other_failures, 3)}." if other_failures else "")
    ) from None
