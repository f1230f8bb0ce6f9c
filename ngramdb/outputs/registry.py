"""The writers of tables, by the extension of the output file."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO

from ngramdb._util.outfiles import compression_of
from ngramdb.errors import require
from ngramdb.inputs.files import InputFile, split_extension
from ngramdb.inputs.formats.jsonl import JsonLinesReader
from ngramdb.inputs.formats.parquet import ParquetReader
from ngramdb.inputs.formats.reader import FileReader
from ngramdb.inputs.records import Record
from ngramdb.outputs.delimited import delimited_writer
from ngramdb.outputs.json import JsonArrayWriter, JsonLinesWriter
from ngramdb.outputs.parquet import ParquetWriter
from ngramdb.outputs.writer import NewColumn, TableWriter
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
