"""Context managers that run real servers on loopback."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import requests

HOST = "127.0.0.1"
http = requests.Session()
http.trust_env = False


def find_free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition is still false after {timeout} s"
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def start_process(*command, **options):
    # A shell's background job ignores SIGINT, and only an ignored signal is inherited.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def start_server(*command, **options):
    """Append `--port` to `command`, and set the attributes `port` and `url` of the process."""
    port = find_free_port()
    with start_process(*command, "--port", port, **options) as process:
        wait_until(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None
        process.port, process.url = port, f"http://{HOST}:{port}"
        yield process
