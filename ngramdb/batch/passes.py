"""The passes that a started job makes over some rows: one to rank them, and one to write them."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, compress, islice, repeat
from operator import contains
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.spool import Extent, Spool
from ngramdb._util.threads import overlapped
from ngramdb.batch.jobs import AddedColumns, Job, column_of, passing
from ngramdb.batch.running import Task
from ngramdb.errors import InputError, option, require
from ngramdb.files.arrow import ArrowReader
from ngramdb.files.arrow_values import pyarrow
from ngramdb.files.corpus import Corpus, Item, growing_batches, read_each, varied
from ngramdb.files.finding import InputFile
from ngramdb.files.outputs import NewWriter
from ngramdb.files.reader import FileReader, reader_for
from ngramdb.files.records import ArrowRow, Record, RecordBlock, record_error, with_row
from ngramdb.files.writer import columns_of, row_of
from ngramdb.lm.score import Scores
from ngramdb.results import Written
from ngramdb.settings import StrPath

_DIGITS = 3  # so a value moves by at most 0.5%


def rounded_counts(values: Sequence[float | None]) -> Counter[float]:
    """Return how often each value occurs, once rounded. The counts of two lists can be added."""
    numbers = np.array(values, float)
    numbers = numbers[~np.isnan(numbers)]
    with np.errstate(all="ignore"):
        scales = 10 ** (np.floor(np.log10(np.abs(numbers))) - _DIGITS + 1)
        rounded = np.round(numbers / scales) * scales
    distinct, counts = np.unique(np.where(np.isnan(rounded), numbers, rounded), return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def deciles(counts: Counter[float]) -> list[float] | None:
    """Return the 10th, 20th … 90th percentile, as numpy defines them, or None without values."""
    if not counts:
        return None
    values, times = np.array(sorted(counts.items())).T
    ends = np.cumsum(times)
    ranks = np.arange(1, 10) * (ends[-1] - 1) / 10
    below, above = (values[ends.searchsorted(f(ranks), "right")] for f in (np.floor, np.ceil))
    with np.errstate(invalid="ignore"):
        between = np.where(below == above, below, below * (1 - ranks % 1) + above * (ranks % 1))
    return [float(f"{value:.{_DIGITS + 1}g}") for value in between.tolist()]


_UNRANKED = np.uint64(0)  # below the key of any number
_DIGIT_BITS = 16


class Ranking:
    """A value for each of some rows, kept on disk. Higher is better, and NaN is never chosen."""

    def __init__(self) -> None:
        self._spool = Spool(None)
        self._extents: list[Extent] = []
        self.rows = 0

    def add(self, values: Array) -> None:
        """Add the values of the next rows."""
        bits = (values + 0.0).view(np.uint64)  # adding turns -0.0 into 0.0
        keys = np.where(values < 0, ~bits, bits | np.uint64(1 << 63))  # these sort as the values do
        self._add_keys(np.where(np.isnan(values), _UNRANKED, keys))

    def extend(self, other: "Ranking") -> None:
        """Add all the rows of another ranking."""
        for keys in other._blocks():
            self._add_keys(keys)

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

    def _add_keys(self, keys: Array) -> None:
        self._extents.append(self._spool.append(keys.tobytes()))
        self.rows += len(keys)

    def _blocks(self) -> Iterator[Array]:
        return (np.frombuffer(self._spool.read(*each), np.uint64) for each in self._extents)


def whole_rows(
    many: Iterable[Item], as_documents: bool, on_position: Callable[[int], None] | None = None
) -> Iterator[Record | RecordBlock]:
    """Yield an input's rows with all their columns. `on_position` gets each file's bytes so far."""

    def of_file(reader: FileReader) -> Iterator[Record | RecordBlock]:
        position = 0
        for part in reader.blocks(as_documents):
            yield part
            if on_position and reader.position != position:
                on_position(position := reader.position)

    if isinstance(many, Corpus):
        yield from read_each(varied(many, whole_rows=True, label_column=None), of_file)
        return
    for number, item in enumerate(many, 1):
        require(
            isinstance(item, str | Record), "only strings and records can be written as a table"
        )
        yield item if isinstance(item, Record) else Record(str(item), "the texts", number)


def require_rereadable(many: Iterable[Item]) -> None:
    """Raise ParameterError if an input can be read only once."""
    is_stream = isinstance(many, Corpus) and any(file.size is None for file in many.files)
    require(
        not (is_stream or isinstance(many, Iterator)),
        f"{option('best')} reads its input twice, so that can't be a pipe or an iterator",
    )


def require_without(names: Iterable[str], block: RecordBlock) -> None:
    """Raise InputError if a row of a block has one of the new columns already."""
    for name in names:
        if block.json and not any(map(contains, block.json.objects, repeat(name))):
            continue
        checked = None
        for record in block.records:
            row = row_of(record)
            layout = row.batch if isinstance(row, ArrowRow) else columns_of(record)
            if layout is not checked and name in columns_of(record):
                raise record_error(
                    record,
                    f"there is a column {name!r} already; name another with {option('add_column')}",
                )
            checked = layout


def is_typed(file: InputFile) -> bool:
    """Return whether a file states its columns and their types before its first row."""
    return file.format in ("parquet", "frame")


def samples(many: Iterable[Item]) -> Iterator[Record]:
    """Yield a blank record with the schema of each file that has one."""
    if isinstance(many, Corpus):
        for file in filter(is_typed, many.files):
            with reader_for(file, varied(many, whole_rows=True).options) as reader:
                schema = cast(ArrowReader, reader).schema
            empty = [pyarrow().nulls(0, kind) for kind in schema.types]
            batch = pyarrow().RecordBatch.from_arrays(empty, schema=schema)
            yield with_row(Record("", str(file), 1), ArrowRow(batch, 0, 0))


Rows = Iterable[Record | RecordBlock]


@dataclass
class Tally:
    """How many rows were read, written and unreadable, and the added number's values."""

    records: int = 0
    kept: int = 0
    values: Counter[float] = field(default_factory=Counter)
    unreadable: int = 0

    def add(self, other: "Tally") -> None:
        self.records += other.records
        self.kept += other.kept
        self.values.update(other.values)
        self.unreadable += other.unreadable

    def summary(self, out: StrPath, files: int = 1, skipped: int = 0) -> Written:
        """Return what a caller is told of the file or folder that these rows went to."""
        figures = self.records, self.kept, files, skipped, deciles(self.values), self.unreadable
        return Written(os.fspath(out), *figures)


class Done(NamedTuple):
    """Some rows with their results, and which of them are to be written, or None for all."""

    block: RecordBlock
    results: Sequence[Any]
    mask: list[bool] | None


def ranked(
    job: Job, task: Task[Any], rows: Rows, on_rows: Callable[[int], None]
) -> tuple[Ranking, Tally]:
    """Run a task over all the rows, and return their ranking with a tally that has none kept."""
    ranking, tally = Ranking(), Tally()
    for block, results, mask in results_of(job, task, rows, None, on_rows):
        values = np.array(column_of(results, job.ranked_by), float)
        values *= -1 if job.ranked_by == "perplexity" else 1
        if job.band and job.band.max_unknown is not None:
            values[np.array(column_of(results, "unreadable"), bool)] = np.nan
        ranking.add(values if mask is None else np.where(mask, values, np.nan))
        tally.add(_tally(job.added, job.ranked_by, block, results))
    return ranking, tally


def results_of(
    job: Job, task: Task[Any], rows: Rows, chosen: Array | None, on_rows: Callable[[int], None]
) -> Iterator[Done]:
    """Yield the results of a task, in order. If some rows were `chosen`, only those need any."""

    def masked() -> Iterator[tuple[RecordBlock, list[bool] | None]]:
        done = 0
        for batch in growing_batches(rows, task.batch_chars, task.first_batch_chars):
            block = RecordBlock.join(batch)
            done += len(block)
            if chosen is not None and done > len(chosen):
                break
            yield block, None if chosen is None else chosen[done - len(block) : done].tolist()
            on_rows(len(block))
        if chosen is not None and done != len(chosen):
            raise InputError("an input changed between its two readings; try again")

    def finished(item: tuple[RecordBlock, list[bool] | None]) -> Done:
        block, mask = item
        if mask and any(mask) and not job.is_stateful:
            block, mask = block.where(mask), None
        elif mask and not job.is_stateful:  # its first row still shows a writer the columns
            block, mask = block.where([True]), [False]
        results = task.function(block.items)
        if job.band and chosen is None:
            mask = passing(job.band, results)
        return Done(block, results, mask)

    return overlapped(finished, masked(), task.jobs)


def write_rows(
    done: Iterator[Done],
    added: AddedColumns,
    number: str,
    many: Iterable[Item],
    new_writer: NewWriter,
    file: BinaryIO,
) -> Tally:
    """Write rows to a file, whole and in order, with new columns. They were read from `many`.

    `number` is the key to tally, if it is among those that are added.
    """
    tally, head = Tally(), list(islice(done, 1))
    first = head[0].block.records[0] if head else next(samples(many), Record("", "", 0))
    added = added.beside(columns_of(first))
    names = [column.name for column in added.described()]
    require_without(names, RecordBlock.of([first]))
    with closing(new_writer(file, added.described(), first)) as writer:
        if isinstance(many, Corpus) and all(map(is_typed, many.files)):
            # `first` stands for a lone file
            planned = RecordBlock.of(samples(many) if len(many.files) > 1 else [])
            require_without(names, planned)
            writer.plan(planned.records)
        for block, results, mask in chain(head, done):
            require_without(names, block)
            tally.add(_tally(added, number, block, results))
            columns = added.values(block, results)
            if mask is not None:
                block, columns = block.where(mask), [list(compress(c, mask)) for c in columns]
            writer.write(block, columns)
            tally.kept += len(block)
        writer.finish()
    return tally


def _tally(added: AddedColumns, number: str, block: RecordBlock, results: Sequence[Any]) -> Tally:
    """Return the tally of some rows that have been read."""
    key = added.number(number)
    values = column_of(block.records if key in added.of_records else results, key) if key else []
    unreadable = results.columns["unreadable"].count(True) if isinstance(results, Scores) else 0
    return Tally(len(block), 0, rounded_counts(values), unreadable)
