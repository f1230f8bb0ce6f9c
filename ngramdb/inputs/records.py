"""One line, table row or document, as read from a file."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, NamedTuple

from ngramdb.errors import InputError


@dataclass(frozen=True, slots=True)
class Record:
    """A piece of text, with its label and the columns that were asked to be kept.

    `raw` is the record as the file has it, and `header` is the header line of its table.
    `continues` is true for a line of a text file that belongs to the same document as the line
    before it. `parts` are the text columns and list items that `text` joins, if there are several.
    """

    text: str
    source: str
    line: int
    label: str | None = None
    kept: dict[str, Any] = field(default_factory=dict)
    raw: str = field(default="", repr=False)
    header: str = field(default="", repr=False)
    continues: bool = field(default=False, repr=False, compare=False)
    parts: tuple[str, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class WholeRecord(Record):
    """A record that carries all the columns of its row, so that it can be written out again."""

    row: "dict[str, Any] | DelimitedRow | ArrowRow" = field(default_factory=dict, repr=False)


_values_of: Callable[[Record], Any] = attrgetter(*(each.name for each in fields(Record)))


class DelimitedRow(NamedTuple):
    """A row of a CSV or TSV file."""

    names: list[str]
    cells: list[str]
    delimiter: str
    format: str

    @property
    def size(self) -> int:
        """Return about how many bytes the row takes with all its columns, which it may lack."""
        return sum(map(len, self.cells)) + 8 * len(self.names)


class ArrowRow(NamedTuple):
    """A row of a Parquet file or a frame."""

    batch: Any  # a pyarrow RecordBatch
    place: int
    size: int  # the mean bytes of a row in that batch


def with_row(record: Record, row: "dict[str, Any] | DelimitedRow | ArrowRow") -> WholeRecord:
    """Return a copy of a record that carries its whole row."""
    return WholeRecord(*_values_of(record), row)  # type: ignore[call-arg]


def record_error(record: Record, cause: str) -> InputError:
    """Return an `InputError` that names a record's file and line."""
    return InputError(f"{record.source}, line {record.line}: {cause}")
