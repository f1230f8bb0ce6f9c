"""Turning a route's results, warnings or error into a reply."""

import json
import logging
import os
from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel

import ngramdb
from ngramdb._util.progress import check_deadline
from ngramdb.errors import FLAG, Spelling, holding_warnings, spelled
from ngramdb.results import strict_json
from ngramdb.server.guards import Limits, error_reply
from ngramdb.server.routes import Message, Results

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

    def reply(self, call: Callable[[], Results | Response], request: Request) -> Response:
        """Run a route, and return a reply with its results or with the reason why it failed."""
        spelling = _as_mark if _MARK_OPTIONS in request.headers else _as_key
        try:
            with holding_warnings() as held:
                found = call()
                return (
                    found if isinstance(found, Response) else self._listing(found, held, spelling)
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

    def _listing(self, results: Results, warnings: list[str], spelling: Spelling) -> Response:
        """Return the reply that lists the results, or a 413 reply once they pass a limit."""
        rows, size = [], 0
        for result in results:
            check_deadline()
            fields = strict_json(result)
            if isinstance(reason := fields.get("reason"), Message):
                fields["reason"] = self._public(reason, spelling)
            rows.append(json.dumps(fields))
            size += len(rows[-1])
            if refusal := self.refusal(len(rows), size):
                return refusal
        found = [self._public(each, spelling) for each in dict.fromkeys(warnings)][:_MOST_WARNINGS]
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
