"""The passes that a started job makes over some rows: one to rank them, and one to write them."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, compress, islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.threads import overlapped
from ngramdb.errors import InputError
from ngramdb.inputs.blocks import RecordBlock
from ngramdb.inputs.corpus import Corpus
from ngramdb.inputs.records import Record
from ngramdb.inputs.texts import Item, growing_batches
from ngramdb.outputs.registry import NewWriter
from ngramdb.outputs.writer import columns_of
from ngramdb.pipeline.columns import AddedColumns, column_of, passing
from ngramdb.pipeline.jobs import Job
from ngramdb.pipeline.percentiles import deciles, rounded_counts
from ngramdb.pipeline.ranking import Ranking
from ngramdb.pipeline.rows import is_typed, require_without, samples
from ngramdb.pipeline.running import Task
from ngramdb.query.score import Scores
from ngramdb.results import Written
from ngramdb.settings import StrPath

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
