"""Run a task in the checkout's own environment, on Linux, macOS or Windows.

Any Python from 3.9 can start this script. It installs uv, which finds or downloads the Python
version in `.python-version`, and builds `.venv` from `requirements.lock`.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
UV_REQUIREMENT = "uv==0.14.0"
SCRIPTS_DIRECTORY = "Scripts" if os.name == "nt" else "bin"
ENVIRONMENT = ROOT / ".venv"
UV_ENVIRONMENT = ROOT / ".venv-uv"
UV = str(UV_ENVIRONMENT / SCRIPTS_DIRECTORY / "uv")
PYTHON = str(ENVIRONMENT / SCRIPTS_DIRECTORY / "python")
NPM = shutil.which("npm") or "npm"  # on Windows, npm.cmd
MIRROR = ROOT.parent / "shared" / "data"

# 310 MB of C++ headers and of libraries' own test suites.
UNUSED_DIRECTORIES = ("tensorflow/include", "pyarrow/include", "pandas/tests", "scipy/**/tests")
# Compiling every installed module would add 400 MB; importing compiles those that are used.
IMPORT_LIBRARIES = """
import importlib, pkgutil, paleoml
for module in pkgutil.walk_packages(paleoml.__path__, "paleoml."):
    if module.name != "paleoml.__main__":
        importlib.import_module(module.name)
import dvc.cli.parser, dvc.repo.reproduce, ezdxf, mlflow.server, pyarrow.parquet, tf2onnx
"""
# Numba compiles on first use, which would double the time of the first training.
COMPILE_ESTIMATORS = """
from paleoml.learn.candidates import Boosting, Network, RandomForest
for estimator in Boosting(), Network("4"), Network("4-4"), RandomForest():
    estimator.fit([[0, 1], [1, 0]], [0, 1]).predict([[0, 1], [1, 0]])
"""
PALEOML = [PYTHON, "-m", "paleoml"]
COMPILE_LOCK = [UV, "pip", "compile", "--quiet", "--universal", "--no-header", "--no-annotate"]
TASKS = {
    "install": [],
    "demo": [[*PALEOML, "demo"]],
    "repro": [[*PALEOML, "fetch"], [PYTHON, "-m", "dvc", "repro"]],
    "test": [[PYTHON, "-m", "pytest", "--numprocesses", "2", "--dist", "loadfile"]],
    "node": [
        [NPM, "install", "--prefix", f"tests/{name}/node"] for name in ("inference", "server")
    ],
    "lint": [
        [PYTHON, "-m", "ruff", "check", "."],
        [PYTHON, "-m", "ruff", "format", "--check", "."],
        [PYTHON, "-m", "mypy"],
        [str(ENVIRONMENT / SCRIPTS_DIRECTORY / "lint-imports")],
    ],
    "ui": [[*PALEOML, "ui"]],
    "serve": [[*PALEOML, "serve"]],
    "bench": [[*PALEOML, "fetch"], [PYTHON, "-m", "benchmarks"]],
    "wheel": [[UV, "build", "--quiet", "--wheel"]],
    "lock": [
        [*COMPILE_LOCK, "--upgrade", "--group", "dev", "pyproject.toml", "-o", "requirements.lock"],
        [
            *COMPILE_LOCK,
            *("--group", "deploy", "--constraints", "requirements.lock"),
            *("-o", "requirements-deploy.lock"),
        ],
    ],
}


def run_command(command: list[str]) -> None:
    """Run `command` with `.venv` first on PATH. Exit with its status if it fails."""
    variables = dict(os.environ)
    variables["PATH"] = os.pathsep.join([str(ENVIRONMENT / SCRIPTS_DIRECTORY), *os.get_exec_path()])
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # without bytecode, every import is slow
    if MIRROR.is_dir():
        variables.setdefault("PALEOML_MIRROR", str(MIRROR))
    with subprocess.Popen(command, cwd=ROOT, env=variables) as process:
        try:
            process.wait()
        except KeyboardInterrupt:  # the child also receives Ctrl-C, and needs time to clean up
            process.wait()
    if process.returncode:
        sys.exit(process.returncode)


def install_environment() -> None:
    """Build `.venv`, unless it was built from the current lock file at the current path."""
    inputs = (".python-version", "pyproject.toml", "requirements.lock")
    content = b"".join((ROOT / name).read_bytes() for name in inputs)
    digest = hashlib.sha256(content + os.fsencode(ROOT) + UV_REQUIREMENT.encode()).hexdigest()
    stamp = UV_ENVIRONMENT / "installed.sha256"
    if ENVIRONMENT.is_dir() and stamp.is_file() and stamp.read_text() == digest:
        return
    print(f"Installing {ENVIRONMENT}; this takes a few minutes.", file=sys.stderr, flush=True)
    run_command([sys.executable, "-m", "venv", "--clear", str(UV_ENVIRONMENT)])
    pip = [str(UV_ENVIRONMENT / SCRIPTS_DIRECTORY / "python"), "-m", "pip"]
    run_command([*pip, "install", "--quiet", "--disable-pip-version-check", UV_REQUIREMENT])
    version = (ROOT / ".python-version").read_text().strip()
    run_command([UV, "venv", "--quiet", "--clear", "--seed", "--python", version, str(ENVIRONMENT)])
    install = [UV, "pip", "install", "--quiet", "--python", str(ENVIRONMENT)]
    run_command([*install, "--requirements", "requirements.lock", "--editable", "."])
    for pattern in UNUSED_DIRECTORIES:
        for directory in list(ENVIRONMENT.glob(f"[Ll]ib/**/site-packages/{pattern}")):
            shutil.rmtree(directory)
    run_command([PYTHON, "-c", IMPORT_LIBRARIES + COMPILE_ESTIMATORS])
    stamp.write_text(digest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for the task's last command")
    options = parser.parse_args()
    install_environment()
    commands = TASKS[options.task]
    for command in commands:
        run_command(command + options.arguments if command is commands[-1] else command)


if __name__ == "__main__":
    main()
