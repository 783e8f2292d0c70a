"""Run a section with its options, and record failures so that later measurements still run.

A section is a module with `main()`, or with `add_options(parser)` and `main(options)`.
"""

import argparse
import traceback
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

failures: list[str] = []


def run_section(name: str, arguments: Sequence[str] = ()) -> None:
    module = import_module(f"benchmarks.{name}")
    parser = argparse.ArgumentParser(f"python -m benchmarks {name}", description=module.__doc__)
    if hasattr(module, "add_options"):
        module.add_options(parser)
        module.main(parser.parse_args(arguments))
    else:
        parser.parse_args(arguments)
        module.main()


def add_list_option(
    parser: argparse.ArgumentParser,
    flag: str,
    default: Collection[Any],
    choices: Collection[Any] | None = None,
    item_type: Callable[[str], Any] = str,
) -> None:
    """Add an option whose value is a comma-separated list."""

    def parse_list(text: str) -> list[Any]:
        items = list(map(item_type, text.split(",")))
        if choices and (unknown_items := [item for item in items if item not in choices]):
            raise argparse.ArgumentTypeError(
                f"expected any of {', '.join(choices)}, got {unknown_items[0]!r}"
            )
        return items

    help_text = f"default: {','.join(map(str, default))}" if default else None
    parser.add_argument(flag, type=parse_list, default=list(default), metavar="A,B", help=help_text)


@contextmanager
def record_failure(name: str) -> Generator[None]:
    """Print an exception of the block and append `name` to `failures`, instead of raising it."""
    try:
        yield
    except Exception:
        print(f"{name} FAILED:\n{traceback.format_exc()}", flush=True)
        failures.append(name)
