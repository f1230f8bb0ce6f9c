"""Building the FastAPI application from the routes, guards and web page."""

import json
import logging
import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from starlette.exceptions import HTTPException

import ngramdb
from ngramdb._util.progress import check_deadline
from ngramdb.errors import FLAG, Spelling, holding_warnings, require, spelled
from ngramdb.results import strict_json
from ngramdb.server.guards import Guards, Limits, error_reply, long_value_refusal, route_class
from ngramdb.server.requests import with_texts_cut
from ngramdb.server.routes import ROUTES, Pool, Results, Route, Served, info
from ngramdb.server.workers import Workers

_REPLY_BYTES_PER_BODY_BYTE = 10  # a limit on rows is not enough, since one row can be huge
_MARK_OPTIONS = "X-Mark-Options"  # a request's header
_MOST_WARNINGS = 20
_UNEXPECTED = (
    "the request failed with an unexpected error, probably a bug in ngramdb; the server's log says "
    "why. Run `ngramdb check` on the store"
)


class Reply(BaseModel):
    """A successful reply, which holds what the command of the same name prints with `--json`."""

    results: list[dict[str, Any]]
    warnings: list[str] = []  # left out if there are none


class Failure(BaseModel):
    """A reply that says why a request was refused or failed."""

    error: str


class Replies:
    """The maker of one server's replies, which keeps them within its limits.

    `path` is the served file. Its folder is cut from error messages, so that clients can't see it.
    """

    def __init__(self, limits: Limits, path: str) -> None:
        self._limits = limits
        self._most_bytes = _REPLY_BYTES_PER_BODY_BYTE * max(limits.body_bytes, 10 << 20)
        self._folder = os.path.join(os.path.dirname(path), "")

    def reply(self, call: Callable[[], Results], request: Request) -> Response:
        """Run a route, and return a reply with its results or with the reason why it failed."""
        spelling = _as_mark if _MARK_OPTIONS in request.headers else _as_key
        try:
            with holding_warnings() as held:
                return self._results_reply(
                    call(), lambda: [self._public(w, spelling) for w in held]
                )
        except ngramdb.NgramDBError as error:
            status = 503 if isinstance(error, ngramdb.StoreError) else 400
            return error_reply(status, self._public(error.template, spelling))
        except Exception:
            logging.getLogger("ngramdb").exception("a request failed")
            return error_reply(503, _UNEXPECTED)

    def refusal(self, rows: int, size: int) -> Response | None:
        """Return a 413 reply if so many rows or bytes are too much for a reply, or else None."""
        if rows > (most := self._limits.rows):
            return error_reply(
                413, f"a reply has at most {most:,} rows; ask for fewer, or see serve --max-rows"
            )
        if size > self._most_bytes:
            return error_reply(413, "the reply is too long; ask for less, or see serve --max-body")
        return None

    def _public(self, template: str, spelling: Spelling) -> str:
        """Return a message as a client is to see it."""
        message = spelled(template, spelling)
        return message.replace(self._folder, "") if len(self._folder) > 1 else message

    def _results_reply(self, results: Results, warnings: Callable[[], list[str]]) -> Response:
        """Return the reply that lists the results, or a 413 reply once they pass a limit."""
        rows, size = [], 0
        for result in results:
            check_deadline()
            rows.append(json.dumps(strict_json(result)))
            size += len(rows[-1])
            if refusal := self.refusal(len(rows), size):
                return refusal
        found = list(dict.fromkeys(warnings()))[:_MOST_WARNINGS]
        rest = f', "warnings": {json.dumps(found)}' if found else ""
        return Response(f'{{"results": [{", ".join(rows)}]{rest}}}', media_type="application/json")


def _as_mark(name: str, _value: str | None) -> str:
    """Spell an option so that a page can put the name of its own control there."""
    return f"[[{name}]]"


def _as_key(name: str, value: str | None) -> str:
    """Spell a keyword argument and its value as they are written in JSON, as in `"k": 3`."""
    if value is None:
        return f'"{name}"'
    bare = value == FLAG or value.isdigit()
    return f'"{name}": {value.lower() if bare else json.dumps(value)}'


_PAGE = Path(__file__).parent / "page"


def create_app(
    served: ngramdb.Store | ngramdb.Model,
    *,
    write: bool = False,
    token: str | None = None,
    max_body: int | str = "10M",
    max_rows: int = 10_000,
    timeout: float = 10.0,
) -> FastAPI:
    """Create the application that `serve` runs, and that any other ASGI server can run too.

    Args:
        served: An open store, or a model from `ngramdb.load`.
        write: Offer the routes `add` and `remove`. This needs a token.
        token: The bearer token that every request under `/api` must carry. Without one, the
            server answers only requests that are addressed to a loopback name.
        max_body: The longest request, in bytes or as a size such as `10M`.
        max_rows: The most results in a reply.
        timeout: The seconds after which a query is stopped.

    Returns:
        The application.

    Raises:
        ParameterError: `write` is on without a token or a store, or a limit is invalid.
    """
    require(token or not write, "a server that writes needs a token; set NGRAMDB_TOKEN")
    if isinstance(served, ngramdb.Model):
        require(not write, "a model file can't be written")
        require(not served.adapts, "serve the plain model: each request says whether to adapt")
    limits = Limits.of(max_body, max_rows, timeout)
    replies, workers = Replies(limits, served.info().path), Workers(limits.seconds)
    app = FastAPI(
        title="ngramdb",
        version=ngramdb.__version__,
        docs_url=None,
        redoc_url=None,
        responses={200: {"model": Reply}, "4XX": {"model": Failure}, 503: {"model": Failure}},
    )
    app.state.has_token, app.state.workers = bool(token), workers
    app.router.route_class = route_class(token)
    app.add_middleware(Guards, token=token, body_bytes=limits.body_bytes)
    app.add_exception_handler(HTTPException, _http_error_reply)
    app.add_exception_handler(RequestValidationError, _invalid_body_reply)

    @app.get("/api/info", name="info", summary=_summary(info))
    async def describe(request: Request) -> Response:
        call = partial(info, Served(served))
        return await workers.run(Pool.QUICK, partial(replies.reply, call, request), request)

    for name, route in ROUTES.items():
        if route.writes and not write:
            app.post(f"/api/{name}", include_in_schema=False)(_refuse_write)
        else:
            endpoint = _endpoint(route, served, replies, limits, workers)
            app.post(f"/api/{name}", operation_id=name, summary=_summary(route.handler))(endpoint)

    app.router.route_class = APIRoute  # the page asks for the token, so it must load without one

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    app.mount("/page", _PageFiles(directory=_PAGE))
    return app


class _PageFiles(StaticFiles):
    """The page's files, whose scripts get their true type whatever Windows' registry says."""

    def file_response(self, full_path: Any, *arguments: Any, **keywords: Any) -> Response:
        response = super().file_response(full_path, *arguments, **keywords)
        if Path(full_path).suffix == ".js":
            response.headers["content-type"] = "text/javascript; charset=utf-8"
        return response


def _summary(handler: Callable[..., Any]) -> str:
    """Return the first line of a handler's docstring."""
    return (handler.__doc__ or "").partition("\n")[0]


def _endpoint(
    route: Route,
    served: ngramdb.Store | ngramdb.Model,
    replies: Replies,
    limits: Limits,
    workers: Workers,
) -> Callable[[Any, Request], Awaitable[Response]]:
    """Return the function that FastAPI calls for a route, which runs it on a thread of its pool."""

    async def endpoint(body: Any, request: Request) -> Response:
        if not route.writes and (
            refusal := long_value_refusal(body) or replies.refusal(*route.size_wanted(body))
        ):
            return refusal
        call = partial(route.call, served, body)
        return await workers.run(route.pool, partial(replies.reply, call, request), request)

    body = route.body if route.writes else with_texts_cut(route.body, limits.rows + 1)
    endpoint.__annotations__["body"] = body  # FastAPI validates a body by its annotation
    return endpoint


def _refuse_write() -> Response:
    """Return the 403 reply that a read-only server gives in place of a route that writes."""
    return error_reply(403, "the server only reads; start it with --write to change the store")


def _http_error_reply(request: Request, error: Any) -> Response:
    """Return the reply for an HTTP error that FastAPI or a guard raised, such as a wrong path."""
    if error.status_code in (404, 405):
        cause = f"there is no {request.method} here; routes take POST, and /openapi.json lists them"
        return error_reply(404, cause)
    return error_reply(error.status_code, error.detail)


def _invalid_body_reply(_request: Request, error: Any) -> Response:
    """Return the 400 reply for a body that failed validation, naming the first wrong value."""
    # A key of several types has a problem for each, and the deepest is of the type that was meant.
    problems = error.errors()
    of_first_key = [each for each in problems if each["loc"][:2] == problems[0]["loc"][:2]]
    problem = max(of_first_key, key=lambda each: [p for p in each["loc"] if isinstance(p, int)])
    if problem["type"] == "json_invalid" or len(problem["loc"]) < 2:
        return error_reply(400, "the body must be a JSON object, sent as application/json")
    key, *inside = problem["loc"][1:]
    # pydantic puts the names of a union's types among the indices.
    item = "".join(f"[{each}]" for each in inside if isinstance(each, int))
    cause = (
        "this route takes no such key" if problem["type"] == "extra_forbidden" else problem["msg"]
    )
    return error_reply(400, f'"{key}"{item}: {cause[0].lower()}{cause[1:]}')
