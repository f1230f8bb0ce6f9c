"""A query's whole result as a CSV file, just as the command of the same name gives it."""

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import astuple, fields
from functools import partial
from itertools import chain
from typing import IO, Any

from starlette.responses import Response, StreamingResponse

from ngramdb._util.progress import check_deadline
from ngramdb.errors import require
from ngramdb.files.delimited import result_cell, write_csv
from ngramdb.results import Collocation, Keyword, NgramCount
from ngramdb.server.routes import ROUTES, Served
from ngramdb.server.temporary import temporary_folder

_BLOCK_BYTES = 1 << 18
_LISTS = {"top": NgramCount, "collocations": Collocation, "keywords": Keyword}
ROUTE_NAMES = {"search", "documents", "sql", *_LISTS}


def download(name: str, served: Served, arguments: dict[str, Any], most_bytes: int) -> Response:
    """Return a reply that streams a route's results from a temporary file.

    The file is finished first, so that a failure gives an error and never half a table.
    """

    def check(size: int) -> None:
        check_deadline()
        require(
            size <= most_bytes,
            f"the file would be larger than {most_bytes:,} bytes; see serve --max-file",
        )

    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        if name == "sql":
            with closing(served.store().sql(**_own(arguments, "exact", "k"))) as rows:
                _write_rows(file, rows.columns, rows, check)
        elif name in _LISTS:
            found = map(astuple, ROUTES[name].handler(served, **arguments))
            _write_rows(file, [each.name for each in fields(_LISTS[name])], found, check)
        elif name == "search":
            _copy_output(file, partial(served.store().search, **_own(arguments, "rank")), check)
        else:
            chosen = _own(arguments, "k", "skip", "max_chars", "count")
            _copy_output(file, partial(served.store().write_documents, **chosen), check)
        check(size := file.tell())
        stack.pop_all()
    headers = {
        "Content-Length": str(size),
        "Content-Disposition": f"attachment; filename={name}.csv",
    }
    return StreamingResponse(_blocks(file), headers=headers, media_type="text/csv")


def _own(arguments: dict[str, Any], *for_json: str) -> dict[str, Any]:
    """Return a request's keys without those that only shape a JSON reply."""
    return {key: value for key, value in arguments.items() if key not in for_json}


def _write_rows(
    file: IO[bytes],
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    check: Callable[[int], None],
) -> None:
    """Write rows as `--csv` prints them."""

    def cells(row: Sequence[Any]) -> list[Any]:
        check(file.tell())
        return list(map(result_cell, row))

    text = io.TextIOWrapper(file, "utf-8", newline="")
    write_csv(text, map(cells, chain([columns], rows)))
    text.detach()


def _copy_output(file: IO[bytes], write: Callable[..., Any], check: Callable[[int], None]) -> None:
    """Call a method that writes a table to a path, and copy the table to an open file."""
    with temporary_folder() as folder:
        write(
            out=(path := os.path.join(folder, "out.csv")),
            progress=lambda _: check(sum(each.stat().st_size for each in os.scandir(folder))),
        )
        with open(path, "rb") as written:
            shutil.copyfileobj(written, file)


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, _BLOCK_BYTES), b"")
