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
from ngramdb.inputs.formats.arrow import ArrowReader, pyarrow
from ngramdb.inputs.formats.reader import reader_for
from ngramdb.inputs.records import ArrowRow, Record, record_error, with_row
from ngramdb.inputs.texts import Item, Texts, as_many, paths_of
from ngramdb.messages import option, warn
from ngramdb.outputs.registry import writer_for
from ngramdb.outputs.writer import columns_of, row_of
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
        records = _whole_records(many, column)
        head = list(islice(records, 1))
        with closing(new_writer(file, column, head[0] if head else _blank(many))) as writer:
            task = replace(task, batch_chars=min(task.batch_chars, _BATCH_CHARS))
            for batch, results in run_batches(task, chain(head, records)):
                rows = list(zip(cast(list[Record], batch), map(value_of, results), strict=True))
                passing = [row for row in rows if wanted is None or row[1] in wanted]
                writer.write(passing)
                written += len(passing)
                meter.advance(len(rows))
            writer.finish()
    return Written(os.fspath(out), meter.done, written)


def _whole_records(many: Iterable[Item], column: str) -> Iterator[Record]:
    """Yield an input's records with all their columns, refusing any that has `column` already."""
    if isinstance(many, Corpus):
        many = copy.copy(many)
        many.options = replace(many.options, whole_rows=True)
        found = (_PARTITION.search(file.name or "") for file in many.files if file.in_folder)
        if partition := next(filter(None, found), None):
            warn(
                f"the column {partition[1]!r} is only in the folders' names, so it is not written; "
                "score each of them into a folder of the same name"
            )
    checked = None
    for number, item in enumerate(many, 1):
        require(
            isinstance(item, str | Record), "only strings and records can be written as a table"
        )
        record = item if isinstance(item, Record) else Record(str(item), "the texts", number)
        row = row_of(record)
        layout = row.batch if isinstance(row, ArrowRow) else columns_of(record)
        if layout is not checked and column in columns_of(record):
            raise record_error(
                record,
                f"there is a column {column!r} already; name another with {option('add_column')}",
            )
        checked = layout
        yield record


def _blank(many: Iterable[Item]) -> Record:
    """Return a stand-in for the first record of an empty input, with its schema if it has one."""
    record = Record("", "", 0)
    if isinstance(many, Corpus) and many.files:
        with reader_for(many.files[0], many.options) as reader:
            if isinstance(reader, ArrowReader):
                return with_row(
                    record, ArrowRow(pyarrow().RecordBatch.from_pylist([], reader.schema), 0, 0)
                )
    return record
