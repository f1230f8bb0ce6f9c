"""One line, table row or document, as read from a file."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ngramdb.errors import InputError


@dataclass(frozen=True, slots=True)
class Record:
    """A piece of text, with its label and the columns that were asked to be kept.

    `raw` is the record as the file has it, and `header` the header line of its table. A line
    of a text file `continues` the document of the line before it.
    """

    text: str
    source: str
    line: int
    label: str | None = None
    kept: dict[str, Any] = field(default_factory=dict)
    raw: str = field(default="", repr=False)
    header: str = field(default="", repr=False)
    continues: bool = field(default=False, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class WholeRecord(Record):
    """A record that is to be written out again, with all of its `row`."""

    row: "dict[str, Any] | DelimitedRow | ArrowRow" = field(default_factory=dict, repr=False)


class DelimitedRow(NamedTuple):
    """A row of a CSV or TSV file."""

    names: list[str]
    cells: list[str]
    delimiter: str
    format: str


class ArrowRow(NamedTuple):
    """A row of a Parquet file or a frame."""

    batch: Any  # a pyarrow RecordBatch
    place: int


def with_row(record: Record, row: "dict[str, Any] | DelimitedRow | ArrowRow") -> WholeRecord:
    """The same record, carrying its whole row."""
    return WholeRecord(
        record.text,
        record.source,
        record.line,
        record.label,
        record.kept,
        record.raw,
        record.header,
        record.continues,
        row,
    )


def record_error(record: Record, cause: str) -> InputError:
    """The error for something about a record."""
    return InputError(f"{record.source}, line {record.line}: {cause}")
