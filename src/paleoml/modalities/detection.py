"""Infer the modality of a source from its file names and a sample of their contents."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from paleoml.data.discovery import build_file_table, check_path_exists, is_container
from paleoml.data.sample_file import SampleFile, list_sample_files
from paleoml.data.samples import Source
from paleoml.exceptions import InputError
from paleoml.modalities.coordinates import reading
from paleoml.modalities.coordinates.classification import are_outlines
from paleoml.modalities.coordinates.record import CoordinateRecord
from paleoml.modalities.protocols import ModalitySpec
from paleoml.modalities.registry import MODALITIES, get_modality_spec
from paleoml.tabular.raw_table import FILE_COLUMN, RawTable
from paleoml.tabular.reading import SUFFIXES as TABLE_SUFFIXES
from paleoml.utils.formatting import format_list

_MAX_INSPECTED_FILE_COUNT = 15

type _Specs = Sequence[ModalitySpec[Any]]


def detect_modality(source: Source) -> ModalitySpec[Any]:
    """Return the modality that reads the most files of `source`."""
    if _is_table(source):  # decided first, since importing every modality is slow
        return get_modality_spec("table")
    files = _list_files(source)
    coordinate_files = [file for file in files if file.has_suffix(reading.SUFFIXES)]
    files = [file for file in files if not file.has_suffix(reading.SUFFIXES)]
    records, record_count = _sample_records(coordinate_files)
    # Coordinates are often saved beside the images or the meshes that they were digitized on.
    scan_count = sum(file.has_suffix(get_modality_spec("scan").suffixes) for file in files)
    if record_count > scan_count and 2 * record_count >= len(files):
        return get_modality_spec("silhouette" if are_outlines(records) else "landmarks")
    if not files:
        if isinstance(source, Path) and source.is_dir():
            raise InputError(
                f"{source} holds no images, scans or coordinates. For a table, name its file."
            )
        return get_modality_spec("table")
    return _detect_by_suffix(files, _import_specs())


def _is_table(source: Source) -> bool:
    """A single table of coordinates is a table too, so it needs `kind`."""
    if isinstance(source, RawTable):
        return source.row_noun != FILE_COLUMN
    file = SampleFile(source.name, source)
    return (
        source.is_file()
        and file.has_suffix(TABLE_SUFFIXES)
        and not reading.has_format_signature(file)
    )


def _sample_records(files: Sequence[SampleFile]) -> tuple[list[CoordinateRecord], float]:
    """Return the readable records of some `files`, and an estimate of the count in all of them."""
    dedicated_files = [file for file in files if file.has_suffix(reading.FORMAT_SUFFIXES)]
    files = dedicated_files or files
    if len(files) == 1 and not dedicated_files and not reading.has_format_signature(files[0]):
        return [], 0  # a single table of coordinates needs `kind`
    inspected_files = _select_inspected_files(files)
    records = []
    for file in inspected_files:
        with suppress(InputError):
            records += [record for record in reading.read_records(file) if not record.error]
    record_count = len(records) * len(files) / max(len(inspected_files), 1)
    return records, max(record_count, len(dedicated_files))


def _select_inspected_files(files: Sequence[SampleFile]) -> Sequence[SampleFile]:
    return files[:: len(files) // _MAX_INSPECTED_FILE_COUNT + 1]


def _detect_by_suffix(files: list[SampleFile], specs: _Specs) -> ModalitySpec[Any]:
    candidates = [tuple(s.name for s in specs if file.has_suffix(s.suffixes)) for file in files]
    if not any(candidates):
        suffixes = dict.fromkeys(suffix for spec in specs for suffix in spec.suffixes)
        raise InputError(
            f"{files[0].name} has an unsupported file type. Save it as one of these: "
            f"{format_list(suffixes, 50)}."
        )
    ((names, _),) = Counter(filter(None, candidates)).most_common(1)
    files = [
        file
        for file, candidate_names in zip(files, candidates, strict=True)
        if candidate_names == names
    ]
    votes = Counter(dict.fromkeys(names, 0))
    for file in (inspected_files := _select_inspected_files(files)):
        with suppress(InputError):
            votes[next((name for name in names[:-1] if _matches_file(name, file)), names[-1])] += 1
        if max(votes.values()) > len(inspected_files) / 2:
            break
    return get_modality_spec(votes.most_common(1)[0][0])


def _import_specs() -> _Specs:
    """This imports every modality's libraries, which a single table or coordinate file avoids."""
    return list(map(get_modality_spec, MODALITIES))


def _list_files(source: Source) -> list[SampleFile]:
    if isinstance(source, Path) and not is_container(source):
        check_path_exists(source)
        return [SampleFile(source.name, source)]
    specs = _import_specs()
    if isinstance(source, Path):
        suffixes = dict.fromkeys(suffix for spec in specs for suffix in spec.suffixes)
        source = build_file_table([source], suffixes)
    return _exclude_textures(list_sample_files(source), specs)


def _exclude_textures(files: list[SampleFile], specs: _Specs) -> list[SampleFile]:
    """A scanner saves images beside a mesh, under names that start with the mesh's stem."""
    suffixes = [
        suffix
        for spec in specs
        if spec.file_decoder and spec.file_decoder.has_texture_files
        for suffix in spec.suffixes
    ]
    owner_names = {file.name for file in files if file.has_suffix(suffixes)}
    stems = tuple(name.rpartition(".")[0] for name in owner_names)
    return [file for file in files if file.name in owner_names or not file.name.startswith(stems)]


def _matches_file(modality_name: str, file: SampleFile) -> bool:
    decoder = get_modality_spec(modality_name).file_decoder
    return not (decoder and decoder.matches_file) or decoder.matches_file(file)
