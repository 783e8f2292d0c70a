"""Import Great Expectations in a child process, while a command reads its data.

The child runs one suite and exits, so its memory is free again for training.
"""

import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from subprocess import DEVNULL, PIPE, Popen
from typing import TYPE_CHECKING

from paleoml.execution.garbage_collection import reduce_garbage_collection
from paleoml.validation.deferred_imports import OPTIONAL_PACKAGES, defer_unused_imports

if TYPE_CHECKING:
    from paleoml.data.rules import RuleSet

type Outcome = tuple[str, bool, list[int]]
"""An expectation's description, whether it is met, and the indices of the unexpected values."""

_process: ContextVar[Popen[bytes] | None] = ContextVar("suite_process", default=None)


@contextmanager
def start_suite_process() -> Iterator[None]:
    """Make the block's first suite run in a child process, unless this one has the library."""
    if "great_expectations" in sys.modules:
        yield
        return
    command = [sys.executable, "-P", "-m", __name__]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as process, _process.set(process):
        try:
            yield
        finally:
            process.kill()


def request_outcomes(rule_set: RuleSet) -> list[Outcome]:
    """If the child process fails, this process repeats the suite, and so raises the error."""
    if (process := _process.get()) and process.poll() is None:
        output, _ = process.communicate(pickle.dumps(rule_set))
        if process.returncode == 0:
            return pickle.loads(output)

    from paleoml.validation.expectations import run_expectations

    return run_expectations(rule_set)


if __name__ == "__main__":
    reduce_garbage_collection()
    with defer_unused_imports(hidden_packages=OPTIONAL_PACKAGES):
        from paleoml.validation.expectations import run_expectations
    pickle.dump(run_expectations(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
