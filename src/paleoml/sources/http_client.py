"""HTTP GET with exponential backoff, and downloads that resume with Range requests."""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from threading import Event
from typing import Any, Self, override

import requests
from requests.adapters import HTTPAdapter
from requests.exceptions import ChunkedEncodingError, ProxyError, SSLError
from tqdm import tqdm
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import InvalidHeader

log = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 16
_TIMEOUT_SECONDS = (10, 60)
_MAX_RETRY_COUNT = 7
_BACKOFF_FACTOR_SECONDS = 1.0
_MAX_DELAY_SECONDS = 120
_RETRY_STATUSES = frozenset({408, 429, *range(500, 600)})
_CONNECTION_ERRORS = (requests.ConnectionError, requests.Timeout, ChunkedEncodingError)


class _CancellableRetry(Retry):
    """A retry policy that logs each delay, and raises `CancelledError` once `cancelled` is set."""

    cancelled: Event

    @override
    def new(self, **options: Any) -> Self:
        retry = super().new(**options)
        retry.cancelled = self.cancelled
        return retry

    @override
    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        delay = self.get_backoff_time() or self.backoff_factor  # urllib3's first backoff is 0
        if response is not None:
            with suppress(InvalidHeader):
                delay = self.get_retry_after(response) or delay
        reason = "Connection error" if response is None else f"HTTP status {response.status}"
        if not self.cancelled.is_set():
            with tqdm.external_write_mode():
                log.info("%s; retrying in %.0f s.", reason, delay)
        if self.cancelled.wait(delay):
            raise CancelledError


class HttpClient:
    """A thread-safe client. On exit, transfers stop at their next chunk or retry."""

    def __init__(self) -> None:
        self.cancelled = Event()
        self._retry = _CancellableRetry(
            total=_MAX_RETRY_COUNT,
            connect=1,  # fail quickly without a network
            read=3,
            other=1,
            status_forcelist=_RETRY_STATUSES,
            raise_on_status=False,
            backoff_factor=_BACKOFF_FACTOR_SECONDS,
            backoff_jitter=_BACKOFF_FACTOR_SECONDS,
            backoff_max=_MAX_DELAY_SECONDS,
            retry_after_max=_MAX_DELAY_SECONDS,
        )
        self._retry.cancelled = self.cancelled
        self._adapter = HTTPAdapter(max_retries=self._retry)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancelled.set()
        self._adapter.close()

    def get_json(self, url: str) -> Any:
        retry = self._retry
        while True:
            with self._send_request(url, {}) as response:
                try:
                    return response.json()
                except _CONNECTION_ERRORS as error:
                    retry = _wait_before_retry(retry, error)

    def download_file(
        self, url: str, path: Path, expected_size: int | None, on_progress: Callable[[int], None]
    ) -> bool:
        """Download `url` to `path`, continuing after the bytes that `path` already holds.

        Stops within one chunk after `expected_size`. Calls `on_progress` with the file's size.
        Returns whether the file joins several responses; the caller must verify its checksum.
        """
        path.touch()
        size = max_size = path.stat().st_size
        is_resumed, was_connected, retry = size > 0, False, self._retry
        on_progress(size)
        while size == 0 or expected_size is None or size < expected_size:
            # A range applies to the encoded bytes, and `path` holds decoded ones.
            headers = {"Range": f"bytes={size}-", "Accept-Encoding": "identity"} if size else {}
            connection_error = None
            try:
                with self._send_request(url, headers) as response:
                    was_connected = True
                    is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
                    if is_resumed and _is_compressed(response):
                        break
                    self._write_body(response, path, is_resumed, expected_size, on_progress)
            except requests.HTTPError as error:
                if size and get_status_code(error) == HTTPStatus.RANGE_NOT_SATISFIABLE:
                    return True
                raise
            except _CONNECTION_ERRORS as error:
                if not was_connected:
                    raise
                connection_error = error
            size = path.stat().st_size
            has_advanced, max_size = size > max_size, max(size, max_size)
            if connection_error is not None:
                retry = _wait_before_retry(self._retry if has_advanced else retry, connection_error)
            elif expected_size is None or not has_advanced:
                break
            # Otherwise request any remainder: without Content-Length, a drop raises no error.
        return is_resumed

    def _send_request(self, url: str, headers: dict[str, str]) -> requests.Response:
        session = requests.Session()  # not thread-safe, unlike the adapter's connection pool
        session.mount("http://", self._adapter)
        session.mount("https://", self._adapter)
        # Harvard Dataverse refuses the default user agent.
        session.headers["User-Agent"] = f"paleoml/{version('paleoml')}"
        response = session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
        if not response.ok:
            with response:
                raise requests.HTTPError(_read_error_message(response), response=response)
        return response

    def _write_body(
        self,
        response: requests.Response,
        path: Path,
        append: bool,
        expected_size: int | None,
        on_progress: Callable[[int], None],
    ) -> None:
        with path.open("ab" if append else "wb") as stream:
            for chunk in response.iter_content(_CHUNK_BYTES):
                if self.cancelled.is_set():
                    raise CancelledError
                stream.write(chunk)
                stream.flush()
                on_progress(stream.tell())
                if expected_size is not None and stream.tell() > expected_size:
                    return


def _wait_before_retry(retry: _CancellableRetry, error: OSError) -> _CancellableRetry:
    """Back off after an error in a response body, which the adapter does not retry."""
    if not retry.total:
        raise error
    retry = retry.increment("GET")
    retry.sleep()
    return retry


def _is_compressed(response: requests.Response) -> bool:
    return response.headers.get("Content-Encoding", "identity") != "identity"


def _read_error_message(response: requests.Response) -> str:
    """Return the status code, with the `message` field of a JSON body if there is one."""
    message = f"HTTP status {response.status_code}"
    with suppress(OSError, ValueError, KeyError, TypeError):
        message += f": {response.json()['message']!r:.300}"
    return message


def get_status_code(error: Exception) -> int | None:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code
    return None


def is_transient_error(error: Exception) -> bool:
    return isinstance(error, _CONNECTION_ERRORS) or get_status_code(error) in _RETRY_STATUSES


def describe_error(error: Exception) -> str:
    match error:
        case SSLError():
            return "TLS error: the certificate was rejected or the handshake failed"
        case ProxyError():
            return "no connection through the proxy"
        case _ if isinstance(error, _CONNECTION_ERRORS):
            return "no connection, or the connection was lost"
        case OSError(strerror=str(message)):
            return message
        case _:
            return str(error)
