"""This checkout, and the release that it is compared with, each in its own environment."""

import argparse
import compileall
import io
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import (
    PEER_DIRECTORY,
    ROOT_DIRECTORY,
    create_peer_environment,
    use_empty_cache,
)
from benchmarks.processes import Command, time_process
from benchmarks.result_table import Row
from benchmarks.sections import record_failure
from benchmarks.synthetic_inputs import get_data_options, write_named_inputs
from paleoml.utils.files import write_atomically


@dataclass(frozen=True)
class Version:
    name: str
    revision: str
    source_directory: Path
    scripts_directory: Path

    def build_command(self, command_line: str) -> Command:
        """The first word of `command_line` is a script of the environment, such as `dvc`."""
        script, *arguments = command_line.split()
        return [self.scripts_directory / script, *arguments]

    def copy_source(self, output_directory: Path) -> None:
        """Copy the tracked files into a new Git repository."""
        for name in _run_git("ls-tree", "-rz", "--name-only", self.revision).split(b"\0")[:-1]:
            (path := output_directory / name.decode()).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.source_directory / name.decode(), path)
        _run_git("init", "--quiet", output_directory)


CURRENT = Version("paleoml", "HEAD", ROOT_DIRECTORY, Path(sys.executable).parent)
_RELEASE_DIRECTORY = PEER_DIRECTORY / ".venv-release"
RELEASE = Version("release", "bc0c3f6", _RELEASE_DIRECTORY / "source", _RELEASE_DIRECTORY / "bin")


def add_version_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-release", action="store_true", help="measure this checkout only")
    parser.add_argument("--no-warm-up", action="store_true", help="if an earlier run had one")


def prepare_versions(options: argparse.Namespace) -> list[Version]:
    versions = [CURRENT] if options.no_release else [CURRENT, install_release()]
    if not options.no_warm_up:
        for version in versions:
            with record_failure(f"warm-up of {version.name}"):
                run_warm_up(version)
    return versions


def add_speedup(row: Row) -> None:
    """Add the release's time divided by this checkout's, if `row` has the release's."""
    if "release seconds" in row:
        row["speedup"] = row["release seconds"] / row["paleoml seconds"]


def install_release() -> Version:
    """Install the release from its own lock file, unless it is installed."""
    source_directory = RELEASE.source_directory
    if not source_directory.exists():
        with (
            tarfile.open(fileobj=io.BytesIO(_run_git("archive", RELEASE.revision))) as archive,
            write_atomically(source_directory) as staging_directory,
        ):
            archive.extractall(staging_directory)
    # The release's h5py has no wheel for this Python, so TensorFlow's range selects the version.
    pins = (source_directory / "requirements.lock").read_text().splitlines(keepends=True)
    lock_file = _RELEASE_DIRECTORY / "requirements.lock"
    lock_file.write_text("".join(pin for pin in pins if not pin.startswith("h5py==")))
    create_peer_environment("release", "-r", lock_file, "-e", source_directory)
    compileall.compile_dir(source_directory / "src", quiet=1)
    return RELEASE


def run_warm_up(version: Version) -> None:
    """Train a small model, which compiles Numba's kernels and any module that lacks bytecode."""
    with TemporaryDirectory() as directory, use_empty_cache():
        data = write_named_inputs("table", 300, 0, Path(directory))
        command_line = f"paleoml train {data} {get_data_options('table')} --name m --trials 10"
        time_process(version.build_command(command_line), directory)


def _run_git(*arguments: str | Path) -> bytes:
    return subprocess.check_output(["git", *arguments], cwd=ROOT_DIRECTORY)
