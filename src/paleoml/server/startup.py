"""Start the server. A non-loopback address requires a token."""

import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Sequence

import uvicorn

from paleoml.exceptions import SettingsError
from paleoml.server.access_control import is_loopback
from paleoml.server.app import create_app
from paleoml.server.model_pool import ModelPool

log = logging.getLogger(__name__)

_MIN_TOKEN_LENGTH = 16


def run_server(references: Sequence[str], host: str, port: int) -> None:
    token = os.environ.get("PALEOML_TOKEN")
    if (token or not is_loopback(host)) and len(token or "") < _MIN_TOKEN_LENGTH:
        raise SettingsError(
            f"Serving on {host} needs a token of {_MIN_TOKEN_LENGTH} characters or more. "
            "Make one with: "
            "export PALEOML_TOKEN=$(python -c 'import secrets; print(secrets.token_urlsafe())')"
        )
    pool = ModelPool(references)
    family, url_host = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {url_host}:{port} ({error.strerror}). Name another --host or --port."
        ) from None
    config = uvicorn.Config(
        create_app(pool, token), log_level="warning", ws="none", timeout_graceful_shutdown=5
    )
    gc.freeze()  # otherwise collections during large requests traverse every imported module
    log.info("Open http://%s:%d to identify a fossil (Ctrl-C stops it).", url_host, port)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn re-raises it after shutdown
    uvicorn.Server(config).run([listener])
