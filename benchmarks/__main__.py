import sys
from itertools import takewhile

from benchmarks.sections import failures, record_failure, run_section

BENCHMARK_NAMES = (
    "training",
    "registry",
    "repro",
    "commands",
    "subsampling",
    "intervals",
    "grid",
    "teeth",
    "autogluon",
    "audit",
    "new_taxa",
    "topography",
    "procrustes",
    "subsets",
    "molars",
    "tracks",
    "redrawing",
    "networks",
    "marks",
    "transfer",
    "serving",
    "workers",
    "interruptions",
    "tracking",
    "suite",
    "sets",
    "context",
)

if __name__ == "__main__":
    names = list(takewhile(lambda argument: not argument.startswith("-"), sys.argv[1:]))
    if unknown_names := [name for name in names if name not in BENCHMARK_NAMES]:
        sys.exit(f"Expected any of {', '.join(BENCHMARK_NAMES)}, got {unknown_names[0]!r}.")
    for name in names or BENCHMARK_NAMES:
        print(f"\n## {name}\n", flush=True)
        with record_failure(name):
            run_section(name, sys.argv[1 + len(names) :])
    if failures:
        sys.exit(f"These measurements failed: {'; '.join(failures)}.")
