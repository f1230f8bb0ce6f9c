"""Building the FastAPI application from the routes, guards and web page."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

import ngramdb
from ngramdb.errors import require
from ngramdb.files import FORMATS
from ngramdb.results import ProgressCallback
from ngramdb.server import downloads, forms, receipts, uploads
from ngramdb.server.guards import Guards, Limits, error_reply, long_value_refusal, route_class
from ngramdb.server.pools import Pools
from ngramdb.server.replies import Failure, Replies, Reply
from ngramdb.server.requests import with_texts_cut
from ngramdb.server.routes import ROUTES, Pool, Results, Served, info
from ngramdb.server.temporary import delete_abandoned

_PAGE = Path(__file__).parent / "page"


def create_app(
    served: ngramdb.Store | ngramdb.Model,
    *,
    write: bool = False,
    token: str | None = None,
    max_body: int | str = "10M",
    max_rows: int = 10_000,
    timeout: float = 10.0,
    max_file: int | str = "1G",
    only_local: bool = False,
) -> FastAPI:
    """Create the application that `serve` runs, and that any other ASGI server can run too.

    Args:
        served: An open store, or a model from `ngramdb.load`.
        write: Offer the routes `add`, `ingest` and `remove`. This needs a token.
        token: The bearer token that every request under `/api` must carry. Without one, the
            server answers only requests that are addressed to a loopback name.
        max_body: The longest request, in bytes or as a size such as `10M`.
        max_rows: The most results in a reply.
        timeout: The seconds after which a query is stopped.
        max_file: The largest upload or download.
        only_local: Even with a token, answer only requests that are addressed to a loopback name.

    Returns:
        The application.

    Raises:
        ParameterError: `write` is on without a token or a store, or a limit is invalid.
    """
    require(token or not write, "a server that writes needs a token; set NGRAMDB_TOKEN")
    if isinstance(served, ngramdb.Model):
        require(not write, "a model file can't be written")
        require(not served.adapts, "serve the plain model: each request says whether to adapt")
    limits = Limits.of(max_body, max_rows, timeout, max_file)
    delete_abandoned()
    api = _Endpoints(Served(served), limits)
    app = FastAPI(
        title="ngramdb",
        version=ngramdb.__version__,
        docs_url=None,
        redoc_url=None,
        responses={200: {"model": Reply}, "4XX": {"model": Failure}, 503: {"model": Failure}},
    )
    app.state.has_token, app.state.pools = bool(token), api.pools
    app.router.route_class = route_class(token)
    app.add_middleware(Guards, token=token, only_local=only_local, limits=limits)
    app.add_exception_handler(HTTPException, _http_error_reply)
    app.add_exception_handler(RequestValidationError, _invalid_body_reply)

    extensions = [first for each in FORMATS.values() for first in each.extensions[:1]] + [".zip"]
    upload = {"bytes": limits.file_bytes, "files": api.most_files, "extensions": extensions}
    extra = {"x-limits": {"rows": limits.rows, **upload}}  # which the page states and keeps to
    app.get("/api/info", name="info", summary=_summary(info), openapi_extra=extra)(api.info)
    for name in *ROUTES, "ingest":
        route = ROUTES.get(name)
        if not write and (not route or route.writes):
            app.post(f"/api/{name}", include_in_schema=False)(_refuse_write)
        elif route:
            summary = _summary(route.handler)
            app.post(f"/api/{name}", operation_id=name, summary=summary)(api.endpoint(name))
        else:
            form = {"multipart/form-data": {"schema": uploads.UploadOptions.model_json_schema()}}
            body = {"requestBody": {"content": form}}
            app.post("/api/ingest", operation_id=name, openapi_extra=body)(api.ingest)

    app.router.route_class = APIRoute  # the page asks for the token, so it must load without one

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    app.mount("/page", _PageFiles(directory=_PAGE))
    return app


class _Endpoints:
    """The functions that FastAPI calls, which run each request on a thread of its pool."""

    def __init__(self, served: Served, limits: Limits) -> None:
        self._served, self._limits = served, limits
        self._replies = Replies(limits, served.source.info().path)
        self.pools = Pools(limits.seconds)
        self.most_files = min(forms.MOST_FILES, limits.rows)  # each is a row of the reply

    async def info(self, request: Request) -> Response:
        return await self._query(Pool.QUICK, partial(info, self._served), request)

    async def ingest(self, request: Request) -> Response:
        """Read uploaded files into the store, and say what became of each."""
        async with forms.received(request, self.most_files) as upload:
            return await self._write(partial(upload.ingest, self._served.store()), upload, request)

    def endpoint(self, name: str) -> Callable[[Any, Request], Awaitable[Response]]:
        """Return the function for one of the `ROUTES`."""
        route, served, limits = ROUTES[name], self._served, self._limits

        async def write(body: Any, request: Request) -> Response:
            return await self._write(lambda _: route.call(served, body), body, request)

        async def query(body: Any, request: Request) -> Response:
            if too_long := long_value_refusal(body):
                return too_long
            if name in downloads.ROUTE_NAMES and request.headers.get("accept") == "text/csv":
                asked = name, *route.prepared(served, body), limits.file_bytes
                return await self._query(Pool.FILES, partial(downloads.download, *asked), request)
            if refusal := self._replies.refusal(*route.size_wanted(body)):
                return refusal
            return await self._query(route.pool, partial(route.call, served, body), request)

        write.__annotations__["body"] = route.body  # FastAPI validates a body by its annotation
        query.__annotations__["body"] = with_texts_cut(route.body, limits.rows + 1)
        return write if route.writes else query

    async def _query(
        self, pool: Pool, call: Callable[[], Results | Response], request: Request
    ) -> Response:
        return await self.pools.run(pool, partial(self._replies.reply, call, request), request)

    async def _write(
        self, call: Callable[[ProgressCallback | None], Results], body: object, request: Request
    ) -> Response:
        def write(progress: ProgressCallback | None) -> Response:
            reply = partial(self._replies.reply, partial(call, progress), request)
            return self.pools.timed_write(reply)

        key = request.headers.get(receipts.HEADER)
        once = partial(self._served.receipts.once, key, body, write)
        return await self.pools.run(Pool.WRITES, once, request)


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
