"""Turn Ctrl-C into one line and exit status 130, in whatever code it arrives."""

import _thread
import logging
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Timer
from typing import Any

_EXIT_STATUS = 130
_REDELIVERY_SECONDS = 0.05

_interrupted = Event()
_previous_unraisable_hook = sys.unraisablehook


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """After SIGINT, treat any failure of the block as the interrupt.

    Libraries convert KeyboardInterrupt into other exceptions: for example, an extension module
    that is being imported raises ImportError.
    """
    _interrupted.clear()
    previous_handler = signal.getsignal(signal.SIGINT)
    if previous_handler != signal.SIG_IGN:  # it is ignored in a shell's background job
        signal.signal(signal.SIGINT, _handle_signal)
    # These two stay installed, since a second Ctrl-C may arrive while Python shuts down.
    sys.unraisablehook = _handle_unraisable
    assert logging.lastResort
    logging.lastResort.addFilter(_is_loggable)
    try:
        yield
    except BaseException as error:
        if not _interrupted.is_set() or (isinstance(error, SystemExit) and not error.code):
            raise
        print("Interrupted.", file=sys.stderr)
        raise SystemExit(_EXIT_STATUS) from None
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _handle_signal(*_: object) -> None:
    _interrupted.set()
    warnings.simplefilter("ignore")  # joblib warns about its cancelled tasks
    raise KeyboardInterrupt


def _handle_unraisable(unraisable: Any) -> None:
    """Python prints and discards an exception raised in a finalizer or a C callback."""
    if not isinstance(unraisable.exc_value, KeyboardInterrupt):
        if not _interrupted.is_set():
            _previous_unraisable_hook(unraisable)
    elif signal.getsignal(signal.SIGINT) is _handle_signal:
        Timer(_REDELIVERY_SECONDS, _thread.interrupt_main).start()


def _is_loggable(record: logging.LogRecord) -> bool:
    """SQLAlchemy logs the traceback of an exception that interrupts its connection pool."""
    return not (_interrupted.is_set() and record.exc_info)
