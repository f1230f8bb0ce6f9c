"""A `Task` gives a result for each record, and a `Job` adds such results to rows as columns."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from itertools import chain
from types import NoneType, UnionType
from typing import Any, Generic, NamedTuple, TypeVar, get_args

import numpy as np

from ngramdb._util.arguments import Quota, finite_number
from ngramdb._util.threads import overlapped
from ngramdb.errors import option, require
from ngramdb.files.corpus import FIRST_BATCH_CHARS, Item, growing_batches
from ngramdb.files.outputs import NewColumn
from ngramdb.files.records import Rows
from ngramdb.results import strict_json

Result = TypeVar("Result")
AddColumn = str | Iterable[str]

DETAILED_BATCH_CHARS = 150_000  # for results that take far more memory than their texts

_PLAIN = float, int, str


@dataclass(frozen=True)
class Task(Generic[Result]):
    """What a command does to its input: a function from a batch of items to a result for each.

    With one job, the function gets the batches in order, so it may keep state between them.
    """

    function: Callable[[Sequence[Item]], Sequence[Result]]
    jobs: int = 1
    batch_chars: int = DETAILED_BATCH_CHARS
    first_batch_chars: int = FIRST_BATCH_CHARS


@dataclass(frozen=True)
class Band:
    """The range that a result's `key` must lie in to pass a filter. It is false without limits.

    A result without a value, such as a blank text's perplexity, passes only if there are no limits.
    With `max_unknown`, the results say which texts are `unreadable`. Those count as infinite, so
    they pass only a lower limit that stands alone.
    """

    key: str
    least: float | None
    most: float | None
    max_unknown: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        lower, upper = f"min_{self.key}", f"max_{self.key}"
        least = finite_number(self.least or 0, lower)
        require(
            self.most is None or least <= finite_number(self.most, upper),
            f"{option(lower)} is above {option(upper)}, so nothing can pass",
        )
        require(
            self.max_unknown is None or finite_number(self.max_unknown, "max_unknown") <= 1,
            f"{option('max_unknown')} is a share, so it must be from 0 to 1",
        )

    def __bool__(self) -> bool:
        return (self.least, self.most, self.max_unknown) != (None, None, None)

    def mask(self, results: Sequence[Any]) -> list[bool]:
        """Return whether each of a batch's results is within the limits."""
        if not self:
            return [True] * len(results)
        values = np.array(column_of(results, self.key), float)  # None becomes NaN, which fails
        most = math.inf if self.most is None else self.most
        passes = ((self.least or 0) <= values) & (values <= most)
        if self.max_unknown is not None:
            is_unreadable = np.array(column_of(results, "unreadable"), bool)
            passes[is_unreadable] = self.least is not None and self.most is None
        return list(passes.tolist())


def run(task: Task[Result], items: Iterable[Item]) -> Iterator[Result]:
    """Return a lazy iterator of each item's result, in order."""
    return chain.from_iterable(results for _, results in run_batches(task, items))


def run_batches(
    task: Task[Result], items: Iterable[Item]
) -> Iterator[tuple[list[Item], Sequence[Result]]]:
    """Return a lazy iterator of each batch of items together with its results, in order."""
    batches = growing_batches(items, task.batch_chars, task.first_batch_chars)
    return overlapped(lambda batch: (batch, task.function(batch)), batches, task.jobs)


def column_of(results: Sequence[Any], key: str) -> list[Any]:
    """Return one field of each of a batch's results, which may be held as `columns` already."""
    if columns := getattr(results, "columns", None):
        return list(columns[key])
    return [getattr(result, key) for result in results]


@dataclass(frozen=True)
class AddedColumns:
    """The names of the new columns, each with the key of the results that it takes.

    Attributes:
        kinds: The type of every key.
        of_records: The keys that are taken from a row's record, and not from its result.
    """

    keys: dict[str, str]
    kinds: dict[str, type]
    of_records: tuple[str, ...] = ()

    @staticmethod
    def parse(
        given: AddColumn,
        usual: dict[str, str],
        result: Any,
        without: Container[str] = (),
        **of_records: type,
    ) -> "AddedColumns":
        """Read an `add_column`. NAME=KEY adds a key, and NAME renames the first `usual` column.

        The keys are the fields of the dataclass `result`, `without` some, and those `of_records`.
        """
        kinds = {each.name: _kind(each.type) for each in fields(result) if each.name not in without}
        kinds |= of_records
        chosen: list[tuple[str, str]] = []
        renamed = []
        for each in [given] if isinstance(given, str) else given:
            require(isinstance(each, str), f"{option('add_column')} takes text, such as NAME=KEY")
            name, sign, key = each.rpartition("=")
            if sign:
                require(
                    key in kinds,
                    f"{option('add_column')} has no key {key!r}; choose from {', '.join(kinds)}",
                )
                chosen.append((name, key))
            else:
                renamed.append(each)
        require(
            len(renamed) < 2,
            f"{option('add_column')} renames one column; give any other as NAME=KEY",
        )
        if renamed or not chosen:
            (name, key), *others = usual.items()
            chosen[:0] = [(renamed[0] if renamed else name, key), *([] if chosen else others)]
        require(
            all(name.strip() for name, _ in chosen), f"{option('add_column')} must not be empty"
        )
        require(len(dict(chosen)) == len(chosen), f"{option('add_column')} names a column twice")
        return AddedColumns(dict(chosen), kinds, tuple(of_records))

    def described(self) -> list[NewColumn]:
        """Return the name and type of each new column."""
        return [NewColumn(name, self.kinds[key]) for name, key in self.keys.items()]

    def number(self, preferred: str) -> str | None:
        """Return the key of the added number: the `preferred` one, or else the first, or None."""
        numbers = [key for key in self.keys.values() if self.kinds[key] in (float, int)]
        return preferred if preferred in numbers else next(iter(numbers), None)

    def values(self, key: str, batch: list[Rows], results: Sequence[Any]) -> list[Any]:
        """Return the values of one key for a batch of rows, given their results."""
        if key in self.of_records:
            results = [record for rows in batch for record in rows.records()]
        values = column_of(results, key)
        return values if self.kinds[key] in _PLAIN else strict_json(values)


def _kind(annotation: Any) -> type:
    """Return the type of the column for a field: float, int, str, or else object."""
    options = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    (kind,) = (each for each in options if each is not NoneType)
    return kind if kind in _PLAIN else object


class Started(NamedTuple):
    """A job's task, and a function that gives a text which changes whenever its results may."""

    task: Task[Any]
    version: Callable[[], str]


@dataclass(frozen=True)
class Job:
    """A task to run over some rows, the columns to add from its results, and the rows to keep.

    It can be pickled, and started on any machine. All its rows then meet one commit of the store.

    Attributes:
        stage: The name of the work, in reports of progress.
        start: Starts the task, given a number of threads.
        as_documents: Whether a whole text file is one row.
        ranked_by: The key that `best` goes by. Lower is better for a perplexity, and else higher.
        is_stateful: Whether a row's result depends on the rows before it.
    """

    stage: str
    start: Callable[[int], AbstractContextManager[Started]]
    added: AddedColumns
    as_documents: bool = False
    band: Band | None = None
    best: Quota | None = None
    ranked_by: str = ""
    is_stateful: bool = False
