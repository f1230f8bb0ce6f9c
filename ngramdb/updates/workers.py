"""The workers that read and count: threads, a Dask cluster, or any executor."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, cast

from ngramdb._util.extras import extra
from ngramdb._util.heap import reuse_freed_blocks
from ngramdb._util.threads import Item, Result, bounded_map
from ngramdb.errors import NgramDBError, require
from ngramdb.messages import option
from ngramdb.results import ProgressCallback
from ngramdb.settings import Resources, StrPath

_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 30  # time enough for a nanny to start one again


@dataclass(frozen=True, slots=True)
class Workers:
    """The executor, resources and progress callback of one write."""

    executor: Executor
    resources: Resources
    progress: ProgressCallback | None
    tasks: int  # how many tasks may be in flight at once
    is_local: bool  # the executor is our own threads
    wait: Callable[[Future[Any]], Any] = Future.result

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], threaded: bool = True
    ) -> Generator[Result, None, None]:
        """Yield the result of `function` for each item, in order, computed on the executor.

        Where the executor is our own threads, a lone item runs in the calling thread instead, and
        so does every item if `threaded` is False.
        """
        rest = iter(items)
        head = list(islice(rest, 2))
        items = chain(head, rest)
        if self.is_local and (len(head) < 2 or not threaded):
            yield from map(function, items)
        else:
            yield from bounded_map(self.executor, function, items, self.tasks, self.wait)


@contextmanager
def start_workers(
    dask: str | None,
    executor: Executor | None,
    jobs: int | None,
    memory: int | str,
    progress: ProgressCallback | None,
    spill_dir: StrPath | None,
) -> Iterator[Workers]:
    """Yield the workers for one write, given the arguments of `Store.ingest` with these names."""
    resources = Resources.of(memory, jobs, spill_dir)
    require(not (executor and dask), "give either an executor or a Dask address, not both")
    reuse_freed_blocks(min(resources.memory // 32, 1 << 24))
    failures: tuple[type[BaseException], ...] = (BrokenExecutor,)
    tasks = resources.jobs
    wait = cast(Callable[[Future[Any]], Any], Future.result)
    with ExitStack() as stack:
        if dask:
            client, failures = _connect(dask)
            stack.enter_context(client)
            tasks = max(tasks, sum(client.nthreads().values()))
            executor = client.get_executor(pure=False)
            wait = partial(_while_workers_live, client)
        is_local = executor is None
        executor = executor or stack.enter_context(ThreadPoolExecutor(resources.jobs))
        try:
            yield Workers(executor, resources, progress, tasks, is_local, wait)
        except failures as error:
            raise NgramDBError(
                f"the workers failed, so nothing was written ({error!r}); see their logs"
            ) from error


def _while_workers_live(client: Any, future: Future[Result]) -> Result:
    """Return a future's result, or raise NgramDBError if the cluster stays without workers.

    A scheduler with no workers would hold a task, and so the store's lock, for good.
    """
    last_seen = time.monotonic()
    while not futures.wait([future], timeout=1).done:
        if client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > _SECONDS_WITHOUT_WORKERS:
            raise NgramDBError(
                f"the Dask cluster has had no workers for {_SECONDS_WITHOUT_WORKERS} seconds, so "
                "nothing was written; see their logs"
            )
    return future.result()


def _connect(address: str) -> tuple[Any, tuple[type[BaseException], ...]]:
    """Connect to a Dask scheduler. Return the client, and the errors that mean a broken cluster."""
    api = extra("distributed", "dask", option("dask"))
    try:
        client = api.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NgramDBError(
            f"cannot reach a Dask scheduler at {address} ({error}); check that it is running"
        ) from error
    try:
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except TimeoutError:
        client.close()
        raise NgramDBError(f"the Dask scheduler at {address} has no workers; start one") from None
    return client, (api.KilledWorker, api.comm.CommClosedError, futures.CancelledError, ImportError)
