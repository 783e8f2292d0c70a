"""The registry's commands beside MLflow's client, `--help`, and `dvc repro` with nothing to do."""

import argparse
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.common import ROOT_DIRECTORY, time_command, use_empty_cache
from benchmarks.processes import Command, time_process
from benchmarks.result_table import ResultTable
from benchmarks.sections import record_failure
from benchmarks.synthetic_inputs import SEED, get_data_options, write_named_inputs
from benchmarks.versions import CURRENT

_CONNECT_SCRIPT = """
from mlflow import MlflowClient
client = MlflowClient("sqlite:///mlruns/mlflow.db", "sqlite:///mlruns/mlflow.db")
"""
MLFLOW_SCRIPTS = {
    "models": """
for model in client.search_registered_models():
    for version in client.search_model_versions(f"name = '{model.name}'"):
        print(model.name, model.aliases, version.version, version.tags)
""",
    "promote m": """
aliases = client.get_registered_model("m").aliases
client.set_registered_model_tag("m", "previous", str(aliases["production"]))
client.set_registered_model_alias("m", "production", str(aliases["candidate"]))
""",
    "rollback m": """
previous = client.get_registered_model("m").tags["previous"]
client.set_registered_model_alias("m", "production", previous)
""",
}
"""By the command that each replaces. Unlike `promote`, its script checks and compares nothing."""


class Invocation(NamedTuple):
    command: Command
    working_directory: Path


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, default=5, help="default: 5")


def main(options: argparse.Namespace) -> None:
    with ResultTable(f"Medians of {options.runs} runs, after an untimed one") as table:
        for compare in (compare_help, compare_registry_commands, compare_idle_pipeline):
            with record_failure(compare.__name__):
                compare(table, options.runs)


def compare_help(table: ResultTable, run_count: int) -> None:
    commands = CURRENT.build_command("paleoml --help"), [sys.executable, "-c", "import numpy"]
    pair = tuple(Invocation(command, ROOT_DIRECTORY) for command in commands)
    compare_medians(table, {"--help against import numpy": pair}, 3 * run_count)


def compare_registry_commands(table: ResultTable, run_count: int) -> None:
    """Both versions have the same data and folds, so `promote` compares them without a refit."""
    with TemporaryDirectory() as directory:
        (workspace := Path(directory, "paleoml")).mkdir()
        data = write_named_inputs("table", 1_500, SEED, workspace)
        arguments = f"{data} {get_data_options('table')} --name m --trials 1"
        with use_empty_cache():
            for candidate in ("knn", "discriminant"):
                time_command(f"train {arguments} --candidates {candidate}", workspace)
            time_command("promote m/1", workspace)
        peer_workspace = shutil.copytree(workspace, Path(directory, "mlflow"))
        for commands in (["models"], ["promote m", "rollback m"]):  # a rollback needs a promotion
            pairs = {
                f"{command} against MLflow's client": (
                    Invocation(CURRENT.build_command(f"paleoml {command}"), workspace),
                    Invocation(
                        [sys.executable, "-c", _CONNECT_SCRIPT + MLFLOW_SCRIPTS[command]],
                        peer_workspace,
                    ),
                )
                for command in commands
            }
            with record_failure(commands[0]):
                compare_medians(table, pairs, run_count)


def compare_idle_pipeline(table: ResultTable, run_count: int) -> None:
    try:
        time_process(CURRENT.build_command("dvc status --quiet"), ROOT_DIRECTORY)
    except ChildProcessError as error:
        raise RuntimeError("The pipeline is not up to date. Run `make repro` first.") from error
    pair = tuple(
        Invocation(CURRENT.build_command(command), ROOT_DIRECTORY)
        for command in ("dvc repro", "dvc status")
    )
    compare_medians(table, {"dvc repro against dvc status": pair}, run_count)


def compare_medians(
    table: ResultTable, pairs: Mapping[str, tuple[Invocation, ...]], run_count: int
) -> None:
    """`pairs` holds paleoml's invocation and its peer's. Each run executes all of them in order."""
    seconds = {(name, side): [] for name in pairs for side in range(2)}
    for _ in range(1 + run_count):
        for (name, side), samples in seconds.items():
            with use_empty_cache():
                samples.append(time_process(*pairs[name][side]))
    for name in pairs:
        with table.add_row(name) as row:
            ours, peer = (median(seconds[name, side][1:]) for side in range(2))
            row |= {"paleoml seconds": ours, "peer seconds": peer}
            row |= {"speedup": peer / ours, "time ratio": ours / peer}
