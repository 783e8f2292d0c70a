"""Terminate child processes, also when their parent is killed and cannot do so itself."""

import os
import time
from contextlib import suppress
from threading import Thread

import psutil

_POLL_INTERVAL_SECONDS = 0.5
_TERMINATE_TIMEOUT_SECONDS = 10


def exit_with_ancestor(ancestor_pid: int) -> None:
    """Start a thread that ends this process and its descendants once `ancestor_pid` has exited."""

    def monitor_ancestor() -> None:
        _wait_for_ancestor(ancestor_pid)
        terminate_process_tree(os.getpid())
        os._exit(1)

    Thread(target=monitor_ancestor, daemon=True).start()


def terminate_process_tree(root_pid: int) -> None:
    """Terminate `root_pid` and its descendants, except the calling process, and wait for them."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(root_pid)
        processes = [p for p in (root, *root.children(recursive=True)) if p.pid != os.getpid()]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        psutil.wait_procs(processes, timeout=_TERMINATE_TIMEOUT_SECONDS)


def _wait_for_ancestor(ancestor_pid: int) -> None:
    """On Windows `os.getppid` never changes, and may name a virtual environment's launcher.

    psutil's `parent` and `is_running` compare creation times, so a reused pid does not match.
    """
    with suppress(psutil.NoSuchProcess):
        ancestor = psutil.Process().parent()
        while ancestor and ancestor.pid != ancestor_pid:
            ancestor = ancestor.parent()
        while ancestor and ancestor.is_running() and ancestor.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_INTERVAL_SECONDS)
