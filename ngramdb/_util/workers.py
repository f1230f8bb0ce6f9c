"""The workers that read and count: threads, a Dask cluster, or any executor."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from ngramdb._util.arguments import extra
from ngramdb._util.threads import Item, Result, bounded_map, reuse_freed_blocks
from ngramdb.errors import NgramDBError, option, require
from ngramdb.results import ProgressCallback
from ngramdb.settings import DEFAULT_MEMORY, Resources, StrPath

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
    cluster: Any  # the client of a Dask cluster, or None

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
            yield from bounded_map(self.executor, function, items, self.tasks, self._result)

    def as_finished(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        """Yield the result of `function` for each item, as soon as the executor has it."""
        rest, pending = iter(items), set[Future[Result]]()
        try:
            while True:
                more = islice(rest, 2 * self.tasks - len(pending))
                pending.update(self.executor.submit(function, item) for item in more)
                if not pending:
                    return
                for future in self._first_done(pending):
                    pending.remove(future)
                    yield future.result()
        finally:
            for future in pending:
                future.cancel()

    def _result(self, future: Future[Result]) -> Result:
        return self._first_done({future}).pop().result()

    def _first_done(self, pending: set[Future[Result]]) -> set[Future[Result]]:
        """Wait until some of the tasks are done, and return those.

        A scheduler with no workers would hold a task, and so the store's lock, for good.
        """
        seconds = 0
        while not (done := futures.wait(pending, 1, futures.FIRST_COMPLETED).done):
            seconds = seconds + 1 if self.cluster and not self.cluster.nthreads() else 0
            if seconds > _SECONDS_WITHOUT_WORKERS:
                raise NgramDBError(
                    f"the Dask cluster has had no workers for {_SECONDS_WITHOUT_WORKERS} seconds, "
                    "so the job was given up; see their logs"
                )
        return done


@contextmanager
def start_workers(
    *,
    dask: str | None = None,
    executor: Executor | None = None,
    jobs: int | None = None,
    memory: int | str = DEFAULT_MEMORY,
    progress: ProgressCallback | None = None,
    spill_dir: StrPath | None = None,
) -> Iterator[Workers]:
    """Yield the workers for one write, given the arguments of `Store.ingest` with these names."""
    resources = Resources.of(memory, jobs, spill_dir)
    require(not (executor and dask), "give either an executor or a Dask address, not both")
    reuse_freed_blocks(min(resources.memory // 32, 1 << 24))
    failures: tuple[type[BaseException], ...] = (BrokenExecutor,)
    tasks, client = resources.jobs, None
    with ExitStack() as stack:
        if dask:
            client, failures = _connect(dask)
            stack.enter_context(client)
            tasks = max(tasks, sum(client.nthreads().values()))
            executor = client.get_executor(pure=False)
        is_local = executor is None
        executor = executor or stack.enter_context(ThreadPoolExecutor(resources.jobs))
        try:
            yield Workers(executor, resources, progress, tasks, is_local, client)
        except failures as error:
            raise NgramDBError(
                f"the workers failed, so the job was given up ({error!r}); see their logs"
            ) from error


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
