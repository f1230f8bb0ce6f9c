"""The writers of tables, by the extension of the output file."""

import os
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

from ngramdb._util.outfiles import compression_of
from ngramdb.errors import require
from ngramdb.inputs.files import split_extension
from ngramdb.inputs.records import Record
from ngramdb.outputs.delimited import delimited_writer
from ngramdb.outputs.json import JsonArrayWriter, JsonLinesWriter
from ngramdb.outputs.parquet import ParquetWriter
from ngramdb.outputs.writer import NewColumn, TableWriter
from ngramdb.settings import StrPath

WRITERS: dict[str, Callable[[BinaryIO, NewColumn, Record], TableWriter]] = {
    ".parquet": ParquetWriter,
    ".jsonl": JsonLinesWriter,
    ".ndjson": JsonLinesWriter,
    ".json": JsonArrayWriter,
    ".csv": partial(delimited_writer, "csv"),
    ".tsv": partial(delimited_writer, "tsv"),
}


def writer_for(out: StrPath) -> Callable[[BinaryIO, NewColumn, Record], TableWriter]:
    """Return the factory of the writer for an output path's extension, or raise ParameterError.

    A text format's extension may be followed by that of a compression.
    """
    extension = split_extension(os.fspath(out))[1]
    require(extension in WRITERS, f"the output's name must end in one of {', '.join(WRITERS)}")
    require(extension != ".parquet" or not compression_of(out), "Parquet is compressed already")
    return WRITERS[extension]
