"""Start, end and restore runs. Times are in seconds since the epoch, by default the current one."""

import getpass
import os
import socket
from collections.abc import Mapping
from time import time

from paleoml.tracking import location
from paleoml.tracking.backend import Backend, Metric, Tags, get_timestamp

PARENT_TAG = "mlflow.parentRunId"
DESCRIPTION_TAG = "mlflow.note.content"

_PROCESS_TAG = "paleoml.process"
"""The host name and PID of a run's process, by which an orphaned run is detected."""


def ensure_experiment(backend: Backend, name: str) -> str:
    """Create or restore the experiment, and return its ID."""
    while not (experiment := backend.find_experiment(name)):
        artifact_uri = (location.ARTIFACT_DIRECTORY.resolve() / name).as_uri()
        # The UI lists an experiment under "Model training" or "GenAI" by this tag.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        backend.create_experiment(name, artifact_uri if location.is_local() else None, tags)
    if experiment.is_deleted:
        backend.client.restore_experiment(experiment.id)
    return experiment.id


def start_run(
    backend: Backend, experiment_id: str, name: str, tags: Tags, start_time: float | None = None
) -> str:
    """Return the run's ID."""
    process_tags = {
        "mlflow.user": getpass.getuser(),
        _PROCESS_TAG: f"{socket.gethostname()} {os.getpid()}",
        **location.get_experiment_tags(),
        **get_source_tags(),
    }
    start_time_ms = round((start_time or time()) * 1000)
    return backend.create_run(experiment_id, name, start_time_ms, {**process_tags, **tags})


def end_run(
    backend: Backend, run_id: str, status: str = "FINISHED", end_time: float | None = None
) -> None:
    backend.terminate_run(run_id, status, round((end_time or time()) * 1000))


def log_values(
    backend: Backend,
    run_id: str,
    metrics: Mapping[str, float] = {},
    parameters: Mapping[str, object] = {},
    tags: Mapping[str, str] = {},
    step: int = 0,
) -> None:
    """Write them in one request."""
    timestamp = get_timestamp()
    backend.update_run(
        run_id,
        [Metric(key, value, timestamp, step) for key, value in metrics.items()],
        {key: str(value) for key, value in parameters.items()},
        tags,
    )


def get_source_tags() -> dict[str, str]:
    """Name the workspace as the source. The UI shows a git commit only beside a source's name."""
    workspace_name = location.STORE_DIRECTORY.resolve().parent.name
    return {"mlflow.source.name": workspace_name, "mlflow.source.type": "LOCAL"}


def terminate_orphaned_runs(backend: Backend) -> None:
    """Mark as killed each running run whose process on this host no longer exists.

    It ends with its last child, so that its duration excludes the time since the kill.
    """
    for run in backend.search_runs(None, "RUNNING", {}):
        import psutil

        host, _, pid = run.tags.get(_PROCESS_TAG, "").rpartition(" ")
        if host == socket.gethostname() and not psutil.pid_exists(int(pid)):
            children = backend.search_runs(run.experiment_id, None, {PARENT_TAG: run.id})
            end_time = max([run.start_time, *(child.end_time or 0 for child in children)])
            backend.terminate_run(run.id, "KILLED", end_time)


def restore_run(backend: Backend, run_id: str) -> bool:
    """Undo the deletion of a run, with its children and its experiment.

    Return False if it no longer exists, as after `mlflow gc`.
    """
    if (run := backend.find_run(run_id)) and run.is_deleted:
        from mlflow.entities import ViewType

        client = backend.client
        ensure_experiment(backend, client.get_experiment(run.experiment_id).name)
        query = f"tags.{PARENT_TAG} = '{run_id}'"
        children = client.search_runs([run.experiment_id], query, ViewType.DELETED_ONLY)
        # The parent is last, so that an interrupted restoration is resumed.
        for deleted_id in (*(child.info.run_id for child in children), run_id):
            client.restore_run(deleted_id)
    return run is not None
