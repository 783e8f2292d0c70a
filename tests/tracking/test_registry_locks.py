"""Concurrent, suspended and killed writers, on a real SQLite store and a real MLflow server."""

import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

from paleoml.exceptions import RegistryError
from paleoml.tracking import leases, location, locks, store
from paleoml.tracking.registry import Registry
from tests.servers import start_server, wait_until

# The fork server imports MLflow once, instead of once for each suspended process.
FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload([leases.__name__, Registry.__module__])


@pytest.fixture(scope="module")
def locations(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("store")
    with start_server(sys.executable, "-m", "paleoml", "ui", cwd=workspace) as server:
        yield {"server": server.url, "workspace": workspace}


@pytest.fixture(params=["sqlite", "server"])
def backend(request, locations, monkeypatch):
    if request.param == "sqlite":
        monkeypatch.chdir(locations["workspace"])
    else:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", locations["server"])
    monkeypatch.setattr(leases, "_LEASE_SECONDS", 2)
    with store.connect() as backend:
        yield backend


@pytest.fixture
def model_name(backend):
    """A registered model with versions 1 to 4, and version 1 in production."""
    name = uuid4().hex
    backend.client.create_registered_model(name)
    run = backend.client.create_run("0").info
    for _ in range(4):
        backend.client.create_model_version(name, run.artifact_uri, run.run_id)
    backend.client.set_registered_model_alias(name, "production", "1")
    return name


def promote_version(backend, name, number):
    registry = Registry(backend)
    return registry.promote_version(
        registry.find_version(f"{name}/{number}"), registry.find_version(name), []
    )


def get_production_state(backend, name):
    model = backend.client.get_registered_model(name)
    return int(model.aliases["production"]), model.tags.get("earlier_production")


def list_lock_records(backend, name):
    return [
        m.name for m in backend.client.search_registered_models() if f"_locked {name}" in m.name
    ]


def promote_with_suspension(directory, tracking_uri, name, suspended_key):
    def suspend_before_write(setter):
        def write(model_name, key, value):
            if key == suspended_key and not suspensions:
                suspensions.append(key)
                os.kill(os.getpid(), signal.SIGSTOP)
            setter(model_name, key, value)

        return write

    os.chdir(directory)
    suspensions, os.environ["MLFLOW_TRACKING_URI"] = [], tracking_uri
    with store.connect() as backend:
        backend.set_alias = suspend_before_write(backend.set_alias)
        backend.set_model_tag = suspend_before_write(backend.set_model_tag)
        promote_version(backend, name, 2)


@contextmanager
def start_suspended_promotion(name, suspended_key):
    """A process that promotes version 2, and stops just before it writes `suspended_key`."""
    arguments = (Path.cwd(), location.get_tracking_uri(), name, suspended_key)
    process = FORK_SERVER.Process(target=promote_with_suspension, args=arguments)
    process.start()
    try:
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
        yield process
    finally:
        process.kill()
        process.join()


def resume_until_exit(process):
    """Return the exit status."""
    os.kill(process.pid, signal.SIGCONT)
    process.join(60)
    return process.exitcode


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_suspended_owner_keeps_the_file_lock(backend, model_name, monkeypatch):
    monkeypatch.setattr(locks, "_ACQUIRE_TIMEOUT_SECONDS", 0.5)
    with start_suspended_promotion(model_name, "production") as owner:
        with pytest.raises(RegistryError, match="resume or stop that process"):
            promote_version(backend, model_name, 3)
        assert resume_until_exit(owner) == 0
    assert get_production_state(backend, model_name) == (2, "[1]")


@pytest.mark.parametrize("backend", ["server"], indirect=True)
@pytest.mark.parametrize("suspended_key", ["earlier_production", "production"])
def test_expired_lease_owner_does_not_undo_later_promotions(backend, model_name, suspended_key):
    with start_suspended_promotion(model_name, suspended_key) as owner:
        assert promote_version(backend, model_name, 3)
        assert promote_version(backend, model_name, 4)
        expected_state = get_production_state(backend, model_name)
        exit_status = resume_until_exit(owner)
    assert get_production_state(backend, model_name) == expected_state
    assert exit_status == 1
    assert [Registry(backend).undo_promotion(model_name).number for _ in range(2)] == [3, 1]
    assert list_lock_records(backend, model_name) == []


def test_killed_owner_does_not_block(backend, model_name):
    with start_suspended_promotion(model_name, "production") as owner:
        owner.kill()
    assert promote_version(backend, model_name, 3)
    assert Registry(backend).undo_promotion(model_name).number == 1
    assert list_lock_records(backend, model_name) == []
    entries = Registry(backend).read_log(model_name)
    assert [(e.version, e.completed) for e in entries] == [(2, False), (3, True), (1, True)]


@pytest.mark.parametrize("backend", ["server"], indirect=True)
def test_slow_owner_renews_its_lease(backend, model_name, monkeypatch):
    monkeypatch.setattr(locks, "_ACQUIRE_TIMEOUT_SECONDS", 1.5 * leases._LEASE_SECONDS)
    with locks.lock_model(backend, model_name) as write:
        with pytest.raises(RegistryError, match=r"held by .* pid \d+"):
            promote_version(backend, model_name, 3)
        write(backend.set_alias, "production", "2")
    assert get_production_state(backend, model_name) == (2, None)


@pytest.mark.parametrize("backend", ["server"], indirect=True)
def test_expired_lease_neither_writes_nor_releases_its_successor(backend, model_name):
    successor_record = f"_locked {model_name} successor"
    with locks.lock_model(backend, model_name) as write:
        backend.client.delete_registered_model(*list_lock_records(backend, model_name))
        backend.client.create_registered_model(successor_record)
        with pytest.raises(RegistryError, match="expired"):
            write(backend.set_alias, "production", "2")
    assert get_production_state(backend, model_name) == (1, None)
    assert list_lock_records(backend, model_name) == [successor_record]


def test_waiters_on_an_abandoned_lease_enter_one_at_a_time(backend, model_name):
    backend.client.create_registered_model(f"_locked {model_name} abandoned")
    events = []

    def hold_lock(_):
        with locks.lock_model(backend, model_name):
            events.append("enter")
            time.sleep(0.2)
            events.append("exit")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hold_lock, range(4)))
    assert events == ["enter", "exit"] * 4


def test_ownerless_lock_is_hidden_and_deleted_without_waiting(backend, model_name, monkeypatch):
    monkeypatch.setattr(locks, "_ACQUIRE_TIMEOUT_SECONDS", 0)
    backend.client.create_registered_model(f"_locked {model_name}")
    assert [name for name in Registry(backend).list_model_names() if model_name in name] == [
        model_name
    ]
    assert promote_version(backend, model_name, 2)
    assert list_lock_records(backend, model_name) == []
