"""Each command's time and peak memory, for every modality, up to ten times the usual size."""

import argparse
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import use_empty_cache
from benchmarks.processes import measure_process
from benchmarks.result_table import ResultTable
from benchmarks.sections import add_list_option, record_failure
from benchmarks.synthetic_inputs import (
    SAMPLE_COUNTS,
    SEED,
    TEST_SEED,
    get_data_options,
    write_inputs,
    write_named_inputs,
)
from benchmarks.versions import CURRENT

CACHED_COMMANDS = {
    "validate": "validate {data} {data_options}",
    "train": "train {data} {data_options} --name m --backbones none {trials_option}",
    "promote": "promote m",
    "predict-ten": "predict m {test_data}",
    "similar-ten": "similar m {test_data}",
    "evaluate": "evaluate m {data}",
    "report": "report m",
    "export": "export m -o bundle",
}
"""They share one cache, which starts empty."""
UNCACHED_COMMANDS = {
    "predict-all": "predict m {data} -o predictions.csv",
    "predict-report": "predict m {data} -o predictions.csv --report predictions-report",
    "measure": "measure {data} -o measures.csv",
}
"""Each has its own empty cache. `measure` is for scans only."""
COMMANDS = CACHED_COMMANDS | UNCACHED_COMMANDS
OTHER = "other"
"""Selects the commands that depend on no modality."""


def add_options(parser: argparse.ArgumentParser) -> None:
    modalities = [*SAMPLE_COUNTS, OTHER]
    add_list_option(parser, "--modalities", modalities, choices=modalities)
    add_list_option(parser, "--samples", (), item_type=int)
    add_list_option(parser, "--commands", COMMANDS, choices=COMMANDS)
    parser.add_argument("--trials", type=int, help="default: paleoml's")


def main(options: argparse.Namespace) -> None:
    with ResultTable("Whole processes; peak memory is summed over the processes") as table:
        for modality in options.modalities:
            with record_failure(modality):
                if modality == OTHER:
                    measure_other_commands(table)
                    continue
                for sample_count in options.samples or SAMPLE_COUNTS[modality]:
                    measure_modality_commands(table, modality, sample_count, options)


def measure_modality_commands(
    table: ResultTable, modality: str, sample_count: int, options: argparse.Namespace
) -> None:
    with TemporaryDirectory() as directory, use_empty_cache():
        fields = {
            "data": write_named_inputs(modality, sample_count, SEED, Path(directory)),
            "test_data": write_named_inputs(modality, 10, TEST_SEED, Path(directory)),
            "data_options": get_data_options(modality),
            "trials_option": f"--trials {options.trials}" if options.trials else "",
        }
        for name, template in COMMANDS.items():
            if name in options.commands and (name != "measure" or modality == "scan"):
                with use_empty_cache() if name in UNCACHED_COMMANDS else nullcontext():
                    row_name = f"{modality}, {sample_count}, {name}"
                    measure_command(table, row_name, template.format(**fields), directory)


def measure_other_commands(table: ResultTable) -> None:
    with TemporaryDirectory() as directory, use_empty_cache():
        data = write_named_inputs("table", 1_500, SEED, Path(directory))
        for depth in range(5):
            write_inputs("photo", 1, SEED, Path(directory, "exposures", str(depth)))
        for command in (
            "init",
            f"add {data} --name m {get_data_options('table')}",
            "stack exposures -o sharp.png",
            "demo",
        ):
            measure_command(table, command.split()[0], command, directory)
        for command in ("models", "register"):
            measure_command(table, command, command, f"{directory}/demo")


def measure_command(table: ResultTable, row_name: str, command: str, directory: str) -> None:
    with table.add_row(row_name) as row:
        row |= measure_process(CURRENT.build_command(f"paleoml {command}"), directory)
