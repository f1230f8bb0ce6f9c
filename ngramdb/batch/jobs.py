"""What each command's `-o` adds to a row. A job can be pickled, and started on any machine.

Once it is started, all its rows meet one commit of the store.
"""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import repeat
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args
from urllib.parse import unquote

from ngramdb._util.arguments import Quota
from ngramdb.batch import tasks
from ngramdb.batch.running import Task
from ngramdb.batch.tasks import Band
from ngramdb.errors import option, require
from ngramdb.files.corpus import Corpus
from ngramdb.files.finding import path_text
from ngramdb.files.reader import partition_values
from ngramdb.files.records import RecordBlock, column_key
from ngramdb.files.writer import NewColumn
from ngramdb.lm.handles import ModelHandle
from ngramdb.results import Correction, Score, strict_json

AddColumn = str | Iterable[str]

_PLAIN = float, int, str


@dataclass(frozen=True)
class AddedColumns:
    """The names of the new columns, each with the key of the results that it takes.

    Attributes:
        kinds: The type of every key.
        of_records: The keys that are taken from a row's record, and not from its result.
        partitions: The columns that are only in folders' names, with their value for each file.
    """

    keys: dict[str, str]
    kinds: dict[str, type]
    of_records: tuple[str, ...] = ()
    partitions: dict[NewColumn, dict[str, Any]] = field(default_factory=dict)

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

    def with_partitions(self, many: object) -> "AddedColumns":
        """Return these and the columns in an input's folders' names, which one file would lose."""
        if not isinstance(many, Corpus):
            return self
        folders = (each for file in many.files for each in path_text(file.below).split(os.sep)[:-1])
        names = (unquote(each.partition("=")[0]) for each in folders if "=" in each[1:])
        options = replace(many.options, keep=tuple({column_key(n): n for n in names}.values()))
        found = {str(file): partition_values(file, options) for file in many.files}
        partitions = {}
        for name in options.keep:
            values = {
                file: each[name] for file, each in found.items() if each.get(name) is not None
            }
            kind = int if all(type(value) is int for value in values.values()) else str
            partitions[NewColumn(name, kind)] = {file: kind(v) for file, v in values.items()}
        return replace(self, partitions=partitions)

    def beside(self, own: Iterable[str]) -> "AddedColumns":
        """Return these without the partition columns that the rows have as their `own` too."""
        taken = set(map(column_key, own))
        lacking = {c: v for c, v in self.partitions.items() if column_key(c.name) not in taken}
        for column in lacking:
            require(
                column.name not in self.keys,
                f"the folders' names give a column {column.name!r} already; name another with "
                f"{option('add_column')}",
            )
        return replace(self, partitions=lacking)

    def described(self) -> list[NewColumn]:
        """Return the name and type of each new column."""
        added = (NewColumn(name, self.kinds[key]) for name, key in self.keys.items())
        return [*self.partitions, *added]

    def number(self, preferred: str) -> str | None:
        """Return the key of the added number: the `preferred` one, or else the first, or None."""
        numbers = [key for key in self.keys.values() if self.kinds[key] in (float, int)]
        return preferred if preferred in numbers else next(iter(numbers), None)

    def values(self, block: RecordBlock, results: Sequence[Any]) -> list[Sequence[Any]]:
        """Return the values of each new column for some records, given their results."""
        columns: list[Sequence[Any]] = [
            [by_file.get(record.source) for record in block.records]
            for by_file in self.partitions.values()
        ]
        for key in self.keys.values():
            values = column_of(block.records if key in self.of_records else results, key)
            columns.append(values if self.kinds[key] in _PLAIN else strict_json(values))
        return columns


def column_of(results: Sequence[Any], key: str) -> list[Any]:
    """Return one field of each of a batch's results, which may be held as `columns` already."""
    if columns := getattr(results, "columns", None):
        return list(columns[key])
    return [getattr(result, key) for result in results]


def passing(band: Band, results: Sequence[Any]) -> list[bool]:
    """Return whether each of a batch's results is within a filter's limits."""
    unreadable = repeat(False) if band.max_unknown is None else column_of(results, "unreadable")
    return list(map(band.passes, column_of(results, band.key), unreadable))


def _kind(annotation: Any) -> type:
    """Return the type of the column for a field: float, int, str, or else object."""
    options = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    (kind,) = (each for each in options if each is not NoneType)
    return kind if kind in _PLAIN else object


_SCORING_BATCH_CHARS = 600_000  # whole rows take several times the memory of their texts


class Started(NamedTuple):
    """A job's task, and a function that gives a text which changes whenever its results may."""

    task: Task[Any]
    version: Callable[[], str]


@dataclass(frozen=True)
class Job:
    """A task to run over some rows, the columns to add from its results, and the rows to keep.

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


def scoring_job(
    handle: ModelHandle,
    adapt: bool,
    bos: bool,
    eos: bool,
    add_column: AddColumn,
    band: Band,
    best: int | str | None,
    is_contrast: bool,
) -> Job:
    """Return the job that adds each row's perplexity and, for a contrast, its difference."""
    usual = {"perplexity": "perplexity"} | ({"difference": "difference"} if is_contrast else {})
    return Job(
        "scoring",
        partial(_start_scoring, handle, adapt, bos, eos, band.max_unknown),
        AddedColumns.parse(add_column, usual, Score, {"per_token", "difference"} - usual.keys()),
        band=band,
        best=None if best is None else Quota.parse(best, "best"),
        ranked_by=list(usual)[-1],
        is_stateful=adapt,
    )


@contextmanager
def _start_scoring(
    handle: ModelHandle, adapt: bool, bos: bool, eos: bool, max_unknown: float | None, threads: int
) -> Iterator[Started]:
    with handle.pinned() as pinned:
        task = tasks.scoring(pinned, adapt, threads, bos, eos, max_unknown=max_unknown)
        task = replace(task, batch_chars=min(task.batch_chars, _SCORING_BATCH_CHARS))
        options = f"{adapt} {bos} {eos}" + ("" if max_unknown is None else f" {float(max_unknown)}")
        yield Started(task, lambda: f"{pinned.version()} {options}")


def correcting_job(handle: ModelHandle, add_column: AddColumn) -> Job:
    """Return the job that adds each row's text with its spelling mended."""
    added = AddedColumns.parse(add_column, {"corrected": "corrected"}, Correction)
    return Job("correcting", partial(_start_correcting, handle), added)


@contextmanager
def _start_correcting(handle: ModelHandle, _threads: int) -> Iterator[Started]:
    with handle.pinned() as pinned:
        yield Started(tasks.correcting(pinned), pinned.version)
