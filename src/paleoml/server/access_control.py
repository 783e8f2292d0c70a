"""Check each request's token, Host, Origin and body size.

Starlette's `TrustedHostMiddleware` and `RequestBodyLimitMiddleware` are not used: both respond in
plain text rather than `{"detail": ...}`, and the first cannot match the range 127.0.0.0/8.
"""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi.security import HTTPBearer
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from paleoml.utils.limits import check_limit

BEARER_SCHEME = HTTPBearer(auto_error=False)
_PUBLIC_PATH_PREFIXES = ("/health", "/page/", "/docs", "/openapi.json", "/static-offline-docs/")
"""These paths and `/` disclose nothing about a model, so they need no token."""


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class AccessControlMiddleware:
    """Require `token`, or if it is None, a loopback Host and a same-origin request.

    The Host check prevents DNS rebinding, and the Origin check cross-site request forgery. As
    middleware rather than a route dependency, it also covers mounts and unknown paths.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        rejection = (
            await _check_token(request, self._token) if self._token else _check_host(request)
        )
        if rejection:
            return await rejection(scope, receive, send)

        async def send_with_nosniff(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        return await self._app(scope, receive, send_with_nosniff)


def limit_body_size(request: Request, max_bytes: int) -> Request:
    """Raise `LimitError` if Content-Length, or later the bytes received, exceed `max_bytes`."""
    check_limit("The request", "bytes", int(request.headers.get("content-length", 0)), max_bytes)
    byte_count = 0

    async def receive_with_limit() -> Message:
        nonlocal byte_count
        message = await request.receive()
        byte_count += len(message.get("body", b""))
        check_limit("The request", "bytes", byte_count, max_bytes)
        return message

    return Request(request.scope, receive_with_limit)


async def _check_token(request: Request, expected_token: str) -> JSONResponse | None:
    path = request.scope["path"]
    if path == "/" or path.startswith(_PUBLIC_PATH_PREFIXES):
        return None
    bearer = await BEARER_SCHEME(request)
    # Starlette decodes headers as Latin-1, so this restores the bytes that were sent.
    if bearer and hmac.compare_digest(
        bearer.credentials.encode("latin-1"), expected_token.encode()
    ):
        return None
    message = "Send the server's token, as `Authorization: Bearer TOKEN`."
    return JSONResponse({"detail": message}, 401, BEARER_SCHEME.make_authenticate_headers())


def _check_host(request: Request) -> JSONResponse | None:
    host = request.headers.get("host", "")
    if not is_loopback(_parse_hostname(host)):
        return JSONResponse({"detail": "Without a token, the Host must be loopback."}, 400)
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return JSONResponse({"detail": "Pages of other sites may not use this server."}, 403)
    return None


def _parse_hostname(host_header: str) -> str:
    try:
        return urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return ""
