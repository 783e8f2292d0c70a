"""Connections to the workspace's SQLite file, `mlruns/mlflow.db`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import RLock
from typing import Any

from paleoml.tracking.location import ARTIFACT_DIRECTORY, DATABASE_PATH

_TIMEOUT_SECONDS = 30
_LOCATION_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class Database:
    """Thread-safe. The file is open only during a statement or a transaction."""

    def __init__(self) -> None:
        self._path = DATABASE_PATH.resolve()
        self._lock = RLock()
        self._transaction: sqlite3.Connection | None = None

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Hold the write lock, and commit if the block succeeds. A nested block joins the outer."""
        with self._open_connection() as connection:
            if self._transaction:
                yield
                return
            connection.execute("BEGIN IMMEDIATE")
            self._transaction = connection
            try:
                yield
                connection.execute("COMMIT")
            finally:
                self._transaction = None  # closing the connection rolls back

    def execute_sql(self, statement: str, *parameters: object) -> list[Any]:
        """Return the result's rows."""
        with self._open_connection() as connection:
            return connection.execute(statement, parameters).fetchall()

    def insert_row(self, table: str, on_conflict: str = "", /, **values: object) -> None:
        """`on_conflict` is the action of an `ON CONFLICT` clause. By default a conflict raises."""
        columns, placeholders = ", ".join(values), ", ".join("?" * len(values))
        clause = on_conflict and f"ON CONFLICT {on_conflict}"
        statement = f"INSERT INTO {table} ({columns}) VALUES ({placeholders}) {clause}"
        self.execute_sql(statement, *values.values())

    def has_table(self, name: str) -> bool:
        return bool(self.execute_sql("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._transaction:
                yield self._transaction
                return
            connection = sqlite3.connect(self._path, timeout=_TIMEOUT_SECONDS, autocommit=True)
            with closing(connection):
                connection.execute("PRAGMA foreign_keys = ON")
                yield connection


def rewrite_artifact_locations(database: Database) -> None:
    """Update the absolute URIs in a moved or copied store, for which MLflow has no API."""
    if not database.has_table("experiments"):
        return
    current_root = f"{ARTIFACT_DIRECTORY.resolve().as_uri()}/"
    suffix = f"/{'/'.join(ARTIFACT_DIRECTORY.parts[-2:])}/"
    query = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE ?"
    rows = database.execute_sql(query, f"file://%{suffix}%")
    for stale_root in {uri.rpartition(suffix)[0] + suffix for (uri,) in rows} - {current_root}:
        with database.begin_transaction():
            for table, column in _LOCATION_COLUMNS:
                update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                database.execute_sql(update, stale_root, current_root)
