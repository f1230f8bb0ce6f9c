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
    """Writes one file. `first` is the first record that was read, whether or not it is written."""

    def __init__(self, file: BinaryIO, column: str, first: Record) -> None:
        self.file, self.column, self.first = file, column, first

    @abstractmethod
    def write(self, scored: Scored) -> None:
        """Write some records."""

    def finish(self) -> None:  # noqa: B027
        """Write what comes after the last record."""

    def close(self) -> None:  # noqa: B027
        """Let go of what it holds, whether or not the file was finished."""

    def objects(self, scored: Scored) -> list[dict[str, Any]]:
        """The records as Python values by column, with the new one last."""
        rows = rows_of([record for record, _ in scored])
        return [row | {self.column: value} for row, (_, value) in zip(rows, scored, strict=True)]


def row_of(record: Record) -> dict[str, Any] | DelimitedRow | ArrowRow:
    """A line of a text file is a row with one column."""
    return record.row if isinstance(record, WholeRecord) else {"text": record.text}


def columns_of(record: Record) -> Collection[str]:
    """The names of a record's columns."""
    row = row_of(record)
    if isinstance(row, ArrowRow):
        return cast(list[str], row.batch.schema.names)
    return row.names if isinstance(row, DelimitedRow) else row.keys()


def arrow_batches(records: Iterable[Record]) -> Iterator[Any]:
    """The rows of some records that all come from Arrow, in batches."""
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
    """Some records as Python values by column."""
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
    """For a file whose columns must be known before its first row, when its records' may vary."""

    def __init__(self, file: BinaryIO, column: str, first: Record) -> None:
        super().__init__(file, column, first)
        self._spool = Spool(None)
        self._extents: list[Extent] = []
        self._names = dict.fromkeys(columns_of(first))

    @property
    def names(self) -> list[str]:
        """Every column that has been seen, and the new one."""
        return [*(name for name in self._names if name != self.column), self.column]

    def hold(self, rows: list[dict[str, Any]]) -> None:
        """Keep rows until `finish`. Only this process reads the pickles again."""
        self._names.update(dict.fromkeys(chain.from_iterable(rows)))
        self._extents.append(self._spool.append(pickle.dumps(rows)))

    def held(self) -> Iterator[list[dict[str, Any]]]:
        return (pickle.loads(self._spool.read(*extent)) for extent in self._extents)

    def close(self) -> None:
        self._spool.close()


def other_columns(record: Record) -> InputError:
    """The error for a record that doesn't fit the file that is being written."""
    return InputError(
        f"{record.source} has other columns than the first file, so their rows can't go in one "
        "table; score it apart"
    )
