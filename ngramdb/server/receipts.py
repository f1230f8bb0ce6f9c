"""The memory of recent writes, so that none is done twice and a lost reply can be asked for."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from ngramdb.results import Progress, ProgressCallback
from ngramdb.server.guards import error_reply

HEADER = "Idempotency-Key"

_MOST_RECEIPTS = 256


@dataclass
class _Receipt:
    """One write, which is running until it has a reply. `request` is None if it was withdrawn."""

    request: int | None
    reply: Response | None = None
    progress: Progress | None = None


class Receipts:
    """The latest writes that came with a key. Writes run one at a time, and any thread may ask."""

    def __init__(self) -> None:
        self._receipts: dict[int, tuple[float, _Receipt]] = {}  # by a hash, as a key may be long
        self._complete_since = time.time()
        self._lock = threading.Lock()

    def once(
        self, key: str | None, request: object, write: Callable[[ProgressCallback | None], Response]
    ) -> Response:
        """Do a write and return its reply, or return the reply that its key has had already."""
        if not key:
            return write(None)
        own = _Receipt(hash(repr(request)))
        if (receipt := self._first(key, own)) is own:
            own.reply = write(lambda progress: setattr(own, "progress", progress))
        if receipt.request != own.request or not receipt.reply:
            return error_reply(409, f"this {HEADER} was withdrawn, or used for another request")
        return Response(receipt.reply.body, receipt.reply.status_code, None, "application/json")

    def outcome(self, key: str, withdraw: bool) -> dict[str, Any]:
        """Return what became of a write. With `withdraw`, one that hasn't begun never will."""
        _, receipt = self._receipts.get(hash(key), (0, _Receipt(None)))
        if withdraw:
            receipt = self._first(key, receipt)
        if receipt.request is None:
            return {"state": "unknown", "remembered_seconds": time.time() - self._complete_since}
        if not (reply := receipt.reply):
            return {"state": "running", "progress": receipt.progress}
        body = json.loads(bytes(reply.body))
        return {"state": "done", "status": reply.status_code, "reply": body}

    def _first(self, key: str, receipt: _Receipt) -> _Receipt:
        """Return a key's receipt, which is the given one unless it had another."""
        with self._lock:
            _, first = self._receipts.setdefault(hash(key), (time.time(), receipt))
            if len(self._receipts) > _MOST_RECEIPTS:
                self._complete_since, _ = self._receipts.pop(next(iter(self._receipts)))
            return first
