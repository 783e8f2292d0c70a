"""Registered versions and their aliases."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from paleoml.exceptions import RegistryError
from paleoml.tracking import location, store
from paleoml.tracking.artifacts import fetch_artifact, stage_artifacts
from paleoml.tracking.backend import (
    Backend,
    LoggedModel,
    Run,
    VersionRecord,
    add_mlflow_error,
)
from paleoml.tracking.locks import Writer, lock_model
from paleoml.tracking.migrations import WRAPPER_FORMAT, WRAPPER_TAG
from paleoml.tracking.promotion_log import MAX_FORCED_LENGTH, LogEntry, read_entries, record_entry
from paleoml.tracking.references import (
    BUNDLE_ARTIFACT_PATH,
    CANDIDATE,
    LOCK_PREFIX,
    PRODUCTION,
    Reference,
)
from paleoml.tracking.run_lifecycle import DESCRIPTION_TAG, get_source_tags, restore_run
from paleoml.utils.formatting import format_list

if TYPE_CHECKING:
    from paleoml.inference.card import ModelCard
    from paleoml.inference.comparison import Comparison

log = logging.getLogger(__name__)

_HISTORY_TAG = "earlier_production"
"""A JSON stack of the version numbers that `production` had before, most recent last."""
_MAX_HISTORY_LENGTH = 200
_APPLIED_TAG = "dvc.applied"
_SUPERSEDED_TAG = "paleoml.superseded_version"
"""The newest version's number when `apply_version` last moved `candidate`."""


@dataclass(frozen=True)
class ModelVersion:
    """A snapshot of a registered version. Equality compares only `name` and `number`."""

    name: str
    number: int
    run_id: str = field(compare=False)
    aliases: tuple[str, ...] = field(compare=False)
    tags: dict[str, str] = field(compare=False)
    created: datetime = field(compare=False)

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"

    @property
    def experiment(self) -> str:
        """The name of the DVC experiment that registered this version, if one did."""
        return self.tags.get(location.EXPERIMENT_TAG, "")

    @property
    def is_unapplied(self) -> bool:
        return bool(self.experiment) and _APPLIED_TAG not in self.tags


class Registry:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def list_model_names(self) -> list[str]:
        return list(self.get_aliases())

    def get_aliases(self) -> dict[str, dict[str, int]]:
        """Return version numbers by model name and alias."""
        return {
            name: aliases
            for name, aliases in self._backend.list_aliases().items()
            if not name.startswith(LOCK_PREFIX)
        }

    def list_versions(self, name: str) -> list[ModelVersion]:
        """Oldest first; empty if `name` is not registered."""
        if (aliases := self.get_aliases().get(name)) is None:
            return []
        versions = (_convert_version(v, aliases) for v in self._backend.list_versions(name))
        return sorted(versions, key=lambda version: version.number)

    def find_by_alias(self, name: str, alias: str) -> ModelVersion | None:
        return next(
            (version for version in self.list_versions(name) if alias in version.aliases), None
        )

    def find_by_card(self, name: str, card_sha256: str) -> ModelVersion | None:
        """Return the newest version of the bundle whose card has this hash."""
        versions = reversed(self.list_versions(name))
        return next((v for v in versions if v.tags.get("card_sha256") == card_sha256), None)

    def check_registered(self, name: str) -> None:
        if name not in (registered_names := self.list_model_names()):
            raise _build_unknown_model_error(name, registered_names)

    def find_version(self, model: str) -> ModelVersion:
        reference = Reference.parse(model)
        versions = {version.number: version for version in self.list_versions(reference.name)}
        if not versions:
            raise _build_unknown_model_error(reference.name, self.list_model_names())
        aliases = {alias: v.number for v in versions.values() for alias in v.aliases}
        number = reference.resolve_version(aliases)
        if number is None or number not in versions:
            labels = (
                " @".join([str(v.number), *v.aliases])
                + (f" (unapplied experiment {v.experiment})" if v.is_unapplied else "")
                for v in reversed(versions.values())
            )
            raise RegistryError(f"There is no {model}. Its versions are: {format_list(labels)}.")
        return versions[number]

    def fetch_bundle(self, version: ModelVersion) -> Path:
        model_uri = self._backend.get_version_uri(version.name, version.number)
        return _fetch_artifact(model_uri, BUNDLE_ARTIFACT_PATH, version)

    def fetch_run_artifact(self, version: ModelVersion, artifact_path: str) -> Path:
        run_uri = self._backend.get_run(version.run_id).artifact_uri
        return _fetch_artifact(run_uri, artifact_path, version)

    def register_version(
        self, card: ModelCard, model: LoggedModel, run_id: str, card_sha256: str
    ) -> ModelVersion:
        """Register a logged model. Outside a DVC experiment, it becomes the `candidate`."""
        self._backend.create_model(card.name)
        tags = {
            "metric": card.metric,
            "score": card.scores.describe(card.metric),
            "validation": "passed" if card.data.validated else "failed",
            "synthetic": str(card.data.synthetic).lower(),
            "card_sha256": card_sha256,
            WRAPPER_TAG: WRAPPER_FORMAT,
            **location.get_experiment_tags(),
        }
        sample_noun = "synthetic samples" if card.data.synthetic else "samples"
        description = (
            f"{len(card.classes)} classes, from {card.data.samples:,} {sample_noun} in "
            f"{card.data.groups:,} groups. Held-out {card.metric}: {tags['score']}."
        )
        with lock_model(self._backend, card.name) as write:
            number = self._backend.create_version(card.name, model, run_id, description, tags)
            if location.EXPERIMENT_TAG not in tags:
                write(self._backend.set_alias, CANDIDATE, str(number))
        return self.find_version(f"{card.name}/{number}")

    def repair_candidate_alias(self, name: str) -> None:
        """Set `candidate`, in case `register_version` was interrupted before it did."""

        def find_expected_candidate() -> ModelVersion | None:
            superseded = int(self._backend.get_model_tags(name).get(_SUPERSEDED_TAG, 0))
            versions = reversed(self.list_versions(name))
            return next((v for v in versions if v.number > superseded and not v.experiment), None)

        if (version := find_expected_candidate()) and CANDIDATE not in version.aliases:
            with lock_model(self._backend, name) as write:
                if version := find_expected_candidate():
                    write(self._backend.set_alias, CANDIDATE, str(version.number))

    def apply_version(self, version: ModelVersion) -> None:
        """Move `candidate` to the workspace's `version`, if either is from a DVC experiment.

        Among other versions the newest stays the candidate. A running experiment moves nothing.
        """
        name, number = version.name, str(version.number)
        candidate = self.find_by_alias(name, CANDIDATE)
        involves_experiment = version.experiment or (candidate and candidate.experiment)
        is_current = version == candidate and not version.is_unapplied
        if is_current or not involves_experiment or location.get_experiment_tags():
            return
        with lock_model(self._backend, name) as write:
            newest_number = str(self.list_versions(name)[-1].number)
            write(self._backend.set_model_tag, _SUPERSEDED_TAG, newest_number)
            write(self._backend.set_alias, CANDIDATE, number)
            if version.experiment:
                self._backend.set_version_tag(name, version.number, _APPLIED_TAG, "true")
        log.info("%s, which the workspace holds, is now the candidate.", version)

    def restore_run(self, version: ModelVersion) -> bool:
        """Undo the deletion of the version's run. Return False if the deletion was permanent."""
        return restore_run(self._backend, version.run_id)

    def attach_report(self, version: ModelVersion, report_directory: Path) -> None:
        """Log the report to the run and its logged model, and link it in the run's description."""
        run = self._backend.get_run(version.run_id)
        model_uris = [model.artifact_uri for model in self._list_logged_models(run)]
        for uri in (run.artifact_uri, *model_uris):
            with stage_artifacts(uri) as directory:
                report_directory.copy(directory / "report")
        route = f"/experiments/{run.experiment_id}/runs/{run.id}"
        link = f"[Report](#{route}/artifacts/report/index.html)"
        if link not in (description := run.tags.get(DESCRIPTION_TAG, "")):
            self._backend.update_run(run.id, tags={DESCRIPTION_TAG: f"{link}\n\n{description}"})

    def link_run(self, version: ModelVersion) -> None:
        """Set the tags by which the UI shows the version and the source on the run's page."""
        run = self._backend.get_run(version.run_id)
        if not (source_tags := get_source_tags()).keys() <= run.tags.keys():
            self._backend.update_run(run.id, tags=source_tags)
        versions = json.dumps([{"name": version.name, "version": version.number}])
        for model in self._list_logged_models(run):
            self._backend.set_logged_model_tag(model.id, "mlflow.modelVersions", versions)

    def promote_version(
        self,
        version: ModelVersion,
        expected_production: ModelVersion | None,
        overridden_blockers: list[str],
        *,
        reason: str = "",
        comparison: Comparison | None = None,
    ) -> bool:
        """Move `production` to `version`, and record the promotion.

        This is a compare-and-swap: it returns False if `production` is not `expected_production`.
        """
        name, number = version.name, str(version.number)
        with lock_model(self._backend, name) as write:
            if self.find_by_alias(name, PRODUCTION) != expected_production:
                return False
            entry = LogEntry(
                action="promote",
                version=version.number,
                previous=expected_production.number if expected_production else None,
                reason=reason,
                forced=" ".join(overridden_blockers)[:MAX_FORCED_LENGTH],
                comparison=comparison,
            )
            tags = {"promoted": f"{entry.time:%Y-%m-%d %H:%M} UTC by {entry.user}"}
            if entry.forced:
                tags["forced"] = entry.forced
            with record_entry(self._backend, name, entry):
                for key, value in tags.items():
                    self._backend.set_version_tag(name, version.number, key, value)
                if entry.previous:
                    self._write_history(write, [*self._read_history(name), entry.previous])
                write(self._backend.set_alias, PRODUCTION, number)
        return True

    def undo_promotion(self, name: str, reason: str = "") -> ModelVersion:
        """Restore the previous production version, skipping deleted ones, and record that."""
        self.check_registered(name)
        with lock_model(self._backend, name) as write:
            production = self.find_by_alias(name, PRODUCTION)
            eligible = {v.number for v in self.list_versions(name) if v != production}
            history = self._read_history(name)
            while history and history[-1] not in eligible:
                history.pop()
            if not history:
                raise RegistryError(f"{name} has no earlier production version to go back to.")
            entry = LogEntry(
                action="rollback",
                version=history.pop(),
                previous=production.number if production else None,
                reason=reason,
            )
            with record_entry(self._backend, name, entry):
                write(self._backend.set_alias, PRODUCTION, str(entry.version))
                self._write_history(write, history)
            return self.find_version(f"{name}@{PRODUCTION}")

    def read_log(self, name: str) -> list[LogEntry]:
        """Return the promotions and rollbacks of `name`, oldest first."""
        return read_entries(self._backend, name)

    def _list_logged_models(self, run: Run) -> list[LoggedModel]:
        return list(filter(None, map(self._backend.find_logged_model, run.model_ids)))

    def _read_history(self, name: str) -> list[int]:
        return json.loads(self._backend.get_model_tags(name).get(_HISTORY_TAG, "[]"))

    def _write_history(self, write: Writer, version_numbers: list[int]) -> None:
        value = json.dumps(version_numbers[-_MAX_HISTORY_LENGTH:])
        write(self._backend.set_model_tag, _HISTORY_TAG, value)


@contextmanager
def open_registry(model: str) -> Iterator[Registry]:
    """Open an existing store. If there is none, report `model` as unknown."""
    if not location.store_exists():
        raise _build_unknown_model_error(model, [])
    with store.connect() as backend:
        yield Registry(backend)


def _fetch_artifact(root_uri: str, relative_path: str, version: ModelVersion) -> Path:
    try:
        return fetch_artifact(root_uri, relative_path, version.run_id)
    except add_mlflow_error(OSError) as error:
        raise RegistryError(f"A file of {version} cannot be read: {error}") from error


def _convert_version(record: VersionRecord, aliases: dict[str, int]) -> ModelVersion:
    return ModelVersion(
        record.name,
        record.number,
        record.run_id,
        tuple(sorted(alias for alias, number in aliases.items() if number == record.number)),
        record.tags,
        datetime.fromtimestamp(record.creation_time / 1000, UTC),
    )


def _build_unknown_model_error(name: str, registered_names: list[str]) -> RegistryError:
    error_hint = (
        f"The models are: {format_list(registered_names, 20)}."
        if registered_names
        else "The registry is empty: run `paleoml train`, or `paleoml register` after `dvc repro`."
    )
    return RegistryError(
        f"{name!r} is neither a registered model nor a bundle directory. {error_hint}"
    )
