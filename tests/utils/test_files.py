"""Writing and hashing files under a simulation of Windows."""

import io
import os
import shutil
from pathlib import Path

import pytest

from paleoml.utils import files
from tests.tables import generate_blobs


@pytest.fixture
def windows_text_mode(monkeypatch):
    """Make CRLF and cp1252 the defaults of files that are opened for writing text."""
    real_open = io.open

    def open_file(file, mode="r", buffering=-1, encoding=None, errors=None, newline=None, **rest):
        if "b" not in mode and "r" not in mode:
            encoding = "cp1252" if encoding in (None, "locale") else encoding
            newline = "\r\n" if newline is None else newline
        return real_open(file, mode, buffering, encoding, errors, newline, **rest)

    monkeypatch.setattr("io.open", open_file)
    monkeypatch.setattr("builtins.open", open_file)


@pytest.fixture
def open_handle_counts(monkeypatch):
    """Apply Windows's rules to os.replace. Maps a file name to the attempts that find it open."""
    counts, real_replace = {}, os.replace

    def replace(source, target):
        for name in (Path(source).name, Path(target).name):
            if counts.get(name):
                counts[name] -= 1
                raise PermissionError(13, "Access is denied", str(source))
        if Path(target).is_dir():
            raise PermissionError(13, "Access is denied", str(source))
        real_replace(source, target)

    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr("time.sleep", lambda _: None)
    return counts


def test_text_outputs_have_lf_and_utf8(windows_text_mode, cli):
    generate_blobs().replace("class 0", "Żółw").to_csv("a.csv", index=False)
    assert cli("train", "a.csv", "--name", "m", "--trials", 1, "--workers", 1).exit_code == 0
    assert cli("stage", "report", "m").exit_code == cli("stage", "index").exit_code == 0
    suffixes = (".json", ".csv", ".html", ".svg", ".css")
    paths = [*Path("artifacts").rglob("*"), *Path("reports").rglob("*")]
    paths = [path for path in paths if path.suffix in suffixes]
    assert [path for path in paths if "\r" in path.read_bytes().decode()] == []
    for name in ("reports/m/confusion.csv", "artifacts/m/report/confusion.svg"):
        assert Path(name) in paths
        assert "Żółw" in Path(name).read_text("utf-8")


def test_atomic_write_retries_an_open_file_and_names_it_on_failure(open_handle_counts):
    files.write_text(Path("a.csv"), "first")
    open_handle_counts["a.csv"] = 2
    files.write_text(Path("a.csv"), "second")
    open_handle_counts["a.csv"] = 100
    with pytest.raises(PermissionError, match="close it") as error:
        files.write_text(Path("a.csv"), "third")
    assert (error.value.filename, Path("a.csv").read_text()) == ("a.csv", "second")
    assert list(Path().iterdir()) == [Path("a.csv")]


def test_atomic_write_restores_a_directory_on_failure(open_handle_counts):
    def write_directory(text):
        with files.write_directory_atomically(Path("out")) as directory:
            (directory / "a.txt").write_text(text)

    write_directory("first")
    write_directory("second")
    open_handle_counts["new"] = 100
    with pytest.raises(PermissionError):
        write_directory("third")
    assert Path("out/a.txt").read_text() == "second"


def test_source_hash_ignores_path_order_and_line_endings(tmp_path, monkeypatch):
    Path("linux").mkdir()
    for name in ("B.py", "a.py"):
        Path("linux", name).write_bytes(f"# {name}\n".encode())
    expected = files.hash_source_code(str(tmp_path / "linux"))
    for path in shutil.copytree("linux", Path("windows")).iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setattr(Path, "__lt__", lambda left, right: str(left).lower() < str(right).lower())
    assert files.hash_source_code(str(tmp_path / "windows")) == expected
