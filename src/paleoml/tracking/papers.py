"""Log a reproduced paper: a parent run, and a child run per result and per protocol trial."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from paleoml.tracking import store
from paleoml.tracking.artifacts import stage_artifacts
from paleoml.tracking.backend import Backend, Metric, Tags, get_timestamp
from paleoml.tracking.run_lifecycle import (
    PARENT_TAG,
    end_run,
    ensure_experiment,
    log_values,
    start_run,
)

RunRecord = tuple[str, Mapping[str, str], Mapping[str, float], Mapping[str, Sequence[float]]]
"""A run's name, parameters, metrics, and metrics by epoch."""


def log_paper(
    name: str,
    parent: RunRecord,
    children_by_role: Mapping[str, Iterable[RunRecord]],
    tags: Tags,
    report_directory: Path,
) -> None:
    """Do nothing if the store holds a finished run with the same `tags`."""
    with store.connect() as backend:
        experiment_id = ensure_experiment(backend, f"paper {name}")
        parent_tags = {**tags, "role": "paper"}
        if backend.search_runs(experiment_id, "FINISHED", parent_tags):
            return
        with _open_run(backend, experiment_id, parent, parent_tags) as parent_id:
            with backend.batch_writes():
                for role, children in children_by_role.items():
                    child_tags = {"role": role, PARENT_TAG: parent_id}
                    for child in children:
                        with _open_run(backend, experiment_id, child, child_tags) as child_id:
                            _log_curves(backend, child_id, child[3])
            with stage_artifacts(backend.get_run(parent_id).artifact_uri) as directory:
                report_directory.copy(directory / "report")


@contextmanager
def _open_run(backend: Backend, experiment_id: str, record: RunRecord, tags: Tags) -> Iterator[str]:
    """Yield a new run's ID. On exit, mark the run as finished, failed or killed."""
    name, parameters, metrics, _ = record
    run_id, status = start_run(backend, experiment_id, name, tags), "FINISHED"
    try:
        log_values(backend, run_id, metrics, parameters)
        yield run_id
    except BaseException as error:
        status = store.get_failure_status(error)
        raise
    finally:
        end_run(backend, run_id, status)


def _log_curves(backend: Backend, run_id: str, curves: Mapping[str, Sequence[float]]) -> None:
    timestamp = get_timestamp()
    for key, values in curves.items():
        backend.update_run(
            run_id, [Metric(key, value, timestamp, epoch) for epoch, value in enumerate(values, 1)]
        )
