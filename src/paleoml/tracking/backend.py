"""The operations on an MLflow store that paleoml needs. Times are milliseconds since the epoch."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from time import time
from typing import TYPE_CHECKING, NamedTuple

from paleoml.exceptions import RegistryError

if TYPE_CHECKING:
    from mlflow import MlflowClient

Tags = Mapping[str, str]
ErrorTypes = tuple[type[Exception], ...]
Setter = Callable[[str, str, str], None]
"""`Backend.set_alias` or `Backend.set_model_tag`."""


class Experiment(NamedTuple):
    id: str
    is_deleted: bool


class Run(NamedTuple):
    id: str
    experiment_id: str
    artifact_uri: str
    start_time: int
    end_time: int | None
    is_deleted: bool
    tags: dict[str, str]
    model_ids: list[str]


class Metric(NamedTuple):
    key: str
    value: float
    timestamp: int
    step: int = 0


class DatasetRecord(NamedTuple):
    name: str
    digest: str
    source_type: str
    source: str
    schema: str
    profile: str


class LoggedModel(NamedTuple):
    id: str
    artifact_uri: str


class VersionRecord(NamedTuple):
    name: str
    number: int
    run_id: str
    creation_time: int
    tags: dict[str, str]


class Backend(ABC):
    """A `find_` method returns None for an entity that does not exist."""

    def __init__(self, tracking_uri: str) -> None:
        self.tracking_uri = tracking_uri

    @cached_property
    def client(self) -> MlflowClient:
        """MLflow's client, for rare operations: its import takes about two seconds."""
        from mlflow import MlflowClient

        return MlflowClient(self.tracking_uri, self.tracking_uri)

    def batch_writes(self) -> AbstractContextManager[object]:
        """Commit the block's writes together, if the store has transactions."""
        return nullcontext()

    @abstractmethod
    def find_experiment(self, name: str) -> Experiment | None: ...

    @abstractmethod
    def create_experiment(self, name: str, artifact_uri: str | None, tags: Tags) -> None:
        """Do nothing if it exists."""

    @abstractmethod
    def create_run(self, experiment_id: str, name: str, start_time: int, tags: Tags) -> str:
        """Return the run's ID."""

    @abstractmethod
    def update_run(
        self,
        run_id: str,
        metrics: Sequence[Metric] = (),
        parameters: Mapping[str, str] = {},
        tags: Mapping[str, str] = {},
    ) -> None: ...

    @abstractmethod
    def terminate_run(self, run_id: str, status: str, end_time: int) -> None: ...

    @abstractmethod
    def find_run(self, run_id: str) -> Run | None: ...

    def get_run(self, run_id: str) -> Run:
        if not (run := self.find_run(run_id)):
            raise RegistryError(f"The MLflow run {run_id} no longer exists.")
        return run

    @abstractmethod
    def search_runs(self, experiment_id: str | None, status: str | None, tags: Tags) -> list[Run]:
        """Return the matching runs that are not deleted, newest first. None matches any value."""

    @abstractmethod
    def create_logged_model(
        self, experiment_id: str, name: str, run_id: str, parameters: Tags, tags: Tags
    ) -> LoggedModel:
        """Create a pending `pyfunc` model."""

    @abstractmethod
    def finalize_logged_model(
        self, model_id: str, run_id: str, dataset: DatasetRecord, metrics: Sequence[Metric]
    ) -> None:
        """Make the model ready and an output of the run, with `metrics` on the run's `dataset`."""

    @abstractmethod
    def find_logged_model(self, model_id: str) -> LoggedModel | None: ...

    @abstractmethod
    def set_logged_model_tag(self, model_id: str, key: str, value: str) -> None: ...

    @abstractmethod
    def list_aliases(self) -> dict[str, dict[str, int]]:
        """Return version numbers by name and alias, for every registered model, sorted by name."""

    @abstractmethod
    def get_model_tags(self, name: str) -> dict[str, str]: ...

    @abstractmethod
    def list_versions(self, name: str | None = None) -> list[VersionRecord]:
        """Return the versions of the model `name` or of every model, in no specific order."""

    @abstractmethod
    def get_version_uri(self, name: str, number: int) -> str:
        """Return the artifact URI of the version's logged model."""

    @abstractmethod
    def create_model(self, name: str) -> None:
        """Do nothing if it exists."""

    @abstractmethod
    def create_version(
        self, name: str, model: LoggedModel, run_id: str, description: str, tags: Tags
    ) -> int:
        """Return the version's number."""

    @abstractmethod
    def set_alias(self, name: str, alias: str, number: str) -> None: ...

    @abstractmethod
    def set_model_tag(self, name: str, key: str, value: str) -> None: ...

    @abstractmethod
    def set_version_tag(self, name: str, number: int, key: str, value: str) -> None: ...


def get_timestamp() -> int:
    return int(time() * 1000)


def add_imported_error(qualified_name: str, *error_types: type[Exception]) -> ErrorTypes:
    """For an `except` clause that imports nothing: a module that is not loaded raised no error."""
    module_name, _, class_name = qualified_name.rpartition(".")
    error_type = getattr(sys.modules.get(module_name), class_name, None)
    return (*error_types, error_type) if error_type else error_types


def add_mlflow_error(*error_types: type[Exception]) -> ErrorTypes:
    return add_imported_error("mlflow.exceptions.MlflowException", *error_types)
