"""The passes that a started job makes over some rows: one to rank them, and one to write them."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import accumulate, chain, compress, islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.spool import Spool
from ngramdb._util.threads import batches, overlapped
from ngramdb.batch.jobs import AddedColumns, Job, Task, column_of
from ngramdb.errors import InputError, option, require
from ngramdb.files.corpus import Corpus, Item, documents_of, growing_batches, read_each, varied
from ngramdb.files.outputs import NewColumn, NewWriter
from ngramdb.files.reader import FileReader, reader_for, states_columns
from ngramdb.files.records import Record, Rows, column_key
from ngramdb.results import Written
from ngramdb.settings import StrPath

Report = Callable[[int], object]  # takes a figure of progress

_BATCH_CHARS = 1 << 16
_DIGITS = 3  # of a tallied value, which so moves by at most 0.5%
_UNRANKED = np.uint64(0)  # below the key of any number
_DIGIT_BITS = 16


class Done(NamedTuple):
    """A batch of rows with their results, and a mask of those to be written, or None for all."""

    batch: list[Rows]
    results: Sequence[Any]
    mask: list[bool] | None


@dataclass
class Tally:
    """How many rows were read, written and unreadable, and how often each rounded value came."""

    records: int = 0
    kept: int = 0
    values: Counter[float] = field(default_factory=Counter)
    unreadable: int = 0

    def add(self, other: "Tally") -> None:
        self.records += other.records
        self.kept += other.kept
        self.values.update(other.values)
        self.unreadable += other.unreadable

    def count(self, done: Done, added: AddedColumns, preferred: str) -> None:
        """Count some rows that have been read, and the values of their added number."""
        self.records += len(done.results)
        self.unreadable += getattr(done.results, "columns", {}).get("unreadable", []).count(True)
        if key := added.number(preferred):
            numbers = np.array(added.values(key, done.batch, done.results), float)
            numbers = numbers[~np.isnan(numbers)]
            with np.errstate(all="ignore"):
                scales = 10 ** (np.floor(np.log10(np.abs(numbers))) - _DIGITS + 1)
                rounded = np.round(numbers / scales) * scales
            self.values.update(np.where(np.isnan(rounded), numbers, rounded).tolist())

    def summary(self, out: StrPath, files: int = 1, skipped: int = 0) -> Written:
        """Return what a caller is told of the file or folder that these rows went to."""
        deciles = None
        if self.values:  # numpy's percentiles, without an array of all the values
            values, times = np.array(sorted(self.values.items())).T
            ends = np.cumsum(times)
            places = np.column_stack([ends - times, ends - 1]).ravel()
            found = np.interp(np.arange(1, 10) * places[-1] / 10, places, values.repeat(2))
            deciles = [float(f"{value:.{_DIGITS + 1}g}") for value in found.tolist()]
        figures = self.records, self.kept, files, skipped, deciles, self.unreadable
        return Written(os.fspath(out), *figures)


class RowRanking:
    """A value for each of some rows, kept on disk. Higher is better, and NaN is never chosen."""

    def __init__(self) -> None:
        self._spool = Spool(None)
        self._extents: list[tuple[int, int, int]] = []  # each with its place among the inputs

    @property
    def rows(self) -> int:
        return sum(size for *_, size in self._extents) // 8

    def add(self, values: Array) -> None:
        """Add the values of the next rows."""
        bits = (values + 0.0).view(np.uint64)  # adding turns -0.0 into 0.0
        keys = np.where(values < 0, ~bits, bits | np.uint64(1 << 63))  # these sort as the values do
        keys[np.isnan(values)] = _UNRANKED
        self._extents.append((0, *self._spool.append(keys.tobytes())))

    def insert(self, other: "RowRanking", place: int) -> None:
        """Add all the rows of another ranking, to come after those with a lower `place`."""
        self._extents += ((place, *self._spool.append(keys.tobytes())) for keys in other._blocks())

    def best(self, number: int) -> Array:
        """Return a mask of the best rows. Ties go to the earlier row."""
        threshold, ties = self._threshold(min(number, self.rows))
        mask, done = np.zeros(self.rows, bool), 0
        for keys in self._blocks():
            chosen = mask[done : done + len(keys)]
            chosen[:] = keys > threshold
            equal = np.flatnonzero((keys == threshold) & (keys != _UNRANKED))[:ties]
            chosen[equal] = True
            ties, done = ties - len(equal), done + len(keys)
        return mask

    def _threshold(self, number: int) -> tuple[np.uint64, int]:
        """Return the last key that is among the best, and how many rows with that key are.

        It finds one digit of that key in each pass over the rows.
        """
        found, digits = 0, 1 << _DIGIT_BITS
        for shift in reversed(range(0, 64, _DIGIT_BITS)):
            counts = np.zeros(digits, np.int64)
            for keys in self._blocks():
                starts = keys >> np.uint64(shift)
                alike = starts[starts // digits == found] % digits
                np.add.at(counts, alike.view(np.int64), 1)
            from_top = np.cumsum(counts[::-1])
            digit = digits - 1 - int(from_top.searchsorted(number))
            number -= int(counts[digit + 1 :].sum())
            found = found * digits + digit
        return np.uint64(found), number

    def _blocks(self) -> Iterator[Array]:
        for _, offset, size in sorted(self._extents):
            yield np.frombuffer(self._spool.read(offset, size), np.uint64)


def whole_rows(many: Iterable[Item], job: Job, on_bytes: Report | None = None) -> Iterator[Rows]:
    """Yield an input's rows with all their columns. `on_bytes` gets each file's bytes so far."""

    def of_file(reader: FileReader) -> Iterator[Rows]:
        for rows in reader.rows(job.as_documents):
            yield rows
            if on_bytes:
                on_bytes(reader.position)

    def record_of(number: int, item: Item) -> Record:
        require(
            isinstance(item, str | Record), "only strings and records can be written as a table"
        )
        return item if isinstance(item, Record) else Record(str(item), "the texts", number)

    if isinstance(many, Corpus):
        return read_each(varied(many, whole_rows=True, label_column=None), of_file)
    items = documents_of(many) if job.as_documents else many
    records = (record_of(*each) for each in enumerate(items, 1))
    some = batches(records, lambda each: len(each.text) + 16, _BATCH_CHARS)
    return chain.from_iterable(map(Rows.of, some))


def results_of(
    job: Job,
    task: Task[Any],
    rows: Iterable[Rows],
    chosen: Array | None,
    on_rows: Report | None = None,
) -> Iterator[Done]:
    """Yield the results of a task, in order. If some rows were `chosen`, only those need any."""

    def masked() -> Iterator[tuple[list[Rows], list[bool] | None]]:
        done = 0
        for batch in growing_batches(rows, task.batch_chars, task.first_batch_chars):
            start, done = done, done + sum(map(len, batch))
            if chosen is not None and done > len(chosen):
                break
            yield batch, None if chosen is None else chosen[start:done].tolist()
            if on_rows:
                on_rows(done - start)
        if chosen is not None and done != len(chosen):
            raise InputError("an input changed between its two readings; try again")

    def finished(item: tuple[list[Rows], list[bool] | None]) -> Done:
        batch, mask = item
        if mask and not job.is_stateful:
            needed = mask if any(mask) else [True, *mask[1:]]  # to show a writer the columns
            batch = [each.at(places) for each, _, places in _picked(batch, needed) if places]
            mask = list(compress(mask, needed))
        items: list[Item] = []
        for each in batch:  # a record says more than its text only in these cases
            items += each.records() if job.is_stateful or any(each.parts) else each.texts
        results = task.function(items)
        return Done(batch, results, job.band.mask(results) if job.band and not mask else mask)

    return overlapped(finished, masked(), task.jobs)


def ranked(job: Job, done: Iterable[Done]) -> tuple[RowRanking, Tally]:
    """Return the ranking of some rows by their results, and a tally that has none kept."""
    ranking, tally = RowRanking(), Tally()
    for each in done:
        values = np.array(column_of(each.results, job.ranked_by), float)
        values *= -1 if job.ranked_by == "perplexity" else 1
        if job.band and job.band.max_unknown is not None:
            values[np.array(column_of(each.results, "unreadable"), bool)] = np.nan
        ranking.add(values if each.mask is None else np.where(each.mask, values, np.nan))
        tally.count(each, job.added, job.ranked_by)
    return ranking, tally


def write_rows(
    done: Iterator[Done],
    added: AddedColumns,
    number: str,
    many: Iterable[Item],
    new_writer: NewWriter,
    file: BinaryIO,
    with_partitions: bool = True,
) -> Tally:
    """Write rows to a file, whole and in order, with new columns. They were read from `many`.

    `number` is the key to tally, if it is among those that are added.
    """
    tally, head = Tally(), list(islice(done, 1))
    stated = _stated_columns(many)
    first = head[0].batch[0].at([0]) if head else next(iter(stated), Rows("", [1], [""]))
    partitions = _partitions(many, first, added) if with_partitions else {}
    new = [*partitions, *added.described()]
    _require_without(new, first)
    with closing(new_writer(file, new, first)) as writer:
        if stated:
            writer.plan(_require_without(new, rows) for rows in stated)
        for each in chain(head, done):
            tally.count(each, added, number)
            results = [added.values(key, each.batch, each.results) for key in added.keys.values()]
            for rows, start, places in _picked(each.batch, each.mask):
                columns = [[value.get(rows.source)] * len(places) for value in partitions.values()]
                own = (values[start : start + len(rows)] for values in results)
                columns += (list(map(values.__getitem__, places)) for values in own)
                _require_without(new, rows)
                if places:
                    writer.write(rows.at(places), columns)
                    tally.kept += len(places)
        writer.finish()
    return tally


def _picked(
    batch: list[Rows], mask: list[bool] | None
) -> Iterator[tuple[Rows, int, Sequence[int]]]:
    """Yield each part of a batch with its start in the batch, and its places that a mask picks."""
    for rows, start in zip(batch, accumulate(map(len, batch), initial=0), strict=False):
        places, stop = range(len(rows)), start + len(rows)
        yield rows, start, list(compress(places, mask[start:stop])) if mask else places


def _stated_columns(many: Iterable[Item]) -> list[Rows]:
    """Return an empty batch with each file's columns, if all the files state them in advance."""
    stated = []
    if isinstance(many, Corpus) and all(map(states_columns, many.files)):
        for file in many.files:
            with reader_for(file, varied(many, whole_rows=True).options) as reader:
                stated.append(reader.no_rows())
    return stated


def _partitions(
    many: Iterable[Item], first: Rows, added: AddedColumns
) -> dict[NewColumn, dict[str, Any]]:
    """Return the columns that are only in folders' names, with their value for each source."""
    names: dict[str, str] = {}
    values: dict[str, dict[str, Any]] = {}
    for file in many.files if isinstance(many, Corpus) else ():
        for name, value in file.partition().items():
            own = values.setdefault(names.setdefault(column_key(name), name), {})
            own |= {} if value is None else {str(file): value}
    columns, taken = {}, set(map(column_key, first.layout.names(first)))
    for name in (names[key] for key in names if key not in taken):
        require(
            name not in added.keys,
            f"the folders' names give a column {name!r} already; name another with "
            f"{option('add_column')}",
        )
        kind = int if set(map(type, values[name].values())) <= {int} else str
        columns[NewColumn(name, kind)] = {source: kind(v) for source, v in values[name].items()}
    return columns


def _require_without(new: list[NewColumn], rows: Rows) -> Rows:
    """Return some rows, or raise InputError if any has one of the new columns already."""
    names = rows.layout.names(rows)
    for name in (column.name for column in new if column.name in names):
        places = (n for n in range(len(rows)) if name in rows.layout.names(rows.at([n])))
        raise rows.error(
            next(places, 0),
            f"there is a column {name!r} already; name another with {option('add_column')}",
        )
    return rows
