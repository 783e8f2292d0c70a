"""Distinguish the files that paleoml wrote in `artifacts/` from a user's files beside them.

A bundle's card lists its files. Every other output directory has a manifest of SHA-256 hashes;
a format-1 directory has none, and its files are recognized by content and by name.
"""

import base64
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from paleoml.data.offenders import Offender
from paleoml.exceptions import BundleError
from paleoml.inference.card import CARD_FILENAME, ModelCard
from paleoml.inference.output import check_replaceable
from paleoml.pipeline.outputs import (
    BUNDLE_DIRECTORY_NAME,
    HISTORY_COPY_PATTERN,
    RESULTS_FILE_NAME,
    StudyPaths,
)
from paleoml.reporting.recognition import PAGE_FILENAME, is_generated_page
from paleoml.utils.files import hash_file, write_text

MANIFEST_FILE_NAME = ".paleoml-files.json"

_FORMAT_1_FIGURE_PATTERN = re.compile(
    r"(scores|confusion|calibration|coverage|importance|morphospace|tuning|errors|loss|accuracy"
    r"|grad-cam|grid-\w+|(genus|clade)-(confusion|importance|tree)|\w+-searches)\.png"
)
_FORMAT_1_PAPER_FILES_BY_TITLE = {
    "Carnivore tooth marks": (RESULTS_FILE_NAME,),
    "Dinosaur tracks": (RESULTS_FILE_NAME, "scores.csv"),
    "Marks on bone": (RESULTS_FILE_NAME,),
    "Theropod teeth": (RESULTS_FILE_NAME, "results.csv", "cleaned-genus.csv", "cleaned-clade.csv"),
    "Tooth topography": (RESULTS_FILE_NAME, "features.csv"),
}
_FORMAT_1_DATA_DOCS_FILES = (
    PAGE_FILENAME,
    "contact-sheet.png",
    "expectations/*.html",
    "validations/*/__none__/*/paleoml-samples.html",
    "static/fonts/HKGrotesk/HKGrotesk-*.otf",
    "static/styles/data_docs_*.css",
    "static/images/*logo*",
    "static/images/favicon.ico",
    "static/images/glossary_scroller.gif",
    "static/images/iterative-dev-loop.png",
    "static/images/validation_failed_unexpected_values.gif",
)


def list_files(directory: Path) -> list[str]:
    """Return the sorted POSIX paths, relative to `directory`, of all files below it."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in files)


def write_manifest(directory: Path) -> None:
    """Record every file in `directory` as paleoml's."""
    hashes = {name: hash_file(directory / name) for name in list_files(directory)}
    write_text(directory / MANIFEST_FILE_NAME, json.dumps(hashes, indent=1) + "\n")


def list_owned_files(directory: Path) -> list[str]:
    """Return those of `list_files(directory)` that paleoml wrote."""
    names = list_files(directory)
    if isinstance(hashes := _read_json(directory / MANIFEST_FILE_NAME), dict):
        return [
            name
            for name in names
            if name == MANIFEST_FILE_NAME
            or (name in hashes and hashes[name] == hash_file(directory / name))
        ]
    if directory.name == BUNDLE_DIRECTORY_NAME:
        with suppress(BundleError):
            patterns = [CARD_FILENAME, HISTORY_COPY_PATTERN, *ModelCard.load(directory).files]
            return _match_patterns(names, patterns)
    return _match_patterns(names, _list_format_1_patterns(directory, names))


def _match_patterns(names: list[str], patterns: list[str]) -> list[str]:
    return [name for name in names if any(map(Path(name).full_match, patterns))]


def _list_format_1_patterns(directory: Path, names: list[str]) -> list[str]:
    page = (directory / PAGE_FILENAME).read_bytes() if PAGE_FILENAME in names else b""
    if b"<title>Data Docs created by Great Expectations</title>" in page:
        return list(_FORMAT_1_DATA_DOCS_FILES)
    if not is_generated_page(directory / PAGE_FILENAME):
        return []
    patterns = [PAGE_FILENAME]
    # A report embeds each of its PNG figures, and has an SVG of the same name beside each.
    for name in filter(_FORMAT_1_FIGURE_PATTERN.fullmatch, names):
        if base64.b64encode((directory / name).read_bytes()) + b'"' in page:
            patterns += [name, name.removesuffix("png") + "svg"]
    for title, paper_files in _FORMAT_1_PAPER_FILES_BY_TITLE.items():
        if f"<title>{title}:".encode() in page:
            patterns += paper_files
    return patterns


@contextmanager
def copy_owned_files(directory: Path) -> Iterator[Path]:
    """Yield a temporary copy of `directory` without the user's files and the hidden ones."""
    with TemporaryDirectory() as copy_directory:
        for name in _match_patterns(list_owned_files(directory), ["**/[!.]*"]):
            Path(copy_directory, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(directory / name, Path(copy_directory, name))
        yield Path(copy_directory)


def check_study_files(paths: StudyPaths) -> None:
    """Raise InputError if a user's file has the path of one of the study's JSON files."""
    _check_json_keys(paths.dataset, "kind_name", "catalogue")
    _check_json_keys(paths.history, "trials", "export_difference")
    _check_json_keys(paths.registration, "name", "card_sha256")
    check_replaceable(paths.validation, _is_findings_file)


def check_offending_rows(path: Path) -> None:
    """Raise InputError if `path` is a user's file, or a copy to which they added a column."""
    header = ",".join(Offender._fields).encode()
    check_replaceable(path, lambda path: path.read_bytes().splitlines()[0] == header)


def _check_json_keys(path: Path, *keys: str) -> None:
    check_replaceable(path, lambda path: _has_keys(_read_json(path), *keys))


def _is_findings_file(path: Path) -> bool:
    findings = _read_json(path)
    return isinstance(findings, list) and all(
        _has_keys(finding, "code", "severity") for finding in findings
    )


def _has_keys(value: object, *keys: str) -> bool:
    return isinstance(value, dict) and value.keys() >= set(keys)


def _read_json(path: Path) -> Any:
    """Return None if `path` is missing or is not JSON."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError:
        return None
