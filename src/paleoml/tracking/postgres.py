"""Run a private PostgreSQL server, which listens only on an owner-only Unix socket."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from filelock import FileLock, Timeout

from paleoml.exceptions import RegistryError

_DEBIAN_INSTALL_DIRECTORY = Path("/usr/lib/postgresql")


@contextmanager
def run_postgres(data_directory: Path) -> Iterator[str]:
    """Run a server on `data_directory`, and yield its SQLAlchemy URL."""
    data_directory = data_directory.resolve()
    data_directory.mkdir(parents=True, exist_ok=True)
    binary_directory = find_binary_directory()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root

    def run_program(program: str, *arguments: str) -> None:
        # pg_ctl passes its arguments through a shell, so `data_directory` is not among them.
        result = subprocess.run(
            [binary_directory / program, *arguments],
            capture_output=True,
            text=True,
            user=user,
            cwd=data_directory,
            env=os.environ | {"PGDATA": str(data_directory)},
            start_new_session=True,  # so that Ctrl-C stops PostgreSQL only after MLflow has stopped
        )
        if result.returncode:
            raise RegistryError(
                f"PostgreSQL failed in {data_directory} (see any server.log there): "
                f"{result.stderr.strip()}"
            )

    with _lock_directory(data_directory), TemporaryDirectory() as socket_directory:
        for path in (data_directory, socket_directory) if user else ():
            shutil.chown(path, str(user))
        if not (data_directory / "PG_VERSION").exists():
            run_program(
                "initdb", "--username=paleoml", "--auth=trust", "--encoding=UTF8", "--no-locale"
            )
        with suppress(RegistryError):  # a server is running only if its owner was killed
            run_program("pg_ctl", "stop", "--mode=fast")
        run_program(
            "pg_ctl", "start", "--log=server.log", "-o", f"-h '' -k {shlex.quote(socket_directory)}"
        )
        try:
            yield f"postgresql+psycopg2://paleoml@/postgres?host={quote(socket_directory)}"
        finally:
            run_program("pg_ctl", "stop", "--mode=fast")


@contextmanager
def _lock_directory(data_directory: Path) -> Iterator[None]:
    try:
        with FileLock(f"{data_directory}.lock", blocking=False):
            yield
    except Timeout:
        raise RegistryError(f"Another `paleoml team` is using {data_directory}.") from None


def find_binary_directory() -> Path:
    initdb_path = shutil.which("initdb") or max(
        _DEBIAN_INSTALL_DIRECTORY.glob("*/bin/initdb"), default=None
    )
    if not initdb_path:
        raise RegistryError(
            "PostgreSQL is not installed. Install it with `apt-get install postgresql`, or from "
            "conda-forge, and check that `initdb` is on the PATH."
        )
    return Path(initdb_path).parent
