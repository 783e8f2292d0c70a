"""Any MLflow store, through MLflow's client."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mlflow import entities
from mlflow.exceptions import MlflowException

from paleoml.tracking.backend import (
    Backend,
    DatasetRecord,
    Experiment,
    LoggedModel,
    Metric,
    Run,
    Tags,
    VersionRecord,
)

ALREADY_EXISTS, DOES_NOT_EXIST = "RESOURCE_ALREADY_EXISTS", "RESOURCE_DOES_NOT_EXIST"


class ClientBackend(Backend):
    def find_experiment(self, name: str) -> Experiment | None:
        entity = self.client.get_experiment_by_name(name)
        return entity and Experiment(entity.experiment_id, entity.lifecycle_stage == "deleted")

    def create_experiment(self, name: str, artifact_uri: str | None, tags: Tags) -> None:
        with ignore_error(ALREADY_EXISTS):
            self.client.create_experiment(name, artifact_uri, tags)

    def create_run(self, experiment_id: str, name: str, start_time: int, tags: Tags) -> str:
        return self.client.create_run(experiment_id, start_time, tags, name).info.run_id

    def update_run(
        self,
        run_id: str,
        metrics: Sequence[Metric] = (),
        parameters: Mapping[str, str] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        self.client.log_batch(
            run_id,
            [entities.Metric(*metric) for metric in metrics],
            [entities.Param(*item) for item in parameters.items()],
            [entities.RunTag(*item) for item in tags.items()],
        )

    def terminate_run(self, run_id: str, status: str, end_time: int) -> None:
        self.client.set_terminated(run_id, status, end_time)

    def find_run(self, run_id: str) -> Run | None:
        with ignore_error(DOES_NOT_EXIST):
            return _convert_run(self.client.get_run(run_id))
        return None

    def search_runs(self, experiment_id: str | None, status: str | None, tags: Tags) -> list[Run]:
        experiment_ids = (
            [experiment_id]
            if experiment_id
            else [experiment.experiment_id for experiment in self.client.search_experiments()]
        )
        conditions = [f"tags.`{key}` = '{value}'" for key, value in tags.items()]
        query = " and ".join([*conditions, f"status = '{status}'"] if status else conditions)
        return [_convert_run(run) for run in self.client.search_runs(experiment_ids, query)]

    def create_logged_model(
        self, experiment_id: str, name: str, run_id: str, parameters: Tags, tags: Tags
    ) -> LoggedModel:
        entity = self.client.create_logged_model(
            experiment_id, name, run_id, tags, parameters, "pyfunc"
        )
        return LoggedModel(entity.model_id, entity.artifact_location)

    def finalize_logged_model(
        self, model_id: str, run_id: str, dataset: DatasetRecord, metrics: Sequence[Metric]
    ) -> None:
        context = entities.InputTag("mlflow.data.context", "training")
        self.client.log_inputs(
            run_id, [entities.DatasetInput(entities.Dataset(*dataset), [context])]
        )
        self.client.log_batch(
            run_id,
            [
                entities.Metric(*metric, model_id, dataset.name, dataset.digest)
                for metric in metrics
            ],
        )
        self.client.finalize_logged_model(model_id, "READY")
        self.client.log_outputs(run_id, [entities.LoggedModelOutput(model_id, 0)])

    def find_logged_model(self, model_id: str) -> LoggedModel | None:
        with ignore_error(DOES_NOT_EXIST):
            return LoggedModel(model_id, self.client.get_logged_model(model_id).artifact_location)
        return None

    def set_logged_model_tag(self, model_id: str, key: str, value: str) -> None:
        self.client.set_logged_model_tags(model_id, {key: value})

    def list_aliases(self) -> dict[str, dict[str, int]]:
        return {
            model.name: {alias: int(number) for alias, number in model.aliases.items()}
            for model in self.client.search_registered_models(max_results=1000)
        }

    def get_model_tags(self, name: str) -> dict[str, str]:
        return self.client.get_registered_model(name).tags

    def list_versions(self, name: str | None = None) -> list[VersionRecord]:
        return [
            VersionRecord(v.name, int(v.version), v.run_id, v.creation_timestamp, dict(v.tags))
            for v in self.client.search_model_versions(name and f"name = '{name}'")
        ]

    def get_version_uri(self, name: str, number: int) -> str:
        return self.client.get_model_version_download_uri(name, str(number))

    def create_model(self, name: str) -> None:
        with ignore_error(ALREADY_EXISTS):
            self.client.create_registered_model(name)

    def create_version(
        self, name: str, model: LoggedModel, run_id: str, description: str, tags: Tags
    ) -> int:
        # MLflow would resolve the source `models:/ID` in its global store, not in this client's.
        entity = self.client.create_model_version(
            name, model.artifact_uri, run_id, tags, description=description, model_id=model.id
        )
        return int(entity.version)

    def set_alias(self, name: str, alias: str, number: str) -> None:
        self.client.set_registered_model_alias(name, alias, number)

    def set_model_tag(self, name: str, key: str, value: str) -> None:
        self.client.set_registered_model_tag(name, key, value)

    def set_version_tag(self, name: str, number: int, key: str, value: str) -> None:
        self.client.set_model_version_tag(name, str(number), key, value)


@contextmanager
def ignore_error(error_code: str) -> Iterator[None]:
    """For an entity that another process may have created or deleted."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


def _convert_run(entity: Any) -> Run:
    info, outputs = entity.info, entity.outputs.model_outputs if entity.outputs else []
    return Run(
        info.run_id,
        info.experiment_id,
        info.artifact_uri,
        info.start_time,
        info.end_time,
        info.lifecycle_stage == "deleted",
        entity.data.tags,
        [output.model_id for output in outputs],
    )
