"""What the writers of tables have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby, repeat
from typing import Any, BinaryIO, NamedTuple, cast

from ngramdb import limits
from ngramdb.errors import InputError
from ngramdb.files.arrow_values import pyarrow, python_values
from ngramdb.files.records import (
    ArrowRow,
    DelimitedRow,
    Record,
    RecordBlock,
    WholeRecord,
    record_error,
    unescaped,
)

NewValues = Sequence[Sequence[Any]]  # the values of each new column


class NewColumn(NamedTuple):
    """A column that is added to each row: its name, and the type of its values.

    A value of the type `object` may be anything that JSON can hold.
    """

    name: str
    kind: type


class TableWriter(ABC):
    """The base of writers that put records in one file, with some `added` columns.

    `first` is the first record that was read, whether or not it is written.
    """

    def __init__(self, file: BinaryIO, added: Sequence[NewColumn], first: Record) -> None:
        self.file, self.names, self.first = file, [column.name for column in added], first

    def plan(self, samples: Iterable[Record]) -> None:  # noqa: B027
        """Prepare for inputs that all state their columns, given a sample record of each."""

    @abstractmethod
    def write(self, block: RecordBlock, columns: NewValues) -> None:
        """Write some records, with their values in the new columns."""

    def finish(self) -> None:  # noqa: B027
        """Write what comes after the last record."""

    def close(self) -> None:  # noqa: B027
        """Release the writer's resources, whether or not the file was finished."""


def row_of(record: Record) -> dict[str, Any] | DelimitedRow | ArrowRow:
    """Return the whole row behind a record. A line of plain text has the one column `text`."""
    return record.row if isinstance(record, WholeRecord) else {"text": record.text}


def columns_of(record: Record) -> Collection[str]:
    """Return the names of the columns in a record's row."""
    row = row_of(record)
    if isinstance(row, ArrowRow):
        return cast(list[str], row.batch.schema.names)
    return row.names if isinstance(row, DelimitedRow) else row.keys()


def has_cells(record: Record) -> bool:
    """Return whether a record is a row of CSV or TSV, whose cells may be `escaped` already."""
    row = row_of(record)
    return isinstance(row, DelimitedRow) and row.format in ("csv", "tsv")


def arrow_batches(records: Iterable[Record]) -> Iterator[Any]:
    """Yield the rows behind some records as Arrow batches. All must have come from Arrow."""
    rows = (cast(ArrowRow, row_of(record)) for record in records)
    for _, group in groupby(rows, lambda row: id(row.batch)):
        same = list(group)
        batch = same[0].batch
        if same[-1].place - same[0].place + 1 == len(same):
            yield batch.slice(same[0].place, len(same))
        else:  # not every type of column can be filtered, but any can be sliced
            runs = groupby(enumerate(row.place for row in same), lambda pair: pair[1] - pair[0])
            spans = ([place for _, place in run] for _, run in runs)
            yield pyarrow().concat_batches([batch.slice(span[0], len(span)) for span in spans])


def rows_of(records: Sequence[Record], verbatim: bool = False) -> Iterator[dict[str, Any]]:
    """Yield the row behind each record as a dictionary of Python values by column name.

    With `verbatim`, the cells of CSV and TSV keep any apostrophe that guards against a formula.
    """
    for _, group in groupby(records, _layout_of):
        same = list(group)
        row = row_of(same[0])
        if isinstance(row, ArrowRow):
            yield from _arrow_rows(same)
        elif isinstance(row, DelimitedRow):
            read = unescaped if has_cells(same[0]) and not verbatim else str
            require_distinct(names := list(map(read, row.names)), same[0].source)
            cells = (map(read, cast(DelimitedRow, row_of(record)).cells) for record in same)
            yield from (dict(zip(names, chain(each, repeat("")), strict=False)) for each in cells)
        else:
            yield from (cast(dict[str, Any], row_of(record)) for record in same)


def _layout_of(record: Record) -> int:
    """Return a number that is the same for rows of one Arrow batch, or under one header."""
    row = row_of(record)
    return 0 if isinstance(row, dict) else id(row.batch if isinstance(row, ArrowRow) else row.names)


def _arrow_rows(records: list[Record]) -> Iterator[dict[str, Any]]:
    """Return the rows behind some records of one Arrow batch, as dictionaries."""
    [batch] = arrow_batches(records)
    names = batch.schema.names
    require_distinct(names, records[0].source)
    columns = [
        python_values(column, name, lambda place, cause: record_error(records[place], cause))
        for name, column in zip(names, batch.columns, strict=True)
    ]
    return (dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True))


def require_distinct(names: Sequence[str], source: str) -> None:
    """Raise InputError if two columns have one name, since only one of them could be written."""
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise InputError(f"{source} has two columns of one name, {name!r}; rename one")


class CellCount:
    """A count of a table's cells and values, which refuses a table that is almost all gaps.

    If each row brings new columns, the cells grow with the square of the rows.
    """

    def __init__(self) -> None:
        self._rows = self._values = 0

    def add(self, rows: int, values: int, width: int, source: str) -> None:
        """Count more rows and their values, in a table that now has `width` columns."""
        self._rows += rows
        self._values += values
        if self._rows * width > max(limits.FREE_CELLS, limits.MAX_CELLS_PER_VALUE * self._values):
            raise InputError(
                f"the rows up to those of {source} have {width:,} different columns, so the table "
                f"would pass the limit of {limits.MAX_CELLS_PER_VALUE:,} cells for each value; "
                "write JSON Lines"
            )
