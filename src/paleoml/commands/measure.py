"""The `measure` command: dental topography of scans."""

import math
from collections.abc import Sequence
from pathlib import Path

from paleoml.commands.workers import use_local_workers
from paleoml.data.discovery import build_file_table, build_safe_filenames, check_outside_inputs
from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import InputError, SettingsError
from paleoml.execution.parallel import map_parallel
from paleoml.inference.output import check_output_table, write_columns
from paleoml.inference.predictions import Columns, ResultCell
from paleoml.modalities.file_decoding import list_decoder_files
from paleoml.modalities.scan import measurement
from paleoml.modalities.scan.measurement import MEASURE_BY_COLUMN, MEASURE_NAMES, MeasurementOptions
from paleoml.modalities.scan.modality import DECODER, SPEC
from paleoml.modalities.scan.pose import AXES
from paleoml.modalities.scan.topography import CONVENTIONS, ConventionName
from paleoml.utils.formatting import format_list
from paleoml.utils.progress import create_progress_bar

_MIN_PARALLEL_FILE_COUNT = 16


def measure_scans(
    inputs: Sequence[Path],
    *,
    measures: Sequence[str] = (),
    convention: ConventionName = "molar",
    up: str = "auto",
    face_count: int | None = None,
    maps_directory: Path | None = None,
    workers: int | None = None,
    output_path: Path | None = None,
) -> Columns:
    """Return one row per scan, by default with all measures. An unreadable scan gets a note."""
    if output_path:
        check_output_table(output_path, inputs)
    method = MeasurementOptions(measures or MEASURE_NAMES, convention, up, face_count)
    _check_method(method)
    if maps_directory:
        check_outside_inputs(maps_directory, *inputs)
    files = list_decoder_files(DECODER, build_file_table(inputs, SPEC.suffixes))
    stems = build_safe_filenames([file.name for file in files])
    if maps_directory:
        from paleoml.reporting.maps import check_map_paths

        for stem in stems:
            check_map_paths(maps_directory / stem, method.only)
    jobs = [
        (file, method, maps_directory and maps_directory.absolute() / stem)
        for file, stem in zip(files, stems, strict=True)
    ]
    run_serially = len(files) < (2 if maps_directory else _MIN_PARALLEL_FILE_COUNT)
    rows = []
    with (
        use_local_workers(SPEC, workers),
        create_progress_bar("Measuring", len(files), unit="scan", disable=run_serially) as bar,
    ):
        for row in map_parallel(_measure_file, jobs, run_serially):
            rows.append(row)
            bar.update()
    measure_columns = [
        column for column, measure in MEASURE_BY_COLUMN.items() if measure in method.only
    ]
    header = ("id", *measure_columns, "faces", "up", "note")
    columns = {name: [row.get(name) for row in rows] for name in header}
    if output_path:
        write_columns(columns, output_path)
    return columns


def _check_method(method: MeasurementOptions) -> None:
    options = {
        "only": (method.only, MEASURE_NAMES),
        "convention": ([method.convention], CONVENTIONS),
        "up": ([method.up], ("auto", *AXES)),
    }
    for option, (values, choices) in options.items():
        if invalid_values := [value for value in values if value not in choices]:
            raise SettingsError(
                f"--{option}: {format_list(invalid_values)} is none of {format_list(choices)}."
            )


def _measure_file(
    file: SampleFile, method: MeasurementOptions, map_stem: Path | None
) -> dict[str, ResultCell]:
    try:
        result = measurement.measure_scan(file, method)
    except InputError as error:
        return {"id": file.name, "note": f"unreadable: {error}"}
    if map_stem:
        from paleoml.reporting.maps import write_maps

        write_maps(result, file.name, map_stem)
    return {
        "id": file.name,
        **{name: value for name, value in result.values.items() if math.isfinite(value)},
        "faces": len(result.mesh.faces),
        "up": result.up,
        "note": "; ".join(result.warnings),
    }
