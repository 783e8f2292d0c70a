"""Run a command as a whole process, and measure its time and peak memory."""

import os
import subprocess
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event, Thread
from time import perf_counter

import psutil

type Command = Sequence[str | Path]

_IGNORED_VARIABLES = ("MLFLOW_TRACKING_URI", "PYTHONDONTWRITEBYTECODE")
_MEMORY_SAMPLE_SECONDS = 0.1


@dataclass
class PeakMemory:
    """Bytes, summed over processes. RSS counts a shared page in each process, and PSS once."""

    rss: int = 0
    pss: int = 0


def build_environment(executable: str | Path) -> dict[str, str]:
    """Put the directory of `executable` first on PATH, where DVC's stages look for `paleoml`."""
    variables = {key: value for key, value in os.environ.items() if key not in _IGNORED_VARIABLES}
    variables["PATH"] = os.pathsep.join([str(Path(executable).parent), *os.get_exec_path()])
    return variables


def time_process(command: Command, working_directory: str | Path) -> float:
    """Return the seconds that `command` takes. Raise `ChildProcessError` if it fails."""
    with TemporaryFile("w+", errors="replace") as output:
        start_time = perf_counter()
        status = subprocess.call(
            command,
            cwd=working_directory,
            env=build_environment(command[0]),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        seconds = perf_counter() - start_time
        output.seek(0)
        check_exit_status(command, status, output.read())
    return seconds


def check_exit_status(command: Command, status: int, output: str) -> None:
    if status:
        command_line = " ".join(map(str, command))
        raise ChildProcessError(f"`{command_line}` exited with {status}:\n{output[-3000:]}")


def measure_process(command: Command, working_directory: str | Path) -> dict[str, float]:
    with _sample_child_memory() as peak:
        seconds = time_process(command, working_directory)
    return {"seconds": seconds, "RSS MB": round(peak.rss / 1e6), "PSS MB": round(peak.pss / 1e6)}


@contextmanager
def _sample_child_memory() -> Generator[PeakMemory]:
    """Sample the processes that start within the context. Only Linux reports PSS."""
    peak, finished = PeakMemory(), Event()
    existing_processes = set(psutil.Process().children(recursive=True))

    def sample_memory() -> None:
        rss_at_last_pss = 0
        while not finished.wait(_MEMORY_SAMPLE_SECONDS):
            with suppress(psutil.Error):  # a process can exit during the sample
                processes = set(psutil.Process().children(recursive=True)) - existing_processes
                peak.rss = max(peak.rss, sum(process.memory_info().rss for process in processes))
                # Reading PSS walks the page tables, which would slow the command at every sample.
                if psutil.LINUX and peak.rss > 1.02 * rss_at_last_pss:
                    pss = sum(process.memory_full_info().pss for process in processes)
                    peak.pss, rss_at_last_pss = max(peak.pss, pss), peak.rss

    (thread := Thread(target=sample_memory)).start()
    try:
        yield peak
    finally:
        finished.set()
        thread.join()
