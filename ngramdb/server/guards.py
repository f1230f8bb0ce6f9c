"""The checks on who may send a request, and on how long it may be."""

import hmac
import ipaddress
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.routing import Match, Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ngramdb._util.arguments import finite_number, whole_number
from ngramdb.settings import size_in_bytes

# A value such as a prompt is read in one step, which the time limit can't interrupt.
_LONGEST_STRING, _LONGEST_LIST = 1_000_000, 100_000
_READ_IN_STEPS = {"texts", "query", "parameters"}

_LONGEST_ERROR = 1000  # characters; a message may quote a value of megabytes

_SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@dataclass(frozen=True)
class Limits:
    """The most that one request may take: bytes in its body, rows in its reply, and seconds.

    An upload or a download may have `file_bytes` instead.
    """

    body_bytes: int
    rows: int
    seconds: float
    file_bytes: int

    @classmethod
    def of(
        cls, max_body: int | str, max_rows: int, timeout: float, max_file: int | str
    ) -> "Limits":
        """Check the limits that `create_app` takes, and return them."""
        return cls(
            size_in_bytes(max_body, "max_body", 1),
            whole_number(max_rows, "max_rows"),
            finite_number(timeout, "timeout"),
            size_in_bytes(max_file, "max_file", 1),
        )


def error_reply(status: int, message: str) -> JSONResponse:
    """Return the reply `{"error": message}`, which is the form of every failure."""
    if len(message) > _LONGEST_ERROR:
        message = f"{message[: _LONGEST_ERROR // 2]}…{message[-_LONGEST_ERROR // 2 :]}"
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status, headers)


def long_value_refusal(body: Iterable[tuple[str, Any]]) -> JSONResponse | None:
    """Return a 413 reply if one of a query's values is too long to read in time, or else None."""
    for key, value in body:
        if key in _READ_IN_STEPS or not isinstance(value, str | list | dict):
            continue
        is_text = isinstance(value, str)
        most, unit = (_LONGEST_STRING, "characters") if is_text else (_LONGEST_LIST, "items")
        if len(value) > most:
            return error_reply(413, f'"{key}" may have at most {most:,} {unit}; send less')
    return None


def is_loopback(host: str) -> bool:
    """Return whether a host name or address can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def route_class(token: str | None) -> type[APIRoute]:
    """Return a class of routes that demand the token, if there is one, before they read a body.

    Such a route is guarded however a proxy or another application has rewritten its path.
    """

    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                return _token_refusal(request.headers, token) or await handle(request)

            return guarded

    return GuardedRoute


def _token_refusal(headers: Headers, token: str | None) -> JSONResponse | None:
    """Return a 401 reply if there is a token and the headers don't carry it, or else None."""
    if not token:
        return None
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if hmac.compare_digest(given.encode("latin-1"), token.encode()) and scheme.lower() == "bearer":
        return None
    return error_reply(401, "send the server's token, as Authorization: Bearer TOKEN")


class Guards:
    """Middleware that refuses unauthorised or oversized requests, and adds safety headers.

    It refuses a request before reading its body, or else as soon as the body grows too long.
    """

    def __init__(self, app: ASGIApp, token: str | None, only_local: bool, limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._token, self._only_local = token, only_local or not token
        self._api = Mount("/api", app)  # it matches a path as the router will

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received, (most, too_long) = 0, self._limit(scope)

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > most:
                raise HTTPException(413, too_long)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive_within_limit, send_with_headers)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        """Return the reply that refuses a request because of its headers, or None to let it in."""
        headers = Headers(scope=scope)
        if self._only_local and not _is_local_and_same_origin(headers):
            return error_reply(
                403, "the Host or Origin is not this server's; to share it, set NGRAMDB_TOKEN"
            )
        # Our routes guard themselves. This also covers unknown paths, and routes added later.
        is_api = self._api.matches(scope)[0] is Match.FULL
        if is_api and (refusal := _token_refusal(headers, self._token)):
            return refusal
        most, too_long = self._limit(scope)
        return error_reply(413, too_long) if int(headers.get("content-length", 0)) > most else None

    def _limit(self, scope: Scope) -> tuple[int, str]:
        """Return the most bytes in a request's body, and the message for one that has more."""
        if scope.get("path", "").endswith("/api/ingest"):
            most = self._limits.file_bytes
            return most, f"the upload is larger than {most:,} bytes; see serve --max-file"
        most = self._limits.body_bytes
        return most, f"the body is longer than {most:,} bytes; see serve --max-body"


def _is_local_and_same_origin(headers: Headers) -> bool:
    """Return whether a request's Host is a loopback name, and its Origin, if any, is that host.

    Another site's page can make a browser call this machine, but can't fake those two headers.
    """
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return is_loopback(name) and headers.get("origin", f"http://{host}") == f"http://{host}"
