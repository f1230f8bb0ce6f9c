"""Choosing the writer for an output file, and writing rows that ngramdb made itself."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, count, islice
from typing import Any, BinaryIO

from ngramdb._util.outfiles import compression_of
from ngramdb._util.threads import batches
from ngramdb.errors import require
from ngramdb.files.delimited import delimited_writer
from ngramdb.files.finding import InputFile, split_extension
from ngramdb.files.json_lines import JsonArrayWriter, JsonLinesReader, JsonLinesWriter
from ngramdb.files.parquet import ParquetReader, ParquetWriter
from ngramdb.files.reader import FileReader
from ngramdb.files.records import Record, RecordBlock, WholeRecord
from ngramdb.files.writer import NewColumn, TableWriter
from ngramdb.settings import StrPath

NewWriter = Callable[[BinaryIO, Sequence[NewColumn], Record], TableWriter]

WRITERS: dict[str, NewWriter] = {
    ".parquet": ParquetWriter,
    ".jsonl": JsonLinesWriter,
    ".ndjson": JsonLinesWriter,
    ".json": JsonArrayWriter,
    ".csv": partial(delimited_writer, "csv"),
    ".tsv": partial(delimited_writer, "tsv"),
}


def writer_for(out: StrPath) -> NewWriter:
    """Return the factory of the writer for an output path's extension, or raise ParameterError.

    A text format's extension may be followed by that of a compression.
    """
    extension = split_extension(os.fspath(out))[1]
    require(extension in WRITERS, f"the output's name must end in one of {', '.join(WRITERS)}")
    require(extension != ".parquet" or not compression_of(out), "Parquet is compressed already")
    return WRITERS[extension]


def name_like(file: InputFile) -> str:
    """Return the relative path for the output of one input file, which is the input's own.

    A file that is not a table gives JSON Lines, with the same compression.
    """
    name = file.below or os.path.basename(file.path)
    if file.format in ("csv", "tsv", "jsonl", "parquet"):
        return name
    return os.path.join(
        os.path.dirname(name), f"{split_extension(name)[0]}.jsonl{compression_of(name)}"
    )


def writer_like(reader: FileReader) -> NewWriter:
    """Return the factory of the writer for the format that an open input file has."""
    if isinstance(reader, ParquetReader):
        return partial(ParquetWriter, compression=reader.compression)
    if isinstance(reader, JsonLinesReader) and reader.is_array:
        return JsonArrayWriter
    return WRITERS.get(f".{reader.file.format}", JsonLinesWriter)


Row = dict[str, Any]

_BATCH_CHARS = 600_000
_ROW_CHARS = 100  # what a row weighs beside its cells


def write_dictionaries(rows: Iterable[Row], example: Row, out: StrPath, file: BinaryIO) -> int:
    """Write rows to an open file in the format that `out` names, and return their number.

    `example` gives an empty table its columns. Its last column comes last in the table too.
    """
    *_, last = example

    def record_of(row: Row, number: int) -> tuple[WholeRecord, Any]:
        cell = row.pop(last)
        return WholeRecord("", str(row.get("source", out)), number, row=row), cell

    records, written = map(record_of, rows, count(1)), 0
    head = list(islice(records, 1))
    first, _ = head[0] if head else record_of(dict(example), 0)
    with closing(writer_for(out)(file, [NewColumn(last, type(example[last]))], first)) as writer:
        for batch in batches(chain(head, records), _weight, _BATCH_CHARS):
            some, cells = zip(*batch, strict=True)
            writer.write(RecordBlock.of(some), [cells])
            written += len(batch)
        writer.finish()
    return written


def _weight(item: tuple[WholeRecord, Any]) -> int:
    """Return about how many characters a row takes."""
    cells: Any = item[0].row
    return _ROW_CHARS + sum(map(len, map(str, [item[1], *cells.values()])))
