"""Running work in batches and on threads, which numpy, zlib and SQLite let use every core."""

import ctypes
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, islice, repeat
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")


def bounded_map(
    executor: Executor,
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int,
    wait: Callable[[Future[Result]], Result] = Future.result,
) -> Generator[Result, None, None]:
    """Yield results as `executor.map` does, but submit only `ahead` tasks in advance.

    That keeps memory bounded. `wait` gets the result of a task from its future.
    """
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
    """Yield `function(item)` for each item in order, computing them on `jobs` threads.

    The first item is done before any thread is started, since it is often the only one.
    """
    yield from map(function, items if jobs == 1 else islice(items, 1))
    if second := list(islice(items, 1)):
        with ThreadPoolExecutor(jobs) as threads:
            yield from bounded_map(threads, function, chain(second, items), ahead=jobs + 1)


@contextmanager
def read_ahead(items: Iterator[Item], if_worth: bool = True) -> Iterator[Iterator[Item]]:
    """Provide an iterator over `items` that another thread keeps a few items ahead, `if_worth` it.

    No item may be None.
    """
    if not if_worth:
        yield items
        return
    with ThreadPoolExecutor(1) as thread:
        results = bounded_map(thread, lambda _: next(items, None), repeat(None), ahead=2)
        with closing(results):
            yield iter(results.__next__, None)


def reuse_freed_blocks(size: int) -> None:
    """Make the allocator keep freed blocks of up to this many bytes, and use them again.

    glibc gives a freed block back to the system unless it has seen a larger one freed. Faulting
    them in again for every batch would take a tenth of a build's time.
    """
    np.empty(size, np.uint8)


def release_freed_blocks() -> None:
    """Give freed memory back to the system. Each thread's heap would otherwise keep its own."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


def batches(
    items: Iterable[Item], weigh: Callable[[Item], int], limit: int
) -> Iterator[list[Item]]:
    """Yield consecutive items in lists, ending each list once its total weight reaches `limit`."""
    batch: list[Item] = []
    weight = 0
    for item in items:
        batch.append(item)
        weight += weigh(item)
        if weight >= limit:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
