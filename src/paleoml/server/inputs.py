"""Read a request's JSON rows or uploaded files as samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from paleoml.data.archives import is_archive
from paleoml.data.discovery import expand_path
from paleoml.data.labeling import add_directory_column, label_by_table
from paleoml.data.samples import SampleBatch, Source
from paleoml.datasets.sample_tables import (
    assign_sheet,
    find_coordinate_workbook,
    list_sources,
    load_sample_table,
)
from paleoml.exceptions import InputError, LimitError
from paleoml.inference.identification import InputBatch, UnreadableInput
from paleoml.modalities.file_decoding import check_file_limits
from paleoml.modalities.protocols import Modality
from paleoml.server import limits
from paleoml.server.id_columns import find_training_id_column, infer_id_column
from paleoml.server.json_rows import parse_json_body
from paleoml.server.payload import RequestPayload
from paleoml.server.queries import InputQuery
from paleoml.tabular.raw_table import (
    CONTENT_COLUMN,
    FILE_COLUMN,
    RECORD_INDEX_COLUMN,
    RECORD_ROW_COLUMN,
    Cell,
    RawTable,
)
from paleoml.tabular.reading import list_sheet_names, read_table
from paleoml.utils.limits import check_limit

_INTERNAL_COLUMNS = ("", CONTENT_COLUMN, RECORD_INDEX_COLUMN, RECORD_ROW_COLUMN)


@dataclass
class RequestInputs:
    entries: list[InputBatch | UnreadableInput] = field(default_factory=list)
    priors: RawTable | None = None
    warnings: list[str] = field(default_factory=list)
    id_column: str | None = None
    """The column that the ids of an uploaded table came from."""

    @property
    def batches(self) -> list[InputBatch]:
        return [entry for entry in self.entries if isinstance(entry, InputBatch)]


def read_inputs(modality: Modality, payload: RequestPayload, query: InputQuery) -> RequestInputs:
    """A file that cannot be read becomes one unreadable sample, unless no file can be read."""
    return _InputReader(modality, payload, query).read_inputs()


def list_user_columns(table: RawTable) -> dict[str, list[Cell]]:
    """Return the named columns, without file contents and record indices."""
    pairs = zip(table.header, table.columns, strict=True)
    return {name: cells for name, cells in pairs if name not in _INTERNAL_COLUMNS}


class _InputReader:
    def __init__(self, modality: Modality, payload: RequestPayload, query: InputQuery) -> None:
        self._modality, self._payload, self._query = modality, payload, query
        self._decoder = modality.spec.file_decoder
        self._inputs, self._row_count = RequestInputs(), 0

    def read_inputs(self) -> RequestInputs:
        inputs, payload = self._inputs, self._payload
        if payload.labels and not self._decoder:
            raise InputError("`labels` is for a model of files, and this model reads tables.")
        sources = self._list_uploaded_sources() if payload.files else [self._parse_json_rows()]
        for path in payload.priors:
            inputs.priors = replace(read_table(path), origin=payload.priors[path])
        for source in sources:
            inputs.entries.append(self._read_source(source, is_only_source=len(sources) == 1))
        if not inputs.batches:
            reasons = [e.reason for e in inputs.entries if isinstance(e, UnreadableInput)]
            raise InputError(" ".join(reasons[:3]))
        return inputs

    def _parse_json_rows(self) -> RawTable:
        table, self._inputs.priors = parse_json_body(self._payload.json_body)
        if self._inputs.priors and self._payload.priors:
            raise InputError("`priors` is both in the body and a query parameter.")
        if self._decoder and table.find_column(CONTENT_COLUMN) is not None:
            check_limit("The request", "rows", len(table), limits.MAX_FILES)
        return table

    def _list_uploaded_sources(self) -> Sequence[Source | UnreadableInput]:
        spec, files = self._modality.spec, self._payload.files
        companion_suffixes = self._decoder.companion_suffixes if self._decoder else ()
        paths, unreadable_inputs = list[Path](), list[UnreadableInput]()
        for path in [p for p in files if p.suffix.lower() not in companion_suffixes] or files:
            try:
                expand_path(path, spec.suffixes)  # raises for a corrupt or empty archive
                paths.append(path)
            except InputError as error:
                unreadable_inputs.append(self._convert_error(path, error, len(files) == 1))
        sources = list_sources(spec, paths) if paths else []
        return [
            *(self._name_files(s, paths) if isinstance(s, RawTable) else s for s in sources),
            *unreadable_inputs,
        ]

    def _name_files(self, files: RawTable, upload_paths: Sequence[Path]) -> RawTable:
        """Name each upload as the client did. An archive's member keeps its path in the archive."""
        names: list[Cell] = [
            self._payload.files.get(Path(path)) or self._payload.translate_message(str(name))
            for path, name in zip(files.paths, files.get_column(FILE_COLUMN), strict=True)
        ]
        files = replace(files, columns=[names])
        return add_directory_column(files) if all(map(is_archive, upload_paths)) else files

    def _read_source(
        self, source: Source | UnreadableInput, is_only_source: bool
    ) -> InputBatch | UnreadableInput:
        if isinstance(source, UnreadableInput):
            return source
        if isinstance(source, RawTable):
            return self._read_sample_rows(source)
        try:
            batch = self._read_table_file(source, is_only_source)
        except InputError as error:
            return self._convert_error(source, error, is_only_source)
        self._count_rows(batch.table)
        return batch

    def _read_sample_rows(self, source: RawTable) -> InputBatch:
        """`source` has a row per uploaded file, or the JSON rows."""
        query, labels = self._query, self._payload.labels
        spec = self._modality.spec
        data_sheet, label_sheet = assign_sheet(spec, source, query.sheet, bool(labels))
        if data_sheet is not None and not find_coordinate_workbook(spec, source):
            raise InputError(f"sheet={data_sheet!r} needs an uploaded workbook.")
        check_limit("The request", "rows", len(source), self._get_max_row_count())
        table = load_sample_table(spec, source, data_sheet)
        self._count_rows(table)
        for path in labels:
            table, findings = label_by_table(table, read_table(path, label_sheet))
            self._inputs.warnings += [finding.message for finding in findings]
        samples = self._modality.read_samples(table, query.id)
        if self._decoder and len(samples) == 1:
            check_file_limits(samples)
        self._inputs.id_column = query.id
        return self._build_batch(table, samples)

    def _read_table_file(self, path: Path, is_only_source: bool) -> InputBatch:
        modality, query, warnings = self._modality, self._query, list[str]()
        # Among several tables, `sheet` applies to the workbooks.
        has_sheet = is_only_source or (query.sheet and path.is_file() and list_sheet_names(path))
        table = load_sample_table(modality.spec, path, query.sheet if has_sheet else None)
        check_limit(path, "rows", len(table), limits.MAX_ROWS)
        id_column = query.id or find_training_id_column(modality.input_schema, table)
        if not id_column and (id_column := infer_id_column(modality.input_schema, table)):
            warnings.append(f"{table.origin}: the ids are taken from column {id_column!r}.")
        samples = modality.read_samples(table, id_column)
        if not (id_column or is_only_source):
            name = self._payload.translate_message(str(path))
            samples = replace(samples, ids=[f"{name}:{number}" for number in samples.ids])
        self._inputs.id_column = self._inputs.id_column or id_column
        return self._build_batch(table, samples, *warnings)

    def _build_batch(self, table: RawTable, samples: SampleBatch, *warnings: str) -> InputBatch:
        """Move the reader's warnings, which may hold temporary paths, to the `RequestInputs`."""
        self._inputs.warnings += [*samples.warnings, *warnings]
        table = replace(table, origin=self._payload.translate_message(table.origin))
        return InputBatch(table, replace(samples, warnings=()))

    def _convert_error(
        self, path: Path, error: InputError, is_only_source: bool
    ) -> UnreadableInput:
        if is_only_source and isinstance(error, LimitError):
            raise error
        return UnreadableInput(*map(self._payload.translate_message, (str(path), str(error))))

    def _count_rows(self, table: RawTable) -> None:
        self._row_count += len(table)
        check_limit("The request", "rows", self._row_count, self._get_max_row_count())

    def _get_max_row_count(self) -> int:
        if self._decoder is None:
            return limits.MAX_ROWS
        return limits.MAX_RECORDS if self._decoder.list_records else limits.MAX_FILES
