from threading import Event, Thread

import pytest

from paleoml.sources import http_client
from tests.sources.mock_server import DOI, MockServer


@pytest.fixture(autouse=True)
def retry_delays(monkeypatch):
    """The delays before retries, in seconds; they are recorded and skipped."""
    delays = []

    class RecordingEvent(Event):
        def wait(self, timeout):
            delays.append(timeout)
            return self.is_set()

    monkeypatch.setattr(http_client, "Event", RecordingEvent)
    return delays


@pytest.fixture
def mock_server(monkeypatch):
    monkeypatch.delenv("PALEOML_MIRROR", raising=False)
    with MockServer() as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def fetch_dataset(mock_server, cli):
    return lambda *arguments: cli("fetch", DOI, "--server", mock_server.url, *arguments)
