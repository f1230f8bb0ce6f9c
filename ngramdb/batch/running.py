"""Running a function over any number of records: in batches, on threads, and in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Generic, TypeVar

from ngramdb._util.threads import overlapped
from ngramdb.files.corpus import FIRST_BATCH_CHARS, Item, growing_batches

Result = TypeVar("Result")

DETAILED_BATCH_CHARS = 150_000  # for results that take far more memory than their texts


@dataclass(frozen=True)
class Task(Generic[Result]):
    """What a command does to its input: a function from a batch of items to a result for each.

    With one job, the function gets the batches in order, so it may keep state between them.
    """

    function: Callable[[Sequence[Item]], Sequence[Result]]
    jobs: int = 1
    batch_chars: int = DETAILED_BATCH_CHARS
    first_batch_chars: int = FIRST_BATCH_CHARS


def run_batches(
    task: Task[Result], items: Iterable[Item]
) -> Iterator[tuple[list[Item], Sequence[Result]]]:
    """Return a lazy iterator of each batch of items together with its results, in order."""
    batches = growing_batches(items, task.batch_chars, task.first_batch_chars)
    return overlapped(lambda batch: (batch, task.function(batch)), batches, task.jobs)


def run(task: Task[Result], items: Iterable[Item]) -> Iterator[Result]:
    """Return a lazy iterator of each item's result, in order."""
    return chain.from_iterable(results for _, results in run_batches(task, items))
