"""Choose the loopback port of an MLflow server."""

import logging
import socket

from paleoml.exceptions import RegistryError

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
DEFAULT_PORT = 5000
_MAX_PORT_COUNT = 100


def select_port(requested_port: int | None) -> int:
    """`requested_port`, which must be free, or if None the first free port from `DEFAULT_PORT`."""
    first_port = requested_port or DEFAULT_PORT
    for port in range(first_port, first_port + (1 if requested_port else _MAX_PORT_COUNT)):
        if _is_free(port):
            if port != first_port:
                log.warning("Port %d is in use, so the server uses port %d.", first_port, port)
            return port
    raise RegistryError(f"Port {first_port} is in use. Name another with --port.")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    # macOS and Windows allow that bind beside a listener on all interfaces, such as AirPlay's.
    return not is_listening(port)
