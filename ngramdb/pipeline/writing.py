"""The end of the pipeline that writes records to a new table."""

import copy
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import cast

from ngramdb._util.outfiles import Guard, not_an_input, output_file
from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import require
from ngramdb.inputs.corpus import Corpus
from ngramdb.inputs.files import InputFile
from ngramdb.inputs.formats.arrow import ArrowReader
from ngramdb.inputs.formats.arrow_values import pyarrow
from ngramdb.inputs.formats.reader import reader_for
from ngramdb.inputs.records import ArrowRow, Record, record_error, with_row
from ngramdb.inputs.texts import Item, Texts, as_many, paths_of
from ngramdb.messages import option, warn
from ngramdb.outputs.registry import writer_for
from ngramdb.outputs.writer import NewColumn, columns_of, row_of
from ngramdb.pipeline.running import Result, Task, run_batches
from ngramdb.results import ProgressCallback, Written
from ngramdb.settings import StrPath

_PARTITION = re.compile(r"[/\\](\w+)=[^/\\]*[/\\][^/\\]*\.parquet$")
_BATCH_CHARS = 600_000  # whole rows take several times the memory of their texts


def write_table(
    task: Task[Result],
    texts: Texts,
    out: StrPath,
    guard: Guard,
    column: str,
    value_of: Callable[[Result], float | None],
    wanted: Container[float | None] | None = None,
    progress: ProgressCallback | None = None,
) -> Written:
    """Run a task over some records, and write them whole and in order with one more column.

    The new column holds `value_of` each result. If `wanted` is given, a record is left out unless
    its value is in it.
    """
    require(column.strip(), f"{option('add_column')} must not be empty")
    new_writer, many = writer_for(out), as_many(texts)
    meter, written = ProgressMeter(progress, "scoring", None, "records"), 0

    with output_file(out, guard, not_an_input(paths_of(many))) as file:
        many = _with_whole_rows(many) if isinstance(many, Corpus) else many
        records = _without_column(_as_records(many), column)
        head = list(islice(records, 1))
        samples = _without_column(_samples(many), column)
        first = head[0] if head else next(samples, Record("", "", 0))
        with closing(new_writer(file, NewColumn(column, float), first)) as writer:
            if isinstance(many, Corpus) and all(map(_is_typed, many.files)):
                writer.plan(samples if len(many.files) > 1 else [])  # `first` stands for its file
            task = replace(task, batch_chars=min(task.batch_chars, _BATCH_CHARS))
            for batch, results in run_batches(task, chain(head, records)):
                rows = list(zip(cast(list[Record], batch), map(value_of, results), strict=True))
                passing = [row for row in rows if wanted is None or row[1] in wanted]
                writer.write(passing)
                written += len(passing)
                meter.advance(len(rows))
            writer.finish()
    return Written(os.fspath(out), meter.done, written)


def _with_whole_rows(corpus: Corpus) -> Corpus:
    """Return a copy of a corpus whose records carry all their columns."""
    corpus = copy.copy(corpus)
    corpus.options = replace(corpus.options, whole_rows=True)
    found = (_PARTITION.search(file.name or "") for file in corpus.files if file.in_folder)
    if partition := next(filter(None, found), None):
        warn(
            f"the column {partition[1]!r} is only in the folders' names, so it is not written; "
            "score each of them into a folder of the same name"
        )
    return corpus


def _as_records(many: Iterable[Item]) -> Iterator[Record]:
    """Yield each item of an input as a record."""
    for number, item in enumerate(many, 1):
        require(
            isinstance(item, str | Record), "only strings and records can be written as a table"
        )
        yield item if isinstance(item, Record) else Record(str(item), "the texts", number)


def _without_column(records: Iterable[Record], column: str) -> Iterator[Record]:
    """Yield records unchanged, but raise InputError for one that has `column` already."""
    checked = None
    for record in records:
        row = row_of(record)
        layout = row.batch if isinstance(row, ArrowRow) else columns_of(record)
        if layout is not checked and column in columns_of(record):
            raise record_error(
                record,
                f"there is a column {column!r} already; name another with {option('add_column')}",
            )
        checked = layout
        yield record


def _is_typed(file: InputFile) -> bool:
    """Return whether a file states its columns and their types before its first row."""
    return file.format in ("parquet", "frame")


def _samples(many: Iterable[Item]) -> Iterator[Record]:
    """Yield a blank record with the schema of each file that has one."""
    if isinstance(many, Corpus):
        for file in filter(_is_typed, many.files):
            with reader_for(file, many.options) as reader:
                schema = cast(ArrowReader, reader).schema
            empty = [pyarrow().nulls(0, kind) for kind in schema.types]
            batch = pyarrow().RecordBatch.from_arrays(empty, schema=schema)
            yield with_row(Record("", str(file), 1), ArrowRow(batch, 0, 0))
