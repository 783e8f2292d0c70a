"""The workspace's store through SQL, which spares most commands the import of MLflow.

MLflow's schema is not a public API. This backend therefore writes only to `SCHEMA_REVISION`, and
`tests/tracking/test_backends.py` compares each row that it writes with that of MLflow's client.
"""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from uuid import uuid4

from paleoml.exceptions import RegistryError
from paleoml.tracking.backend import (
    Backend,
    DatasetRecord,
    Experiment,
    LoggedModel,
    Metric,
    Run,
    Tags,
    VersionRecord,
    get_timestamp,
)
from paleoml.tracking.database import Database
from paleoml.tracking.location import get_tracking_uri

SCHEMA_REVISION = "a8f7c2d654e9"
"""The Alembic revision of MLflow 3.19."""

_MAX_PARAMETER_LENGTH, _MAX_TAG_LENGTH = 6000, 8000
_PENDING, _READY = 1, 2
_RUN_NAME_TAG = "mlflow.runName"
_IGNORE, _SET_VALUE = "DO NOTHING", "DO UPDATE SET value = excluded.value"
_SET_IF_LATER = """DO UPDATE
    SET (step, timestamp, value, is_nan)
        = (excluded.step, excluded.timestamp, excluded.value, excluded.is_nan)
    WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)"""
_IS_NOT_PROMPT = """name NOT IN (SELECT name FROM registered_model_tags
    WHERE key = 'mlflow.prompt.is_prompt' AND value = 'true')"""
_IS_NOT_DELETED = "current_stage != 'Deleted_Internal'"


class SqliteBackend(Backend):
    def __init__(self) -> None:
        super().__init__(get_tracking_uri())
        self.database = database = Database()
        self._execute_sql, self._insert_row = database.execute_sql, database.insert_row

    def supports_schema(self) -> bool:
        """Whether the store has `SCHEMA_REVISION`, and only MLflow's default workspace."""
        return (
            self.database.has_table("workspaces")
            and self._execute_sql("SELECT version_num FROM alembic_version") == [(SCHEMA_REVISION,)]
            and not self._execute_sql("SELECT 1 FROM workspaces WHERE name != 'default'")
        )

    def batch_writes(self) -> AbstractContextManager[object]:
        return self.database.begin_transaction()

    def find_experiment(self, name: str) -> Experiment | None:
        query = "SELECT experiment_id, lifecycle_stage FROM experiments WHERE name = ?"
        rows = self._execute_sql(query, name)
        return Experiment(str(rows[0][0]), rows[0][1] == "deleted") if rows else None

    def create_experiment(self, name: str, artifact_uri: str | None, tags: Tags) -> None:
        with self.batch_writes():
            if self.find_experiment(name):
                return
            self._insert_row(
                "experiments",
                name=name,
                artifact_location=artifact_uri,
                lifecycle_stage="active",
                creation_time=(timestamp := get_timestamp()),
                last_update_time=timestamp,
            )
            ((row_id,),) = self._execute_sql("SELECT last_insert_rowid()")
            for key, value in tags.items():
                self._insert_row("experiment_tags", experiment_id=row_id, key=key, value=value)

    def create_run(self, experiment_id: str, name: str, start_time: int, tags: Tags) -> str:
        run_id = uuid4().hex
        with self.batch_writes():
            self._insert_row(
                "runs",
                run_uuid=run_id,
                experiment_id=experiment_id,
                artifact_uri=self._build_artifact_uri(experiment_id, run_id),
                user_id=tags.get("mlflow.user", "unknown"),
                start_time=start_time,
                status="RUNNING",
                lifecycle_stage="active",
                source_type="UNKNOWN",
                source_name="",
                source_version="",
                entry_point_name="",
            )
            self.update_run(run_id, tags={**tags, _RUN_NAME_TAG: name})
        return run_id

    def update_run(
        self,
        run_id: str,
        metrics: Sequence[Metric] = (),
        parameters: Mapping[str, str] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        with self.batch_writes():
            for metric in metrics:
                row = metric._asdict() | {"run_uuid": run_id, "is_nan": math.isnan(metric.value)}
                row["value"] = _convert_metric_value(metric.value) or 0.0
                self._insert_row("metrics", _IGNORE, **row)
                self._insert_row("latest_metrics", _SET_IF_LATER, **row)
            for key, text in parameters.items():
                value = text[:_MAX_PARAMETER_LENGTH]
                self._insert_row("params", _IGNORE, run_uuid=run_id, key=key, value=value)
            for key, text in tags.items():
                value = text[:_MAX_TAG_LENGTH]
                self._insert_row("tags", _SET_VALUE, run_uuid=run_id, key=key, value=value)
            if name := tags.get(_RUN_NAME_TAG):
                self._execute_sql("UPDATE runs SET name = ? WHERE run_uuid = ?", name, run_id)

    def terminate_run(self, run_id: str, status: str, end_time: int) -> None:
        update = "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?"
        self._execute_sql(update, status, end_time, run_id)

    def find_run(self, run_id: str) -> Run | None:
        return next(iter(self._select_runs("run_uuid = ?", run_id)), None)

    def search_runs(self, experiment_id: str | None, status: str | None, tags: Tags) -> list[Run]:
        columns = {"lifecycle_stage": "active", "experiment_id": experiment_id, "status": status}
        values = {column: value for column, value in columns.items() if value}
        has_tag = "run_uuid IN (SELECT run_uuid FROM tags WHERE key = ? AND value = ?)"
        return self._select_runs(
            " AND ".join([f"{column} = ?" for column in values] + [has_tag] * len(tags)),
            *values.values(),
            *(text for item in tags.items() for text in item),
        )

    def create_logged_model(
        self, experiment_id: str, name: str, run_id: str, parameters: Tags, tags: Tags
    ) -> LoggedModel:
        model_id = f"m-{uuid4().hex}"
        ids = {"model_id": model_id, "experiment_id": experiment_id}
        with self.batch_writes():
            artifact_uri = self._build_artifact_uri(experiment_id, f"models/{model_id}")
            self._insert_row(
                "logged_models",
                **ids,
                name=name,
                artifact_location=artifact_uri,
                source_run_id=run_id,
                creation_timestamp_ms=(timestamp := get_timestamp()),
                last_updated_timestamp_ms=timestamp,
                model_type="pyfunc",
                status=_PENDING,
                lifecycle_stage="active",
            )
            for key, value in parameters.items():
                self._insert_row("logged_model_params", **ids, param_key=key, param_value=value)
            for key, value in tags.items():
                self.set_logged_model_tag(model_id, key, value)
        return LoggedModel(model_id, artifact_uri)

    def finalize_logged_model(
        self, model_id: str, run_id: str, dataset: DatasetRecord, metrics: Sequence[Metric]
    ) -> None:
        with self.batch_writes():
            experiment_id = self._get_model_experiment_id(model_id)
            self._add_dataset_input(experiment_id, run_id, dataset)
            self.update_run(run_id, metrics)
            for metric in metrics:
                self._insert_row(
                    "logged_model_metrics",
                    model_id=model_id,
                    experiment_id=experiment_id,
                    run_id=run_id,
                    metric_name=metric.key,
                    metric_value=_convert_metric_value(metric.value),
                    metric_timestamp_ms=metric.timestamp,
                    metric_step=metric.step,
                    dataset_name=dataset.name,
                    dataset_digest=dataset.digest,
                )
            update = """UPDATE logged_models SET status = ?, last_updated_timestamp_ms = ?
                WHERE model_id = ?"""
            self._execute_sql(update, _READY, get_timestamp(), model_id)
            self._link_entities("RUN_OUTPUT", run_id, "MODEL_OUTPUT", model_id)

    def find_logged_model(self, model_id: str) -> LoggedModel | None:
        query = """SELECT model_id, artifact_location FROM logged_models
            WHERE model_id = ? AND lifecycle_stage = 'active'"""
        return next(map(LoggedModel._make, self._execute_sql(query, model_id)), None)

    def set_logged_model_tag(self, model_id: str, key: str, value: str) -> None:
        self._insert_row(
            "logged_model_tags",
            "DO UPDATE SET tag_value = excluded.tag_value",
            model_id=model_id,
            experiment_id=self._get_model_experiment_id(model_id),
            tag_key=key,
            tag_value=value,
        )

    def list_aliases(self) -> dict[str, dict[str, int]]:
        query = f"""SELECT name, (SELECT json_group_object(alias, version)
                FROM registered_model_aliases WHERE name = model.name)
            FROM registered_models AS model WHERE {_IS_NOT_PROMPT} ORDER BY name"""
        return {name: json.loads(aliases) for name, aliases in self._execute_sql(query)}

    def get_model_tags(self, name: str) -> dict[str, str]:
        query = "SELECT key, value FROM registered_model_tags WHERE name = ?"
        return dict(self._execute_sql(query, name))

    def list_versions(self, name: str | None = None) -> list[VersionRecord]:
        query = f"""SELECT name, version, run_id, creation_time,
                (SELECT json_group_object(key, value) FROM model_version_tags
                    WHERE (name, version) = (model.name, model.version))
            FROM model_versions AS model
            WHERE name = coalesce(?, name) AND {_IS_NOT_DELETED} AND {_IS_NOT_PROMPT}"""
        return [
            VersionRecord._make([*columns, json.loads(tags)])
            for *columns, tags in self._execute_sql(query, name)
        ]

    def get_version_uri(self, name: str, number: int) -> str:
        query = f"""SELECT coalesce(storage_location, source) FROM model_versions
            WHERE name = ? AND version = ? AND {_IS_NOT_DELETED}"""
        if not (rows := self._execute_sql(query, name, number)):
            raise RegistryError(f"There is no {name}/{number}.")
        return rows[0][0]

    def create_model(self, name: str) -> None:
        times = dict.fromkeys(("creation_time", "last_updated_time"), get_timestamp())
        self._insert_row("registered_models", _IGNORE, name=name, **times)

    def create_version(
        self, name: str, model: LoggedModel, run_id: str, description: str, tags: Tags
    ) -> int:
        with self.batch_writes():
            query = "SELECT coalesce(max(version), 0) + 1 FROM model_versions WHERE name = ?"
            ((number,),) = self._execute_sql(query, name)
            self._insert_row(
                "model_versions",
                name=name,
                version=number,
                run_id=run_id,
                description=description,
                source=model.artifact_uri,
                storage_location=model.artifact_uri,
                creation_time=(timestamp := get_timestamp()),
                last_updated_time=timestamp,
                current_stage="None",
                status="READY",
            )
            update = "UPDATE registered_models SET last_updated_time = ? WHERE name = ?"
            self._execute_sql(update, timestamp, name)
            for key, value in tags.items():
                self.set_version_tag(name, number, key, value)
        return number

    def set_alias(self, name: str, alias: str, number: str) -> None:
        with self.batch_writes():
            self.get_version_uri(name, int(number))  # raises if the version is deleted
            action = "DO UPDATE SET version = excluded.version"
            row = {"name": name, "alias": alias, "version": number}
            self._insert_row("registered_model_aliases", action, **row)

    def set_model_tag(self, name: str, key: str, value: str) -> None:
        self._insert_row("registered_model_tags", _SET_VALUE, name=name, key=key, value=value)

    def set_version_tag(self, name: str, number: int, key: str, value: str) -> None:
        with self.batch_writes():
            self.get_version_uri(name, number)  # raises if the version is deleted
            row = {"name": name, "version": number, "key": key, "value": value}
            self._insert_row("model_version_tags", _SET_VALUE, **row)

    def _select_runs(self, condition: str, *parameters: str) -> list[Run]:
        query = f"""SELECT run_uuid, CAST(experiment_id AS TEXT), artifact_uri, start_time,
                end_time, lifecycle_stage,
                (SELECT json_group_object(key, value) FROM tags WHERE run_uuid = run.run_uuid),
                (SELECT json_group_array(destination_id) FROM inputs
                    WHERE source_type = 'RUN_OUTPUT' AND source_id = run.run_uuid)
            FROM runs AS run WHERE {condition} ORDER BY start_time DESC, run_uuid"""
        return [
            Run._make([*columns, stage == "deleted", json.loads(tags), json.loads(model_ids)])
            for *columns, stage, tags, model_ids in self._execute_sql(query, *parameters)
        ]

    def _build_artifact_uri(self, experiment_id: str, relative_path: str) -> str:
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = ?"
        ((root_uri,),) = self._execute_sql(query, experiment_id)
        return f"{root_uri.rstrip('/')}/{relative_path}/artifacts"

    def _get_model_experiment_id(self, model_id: str) -> int:
        query = "SELECT experiment_id FROM logged_models WHERE model_id = ?"
        return self._execute_sql(query, model_id)[0][0]

    def _add_dataset_input(self, experiment_id: int, run_id: str, dataset: DatasetRecord) -> None:
        self._insert_row(
            "datasets",
            _IGNORE,
            dataset_uuid=uuid4().hex,
            experiment_id=experiment_id,
            name=dataset.name,
            digest=dataset.digest,
            dataset_source_type=dataset.source_type,
            dataset_source=dataset.source,
            dataset_schema=dataset.schema,
            dataset_profile=dataset.profile,
        )
        query = "SELECT dataset_uuid FROM datasets WHERE (experiment_id, name, digest) = (?, ?, ?)"
        ((dataset_id,),) = self._execute_sql(query, experiment_id, dataset.name, dataset.digest)
        if link_id := self._link_entities("DATASET", dataset_id, "RUN", run_id):
            context = {"name": "mlflow.data.context", "value": "training"}
            self._insert_row("input_tags", input_uuid=link_id, **context)

    def _link_entities(
        self, source_type: str, source_id: str, destination_type: str, destination_id: str
    ) -> str | None:
        """Return the new link's ID, or None if the entities are linked already."""
        statement = """INSERT INTO inputs
                (input_uuid, source_type, source_id, destination_type, destination_id)
            VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING input_uuid"""
        link = (uuid4().hex, source_type, source_id, destination_type, destination_id)
        return link[0] if self._execute_sql(statement, *link) else None


def _convert_metric_value(value: float) -> float | None:
    """MLflow stores no NaN, and an infinity as the largest finite value."""
    if math.isnan(value):
        return None
    return max(-sys.float_info.max, min(float(value), sys.float_info.max))
