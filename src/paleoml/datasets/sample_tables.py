"""From a user's source to a table with one row per sample: discover files, then label them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paleoml.config.settings import PrepareSettings
from paleoml.data import labeling, table_labeling
from paleoml.data.archives import is_archive
from paleoml.data.discovery import (
    build_file_table,
    expand_path,
    find_labeled_archive,
    find_skipped_files,
    is_documentation,
)
from paleoml.data.findings import Finding
from paleoml.data.record_columns import RECORD_ID_COLUMN, RECORD_IMAGE_COLUMN, RESERVED_COLUMNS
from paleoml.data.sample_file import SampleFile, read_table_file
from paleoml.data.samples import Source
from paleoml.datasets.record_tables import (
    convert_coordinate_rows,
    expand_records,
    list_file_records,
)
from paleoml.exceptions import InputError, SettingsError
from paleoml.modalities import file_decoding
from paleoml.modalities.protocols import FileDecoder, Modality, ModalitySpec
from paleoml.tabular.ditto_marks import fill_ditto_marks
from paleoml.tabular.raw_table import CONTENT_COLUMN, FILE_COLUMN, RawTable
from paleoml.tabular.reading import list_sheet_names
from paleoml.utils.formatting import format_list

_HASH_COLUMN = "sha256"


def list_sources(spec: ModalitySpec[Any], inputs: Sequence[Path]) -> Sequence[Source]:
    """Expand directories and archives: a source per table file, or a table of all sample files."""
    if spec.file_decoder:
        return [_build_file_table(spec, spec.file_decoder, inputs)]
    return [file for path in inputs for file in expand_path(path, spec.suffixes)]


def load_sample_table(
    spec: ModalitySpec[Any], source: Source, sheet: str | None = None, keep_broken_rows: bool = True
) -> RawTable:
    """Return the table that the modality's `read_samples` takes."""
    if spec.file_decoder:
        return _list_samples(spec, spec.file_decoder, source, sheet)
    if isinstance(source, Path):
        path = _find_only_table(spec, source) if is_archive(source) else source
        file = SampleFile(path.as_posix(), path)
        return fill_ditto_marks(read_table_file(file, sheet, keep_broken_rows))
    if sheet is not None:
        raise InputError(f"{source.origin} is not a workbook, so it has no sheet {sheet!r}.")
    return fill_ditto_marks(source)


def load_labeled_table(
    spec: ModalitySpec[Any], source: Source, settings: PrepareSettings
) -> tuple[RawTable, list[Finding]]:
    """Like `load_sample_table`, with the columns that directories, `pattern` and `labels` add."""
    if (decoder := spec.file_decoder) is None:
        return _load_labeled_rows(spec, source, settings)
    if settings.labels and isinstance(source, Path):
        source = find_labeled_archive(source, settings.labels) or source
    data_sheet, label_sheet = assign_sheet(spec, source, settings.sheet, bool(settings.labels))
    samples = _list_samples(spec, decoder, source, data_sheet, settings.labels)
    findings = find_skipped_files(source, spec.suffixes)
    if isinstance(source, Path):
        samples, directory_findings = labeling.label_by_directory(samples, settings)
        findings += directory_findings
    if settings.pattern:
        samples = labeling.label_by_pattern(samples, settings.pattern)
    if path := settings.labels:
        label_table = read_table_file(SampleFile(path.as_posix(), path), label_sheet)
        samples, table_findings = labeling.label_by_table(samples, label_table)
        findings += table_findings
    if set(samples.header) <= {*RESERVED_COLUMNS, RECORD_ID_COLUMN, RECORD_IMAGE_COLUMN}:
        raise InputError(
            f"{samples.origin} has no labels. Put each class's files in a subdirectory of its own, "
            "or give --labels or --pattern."
        )
    # With this column, the data set's hash and DVC's stages depend on the files' contents.
    return samples.with_column(_HASH_COLUMN, _hash_files(decoder, samples)), findings


def assign_sheet(
    spec: ModalitySpec[Any], source: Source, sheet: str | None, has_labels: bool
) -> tuple[str | None, str | None]:
    """Return the sheets of the data and of the labels. `sheet` is the data's, if it has sheets."""
    if sheet is not None and has_labels and not find_coordinate_workbook(spec, source):
        return None, sheet
    return sheet, None


def find_coordinate_workbook(spec: ModalitySpec[Any], source: Source) -> Path | None:
    """Return the path of `source` if it is a single workbook, whose rows may be coordinates."""
    paths = [source] if isinstance(source, Path) else list(map(Path, source.paths))
    decoder = spec.file_decoder
    is_one_file = decoder and decoder.list_records and len(paths) == 1 and paths[0].is_file()
    return paths[0] if is_one_file and list_sheet_names(paths[0]) else None


def check_table_readable(modality: Modality, table: RawTable) -> None:
    """Raise `InputError` if a stored table lacks a required column, or its files have changed."""
    if (decoder := modality.spec.file_decoder) is None:
        for name, is_required in modality.input_schema.columns.items():
            if is_required:
                table.require_column(name)
        return
    hashes = zip(_hash_files(decoder, table), table.get_column(_HASH_COLUMN), strict=True)
    for file_name, (actual, expected) in zip(table.get_column(FILE_COLUMN), hashes, strict=True):
        if actual != expected:
            raise InputError(f"{file_name} in {table.origin} has changed, or is missing.")


def _load_labeled_rows(
    spec: ModalitySpec[Any], source: Source, settings: PrepareSettings
) -> tuple[RawTable, list[Finding]]:
    path = settings.labels
    if path and isinstance(source, Path) and (source.is_dir() or is_archive(source)):
        source = _find_only_table(spec, find_labeled_archive(source, path) or source, path)
    table = load_sample_table(spec, source, settings.sheet, keep_broken_rows=False)
    findings: list[Finding] = []
    if settings.pattern:
        table = table_labeling.label_rows_by_pattern(table, settings.pattern, settings)
    if path:
        label_table = read_table_file(SampleFile(path.as_posix(), path), None)
        table, findings = table_labeling.label_rows_by_table(table, label_table, settings)
    return table, findings


def _find_only_table(
    spec: ModalitySpec[Any], archive: Path, labels_path: Path | None = None
) -> Path:
    paths = expand_path(archive, spec.suffixes)
    if labels_path:
        paths = [path for path in paths if path.resolve() != labels_path.resolve()] or paths
    if len(paths := [path for path in paths if not is_documentation(path)] or paths) > 1:
        names = format_list(path.as_posix() for path in paths)
        raise InputError(f"{archive} holds several tables. Name one of {names}.")
    return paths[0]


def _list_samples(
    spec: ModalitySpec[Any],
    decoder: FileDecoder,
    source: Source,
    sheet: str | None,
    labels_path: Path | None = None,
) -> RawTable:
    if sheet is not None:
        if (path := find_coordinate_workbook(spec, source)) is None:
            raise SettingsError(
                f"sheet={sheet!r} needs a workbook, as the data or as --labels; the data is of "
                f"kind {spec.name}."
            )
        source = read_table_file(SampleFile(path.as_posix(), path), sheet)
    if isinstance(source, Path):
        source = _build_file_table(spec, decoder, [source], labels_path)
    elif decoder.list_records and not source.paths and source.find_column(CONTENT_COLUMN) is None:
        return convert_coordinate_rows(source)
    return expand_records(decoder, source)


def _build_file_table(
    spec: ModalitySpec[Any],
    decoder: FileDecoder,
    inputs: Sequence[Path],
    labels_path: Path | None = None,
) -> RawTable:
    def is_sample(path: Path) -> bool:
        return bool(list_file_records(decoder, SampleFile(path.name, path)))

    return build_file_table(inputs, spec.suffixes, is_sample, labels_path)


def _hash_files(decoder: FileDecoder, table: RawTable) -> list[str]:
    hashes = file_decoding.hash_sample_files(file_decoding.list_decoder_files(decoder, table))
    return [value if isinstance(value, str) else "" for value in hashes]
