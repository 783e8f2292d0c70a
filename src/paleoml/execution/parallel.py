"""Run independent jobs on worker processes, with the same results on any of them."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paleoml.execution.garbage_collection import reduce_garbage_collection

if TYPE_CHECKING:
    from paleoml.execution.cluster import Cluster


_worker_count: ContextVar[int | None] = ContextVar("workers", default=1)
_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def use_workers(worker_count: int | None, scheduler: str | None = None) -> Iterator[None]:
    """Make `map_parallel` use a Dask cluster, or `worker_count` processes (None: one per core)."""
    with ExitStack() as stack:
        cluster = None
        if scheduler:
            from paleoml.execution.cluster import connect_to_cluster

            cluster = stack.enter_context(connect_to_cluster(scheduler))
        stack.callback(_worker_count.reset, _worker_count.set(worker_count))
        stack.callback(_cluster.reset, _cluster.set(cluster))
        yield


def use_local_backend() -> AbstractContextManager[None]:
    """Use local processes, even within a cluster's context, for jobs that need local files."""
    return use_workers(_worker_count.get())


def map_parallel[Result](
    function: Callable[..., Result],
    jobs: Iterable[tuple[Any, ...]],
    run_serially: bool = False,
    batch_size: int = 1,
) -> Generator[Result]:
    """Yield `function(*job)` for each job, in order. Workers get `batch_size` jobs at a time."""
    calls = ((function, job) for job in jobs)
    if run_serially or (_worker_count.get() == 1 and not _cluster.get()):
        return (_run_single_threaded(*call) for call in calls)
    if cluster := _cluster.get():
        return cluster.map(_run_single_threaded, calls, batch_size)

    from joblib import Parallel, delayed, parallel_config

    with parallel_config(
        "loky",
        n_jobs=_worker_count.get() or -1,
        inner_max_num_threads=1,
        initializer=initialize_worker,
        initargs=(os.getpid(),),
    ):
        pool = Parallel(return_as="generator", batch_size=batch_size, max_nbytes=None)
    with _block_interrupts():
        return pool(delayed(_run_single_threaded)(*call) for call in calls)


@contextmanager
def preload_workers(module_name: str | None) -> Iterator[None]:
    """Start the local workers, and let them import `module_name` while the block runs."""
    if not module_name or _cluster.get() or _worker_count.get() == 1:
        yield
        return
    from joblib import effective_n_jobs

    jobs = [(module_name,)] * effective_n_jobs(_worker_count.get() or -1)
    results = map_parallel(_import_module, jobs)
    try:
        yield
        list(results)
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns of the jobs that it cancels
            results.close()


def _import_module(name: str) -> None:
    import_module(name)


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Defer SIGINT, so that a worker started meanwhile cannot be interrupted in its imports."""
    if sys.platform == "win32":  # it has no signal masks
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def get_thread_count() -> int:
    """Return ONNX Runtime's thread count: 1 in a worker, and 0 for all cores. No result varies."""
    return _worker_count.get() or 0


def distribute_file(file: Path, get_target_path: Callable[[], Path]) -> None:
    """Copy `file` to each Dask worker, at the path that `get_target_path` returns there."""
    if cluster := _cluster.get():
        cluster.distribute_file(file, get_target_path)


def initialize_worker(parent_pid: int) -> None:
    from joblib.externals.loky import process_executor

    from paleoml.execution.processes import exit_with_ancestor

    # loky restarts a worker whose memory grows by 300 MB, and has no public setting for that.
    # Importing TensorFlow exceeds it, so TensorFlow would be imported again after every fit.
    process_executor._MAX_MEMORY_LEAK_SIZE = 4_000_000_000
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # its parent stops it, without a traceback
    exit_with_ancestor(parent_pid)
    reduce_garbage_collection()


def _run_single_threaded[Result](function: Callable[..., Result], job: tuple[Any, ...]) -> Result:
    # Threads change the order of sums, and so the last bits of a result.
    with _get_threadpool_controller(function.__module__).limit(limits=1):
        return function(*job)


@cache
def _get_threadpool_controller(module_name: str) -> Any:
    """Cached per job module, since importing one may load further native thread pools."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
