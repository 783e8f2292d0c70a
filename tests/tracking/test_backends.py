"""`SqliteBackend` reads and writes exactly what MLflow's client does, in a schema equal to its."""

import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from itertools import count
from math import inf, nan
from pathlib import Path

import pytest

from paleoml.exceptions import RegistryError
from paleoml.tracking import database, empty_database, location, store
from paleoml.tracking.backend import DatasetRecord, Metric
from paleoml.tracking.client_backend import ClientBackend
from paleoml.tracking.sqlite_backend import SqliteBackend

DATASET = DatasetRecord("data", "digest", "local", "{}", '{"schema": 1}', '{"num_rows": 3}')
RUN_COMMANDS = """
import sys
from paleoml.cli import app

for command in sys.argv[1:]:
    app(command.split(), standalone_mode=False)
print(*sorted(sys.modules.keys() & {"mlflow", "sqlalchemy", "pandas", "sklearn"}), "imported")
"""


def call_every_operation(backend):
    """Return the results of the reads. `backend.client` does what users do in MLflow's UI."""
    client, text = backend.client, "é 'a' \"b\" \\ \n"
    for _ in range(2):
        backend.create_experiment("é x", "file:///lab/e%20x", {"kind": text})
        backend.create_model("m")
    experiment_id = backend.find_experiment("é x").id
    run_ids = [
        backend.create_run(experiment_id, f"run {index}", index, {"mlflow.user": "a", "k": "v"})
        for index in range(4)
    ]
    metrics = [Metric("a", 0.5, 10, 1), Metric("a", 2, 11), Metric("b", nan, 9)]
    metrics += [Metric("c", inf, 9), Metric("d", -inf, 9)]
    for _ in range(2):
        backend.update_run(run_ids[0], metrics, {"p": text * 900}, {"k": text * 900})
    backend.update_run(run_ids[0], [Metric("b", 1, 9, 2)], tags={"mlflow.runName": text})
    backend.terminate_run(run_ids[1], "FAILED", 20)
    client.delete_run(run_ids[3])

    models = []
    for run_id in (run_ids[0], run_ids[0], run_ids[1]):
        models.append(
            backend.create_logged_model(experiment_id, "n", run_id, {"p": text}, {"k": ""})
        )
        backend.finalize_logged_model(models[-1].id, run_id, DATASET, metrics[1:])
        backend.set_logged_model_tag(models[-1].id, "k", text)
        number = backend.create_version("m", models[-1], run_id, text, {"k": "v"})
        backend.set_alias("m", "candidate", str(number))
        backend.set_model_tag("m", "k", f"{text}{number}")
        backend.set_version_tag("m", number, "k", text)
        if number == 2:
            client.delete_model_version("m", "2")
    backend.create_logged_model(experiment_id, "pending", run_ids[2], {}, {})
    client.delete_logged_model(models[1].id)
    with pytest.raises(RegistryError), store.translate_errors():
        backend.set_alias("m", "production", "2")
    backend.create_model("empty")
    client.register_prompt("prompt", "template")
    client.delete_experiment(client.create_experiment("deleted", "file:///lab/deleted"))

    results = [
        *map(backend.find_experiment, ["é x", "deleted", "missing"]),
        *map(backend.find_run, [*run_ids[1:], "0" * 32]),
        sorted(backend.find_run(run_ids[0]).model_ids) == sorted(m.id for m in models[:2]),
        *map(backend.find_logged_model, [models[0].id, models[1].id, "m-0"]),
        backend.search_runs(experiment_id, None, {"k": "v", "mlflow.user": "a"}),
        [run.id for run in backend.search_runs(None, "RUNNING", {})],
        backend.list_aliases(),
        backend.get_model_tags("m"),
        sorted(backend.list_versions("m")),
        sorted(backend.list_versions()),
        backend.get_version_uri("m", 3),
    ]
    return [sort_dictionaries(result) for result in results]


def sort_dictionaries(value):
    if isinstance(value, dict):
        return sorted(value.items())
    return list(map(sort_dictionaries, value)) if isinstance(value, list | tuple) else value


def dump_store(create_backend):
    """Return the results and every row, with IDs numbered in order and timestamps masked."""
    with store.connect():
        results = call_every_operation(create_backend())
    with closing(sqlite3.connect(location.DATABASE_PATH)) as connection:
        rows = [line for line in connection.iterdump() if line.startswith("INSERT")]
    numbers, counter = {}, count()

    def normalize_text(text):
        text = re.sub(r"\b\d{13}\b", "TIME", text.replace(Path.cwd().as_uri(), ""))
        return re.sub(
            r"\b[0-9a-f]{32}\b",
            lambda match: (
                numbers.get(match[0]) or numbers.setdefault(match[0], f"#{next(counter)}")
            ),
            text,
        )

    return sorted(map(normalize_text, rows)), [normalize_text(repr(value)) for value in results]


def test_both_backends_write_the_same_rows_and_read_the_same_values():
    expected = dump_store(lambda: ClientBackend(location.get_tracking_uri()))
    Path("other").mkdir()
    with chdir("other"):
        actual = dump_store(SqliteBackend)
    assert actual == expected


def test_included_dump_is_that_of_the_installed_mlflow():
    def sort_clauses(dump):  # Alembic emits a table's constraints in the order of a set
        return sorted(sorted(re.split(r"[\s,();]+", line)) for line in dump.splitlines())

    expected = empty_database.dump_empty_database()
    assert sort_clauses(empty_database.DUMP_PATH.read_text("utf-8")) == sort_clauses(expected)
    with store.connect() as backend:
        assert isinstance(backend, SqliteBackend)


def test_other_schema_revision_is_left_to_mlflow():
    with store.connect() as backend:
        backend.database.execute_sql("UPDATE alembic_version SET version_num = 'later'")
    with pytest.raises(RegistryError, match="mlflow db upgrade"), store.connect() as backend:
        backend.list_aliases()


def test_failed_batch_writes_nothing():
    with store.connect() as backend:
        with pytest.raises(sqlite3.IntegrityError), backend.batch_writes():  # noqa: PT012
            backend.create_model("m")
            backend.set_model_tag("missing", "key", "value")
        assert backend.list_aliases() == {}


def test_locked_store_is_not_reported_as_damaged(monkeypatch):
    monkeypatch.setattr(database, "_TIMEOUT_SECONDS", 0)
    with store.connect() as owner, owner.batch_writes():
        expected_message = r"\(database is locked\)\. A hint\.$"
        with (
            pytest.raises(RegistryError, match=expected_message),
            store.connect("A hint.") as other,
        ):
            other.create_model("m")


def test_registry_commands_on_a_new_store_import_no_heavy_library(trained_workspace):
    shutil.copytree(trained_workspace / "artifacts", "artifacts")
    commands = ["register", "promote teeth", "register", "models", "models --history"]
    output = subprocess.check_output([sys.executable, "-c", RUN_COMMANDS, *commands], text=True)
    assert "teeth/1 is in production." in output
    assert output.splitlines()[-1] == "imported"
