"""What the writers of tables have in common, and the choice of a writer for an output file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pkgutil import resolve_name
from typing import Any, BinaryIO, NamedTuple

from ngramdb import limits
from ngramdb._util.outfiles import compression_of
from ngramdb._util.threads import batches
from ngramdb.errors import InputError, require
from ngramdb.files import FORMATS
from ngramdb.files.input_file import InputFile, split_extension
from ngramdb.files.records import RowLayout, Rows
from ngramdb.settings import StrPath

Row = dict[str, Any]
NewValues = Sequence[Sequence[Any]]  # the values of each new column

WRITERS = {  # the import path of the writer for each extension
    extension: f"{format.reader.partition(':')[0]}:{writer}"
    for format in FORMATS.values()
    for extension, writer in (format.writers or {}).items()
}

_BATCH_CHARS = 600_000
_ROW_CHARS = 100  # what a row weighs beside its cells


class NewColumn(NamedTuple):
    """A column that is added to each row. Under the kind `object`, any JSON value may be in it."""

    name: str
    kind: type


class TableWriter(ABC):
    """The base of writers that put rows in one file, with some `added` columns.

    `first` holds the first row that was read, if there was any, whether or not it is written.
    """

    def __init__(self, file: BinaryIO, added: Sequence[NewColumn], first: Rows) -> None:
        self.file, self.names = file, [column.name for column in added]
        self._rows = self._values = 0

    def plan(self, inputs: Iterable[Rows]) -> None:  # noqa: B027
        """Prepare for inputs that all state their columns, given the `no_rows` of each."""

    @abstractmethod
    def write(self, rows: Rows, columns: NewValues) -> None:
        """Write one or more rows, with their values in the new columns."""

    def finish(self) -> None:  # noqa: B027
        """Write what comes after the last row."""

    def close(self) -> None:  # noqa: B027
        """Release the writer's resources, whether or not the file was finished."""

    def count_cells(self, rows: int, values: int, width: int, source: str) -> None:
        """Count more rows and their values, and refuse a table that is almost all gaps.

        If each row brings new columns, the cells grow with the square of the rows.
        """
        self._rows += rows
        self._values += values
        if self._rows * width > max(limits.FREE_CELLS, limits.MAX_CELLS_PER_VALUE * self._values):
            raise InputError(
                f"the rows up to those of {source} have {width:,} different columns, so the table "
                f"would pass the limit of {limits.MAX_CELLS_PER_VALUE:,} cells for each value; "
                "write JSON Lines"
            )


NewWriter = Callable[[BinaryIO, Sequence[NewColumn], Rows], TableWriter]


def writer_for(out: StrPath) -> NewWriter:
    """Return the factory of the writer for an output path's extension, or raise ParameterError."""
    extension = split_extension(os.fspath(out))[1]
    require(extension in WRITERS, f"the output's name must end in one of {', '.join(WRITERS)}")
    require(extension != ".parquet" or not compression_of(out), "Parquet is compressed already")
    new_writer: NewWriter = resolve_name(WRITERS[extension])
    return new_writer


def writer_of(format: str) -> NewWriter:
    """Return the factory of a format's first writer, or that of JSON Lines if it has none."""
    return writer_for("any" + next(iter(FORMATS[format].writers or [".jsonl"])))


def name_like(file: InputFile) -> str:
    """Return the relative path for the output of one input file, as `writer_of` writes it."""
    name = file.below or os.path.basename(file.path)
    if FORMATS[file.format].writers:
        return name
    stem = os.path.join(os.path.dirname(name), split_extension(name)[0])
    return f"{stem}.jsonl{compression_of(name)}"


def write_dictionaries(rows: Iterable[Row], example: Row, out: StrPath, file: BinaryIO) -> int:
    """Write rows to an open file in the format that `out` names, and return their number.

    `example` gives an empty table its columns. Its last column comes last in the table too.
    """
    *_, last = example
    some, written = _in_batches(rows, last, out), 0
    head = next(some, None)
    first, _ = head or next(_in_batches([dict(example)], last, out))
    added = [NewColumn(last, type(example[last]))]
    with closing(writer_for(out)(file, added, first.at([0]))) as writer:
        for batch, values in chain([head], some) if head else ():
            writer.write(batch, [values])
            written += len(batch)
        writer.finish()
    return written


def _in_batches(rows: Iterable[Row], last: str, out: StrPath) -> Iterator[tuple[Rows, list[Any]]]:
    """Yield dictionaries as batches without their `last` column, and the values that it had."""
    done = 0
    for some in batches(rows, _weight, _BATCH_CHARS):
        sources = {row.get("source", out) for row in some}  # for any message
        source = str(sources.pop() if len(sources) == 1 else out)
        lines, values = range(done + 1, done + len(some) + 1), [row.pop(last) for row in some]
        yield Rows(source, lines, [""] * len(some), cells=some, layout=RowLayout()), values
        done += len(some)


def _weight(row: Row) -> int:
    """Return about how many characters a row takes."""
    return _ROW_CHARS + sum(map(len, map(str, row.values())))
