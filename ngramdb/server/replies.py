"""The running of a route within the limits, and the reply made of its results or its failure."""

import json
import logging
import os
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

import ngramdb
from ngramdb._util.deadline import check_deadline
from ngramdb.as_json import strict_json
from ngramdb.messages import FLAG, spelled
from ngramdb.server.guards import Limits, error_reply
from ngramdb.server.routes import Results

_REPLY_BYTES_PER_BODY_BYTE = 10  # a limit on rows is not enough, since one row can be huge
_UNEXPECTED = (
    "the request failed with an unexpected error, probably a bug in ngramdb; the server's log says "
    "why. Run `ngramdb check` on the store"
)


class Reply(BaseModel):
    """A successful reply, which holds what the command of the same name prints with `--json`."""

    results: list[dict[str, Any]]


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

    def reply(self, call: Callable[[], Results]) -> Response:
        """Run a route, and return a reply with its results or with the reason why it failed."""
        try:
            return self._results_reply(call())
        except ngramdb.NgramDBError as error:
            message = spelled(error.template, _as_key)
            if len(self._folder) > 1:
                message = message.replace(self._folder, "")
            return error_reply(503 if isinstance(error, ngramdb.StoreError) else 400, message)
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

    def _results_reply(self, results: Results) -> Response:
        """Return the reply that lists the results, or a 413 reply once they pass a limit."""
        rows, size = [], 0
        for result in results:
            check_deadline()
            rows.append(json.dumps(strict_json(result)))
            size += len(rows[-1])
            if refusal := self.refusal(len(rows), size):
                return refusal
        return Response(f'{{"results": [{", ".join(rows)}]}}', media_type="application/json")


def _as_key(name: str, value: str | None) -> str:
    """Spell a keyword argument and its value as they are written in JSON, as in `"k": 3`."""
    if value is None:
        return f'"{name}"'
    bare = value == FLAG or value.isdigit()
    return f'"{name}": {value.lower() if bare else json.dumps(value)}'
