import io
import logging
import os
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import settings
from playwright.sync_api import sync_playwright

import paleoml
from paleoml.cli import main
from paleoml.execution.garbage_collection import reduce_garbage_collection
from tests import offline
from tests.servers import start_server
from tests.tables import QUICK_SETTINGS, generate_teeth

reduce_garbage_collection()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["NO_PROXY"] = "127.0.0.1"
MIRROR = Path(os.environ.get("PALEOML_MIRROR", "no mirror")).resolve()


@pytest.fixture(autouse=True)
def empty_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def empty_cache(tmp_path_factory):
    os.environ["PALEOML_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def mirror():
    if not (MIRROR / "theropod-teeth").is_dir():
        pytest.skip("needs the real data: set PALEOML_MIRROR")
    return MIRROR


@pytest.fixture(scope="session")
def reference(mirror):
    if not (mirror.parent / "reference").is_dir():
        pytest.skip("needs the authors' result files, in `reference` beside PALEOML_MIRROR")
    return mirror.parent / "reference"


@pytest.fixture(scope="session")
def trained_workspace(tmp_path_factory):
    """A workspace with `teeth` in production, trained on synthetic teeth. Tests only read it."""
    directory = tmp_path_factory.mktemp("lab é")
    with chdir(directory):
        generate_teeth().to_csv("teeth.csv", index=False)
        options = {"label": "taxon", "group": "individual", "id": "tooth", "parent": "family"}
        paleoml.train(
            "teeth.csv", "teeth", derived={"CHR": "CH / CBL"}, **options, **QUICK_SETTINGS
        )
        paleoml.promote("teeth")
    return directory


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's workspace, with a model of each kind in production. Tests only read it."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent  # shared, so that only the first xdist worker runs the demo
    directory = root / "offline" / "around the demo"
    output_path = directory / "demo" / "output.txt"
    with FileLock(root / "demo.lock"):
        if not output_path.exists():
            directory.mkdir(parents=True)
            variables = offline.build_environment(directory.parent)
            variables["MLFLOW_TRACKING_URI"] = "sqlite:///the-labs.db"
            result = subprocess.run(
                ["paleoml", "demo"], cwd=directory, env=variables, capture_output=True, text=True
            )
            assert result.returncode == 0, result.stderr
            output_path.write_text(result.stdout)
    return directory / "demo"


@pytest.fixture(scope="session")
def server(demo):
    with start_server(
        "paleoml", "serve", cwd=demo, env=offline.build_environment(demo.parents[1])
    ) as process:
        yield process.url


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.external_requests = []
        local_prefixes = ("file:", "data:", "blob:", "http://127.0.0.1:")
        page.route(
            lambda url: not url.startswith(local_prefixes),
            lambda route: (page.external_requests.append(route.request.url), route.abort()),
        )
        yield page


@pytest.fixture
def bundle(trained_workspace):
    """A copy of the trained workspace's bundle, in the test's own workspace."""
    return shutil.copytree(trained_workspace / "artifacts" / "teeth" / "bundle", Path("bundle"))


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process."""
    log = logging.getLogger("paleoml")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(log, name, getattr(log, name))

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["paleoml", *map(str, arguments)])
        with pytest.raises(SystemExit) as exception_info:
            main()
        stdout, stderr = capsys.readouterr()
        exit_code = exception_info.value.code
        if isinstance(exit_code, str):  # the interpreter prints it, and exits with 1
            exit_code, stderr = 1, stderr + exit_code

        def read_table():
            table = pd.read_csv(io.StringIO(stdout), dtype={"id": str, "note": str})
            return table.fillna({"note": ""})

        return SimpleNamespace(
            exit_code=exit_code, stdout=stdout, stderr=stderr, read_table=read_table
        )

    return run_cli
