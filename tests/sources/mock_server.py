"""A loopback stand-in for file hosts and the Dataverse API, with scripted faults."""

import gzip
import hashlib
import io
import json
import zipfile
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event
from urllib.parse import parse_qs, urlsplit

DOI = "doi:10.7910/DVN/ABC123"
DATASET_DIRECTORY = Path("data/dvn-abc123")


def create_zip(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def read_files(directory=DATASET_DIRECTORY):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and path.suffix not in (".json", ".zip")
    }


class MockServer(ThreadingHTTPServer):
    """`faults[path]` holds keyword arguments of `send_content`, one dictionary per request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.contents, self.versions, self.page_size = {}, {}, None
        self.faults, self.request_headers = defaultdict(list), defaultdict(list)
        self.stalled, self.released = Event(), Event()

    def publish_file(self, label, content, version="1.0", data_file=None, **metadata):
        """Add a file to the data set, and return its download path."""
        file_id = len(self.contents)
        checksum = {"type": "MD5", "value": hashlib.md5(content).hexdigest()}
        fields = {"id": file_id, "filesize": len(content), "checksum": checksum} | (data_file or {})
        path = f"/api/access/datafile/{file_id}"
        path += "?format=original" if "originalFileName" in fields else ""
        self.contents[path] = content
        self.versions.setdefault(version, []).append(
            {"label": label, "dataFile": fields, **metadata}
        )
        return path

    def get_ranges(self, path):
        return [headers["Range"] for headers in self.request_headers[path]]


class MockHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        is_listing = url.path.startswith("/api/datasets/")
        key = "listing" if is_listing else self.path
        self.server.request_headers[key].append(self.headers)
        content = self.create_listing(url) if is_listing else self.server.contents.get(key)
        fault = self.server.faults[key].pop(0) if self.server.faults[key] else {}
        if "python-requests" in self.headers["User-Agent"]:
            fault = {"status": 403}
        elif content is None:
            fault = {"status": 404}
        with suppress(ConnectionError):
            self.send_content(content, **fault)

    def create_listing(self, url):
        server, query, parts = self.server, parse_qs(url.query), url.path.split("/")
        version = max(server.versions) if parts[5] == ":latest-published" else parts[5]
        if query["persistentId"] != [DOI] or version not in server.versions:
            return None
        if parts[6:]:
            files = server.versions[version]
            page = files[int(query.get("offset", [0])[0]) :][: server.page_size]
            return json.dumps({"data": page, "totalCount": len(files)}).encode()
        major, minor = map(int, version.split("."))
        return json.dumps({"data": {"versionNumber": major, "versionMinorNumber": minor}}).encode()

    def send_content(
        self,
        content,
        status=200,
        headers=None,
        message=None,
        disconnect=False,
        drop_after=None,
        stall=False,
        ignore_range=False,
        compress=False,
        omit_length=False,
    ):
        if disconnect:
            return
        headers = dict(headers or {})
        if compress:
            content, headers["Content-Encoding"] = gzip.compress(content), "gzip"
        if status != 200:
            content = json.dumps({"status": "ERROR", "message": message}).encode() * bool(message)
        elif self.headers["Range"] and not ignore_range:
            start, size = int(self.headers["Range"].removeprefix("bytes=")[:-1]), len(content)
            status, span = (206, f"{start}-{size - 1}") if start < size else (416, "*")
            content, headers["Content-Range"] = content[start:], f"bytes {span}/{size}"
        if not omit_length:
            headers["Content-Length"] = len(content)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[:drop_after])
        if stall:
            self.server.stalled.set()
            self.server.released.wait(60)
            self.wfile.write(content[drop_after:])

    def log_message(self, *_):
        pass
