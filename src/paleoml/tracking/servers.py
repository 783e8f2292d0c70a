"""Run an MLflow server on loopback, for the workspace's store or a team's PostgreSQL store."""

import logging
import os
import signal
import subprocess
import sys
import time
import webbrowser
from collections.abc import Callable
from pathlib import Path

from paleoml.exceptions import RegistryError
from paleoml.execution.processes import terminate_process_tree
from paleoml.tracking import location, ports, store
from paleoml.tracking.locks import delete_ownerless_locks
from paleoml.tracking.ports import HOST, is_listening, select_port
from paleoml.tracking.postgres import run_postgres
from paleoml.utils.files import write_text

log = logging.getLogger(__name__)

_DISABLED_FEATURES = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}


def serve_ui(requested_port: int | None) -> int:
    """Serve until stopped, and return the exit status. Open a browser if stdout is a terminal."""
    if location.is_served():
        raise RegistryError("MLFLOW_TRACKING_URI names a server: open that address in a browser.")
    port = select_port(requested_port)
    with store.connect() as backend:
        delete_ownerless_locks(backend, backend.list_aliases())

    def announce_address() -> None:
        address = f"http://{HOST}:{port}"
        log.info("MLflow is at %s (Ctrl-C stops it).", address)
        if sys.stdout.isatty():
            webbrowser.open(address)

    artifact_root = location.ARTIFACT_DIRECTORY.resolve().as_uri()
    return _run_mlflow_server([location.get_tracking_uri(), artifact_root], port, announce_address)


def serve_team(team_directory: Path, requested_port: int | None) -> int:
    """Serve the database and artifacts in `team_directory` until stopped."""
    if sys.platform == "win32":
        raise RegistryError(
            "`paleoml team` needs Linux or macOS, since PostgreSQL is run on a Unix socket. Start "
            "it there or in WSL, and set MLFLOW_TRACKING_URI on this machine to its address."
        )
    port = select_port(requested_port) if requested_port else _select_team_port(team_directory)

    def announce_address() -> None:
        log.info(
            "Ready (Ctrl-C stops it). Use: export MLFLOW_TRACKING_URI=http://%s:%d", HOST, port
        )

    with run_postgres(team_directory / "postgres") as database_uri:
        destination = (team_directory / "artifacts").resolve().as_uri()
        uris = [database_uri, "mlflow-artifacts:/", destination]
        return _run_mlflow_server(uris, port, announce_address)


def _select_team_port(team_directory: Path) -> int:
    """Clients store the address, so only the first start may fall back to another port."""
    port_path = team_directory / "port"
    if port_path.exists():
        return select_port(int(port_path.read_text(encoding="utf-8")))
    if (team_directory / "postgres").exists():
        return select_port(ports.DEFAULT_PORT)
    port = select_port(None)
    write_text(port_path, f"{port}\n")
    return port


def _run_mlflow_server(uris: list[str], port: int, on_ready: Callable[[], None]) -> int:
    """`uris` are the last arguments of `server_process`."""
    for name in ("SIGTERM", "SIGHUP"):  # Windows has no SIGHUP
        signal.signal(getattr(signal, name, signal.SIGTERM), signal.default_int_handler)
    command = [sys.executable, "-m", "paleoml.tracking.server_process", str(os.getpid())]
    command += [str(port), *uris]
    server = subprocess.Popen(command, env=_DISABLED_FEATURES | dict(os.environ))
    try:
        while server.poll() is None and not is_listening(port):
            time.sleep(0.2)
        if server.poll() is None:
            on_ready()
        return server.wait()
    except KeyboardInterrupt:
        terminate_process_tree(server.pid)
        return 0
