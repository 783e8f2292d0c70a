"""Retries and resumed downloads, through the command line."""

import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from email.utils import formatdate
from pathlib import Path

import pytest
from tqdm import tqdm

from paleoml.sources.staging import STAGING_DIRECTORY
from tests.sources.mock_server import DOI, read_files

OFFSET = 1 << 16  # one chunk: the bytes of an incomplete chunk are discarded
RANGE = f"bytes={OFFSET}-"
CONTENT = random.Random(0).randbytes(1_000_000)
EXPECTED_FILES = {"scan.ply": CONTENT}


@pytest.fixture
def file_path(mock_server):
    return mock_server.publish_file("scan.ply", CONTENT)


@pytest.fixture
def partial_path(mock_server, file_path, fetch_dataset):
    """The first chunk of the file, left by a failed run."""
    mock_server.faults[file_path] = [{"drop_after": OFFSET}, {"status": 404}]
    assert fetch_dataset().exit_code == 1
    mock_server.request_headers.clear()
    (path,) = STAGING_DIRECTORY.glob("*.part")
    return path


@pytest.fixture
def start_fetch_process(mock_server):
    # A shell's background job inherits an ignored SIGINT, so restore the default handler.
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from paleoml.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "fetch", DOI, "--server", mock_server.url]
    with ExitStack() as stack:

        def start_process():
            process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start_process


def test_429_and_5xx_back_off_exponentially(mock_server, file_path, fetch_dataset, retry_delays):
    mock_server.faults[file_path] = [{"status": code} for code in (429, 500, 502, 503, 504, 520)]
    result = fetch_dataset()
    assert (result.exit_code, read_files()) == (0, EXPECTED_FILES)
    assert [int(delay) for delay in retry_delays] == [1, 2, 4, 8, 16, 32]
    assert "HTTP status 429; retrying in 1 s" in result.stderr


@pytest.mark.parametrize(
    ("header", "expected_delay"), [("30", 30), ("86400", 120), ("soon", 1), ("date", 120)]
)
def test_retry_after_is_capped(
    mock_server, file_path, fetch_dataset, retry_delays, header, expected_delay
):
    header = formatdate(time.time() + 3600, usegmt=True) if header == "date" else header
    mock_server.faults[file_path] = [{"status": 429, "headers": {"Retry-After": header}}]
    assert (fetch_dataset().exit_code, retry_delays) == (0, [expected_delay])


@pytest.mark.parametrize(
    ("fault", "request_count"),
    [
        ({"status": 403}, 1),
        ({"status": 503}, 8),
        ({"disconnect": True}, 4),
        ({"drop_after": 0}, 8),
        ({"drop_after": OFFSET, "ignore_range": True}, 8),
    ],
)
def test_retries_are_bounded_and_other_files_are_fetched(
    mock_server, file_path, fetch_dataset, fault, request_count
):
    expected = {f"{index}.bmp": b"x" for index in range(6)}
    for name, content in expected.items():
        mock_server.publish_file(name, content)
    mock_server.faults[file_path] = [fault] * 50
    assert "Could not get scan.ply" in fetch_dataset().stderr
    assert (len(mock_server.get_ranges(file_path)), read_files()) == (request_count, expected)


def test_listing_is_retried(mock_server, file_path, fetch_dataset):
    faults = [{"status": 429}, {"disconnect": True}, {}, {"status": 502}, {"drop_after": 9}]
    mock_server.faults["listing"] = faults
    assert (fetch_dataset().exit_code, read_files()) == (0, EXPECTED_FILES)


@pytest.mark.parametrize("omit_length", [False, True])
def test_dropped_connections_resume_while_they_advance(
    mock_server, file_path, fetch_dataset, omit_length
):
    mock_server.faults[file_path] = [{"drop_after": OFFSET, "omit_length": omit_length}] * 15
    assert (fetch_dataset().exit_code, read_files()) == (0, EXPECTED_FILES)
    expected_ranges = [f"bytes={offset}-" for offset in range(OFFSET, len(CONTENT), OFFSET)]
    assert mock_server.get_ranges(file_path) == [None, *expected_ranges]


def test_download_survives_an_outage(mock_server, file_path, fetch_dataset):
    mock_server.faults[file_path] = [{"drop_after": OFFSET}, *[{"disconnect": True}] * 9]
    assert (fetch_dataset().exit_code, read_files()) == (0, EXPECTED_FILES)


def test_compressed_response_resumes_at_decoded_offset(mock_server, fetch_dataset):
    text = CONTENT.hex().encode()
    path = mock_server.publish_file("scan.ply", text)
    mock_server.faults[path] = [{"compress": True, "drop_after": 200_000}]
    assert (fetch_dataset().exit_code, read_files()) == (0, {"scan.ply": text})
    _, headers = mock_server.request_headers[path]
    assert (headers["Accept-Encoding"], "Range" in headers) == ("identity", True)


def test_partial_file_is_outside_data_and_ignored_by_git(partial_path):
    assert partial_path.read_bytes() == CONTENT[:OFFSET]
    assert read_files(Path("data")) == {}
    subprocess.run(["git", "init", "--quiet"], check=True)
    assert subprocess.check_output(["git", "status", "--short"], text=True) == "?? data/\n"


@pytest.mark.parametrize(
    ("partial_content", "fault", "expected_ranges"),
    [
        pytest.param(CONTENT[:OFFSET], {}, [RANGE], id="resumed"),
        pytest.param(CONTENT[:OFFSET], {"ignore_range": True}, [RANGE], id="range ignored"),
        pytest.param(CONTENT[:OFFSET], {"status": 416}, [RANGE, None], id="416"),
        pytest.param(CONTENT[:OFFSET], {"compress": True}, [RANGE, None], id="gzip range"),
        pytest.param(bytes(OFFSET), {}, [RANGE, None], id="stale"),
        pytest.param(CONTENT, {}, [], id="complete"),
        pytest.param(CONTENT + b"x", {}, [None], id="oversized"),
    ],
)
def test_next_run_continues_partial_file(
    mock_server, file_path, partial_path, fetch_dataset, partial_content, fault, expected_ranges
):
    partial_path.write_bytes(partial_content)
    mock_server.faults[file_path] = [fault]
    assert (fetch_dataset().exit_code, read_files()) == (0, EXPECTED_FILES)
    assert (mock_server.get_ranges(file_path), partial_path.exists()) == (expected_ranges, False)


def test_checksum_mismatch_restarts_once(mock_server, file_path, partial_path, fetch_dataset):
    mock_server.contents[file_path] = CONTENT[::-1]
    assert "its checksum is" in fetch_dataset().stderr
    assert mock_server.get_ranges(file_path) == [RANGE, None]
    assert (read_files(), partial_path.exists()) == ({}, False)


def test_redirect_keeps_range_and_retries(mock_server, file_path, partial_path, fetch_dataset):
    mock_server.contents["/bucket"] = CONTENT
    mock_server.faults[file_path] = [{"status": 303, "headers": {"Location": "/bucket"}}]
    mock_server.faults["/bucket"] = [{"status": 503}]
    assert (fetch_dataset().exit_code, read_files()) == (0, EXPECTED_FILES)
    assert mock_server.get_ranges("/bucket") == [RANGE] * 2


def test_oversized_response_is_abandoned(mock_server, file_path, fetch_dataset):
    mock_server.contents[file_path] = CONTENT * 3
    # Reading the whole response would block on the stall.
    mock_server.faults[file_path] = [{"drop_after": 2 * len(CONTENT), "stall": True}]
    start_time = time.monotonic()
    assert "longer than the expected 1,000,000 bytes" in fetch_dataset().stderr
    assert time.monotonic() - start_time < 50
    assert (read_files(), list(STAGING_DIRECTORY.glob("*.part"))) == ({}, [])


def test_progress_advances_within_a_file(
    mock_server, file_path, partial_path, fetch_dataset, monkeypatch
):
    increments = []
    monkeypatch.setattr(tqdm, "update", lambda _, increment: increments.append(increment))
    mock_server.faults[file_path] = [{"ignore_range": True}]
    fetch_dataset()
    assert (sum(increments), max(increments) <= OFFSET) == (len(CONTENT), True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_exits_during_a_stall_and_next_run_resumes(
    mock_server, file_path, start_fetch_process, fetch_dataset
):
    mock_server.faults[file_path] = [{"drop_after": OFFSET, "stall": True}]
    process = start_fetch_process()
    deadline = time.monotonic() + 50
    while not any(path.stat().st_size for path in STAGING_DIRECTORY.glob("*.part")):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=20)[1]
    assert read_files(Path("data")) == {}
    assert (fetch_dataset().exit_code, read_files()) == (0, EXPECTED_FILES)
    assert mock_server.get_ranges(file_path) == [None, RANGE]


def test_simultaneous_fetches_download_once(mock_server, file_path, start_fetch_process):
    mock_server.faults[file_path] = [{"drop_after": OFFSET, "stall": True}]
    first_process = start_fetch_process()
    assert mock_server.stalled.wait(50)
    second_process = start_fetch_process()
    assert "Waiting for another" in second_process.stderr.readline()
    mock_server.released.set()
    assert (first_process.wait(50), second_process.wait(50)) == (0, 0)
    assert (read_files(), mock_server.get_ranges(file_path)) == (EXPECTED_FILES, [None])
