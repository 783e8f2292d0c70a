"""Time each stage of a running pipeline: `make repro 2>&1 | python3 -m benchmarks.stage_times`."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from time import perf_counter


def time_stages(lines: Iterable[str]) -> Iterator[tuple[str, float]]:
    """Yield each stage of DVC's live output, with the seconds until the next stage or the end."""
    stage, start_time = None, 0.0
    for line in lines:
        if match := re.search(r"Running stage '(.+)':", line):
            if stage:
                yield stage, perf_counter() - start_time
            stage, start_time = match[1], perf_counter()
    if stage:
        yield stage, perf_counter() - start_time


def echo_lines(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        print(line, end="", flush=True)
        yield line


def print_stage_times() -> None:
    start_time = perf_counter()
    stages = dict(time_stages(echo_lines(sys.stdin)))
    totals = defaultdict(float)
    for stage, seconds in stages.items():
        if "@" in stage:
            kind, target = stage.split("@")
            totals[f"{kind}@*"] += seconds
            totals[f"*@{target}"] += seconds
    for name, seconds in (*stages.items(), *sorted(totals.items())):
        print(f"{seconds:8.1f} s  {name}")
    print(f"{perf_counter() - start_time:8.1f} s  total")


if __name__ == "__main__":
    print_stage_times()
