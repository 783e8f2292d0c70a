"""Windows and macOS, by simulation on this system."""

import json
import subprocess
from pathlib import Path, PurePath, PureWindowsPath
from unicodedata import normalize

import pytest

from paleoml.config.settings import PrepareSettings
from paleoml.data.discovery import build_file_table
from paleoml.data.sample_file import list_sample_files
from paleoml.tabular.raw_table import RawTable

ROOT = Path(__file__).parents[1]
NAMES = ["B/1.png", "Z.png", "a/1.png", "f.png", "é.png"]


def create_files(names):
    for name in names:
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(name, "utf-8")


def run_git(*arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    return subprocess.run(["git", *identity, *arguments], capture_output=True, check=True).stdout


@pytest.mark.parametrize("unicode_form", ["NFC", "NFD"])
def test_file_order_is_the_same_on_every_system(monkeypatch, unicode_form):
    def compare_as_windows(path, other):
        return str(path).lower() < str(other).lower()

    create_files(normalize(unicode_form, name) for name in NAMES)
    monkeypatch.setattr(PurePath, "__lt__", compare_as_windows)
    names = build_file_table([Path("data")], [".png"]).get_column("file")
    assert [normalize("NFC", name) for name in names] == NAMES


def test_stored_settings_hold_forward_slashes():
    settings = PrepareSettings.model_construct(data=PureWindowsPath(r"data\teeth\a.csv"))
    assert json.loads(settings.model_dump_json())["data"] == "data/teeth/a.csv"


def test_paths_stored_on_windows_are_read():
    create_files(["a/1.png"])
    sample_table = RawTable("data", ["file"], [["a/1.png"]], [1], paths=[r"data\a\1.png"])
    assert list_sample_files(sample_table)[0].read_bytes() == b"a/1.png"


@pytest.mark.parametrize("workspace", ["checkout", "init"])
def test_clone_with_autocrlf_keeps_hashed_files_unchanged(cli, workspace):
    if workspace == "init":
        cli("init")
    else:
        run_git("init")
        Path(".gitattributes").write_bytes((ROOT / ".gitattributes").read_bytes())
    names = ["reports/a/metrics.json", *["src/a.py"] * (workspace == "checkout")]
    for name in names:
        Path(name).parent.mkdir(parents=True)
        Path(name).write_bytes(b"1\n2\n")
    run_git("add", ".")
    run_git("commit", "--message", "start")
    run_git("clone", "--config", "core.autocrlf=true", ".", "clone")
    assert {Path("clone", name).read_bytes() for name in names} == {b"1\n2\n"}
