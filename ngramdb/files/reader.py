"""The base class of every format's reader, and the choice of a reader for a file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache
from pkgutil import resolve_name
from typing import Any, ClassVar, Self
from urllib.parse import unquote

from ngramdb.errors import InputError, option
from ngramdb.files import FORMATS, FRAME_READER
from ngramdb.files.finding import InputFile, path_text
from ngramdb.files.options import ReadOptions
from ngramdb.files.records import Record, RecordBlock, column_key, typed_cell
from ngramdb.files.streams import TextStream

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_values(file: InputFile, options: ReadOptions) -> dict[str, Any]:
    """Return the values that the folders above a file give to its kept and label columns."""
    if "=" not in file.below:
        return {}
    folders = (folder.partition("=") for folder in path_text(file.below).split(os.sep)[:-1])
    values = {
        column_key(unquote(key)): None if value == _NULL else typed_cell(unquote(value))
        for key, sign, value in folders
        if sign
    }
    wanted = filter(None, [*options.keep, options.label_column])
    return {name: values[column_key(name)] for name in wanted if column_key(name) in values}


_resolved = cache(resolve_name)


class FileReader(ABC):
    """The base of all readers of one input file.

    Open it with a `with` block, and read it through one of `records`, `documents` and
    `running_text`.
    """

    has_columns: ClassVar = False
    has_counts: ClassVar = False
    has_typed_cells: ClassVar = False  # its format tells a number from text

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self.file, self.options = file, options
        self.notes: list[str] = []  # warnings, for the caller to pass on
        self.has_parts = False  # whether its one text column has held several texts in a row
        self.had_escapes = False  # whether it has taken an apostrophe off a formula
        self.delimiter: str | None = None  # between a table's cells, once that is known
        self.partition = partition_values(file, options)

    def __enter__(self) -> Self:
        self.open()
        options = self.options
        keeps_columns = not (self.file.may_lack_kept or self.partition.keys() >= set(options.keep))
        names_columns = keeps_columns or options.text_column or options.label_column
        if (names_columns or options.delimiter) and not self.has_columns:
            self.close()
            raise InputError(
                f"{self.file} is read as {self.file.format}, which has no columns; name a table's "
                f"format, as in {option('format', 'csv')}, or leave it out with {option('exclude')}"
            )
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self) -> None:
        """Open the file as the text `stream`. The reader of a binary format overrides this."""
        self.stream = TextStream(self.file, self.options)
        self.stream.open()

    def close(self) -> None:
        self.stream.close()

    @property
    def position(self) -> int:
        """Return about how many of the file's bytes have been read."""
        return self.stream.position

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Yield a record for each line or table row: the units that `score` gives results for."""

    def blocks(self, as_documents: bool) -> Iterator[Record | RecordBlock]:
        """Yield the `records` or `documents`, many at a time where the format makes that faster."""
        return self.documents() if as_documents else self.records()

    @abstractmethod
    def documents(self) -> Iterator[Record]:
        """Yield a record for the whole file or each table row: the units that `classify` labels."""

    @abstractmethod
    def running_text(self) -> Iterator[str]:
        """Yield all the text in bounded pieces, with one sentence a line and a final LF."""


def holds_counts(file: InputFile) -> bool:
    """Return whether a file's format is a list of n-gram counts, rather than text."""
    return bool(_resolved(FORMATS[file.format].reader).has_counts)


def has_columns(file: InputFile) -> bool:
    """Return whether a file's format is a table."""
    return bool(_resolved(FORMATS[file.format].reader).has_columns)


def reader_for(file: InputFile, options: ReadOptions) -> FileReader:
    """Return an unopened reader for a file."""
    name = FORMATS[file.format].reader if file.frame is None else FRAME_READER
    kind: type[FileReader] = _resolved(name)
    return kind(file, options)
