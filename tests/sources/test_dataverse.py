"""Against a local stand-in that follows the Dataverse API guide."""

import hashlib
import json
from datetime import date, timedelta
from pathlib import Path

import pytest

from paleoml.sources.doi import DatasetReference, parse_dataset_reference
from tests.sources.mock_server import DATASET_DIRECTORY, DOI, create_zip, read_files

GUESTBOOK_ERROR_RESPONSE = {
    "status": 400,
    "message": "Guestbook response required for guestbookID 7.",
}


def test_directories_tables_and_archives_arrive_and_the_version_is_kept(mock_server, fetch_dataset):
    publish_file = mock_server.publish_file
    publish_file("1.bmp", b"lion", directoryLabel="marks/lion")
    publish_file("1.bmp", b"hyena", directoryLabel="marks/hyena")
    # `filesize` is that of the ingested table, not of the original.
    original = {"originalFileName": "labels.csv", "filesize": 1}
    publish_file("labels.tab", b"a,b" * 30_000, data_file=original)
    publish_file("more.zip", create_zip({"cut/2.bmp": b"cut", "__MACOSX/cut/._2.bmp": b""}))
    publish_file("secret.bmp", b"", restricted=True)
    first = fetch_dataset()
    assert (first.exit_code, "1 restricted file" in first.stderr) == (0, True)
    expected = {
        "marks/lion/1.bmp": b"lion",
        "marks/hyena/1.bmp": b"hyena",
        "labels.csv": b"a,b" * 30_000,
        "more/cut/2.bmp": b"cut",
    }
    assert read_files() == expected

    publish_file("new.bmp", b"new", version="2.0")
    (DATASET_DIRECTORY / "labels.csv").unlink()
    assert (fetch_dataset().exit_code, read_files()) == (0, expected)
    assert "holds version 1.0" in fetch_dataset("--version", "2.0").stderr


@pytest.mark.parametrize("directory", ["../outside", "a\\..\\..", "/absolute", "C:/drive"])
def test_no_listing_writes_outside_its_directory(mock_server, fetch_dataset, directory):
    mock_server.publish_file("1.bmp", b"x", directoryLabel=directory)
    assert "cannot be written safely" in fetch_dataset().stderr
    assert not list(Path().rglob("*.bmp"))


def test_an_unknown_version_or_repository_is_one_message(mock_server, fetch_dataset, cli):
    mock_server.publish_file("1.bmp", b"x")
    assert "HTTP status 404" in fetch_dataset("--version", "7.0").stderr
    assert "requires a login" in fetch_dataset("--version", "DRAFT").stderr
    assert "--server" in cli("fetch", "doi:10.17632/3bm34bp6p4.1").stderr
    assert "only to a DOI" in cli("fetch", "marks.zip", "--version", "1.0").stderr


def test_embargoed_file_is_fetched_after_release(mock_server, fetch_dataset):
    today, day = date.today(), timedelta(days=1)
    embargo = {"dateAvailable": str(today + day)}
    retention = {"dateUnavailable": str(today)}
    expired = {"retention": {"dateUnavailable": str(today - day)}}
    mock_server.publish_file("new.bmp", b"new", data_file={"embargo": embargo})
    mock_server.publish_file("open.bmp", b"open", data_file={"retention": retention})
    mock_server.publish_file("old.bmp", b"old", data_file=expired)
    result = fetch_dataset()
    assert (result.exit_code, read_files()) == (0, {"open.bmp": b"open"})
    assert f"on or after {today + day}): new.bmp" in result.stderr
    assert f"ended on {today - day}): old.bmp" in result.stderr

    embargo["dateAvailable"], retention["dateUnavailable"] = str(today), str(today - day)
    result = fetch_dataset()
    assert (result.exit_code, read_files()) == (0, {"open.bmp": b"open", "new.bmp": b"new"})
    assert "open.bmp" not in result.stderr


def test_guestbook_instructions_work(mock_server, fetch_dataset, cli):
    mock_server.faults[mock_server.publish_file("1.bmp", b"x")] = [GUESTBOOK_ERROR_RESPONSE]
    result = fetch_dataset()
    assert result.exit_code == 1
    assert f"{mock_server.url}/dataset.xhtml?persistentId={DOI}&version=1.0" in result.stderr
    assert "`paleoml fetch dvn-abc123.zip`" in result.stderr
    Path("dvn-abc123.zip").write_bytes(create_zip({"1.bmp": b"x"}))
    assert (cli("fetch", "dvn-abc123.zip").exit_code, read_files()) == (0, {"1.bmp": b"x"})


def test_guestbook_does_not_stop_other_files_or_sources(mock_server, fetch_dataset):
    mock_server.faults[mock_server.publish_file("1.bmp", b"x")] = [GUESTBOOK_ERROR_RESPONSE]
    mock_server.publish_file("open.zip", create_zip({"2.bmp": b"open"}))
    Path("local.zip").write_bytes(create_zip({"3.bmp": b"local"}))
    assert "guestbook response is required for 1 file: 1.bmp" in fetch_dataset("local.zip").stderr
    expected = {"dvn-abc123/open/2.bmp": b"open", "local/3.bmp": b"local"}
    assert read_files(Path("data")) == expected


@pytest.mark.parametrize(("page_size", "expected_file_count"), [(2, 5), (0, 0)])
def test_listing_is_complete_or_fails(mock_server, fetch_dataset, page_size, expected_file_count):
    mock_server.page_size = page_size
    for index in range(5):
        mock_server.publish_file(f"{index}.bmp", b"x")
    assert ("lists 0 of 5 files" in fetch_dataset().stderr) == (page_size == 0)
    assert len(read_files()) == expected_file_count


def test_colliding_names_are_stable_across_runs(mock_server, fetch_dataset):
    embargo = {"dateAvailable": "2999-01-01"}
    mock_server.publish_file("M1.ply", b"upper", data_file={"embargo": embargo})
    mock_server.publish_file("m1.ply", b"lower")
    mock_server.publish_file("aux.csv", b"table")
    assert "'m1.ply' to 'm1~2.ply'" in fetch_dataset().stderr
    embargo["dateAvailable"] = "2000-01-01"
    mock_server.versions["1.0"].reverse()
    assert fetch_dataset().exit_code == 0
    assert read_files() == {"M1.ply": b"upper", "m1~2.ply": b"lower", "_aux.csv": b"table"}


def test_recorded_file_keeps_its_path(mock_server, fetch_dataset):
    mock_server.publish_file("a?.csv", b"table")
    files = {"a?.csv": hashlib.md5(b"table").hexdigest()}
    DATASET_DIRECTORY.mkdir(parents=True)
    record = json.dumps({"doi": DOI, "version": "1.0", "files": files})
    (DATASET_DIRECTORY / "dataverse.json").write_text(record, encoding="utf-8")
    fetch_dataset()
    assert "a_.csv" not in read_files()


@pytest.mark.parametrize(
    "text",
    [
        "10.7910/DVN/ABC123",
        "doi:10.7910/dvn/abc123",
        " DOI: 10.7910/DVN/ABC123.\n",
        "DOI 10.7910/DVN/ABC123,",
        "(doi:10.7910/DVN/ABC123).",
        "“10.7910/DVN/ABC123”",
        "doi%3A10.7910%2FDVN%2FABC123",
        "<https://doi.org/10.7910/DVN/ABC123>",
        "DOI: https://doi.org/10.7910/DVN/ABC123/",
        "http://dx.doi.org/10.7910%2FDVN%2FABC123",
        "doi.org/10.7910/DVN/ABC123?utm_source=mail#files",
    ],
)
def test_doi_forms_are_parsed(text):
    assert parse_dataset_reference(text) == DatasetReference("10.7910", "DVN/ABC123")


@pytest.mark.parametrize("text", ["bone-marks", "10.7910", "./10.1/a.zip", "/tmp/10.1/a.zip", ""])
def test_other_sources_are_not_dois(text):
    assert parse_dataset_reference(text) is None


@pytest.mark.parametrize(
    "page",
    [
        f"dataset.xhtml?persistentId={DOI}&version=1.0",
        "dataset.xhtml?version=1.0&persistentId=doi%3A10.7910%2FDVN%2FABC123#tab",
        f"citation?persistentId={DOI}&version=1.0.",
    ],
)
def test_page_url_gives_server_and_version(mock_server, cli, page):
    mock_server.publish_file("old.bmp", b"old")
    mock_server.publish_file("new.bmp", b"new", version="2.0")
    url = f"{mock_server.url}/{page}"
    assert parse_dataset_reference(url).server == mock_server.url
    assert (cli("fetch", url).exit_code, read_files()) == (0, {"old.bmp": b"old"})


def test_unquoted_label_before_bare_doi_is_skipped(mock_server, cli):
    mock_server.publish_file("1.bmp", b"x")
    result = cli("fetch", "DOI:", "10.7910/DVN/ABC123", "--server", mock_server.url)
    assert (result.exit_code, read_files()) == (0, {"1.bmp": b"x"})
