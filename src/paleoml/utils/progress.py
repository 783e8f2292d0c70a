"""Progress bars on standard error."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock
from typing import Any

from tqdm import tqdm

tqdm.set_lock(RLock())  # tqdm's default lock is a semaphore, which a killed worker would leak
_DELAY_SECONDS = 1
_IS_HIDDEN = ContextVar("is_progress_hidden", default=False)


@contextmanager
def hide_progress_bars() -> Iterator[None]:
    """Disable the bars that the block creates, such as one per iteration of an outer bar."""
    with _IS_HIDDEN.set(True):
        yield


def create_progress_bar(
    description: str, total: int, disable: bool = False, **options: Any
) -> tqdm:
    """Return a bar that redraws only every 10 s if standard error is not a terminal."""
    interval = 0.1 if sys.stderr.isatty() else 10
    if disable or _IS_HIDDEN.get():
        options["disable"] = True  # otherwise TQDM_DISABLE decides
    return tqdm(desc=description, total=total, mininterval=interval, **options)


def show_progress[Item](
    items: Iterable[Item], description: str, total: int, unit: str
) -> Iterator[Item]:
    """Yield `items`. Their bar appears only once they have taken `_DELAY_SECONDS`."""
    with create_progress_bar(description, total, unit=unit, delay=_DELAY_SECONDS) as progress_bar:
        for item in items:
            progress_bar.update()
            yield item
