"""Jobs on a Dask cluster, whose workers share no disk with this process."""

import io
import logging
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice, starmap
from pathlib import Path
from threading import Lock
from types import FunctionType
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, WorkerPlugin
from distributed.client import FutureCancelledError
from distributed.comm import CommClosedError

from paleoml.exceptions import ClusterError
from paleoml.execution.fingerprints import get_dependency_versions
from paleoml.utils.files import hash_file, hash_source_code, write_atomically

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT_SECONDS = 10
_PENDING_JOBS_PER_WORKER = 4
_job_lock = Lock()
"""Serializes jobs on a worker, since each sets process-wide seeds and thread limits."""


class Cluster:
    def __init__(self, client: Client, address: str) -> None:
        self._client = client
        self._address = address
        self._distributed_paths: set[Path] = set()

    def map(
        self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]], batch_size: int
    ) -> Generator[Any]:
        """Yield results in order. Jobs are self-contained, so Dask can retry a lost worker's."""
        remaining_calls, pending_futures = iter(calls), deque[Any]()
        try:
            max_pending_count = _PENDING_JOBS_PER_WORKER * max(len(self._client.nthreads()), 2)
            while True:
                while len(pending_futures) < max_pending_count and (
                    call_batch := list(islice(remaining_calls, batch_size))
                ):
                    payload, module_names = _serialize_task((function, call_batch))
                    versions = get_dependency_versions(module_names)
                    job = (payload, hash_source_code(""), module_names, versions)
                    pending_futures.append(self._client.submit(_run_task, *job, pure=False))
                if not pending_futures:
                    return
                yield from pickle.loads(pending_futures.popleft().result())
        except (CommClosedError, FutureCancelledError, KilledWorker) as error:
            cause = (
                "a job killed its workers"
                if isinstance(error, KilledWorker)
                else "the connection was lost"
            )
            raise ClusterError(
                f"The Dask cluster at {self._address} failed: {cause}. Finished work is cached, so "
                "run the command again."
            ) from error

    def distribute_file(self, file: Path, get_target_path: Callable[[], Path]) -> None:
        if file not in self._distributed_paths:
            plugin = _FileDistributionPlugin(file.read_bytes(), hash_file(file), get_target_path)
            self._client.register_plugin(plugin, name=f"paleoml {file.name}")
            self._distributed_paths.add(file)


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Cluster]:
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"There is no Dask scheduler at {address} ({error}). Start one, or leave out "
            "--scheduler and the setting `scheduler` to work on this machine."
        ) from None
    with closing(client):
        if not client.nthreads():
            log.warning("The Dask scheduler at %s has no workers yet: waiting for one.", address)
        yield Cluster(client, address)


class _FileDistributionPlugin(WorkerPlugin):
    """Dask runs this on each worker, also on those that join later."""

    def __init__(self, content: bytes, digest: str, get_target_path: Callable[[], Path]) -> None:
        self.content, self.digest, self.get_target_path = content, digest, get_target_path

    def setup(self, worker: Any) -> None:
        target = self.get_target_path()
        if not target.exists() or hash_file(target) != self.digest:
            with write_atomically(target) as temporary_path:
                temporary_path.write_bytes(self.content)


class _TaskPickler(cloudpickle.Pickler):
    """Pickles an object that refers to a local file with its content, through `__detach__`."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.module_names: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and str(value.__module__).startswith("paleoml."):
            self.module_names.add(value.__module__)
        detach = getattr(type(value), "__detach__", None)
        return detach(value) if detach else super().reducer_override(value)


def _serialize_task(value: object) -> tuple[bytes, set[str]]:
    """The pickled `value`, and the paleoml modules whose classes and functions it refers to."""
    stream = io.BytesIO()
    pickler = _TaskPickler(stream)
    pickler.dump(value)
    return stream.getvalue(), pickler.module_names


def _run_task(
    payload: bytes, client_source_hash: str, module_names: set[str], client_versions: dict[str, str]
) -> bytes:
    """The client caches results under its own fingerprint, so the worker's code must match it."""
    if client_source_hash != hash_source_code(""):
        raise ClusterError(
            "A Dask worker runs another version of paleoml. Install this one there, and restart it."
        )
    mismatches = [
        f"{library} {version} (client: {client_versions[library]})"
        for library, version in get_dependency_versions(module_names).items()
        if version != client_versions[library]
    ]
    if mismatches:
        raise ClusterError(
            f"A Dask worker has different library versions: {'; '.join(mismatches)}. Install the "
            "client's versions there, and restart the worker."
        )
    with _job_lock:
        return pickle.dumps(list(starmap(*pickle.loads(payload))))
