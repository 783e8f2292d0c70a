import io
import ntpath
import tarfile
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paleoml.data.discovery import find_files
from paleoml.sources import archives
from paleoml.sources.portable_paths import PathAllocator
from tests.sources.mock_server import create_zip, read_files

OUTPUT_DIRECTORY = Path("data/marks")


def test_a_downloaded_archive_is_unpacked_once_and_within_its_directory(cli, monkeypatch):
    inner = create_zip({"lion/1.bmp": b"lion", "../../up.bmp": b"up"})
    Path("Marks.ZIP").write_bytes(create_zip({"inner.zip": inner}))
    assert cli("fetch", "Marks.ZIP").exit_code == 0
    assert read_files(Path("data/Marks")) == {"inner/lion/1.bmp": b"lion", "inner/up.bmp": b"up"}
    assert "exists" in cli("fetch", "Marks.ZIP").stderr

    with tarfile.open("bad.tar.gz", "w:gz") as tar:
        tar.add("Marks.ZIP", "../../up.zip")
    assert "cannot be unpacked" in cli("fetch", "bad.tar.gz").stderr
    monkeypatch.setattr(archives, "MAX_BYTES", 99)
    Path("large.zip").write_bytes(create_zip({"a": bytes(100)}))
    assert "the limit" in cli("fetch", "large.zip").stderr
    assert [path.name for path in Path("data").iterdir()] == ["Marks"]


def test_dataverse_manifest_is_hidden_and_its_omissions_reported(cli):
    lines = [
        "lion/1.bmp (image/bmp) 4 bytes.",
        "big (2).bmp (image/bmp)  skipped because the total size exceeded the limit of 9 bytes.",
        "a.csv (text/plain; charset=UTF-8) COULD NOT be downloaded because of an I/O error. ",
        "secret.bmp IS RESTRICTED AND CANNOT BE DOWNLOADED",
        "new.bmp IS EMBARGOED AND CANNOT BE DOWNLOADED",
        "old.bmp IS RETENTIONEXPIRED AND CANNOT BE DOWNLOADED",
        "File 7 is offline",
    ]
    files = {"lion/1.bmp": b"lion", "MANIFEST.TXT": "\r\n".join(lines) + "\r\n"}
    Path("marks.zip").write_bytes(create_zip(files))
    result = cli("fetch", "marks.zip")
    assert find_files(OUTPUT_DIRECTORY, (".bmp", ".txt")) == [OUTPUT_DIRECTORY / "lion/1.bmp"]
    for text in (
        "size limit): big (2).bmp.",
        "server): a.csv.",
        "(restricted): secret.bmp.",
        "(embargoed): new.bmp.",
        "(unavailable): old.bmp.",
        "File 7 is offline",
    ):
        assert text in result.stderr
    assert "1.bmp" not in result.stderr


def test_authors_manifest_is_kept(cli):
    files = {"MANIFEST.TXT": b"file\tclass\n1.bmp\tlion\n"}
    Path("marks.zip").write_bytes(create_zip(files))
    assert "reports" not in cli("fetch", "marks.zip").stderr
    assert read_files(OUTPUT_DIRECTORY) == files


def test_backslashes_in_zip_entries_are_separators(cli):
    files = {"lion\\": b"", "lion\\1.bmp": b"lion", "..\\up.bmp": b"up"}
    Path("marks.zip").write_bytes(create_zip(files))
    assert cli("fetch", "marks.zip").exit_code == 0
    assert read_files(OUTPUT_DIRECTORY) == {"lion/1.bmp": b"lion", "up.bmp": b"up"}


@pytest.mark.parametrize("archive_name", ["marks.zip", "marks.tar"])
def test_unportable_names_are_renamed(cli, archive_name):
    expected_paths = {
        "M1/a.ply": "M1/a.ply",
        "M1/A.ply": "M1/A~2.ply",
        "m1/a.ply": "m1~2/a.ply",
        "Homo sp./12:3?.ply": "Homo sp_/12_3_.ply",
        "con.ply": "_con.ply",
    }
    files = {name: name.encode() for name in expected_paths}
    Path("marks.zip").write_bytes(create_zip(files))
    with tarfile.open("marks.tar", "w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    assert "Renamed 4 files" in cli("fetch", archive_name).stderr
    assert read_files(OUTPUT_DIRECTORY) == {expected_paths[name]: files[name] for name in files}


def test_tar_hard_link_follows_renamed_target(cli):
    with tarfile.open("marks.tar", "w") as tar:
        for name in ("A.ply", "a.ply"):
            member = tarfile.TarInfo(name)
            member.size = len(name)
            tar.addfile(member, io.BytesIO(name.encode()))
        link = tarfile.TarInfo("link.ply")
        link.type, link.linkname = tarfile.LNKTYPE, "a.ply"
        tar.addfile(link)
    cli("fetch", "marks.tar")
    assert read_files(OUTPUT_DIRECTORY)["link.ply"] == b"a.ply"


NAMES = st.lists(
    st.sampled_from(["a", "A", "é", "e\u0301", ".", " ", ":", "\n", "_", "~2", "nul", ".tar"]),
    min_size=1,
    max_size=3,
).map("".join)


@given(st.lists(st.lists(NAMES, min_size=1, max_size=3), max_size=12))
def test_allocated_paths_are_valid_and_distinct(file_parts):
    allocator = PathAllocator()
    paths = [allocator.allocate_file(parts) for parts in file_parts]
    keys = {PurePosixPath(normalize("NFC", path).lower()) for path in paths}
    assert len(keys) == len(paths)
    assert keys.isdisjoint(parent for key in keys for parent in key.parents)
    assert not any(map(ntpath.isreserved, paths))
