"""`dvc repro` in a fresh copy of each version, for the studies and papers that the release has.

Each target is one `dvc repro`. A version's targets share one cache, which starts empty.
"""

import argparse
import subprocess
from itertools import tee
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.common import measure_time
from benchmarks.processes import build_environment, check_exit_status, time_process
from benchmarks.result_table import ResultTable, print_row
from benchmarks.sections import add_list_option
from benchmarks.stage_times import time_stages
from benchmarks.versions import Version, add_speedup, add_version_options, prepare_versions

TARGETS = (
    *("theropod-genus", "theropod-clade", "molar-genus", "molar-diet", "tracks", "tracks-four"),
    *("bone-marks", "theropod-teeth", "tooth-topography", "dinosaur-tracks", "carnivore-marks"),
    "mark-reassessment",
)


def add_options(parser: argparse.ArgumentParser) -> None:
    """A target is a study, a paper, or one stage and its upstream, such as `validate@tracks`."""
    add_list_option(parser, "--targets", TARGETS)
    add_version_options(parser)


def main(options: argparse.Namespace) -> None:
    versions = prepare_versions(options)
    with TemporaryDirectory() as directory, ResultTable("`dvc repro`, by target") as table:
        checkouts = {version: Path(directory, version.name) for version in versions}
        stages = {version: create_checkout(version, path) for version, path in checkouts.items()}
        for target in options.targets:
            with table.add_row(target) as row:
                for version, checkout in checkouts.items():
                    names = [
                        name for name in stages[version] if target in (name, name.split("@")[-1])
                    ]
                    if not names:
                        raise ValueError(f"{version.name} has no stage for the target {target!r}.")
                    row[f"{version.name} seconds"] = time_repro(version, names, checkout)
                add_speedup(row)
        complete_rows = pd.DataFrame([row for row in table.rows.values() if row]).dropna()
        with table.add_row(f"total of {len(complete_rows)}") as row:
            row |= complete_rows.filter(like="seconds").sum().to_dict()
            add_speedup(row)


def create_checkout(version: Version, output_directory: Path) -> list[str]:
    """Copy the source, fetch the data, and return the names of the pipeline's stages."""
    version.copy_source(output_directory)
    time_process(version.build_command("paleoml fetch"), output_directory)
    command = version.build_command("dvc stage list --name-only")
    return subprocess.check_output(command, cwd=output_directory, text=True).split()


def time_repro(version: Version, stage_names: list[str], checkout: Path) -> float:
    """Also print each stage's seconds when it ends."""
    command = [*version.build_command("dvc repro"), *stage_names]
    with (
        measure_time() as timer,
        subprocess.Popen(
            command,
            cwd=checkout,
            env=build_environment(command[0]) | {"PALEOML_CACHE": f"{checkout}-cache"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process,
    ):
        live_lines, logged_lines = tee(process.stdout)
        for stage, seconds in time_stages(live_lines):
            print_row(f"  {version.name} {stage}", {"seconds": seconds})
        check_exit_status(command, process.wait(), "".join(logged_lines))
    return timer.seconds
