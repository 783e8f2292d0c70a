"""A lease on a registered model, for stores that processes on several machines share.

A contender creates the registered model `_locked NAME TOKEN`, and holds the lease if it then finds
no other such record. TOKEN is unique, so a late release or takeover cannot delete the record of
a later owner. Expiry is measured on the waiter's clock, so clocks need not agree.
"""

import getpass
import os
import socket
from contextlib import suppress
from random import SystemRandom
from threading import Event, Thread
from time import monotonic, sleep
from typing import Any, Self
from uuid import uuid4

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from paleoml.exceptions import RegistryError
from paleoml.tracking.backend import Setter
from paleoml.tracking.client_backend import ALREADY_EXISTS, DOES_NOT_EXIST, ignore_error
from paleoml.tracking.references import LOCK_PREFIX

_LEASE_SECONDS = 10
_RENEWALS_PER_LEASE = 5
_RETRY_DELAY_SECONDS = (0.05, 0.3)
_LAST_WRITE_TAG_PREFIX = "paleoml.last_write."


class Lease:
    """A single-use context manager that acquires, renews and releases the lease."""

    def __init__(self, client: MlflowClient, model_name: str, timeout_seconds: float) -> None:
        self._client = client
        self._model_name = model_name
        self._timeout_seconds = timeout_seconds
        self._record_prefix = f"{LOCK_PREFIX}{model_name}"
        self._record_name = ""
        self._owner = f"{getpass.getuser()} on {socket.gethostname()}, pid {os.getpid()}"
        self._released = Event()

    def __enter__(self) -> Self:
        try:
            self._acquire_lease()
        except BaseException:
            self._release_lease()
            raise
        Thread(target=self._renew_until_released, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._release_lease()

    def write_value(self, setter: Setter, key: str, value: str) -> None:
        """Set `key` to `value`, or raise `RegistryError` if the lease has been taken over.

        MLflow has no conditional write, so a process suspended between the ownership check and
        the request can overwrite a later owner's value. Every owner therefore records its value
        in a tag first, from which the late writer restores it.
        """
        tag = f"{_LAST_WRITE_TAG_PREFIX}{key}"
        self._verify_ownership()
        self._client.set_registered_model_tag(self._model_name, tag, value)
        self._verify_ownership()
        setter(self._model_name, key, value)
        if not self._renew_lease():
            self._release_lease()
            with Lease(self._client, self._model_name, self._timeout_seconds) as lease:
                last_value = self._client.get_registered_model(self._model_name).tags[tag]
                lease.write_value(setter, key, last_value)
            raise self._build_expiry_error()

    def _acquire_lease(self) -> None:
        deadline = monotonic() + self._timeout_seconds
        first_seen: dict[tuple[str, int], float] = {}
        while True:
            if not (records := self._list_records()):
                self._record_name = f"{self._record_prefix} {uuid4().hex}"
                with ignore_error(ALREADY_EXISTS):  # MLflow may retry a request that succeeded
                    self._client.create_registered_model(self._record_name, description=self._owner)
                if [record.name for record in self._list_records()] == [self._record_name]:
                    return
                self._delete_record(self._record_name)
            for record in records:
                renewal = (record.name, record.last_updated_timestamp)
                if monotonic() - first_seen.setdefault(renewal, monotonic()) > _LEASE_SECONDS:
                    self._delete_record(record.name)
                elif monotonic() > deadline:
                    raise RegistryError(
                        f"Timed out after {self._timeout_seconds} s waiting for the registry lock "
                        f"of {self._model_name!r}, held by {record.description}."
                    )
            sleep(SystemRandom().uniform(*_RETRY_DELAY_SECONDS))  # training seeds `random`

    def _list_records(self) -> list[Any]:
        records = self._client.search_registered_models(f"name LIKE '{LOCK_PREFIX}%'", 1000)
        return [
            record for record in records if record.name.rpartition(" ")[0] == self._record_prefix
        ]

    def _delete_record(self, record_name: str) -> None:
        with ignore_error(DOES_NOT_EXIST):
            self._client.delete_registered_model(record_name)

    def _renew_lease(self) -> bool:
        """Update the record's timestamp. False if ownership cannot be confirmed."""
        try:
            self._client.update_registered_model(self._record_name, self._owner)
        except MlflowException:
            return False
        return True

    def _renew_until_released(self) -> None:
        while not self._released.wait(_LEASE_SECONDS / _RENEWALS_PER_LEASE):
            self._renew_lease()

    def _verify_ownership(self) -> None:
        if not self._renew_lease():
            raise self._build_expiry_error()

    def _release_lease(self) -> None:
        self._released.set()
        if self._record_name:
            with suppress(MlflowException):  # a record that remains expires
                self._delete_record(self._record_name)

    def _build_expiry_error(self) -> RegistryError:
        return RegistryError(
            f"The registry lock of {self._model_name!r} expired: this process was suspended or "
            "disconnected from the server. Check `paleoml models` before running the command again."
        )
