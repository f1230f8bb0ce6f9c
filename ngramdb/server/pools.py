"""The threads on which routes run, and the time that they are given."""

import math
import threading
import time
from collections.abc import Callable

from anyio import CapacityLimiter, create_task_group, move_on_after, to_thread
from fastapi import Request
from starlette.responses import Response

from ngramdb._util.progress import Deadline, OutOfTime, time_allowance, time_limit
from ngramdb.server.guards import error_reply
from ngramdb.server.routes import Pool

# Each thread has a connection with caches of its own, so these numbers also bound memory.
_POOL_THREADS = {Pool.QUICK: 4, Pool.GENERAL: 4, Pool.SQL: 8, Pool.FILES: 2, Pool.WRITES: 1}
_DOWNLOAD_FACTOR = 60  # a download may take this many times as long as a query


class Pools:
    """Runs one server's requests on the threads of their pools, and answers each query in time.

    A query stops at its next `check_deadline`. Its client doesn't wait for that, since a single
    step can be long, as in splitting megabytes of text.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._queues = {pool: CapacityLimiter(size) for pool, size in _POOL_THREADS.items()}
        # A late query leaves its queue when it is answered, but keeps its slot until it stops.
        self._slots = {pool: threading.Semaphore(size) for pool, size in _POOL_THREADS.items()}
        self._no_limit = CapacityLimiter(math.inf)
        self._closing_time = math.inf

    @property
    def busy(self) -> bool:
        """Return whether any request is waiting for a thread or for its answer."""
        return any(queue.borrowed_tokens for queue in self._queues.values())

    def start_closing(self) -> None:
        """Make all queries end within one time limit from now, even those still to start."""
        self._closing_time = time.monotonic() + self.seconds

    async def run(self, pool: Pool, work: Callable[[], Response], request: Request) -> Response:
        """Return the reply that `work` makes on a thread of a pool, or a 503 reply if it is late.

        A slow kind of query also stops if its client goes away. A write is always waited for: the
        size of its body bounds it, and it is better finished.
        """
        async with self._queues[pool]:
            if pool is Pool.WRITES:
                return await to_thread.run_sync(work, limiter=self._no_limit)
            deadline = Deadline(min(time.monotonic() + self._allowed(pool), self._closing_time))
            if pool is Pool.QUICK:
                return await self._in_time(pool, work, deadline)
            async with create_task_group() as tasks:
                tasks.start_soon(_expire_on_disconnect, request, deadline)
                reply = await self._in_time(pool, work, deadline)
                tasks.cancel_scope.cancel()
            return reply

    async def _in_time(
        self, pool: Pool, work: Callable[[], Response], deadline: Deadline
    ) -> Response:
        with move_on_after(deadline.at - time.monotonic()):
            return await to_thread.run_sync(
                self._timed, pool, work, deadline, abandon_on_cancel=True, limiter=self._no_limit
            )
        return self._late_reply(pool)

    def _timed(self, pool: Pool, work: Callable[[], Response], deadline: Deadline) -> Response:
        """Wait for a slot in a pool, and then do the work, all within the time limit."""
        with time_limit(deadline):
            seconds = max(deadline.at - time.monotonic(), 0)
            if not self._slots[pool].acquire(timeout=min(seconds, threading.TIMEOUT_MAX)):
                return self._late_reply(pool)
            try:
                return work()
            except OutOfTime:
                return self._late_reply(pool)
            finally:
                self._slots[pool].release()

    def timed_write(self, write: Callable[[], Response]) -> Response:
        """Return a write's reply, or a 503 reply if it takes too long to choose documents."""
        try:
            with time_allowance(min(self.seconds, self._closing_time - time.monotonic())):
                return write()
        except OutOfTime:
            return self._late_reply(Pool.WRITES)

    def _allowed(self, pool: Pool) -> float:
        return self.seconds * (_DOWNLOAD_FACTOR if pool is Pool.FILES else 1)

    def _late_reply(self, pool: Pool) -> Response:
        seconds = self._allowed(pool)
        return error_reply(503, f"stopped after {seconds:g} seconds; see serve --timeout")


async def _expire_on_disconnect(request: Request, deadline: Deadline) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    deadline.at = 0
