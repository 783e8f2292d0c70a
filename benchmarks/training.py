"""`train`, `predict`, `validate` and `report` beside the release's, and `train` beside Optuna.

Each command is a whole process with an empty cache, on synthetic inputs.
"""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.common import BENCHMARK_DIRECTORY, time_command, use_empty_cache
from benchmarks.processes import measure_process, time_process
from benchmarks.result_table import ResultTable, Row, print_row
from benchmarks.sections import add_list_option, record_failure
from benchmarks.synthetic_inputs import SEED, TEST_SEED, get_data_options, write_named_inputs
from benchmarks.versions import CURRENT, Version, add_speedup, add_version_options, prepare_versions


class Case(NamedTuple):
    modality: str
    sample_count: int
    commands: tuple[str, ...]
    backbone: str | None = None
    is_first_run: bool = False
    """As after installation: Numba has compiled nothing, and Matplotlib has no font cache."""


COMMANDS = ("train", "predict", "validate", "report")
CASES = {
    "table": Case("table", 1_500, ("train", "validate", "report")),
    "silhouettes": Case("silhouette", 200, ("train", "validate", "report")),
    "scans": Case("scan", 120, COMMANDS),
    "photos": Case("photo", 60, COMMANDS),
    "dinov2": Case("photo", 24, ("train", "predict"), backbone="dinov2"),
    "first-run": Case("table", 1_500, ("train",), is_first_run=True),
}
OPTUNA_CASE, OPTUNA_ROW_COUNT = "optuna", 900


def add_options(parser: argparse.ArgumentParser) -> None:
    case_names = [OPTUNA_CASE, *CASES]
    add_list_option(parser, "--cases", case_names, choices=case_names)
    add_list_option(parser, "--commands", COMMANDS, choices=COMMANDS)
    parser.add_argument("--samples", type=int, help="replaces every case's sample count")
    parser.add_argument("--trials", type=int, help="default: that of each version")
    add_version_options(parser)


def main(options: argparse.Namespace) -> None:
    versions = prepare_versions(options)
    with ResultTable("Whole processes; peak memory is summed over the processes") as table:
        for name in options.cases:
            with record_failure(name), TemporaryDirectory() as directory:
                if name == OPTUNA_CASE:
                    compare_with_optuna(table, options, Path(directory))
                else:
                    compare_case(table, name, versions, options, Path(directory))


def compare_with_optuna(table: ResultTable, options: argparse.Namespace, directory: Path) -> None:
    row_count = options.samples or OPTUNA_ROW_COUNT
    data = write_named_inputs("table", row_count, SEED, directory)
    trial_count = options.trials or 40
    script = [sys.executable, "-P", BENCHMARK_DIRECTORY / "optuna_forest.py"]
    with table.add_row(f"train, {OPTUNA_CASE}, {row_count}") as row, use_empty_cache():
        arguments = f"{data} {get_data_options('table')}{format_training_options(options)}"
        row["paleoml seconds"] = time_command(f"train {arguments}", directory)
        row["Optuna seconds"] = time_process([*script, data, str(trial_count)], directory)
        row["speedup"] = row["Optuna seconds"] / row["paleoml seconds"]


def compare_case(
    table: ResultTable,
    name: str,
    versions: Sequence[Version],
    options: argparse.Namespace,
    directory: Path,
) -> None:
    """Each version has its own workspace, beside the inputs in `directory`."""
    case = CASES[name]
    sample_count = options.samples or case.sample_count
    data = write_named_inputs(case.modality, sample_count, SEED, directory)
    data_arguments = f"../{data} {get_data_options(case.modality)}"
    arguments = {
        "train": data_arguments + format_training_options(options),
        "validate": data_arguments,
        "report": "m",
    }
    commands = [command for command in case.commands if command in options.commands]
    if "predict" in commands:
        test_data = write_named_inputs(case.modality, sample_count, TEST_SEED, directory)
        arguments["predict"] = f"m ../{test_data} -o predictions.csv"
    for command in commands:
        with table.add_row(f"{command}, {name}, {sample_count}") as row:
            for version in versions:
                result = measure_command(version, case, command, arguments[command], directory)
                print_row(f"  {version.name} {command}", result)
                row |= {f"{version.name} {key}": value for key, value in result.items()}
            add_speedup(row)


def measure_command(
    version: Version, case: Case, command: str, arguments: str, directory: Path
) -> Row:
    (workspace := directory / version.name).mkdir(exist_ok=True)
    # The release has no default backbone, and does not accept `none`.
    backbone = case.backbone or ("none" if version == CURRENT else None)
    if command == "train" and backbone:
        arguments += f" --backbones {backbone}"
    names = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR") if case.is_first_run else ()
    variables = {name: str(directory / f"{version.name}-{name}") for name in names}
    with use_empty_cache(), patch.dict(os.environ, variables):
        result = measure_process(version.build_command(f"paleoml {command} {arguments}"), workspace)
    if command == "train":
        card = json.loads((workspace / "artifacts" / "m" / "bundle" / "card.json").read_bytes())
        result["card accuracy"] = card["scores"]["accuracy"]
    return result


def format_training_options(options: argparse.Namespace) -> str:
    return " --name m" + (f" --trials {options.trials}" if options.trials else "")
