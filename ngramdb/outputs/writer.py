"""What the writers of tables have in common."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby, repeat
from typing import Any, BinaryIO, cast

from ngramdb.counting.spool import Extent, Spool
from ngramdb.errors import InputError
from ngramdb.inputs.formats.arrow import pyarrow
from ngramdb.inputs.records import ArrowRow, DelimitedRow, Record, WholeRecord

Scored = Sequence[tuple[Record, float | None]]  # records that are to be written, with their values


class TableWriter(ABC):
    """The base of writers that put records in one file, with their values in a new `column`.

    `first` is the first record that was read, whether or not it is written.
    """

    def __init__(self, file: BinaryIO, column: str, first: Record) -> None:
        self.file, self.column, self.first = file, column, first

    @abstractmethod
    def write(self, scored: Scored) -> None:
        """Write some records, each with its value in the new column."""

    def finish(self) -> None:  # noqa: B027
        """Write what comes after the last record."""

    def close(self) -> None:  # noqa: B027
        """Release the writer's resources, whether or not the file was finished."""

    def objects(self, scored: Scored) -> list[dict[str, Any]]:
        """Return each record as a dictionary by column name, with the new column last."""
        rows = rows_of([record for record, _ in scored])
        return [row | {self.column: value} for row, (_, value) in zip(rows, scored, strict=True)]


def row_of(record: Record) -> dict[str, Any] | DelimitedRow | ArrowRow:
    """Return the whole row behind a record. A line of plain text has the one column `text`."""
    return record.row if isinstance(record, WholeRecord) else {"text": record.text}


def columns_of(record: Record) -> Collection[str]:
    """Return the names of the columns in a record's row."""
    row = row_of(record)
    if isinstance(row, ArrowRow):
        return cast(list[str], row.batch.schema.names)
    return row.names if isinstance(row, DelimitedRow) else row.keys()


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


def rows_of(records: Sequence[Record]) -> Iterator[dict[str, Any]]:
    """Yield the row behind each record as a dictionary of Python values by column name."""
    for is_arrow, group in groupby(records, lambda record: isinstance(row_of(record), ArrowRow)):
        if is_arrow:
            yield from chain.from_iterable(batch.to_pylist() for batch in arrow_batches(group))
            continue
        for record in group:
            if isinstance(row := row_of(record), DelimitedRow):
                if len(set(row.names)) < len(row.names):
                    raise InputError(f"{record.source} has two columns of one name; rename one")
                yield dict(zip(row.names, chain(row.cells, repeat("")), strict=False))
            else:
                yield cast(dict[str, Any], row)


class SpooledWriter(TableWriter):
    """The base of writers that hold all rows in a spill file until `finish`.

    Some formats need every column before the first row, while records may vary in their columns.
    """

    def __init__(self, file: BinaryIO, column: str, first: Record) -> None:
        super().__init__(file, column, first)
        self._spool = Spool(None)
        self._extents: list[Extent] = []
        self._names = dict.fromkeys(columns_of(first))

    @property
    def names(self) -> list[str]:
        """Return the name of every column seen so far, with the new column last."""
        return [*(name for name in self._names if name != self.column), self.column]

    def hold(self, rows: list[dict[str, Any]]) -> None:
        """Note the rows' columns, and keep the rows until `finish`.

        They are pickled, which is safe because only this process reads them again.
        """
        self._names.update(dict.fromkeys(chain.from_iterable(rows)))
        self._extents.append(self._spool.append(pickle.dumps(rows)))

    def held(self) -> Iterator[list[dict[str, Any]]]:
        """Yield each list of rows that was given to `hold`, in order."""
        return (pickle.loads(self._spool.read(*extent)) for extent in self._extents)

    def close(self) -> None:
        self._spool.close()


def other_columns(record: Record) -> InputError:
    """Return the error for a record whose columns differ from those of the file being written."""
    return InputError(
        f"{record.source} has other columns than the first file, so their rows can't go in one "
        "table; score it apart"
    )
