"""Overlapping work. numpy, zlib and SQLite release the GIL, so threads keep the cores busy."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice, repeat
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def bounded_map(
    executor: Executor,
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int,
    wait: Callable[[Future[Result]], Result] = Future.result,
) -> Generator[Result, None, None]:
    """`executor.map` with only `ahead` tasks in flight, so that memory stays bounded."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > ahead:
                yield wait(pending.popleft())
        while pending:
            yield wait(pending.popleft())
    finally:
        for future in pending:
            future.cancel()


def overlapped(
    function: Callable[[Item], Result], items: Iterator[Item], jobs: int
) -> Iterator[Result]:
    """`map` on threads, in order. The first item is done at once: it is often the only one."""
    yield from map(function, items if jobs == 1 else islice(items, 1))
    if second := list(islice(items, 1)):
        with ThreadPoolExecutor(jobs) as threads:
            yield from bounded_map(threads, function, chain(second, items), ahead=jobs + 1)


@contextmanager
def read_ahead(items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """Produce items (never None) in another thread while the caller consumes them."""
    with ThreadPoolExecutor(1) as thread:
        results = bounded_map(thread, lambda _: next(items, None), repeat(None), ahead=2)
        with closing(results):
            yield iter(results.__next__, None)


def bursts(items: Iterator[Item], pause: float) -> Iterator[Iterator[Item]]:
    """Items (never None) that may be slow to come, in runs that end when none comes for a while.

    Each run must be used up before the next is asked for.
    """
    arrived: queue.Queue[Item | BaseException | None] = queue.Queue(256)
    ended = False

    def produce() -> None:
        try:
            for item in items:
                arrived.put(item)
            arrived.put(None)
        except BaseException as error:
            arrived.put(error)

    def run(item: Item | BaseException | None) -> Iterator[Item]:
        nonlocal ended
        with suppress(queue.Empty):
            while item is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item
                item = arrived.get(timeout=pause)
            ended = True

    threading.Thread(target=produce, daemon=True).start()  # it may wait for input for good
    while not ended:
        yield run(arrived.get())
