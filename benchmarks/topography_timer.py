"""Time one tool on some scans, in a separate process. The first scan is a warm-up."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter


def load_tool(name: str) -> Callable[[str], object]:
    """`name` is `signDNE`, in its own environment, or paleoml's measures joined by commas."""
    if name == "signDNE":
        import trimesh
        from signDNE import signDNE

        return lambda file: signDNE(trimesh.load(file))

    from paleoml.commands.measure import measure_scans

    def measure_file(file: str) -> None:
        assert measure_scans([Path(file)], measures=name.split(","))["faces"][0]

    return measure_file


def main(tool_name: str, *files: str) -> None:
    run_tool, seconds = load_tool(tool_name), []
    for file in files:
        start_time = perf_counter()
        run_tool(file)
        seconds.append(perf_counter() - start_time)
    # Not getrusage, whose peak a process inherits from its parent.
    (peak_kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps({"seconds": median(seconds[1:]), "peak_mb": int(peak_kilobytes) / 1024}))


if __name__ == "__main__":
    main(*sys.argv[1:])
