"""An environment whose Python processes log and reject connections outside loopback."""

import os

_HOOK = """
import sys

def audit(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    else:
        host = arguments[0] if event in ("socket.getaddrinfo", "socket.gethostbyname") else None
    if host not in (None, "127.0.0.1", "::1", "localhost"):
        with open({log!r}, "a") as log:
            print(event, host, *sys.argv[:3], file=log)
        raise OSError("this process may reach only loopback")

sys.addaudithook(audit)
"""
_CI_VARIABLE_PREFIXES = ("CI", "PYTEST", "GITHUB_", "GITLAB_", "JENKINS", "TRAVIS", "BUILDKITE")
_OPT_OUT_SUBSTRINGS = ("TELEMETRY", "ANALYTICS", "DO_NOT_TRACK", "PROXY")


def build_environment(directory):
    """Libraries disable telemetry under CI or pytest, so those variables are removed."""
    (directory / "sitecustomize.py").write_text(_HOOK.format(log=str(directory / "attempts.txt")))
    variables = {
        name: value
        for name, value in os.environ.items()
        if not (
            name.startswith(_CI_VARIABLE_PREFIXES)
            or any(word in name.upper() for word in _OPT_OUT_SUBSTRINGS)
        )
    }
    return variables | {"PYTHONPATH": str(directory)}


def read_connection_attempts(directory):
    log = directory / "attempts.txt"
    return log.read_text().splitlines() if log.exists() else []
