"""A whole `paleoml train` on one worker, on two, and on two Dask workers: time, and equal cards."""

import argparse
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

from distributed import Client

from benchmarks.common import time_command, use_empty_cache
from benchmarks.processes import build_environment
from benchmarks.result_table import ResultTable
from benchmarks.synthetic_inputs import (
    SAMPLE_COUNTS,
    SEED,
    get_data_options,
    write_named_inputs,
)
from benchmarks.versions import CURRENT
from tests.servers import HOST, start_process, start_server

LOOPBACK_OPTIONS = f"--host {HOST} --no-dashboard --dashboard-address {HOST}:0".split()
WORKER_COUNT = 2


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--modality", choices=SAMPLE_COUNTS, default="table", help="default: table")
    parser.add_argument("--samples", type=int, help="default: the usual size")
    parser.add_argument("--trials", type=int, help="default: paleoml's")


def main(options: argparse.Namespace) -> None:
    modality = options.modality
    sample_count = options.samples or SAMPLE_COUNTS[modality][0]
    title = f"Training on {sample_count} synthetic samples ({modality}), with an empty cache"
    with TemporaryDirectory() as directory, ResultTable(title) as table:
        data = write_named_inputs(modality, sample_count, SEED, Path(directory))
        command = f"train ../{data} {get_data_options(modality)} --name m"
        command += f" --trials {options.trials}" if options.trials else ""
        backends = {
            "one worker": nullcontext("--workers 1"),
            "two workers": nullcontext(f"--workers {WORKER_COUNT}"),
            "two Dask workers": start_cluster(),
        }
        cards = []
        for name, backend in backends.items():
            (workspace := Path(directory, name)).mkdir()
            with table.add_row(name) as row, use_empty_cache(), backend as backend_option:
                row["seconds"] = time_command(f"{command} {backend_option}", workspace)
                row["speedup"] = table.rows["one worker"]["seconds"] / row["seconds"]
                cards.append((workspace / "artifacts" / "m" / "bundle" / "card.json").read_bytes())
                row["identical card"] = cards[-1] == cards[0]
                assert row["identical card"], f"{name} gave another card than one worker"


@contextmanager
def start_cluster() -> Generator[str]:
    """Start a scheduler and its workers on loopback, and yield the option that selects it."""
    (dask,) = CURRENT.build_command("dask")
    options = {"stdout": DEVNULL, "stderr": DEVNULL, "env": build_environment(dask)}
    with ExitStack() as stack:
        server = stack.enter_context(start_server(dask, "scheduler", *LOOPBACK_OPTIONS, **options))
        address = f"tcp://{HOST}:{server.port}"
        for _ in range(WORKER_COUNT):
            command = (dask, "worker", address, "--nthreads", 1, *LOOPBACK_OPTIONS)
            stack.enter_context(start_process(*command, **options))
        with Client(address) as client:
            client.wait_for_workers(WORKER_COUNT, timeout=60)
        yield f"--scheduler {address}"
