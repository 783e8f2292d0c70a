"""Ctrl-C and a missing package each end a command with one line."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from paleoml.execution.parallel import map_parallel, use_workers
from tests.tables import generate_teeth

SCRIPT = """
import signal, sys, time

def raise_interrupt():
    signal.raise_signal(signal.SIGINT)

def interrupt_extension_import():
    try:
        raise_interrupt()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

def interrupt_finalizer():
    type("Resource", (), {"__del__": lambda _: raise_interrupt()})()
    for _ in range(500):
        time.sleep(0.01)

def interrupt_twice():
    import atexit
    atexit.register(raise_interrupt)
    raise_interrupt()

def hide_module(name):
    raise ModuleNotFoundError(f"No module named {name!r}", name=name)

class Finder:
    def find_spec(self, name, *_):
        if name in modules:
            hide_module(name) if action == "hide" else globals()[action]()

signal.signal(signal.SIGINT, signal.default_int_handler)
action, modules = sys.argv.pop(1), sys.argv.pop(1).split()
sys.meta_path.insert(0, Finder())
from paleoml.cli import main
main()
"""
TRAINING_STACK = "PIL cv2 dvc filelock great_expectations jinja2 joblib matplotlib mlflow optuna"


def run_cli(action, modules, *arguments):
    """Run the command line, calling `action` when one of `modules` is imported."""
    command = [sys.executable, "-c", SCRIPT, action, modules, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("action", "module"),
    [
        ("raise_interrupt", "typer"),
        ("raise_interrupt", "numpy"),
        ("interrupt_extension_import", "numpy"),
        ("interrupt_finalizer", "numpy"),
        ("interrupt_twice", "numpy"),
    ],
)
def test_interrupt_exits_with_130_and_one_line(action, module):
    result = run_cli(action, module, "train", "a.csv", "--name", "m")
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")


def test_missing_package_is_named_in_one_line():
    result = run_cli("hide", "PIL", "stack", "a", "-o", "b.png")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "package pillow," in line) == (1, True)
    assert "docs/install.md" in line


def test_predict_and_export_need_no_training_stack(bundle):
    generate_teeth()[:3].to_csv("finds.csv", index=False)
    predict_command = ("predict", bundle, "finds.csv", "-o", "out.xlsx", "--explain", "why")
    for command in (predict_command, predict_command, ("export", bundle, "-o", "copy")):
        result = run_cli("hide", f"{TRAINING_STACK} scipy sklearn", *command)
        assert result.returncode == 0, result.stderr
    assert Path("why/nearest.csv").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs signal masks")
def test_workers_start_with_interrupts_blocked():
    """Otherwise Ctrl-C during a worker's imports prints that worker's traceback."""
    with use_workers(2):
        masks = list(map_parallel(signal.pthread_sigmask, [(signal.SIG_BLOCK, [])] * 2))
    assert [signal.SIGINT in mask for mask in masks] == [True, True]
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
