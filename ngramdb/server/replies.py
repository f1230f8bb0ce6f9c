"""Running a route within the limits, and putting its results or its failure into a reply."""

import json
import logging
import math
import os
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

import ngramdb
from ngramdb._util.deadline import OutOfTime, check_deadline, time_limit
from ngramdb.as_json import strict_json
from ngramdb.messages import FLAG, spelled
from ngramdb.server.guards import Limits, error_reply
from ngramdb.server.routes import Results

_REPLY_BYTES_PER_BODY_BYTE = 10  # rows may be few, and still be huge


class Reply(BaseModel):
    """What the command of the same name prints with `--json`."""

    results: list[dict[str, Any]]


class Failure(BaseModel):
    """Why a request was refused."""

    error: str


class Replies:
    """`path` is the served file, whose folder no reply may give away."""

    def __init__(self, limits: Limits, path: str) -> None:
        self._limits, self._folder = limits, os.path.join(os.path.dirname(path), "")

    def reply(self, call: Callable[[], Results], timed: bool = True) -> Response:
        """A write is not timed: it is bounded by its body, and is better finished."""
        try:
            with time_limit(self._limits.seconds if timed else math.inf):
                return self._listed(call())
        except OutOfTime:
            seconds = self._limits.seconds
            return error_reply(503, f"stopped after {seconds:g} seconds; see serve --timeout")
        except ngramdb.NgramDBError as error:
            message = spelled(error.template, _as_key)
            if len(self._folder) > 1:
                message = message.replace(self._folder, "")
            return error_reply(503 if isinstance(error, ngramdb.StoreError) else 400, message)
        except Exception:
            logging.getLogger("ngramdb").exception("a request failed")
            return error_reply(503, "the request failed; the server's log says why")

    def too_many_rows(self) -> Response:
        rows = self._limits.rows
        return error_reply(
            413, f"a reply has at most {rows:,} rows; ask for fewer, or see serve --max-rows"
        )

    def _listed(self, results: Results) -> Response:
        rows, room = [], _REPLY_BYTES_PER_BODY_BYTE * max(self._limits.body_bytes, 10 << 20)
        for result in results:
            check_deadline()
            rows.append(json.dumps(strict_json(result)))
            if len(rows) > self._limits.rows:
                return self.too_many_rows()
            if (room := room - len(rows[-1])) < 0:
                return error_reply(
                    413, "the reply is too long; ask for less, or see serve --max-body"
                )
        return Response(f'{{"results": [{", ".join(rows)}]}}', media_type="application/json")


def _as_key(name: str, value: str | None) -> str:
    if value is None:
        return f'"{name}"'
    bare = value == FLAG or value.isdigit()
    return f'"{name}": {value.lower() if bare else json.dumps(value)}'
