"""The append-only log of a model's promotions and rollbacks: one JSON tag of the model each."""

import getpass
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal
from uuid import uuid4

from pydantic import BaseModel, Field

from paleoml.inference.comparison import Comparison
from paleoml.tracking.backend import Backend

MAX_REASON_LENGTH = 1000
"""With `MAX_FORCED_LENGTH`, it keeps an entry within a tag's 5,000 characters."""
MAX_FORCED_LENGTH = 2000

_TAG_PREFIX = "production_log."
_PROMOTED_TAG_PATTERN = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d) UTC by (.*)")


class LogEntry(BaseModel, frozen=True):
    """A move of `production` from `previous` to `version`. Field names are stored keys."""

    action: Literal["promote", "rollback"]
    version: int
    previous: int | None = None
    user: str = Field(default_factory=getpass.getuser)
    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    reason: str = ""
    forced: str = ""
    """The blockers that `--force` overrode."""
    comparison: Comparison | None = None
    completed: bool = True
    """False if the process stopped before it had confirmed the move."""


def read_entries(backend: Backend, model_name: str) -> list[LogEntry]:
    """Oldest first."""
    tags = backend.get_model_tags(model_name)
    entries = [LogEntry.model_validate_json(tags[key]) for key in _list_entry_keys(tags)]
    return entries or _read_format_1_entries(backend, model_name)


@contextmanager
def record_entry(backend: Backend, model_name: str, entry: LogEntry) -> Iterator[None]:
    """Append `entry` before the block moves the alias, and mark it completed afterwards.

    The caller holds the model's lock. The random suffix keeps an expired lease's owner from
    overwriting a later entry.
    """

    def write_entry(key: str, entry: LogEntry) -> None:
        backend.set_model_tag(model_name, key, entry.model_dump_json())

    keys = _list_entry_keys(backend.get_model_tags(model_name))
    last_number = int(keys[-1].split(".")[1]) if keys else 0
    imported_entries = [] if keys else _read_format_1_entries(backend, model_name)
    new_entries = [*imported_entries, entry.model_copy(update={"completed": False})]
    for number, new_entry in enumerate(new_entries, last_number + 1):
        key = f"{_TAG_PREFIX}{number:06}.{uuid4().hex[:6]}"
        write_entry(key, new_entry)
    yield
    write_entry(key, entry)


def _list_entry_keys(tags: Mapping[str, str]) -> list[str]:
    return sorted(key for key in tags if key.startswith(_TAG_PREFIX))


def _read_format_1_entries(backend: Backend, model_name: str) -> list[LogEntry]:
    """A format-1 store has only each version's last promotion, in that version's tags."""
    entries = [
        LogEntry(
            action="promote",
            version=version.number,
            user=match[2],
            time=datetime.fromisoformat(match[1]).replace(tzinfo=UTC),
            forced=version.tags.get("forced", "")[:MAX_FORCED_LENGTH],
        )
        for version in backend.list_versions(model_name)
        if (match := _PROMOTED_TAG_PATTERN.fullmatch(version.tags.get("promoted", "")))
    ]
    return sorted(entries, key=lambda entry: (entry.time, entry.version))
