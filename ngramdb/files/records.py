"""Lines, table rows and documents as they are read: one at a time, or many as columns."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import chain, compress, groupby
from operator import attrgetter
from typing import Any, NamedTuple, cast

from ngramdb.errors import InputError
from ngramdb.text.normalizing import clean_label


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


_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]+)?(e[-+][0-9]+)?")


def column_key(name: str) -> str:
    """Return the form in which column names are compared: case-folded, without stray spaces."""
    return clean_label(name).casefold()


def typed_cell(cell: Any) -> Any:
    """Return a cell as a number if that prints back the same and fits 64 bits, or None if empty."""
    if not isinstance(cell, str):
        return cell
    cell = cell.strip(" ")
    if parts := _NUMBER.fullmatch(cell):
        number = float(cell) if parts.lastindex else int(cell)
        fits = math.isfinite(number) if parts.lastindex else -(2**63) <= number < 2**63
        if fits and str(number) == cell:
            return number
    return cell or None


# How a spreadsheet writes a cell that has quotes in it. In TSV that can't be told from such text.
QUOTED_CELL = r'"[^"]*+(?:""[^"]*+)+"'

# A spreadsheet takes the quotes off a cell of TSV. Text that starts with apostrophes already gets
# one more, so that taking one off always gives the text back.
_FORMULA = re.compile(rf"""['"\s]*[=+\-@＝＋－＠]|'*(?:[\t\r]|\s*{QUOTED_CELL}\s*\Z)""")


def escaped(text: str) -> str:
    """Return text for a cell of CSV or TSV, with an apostrophe before it if it could be run.

    A NUL would make the file binary, so it becomes the space that tokenizers take it for.
    """
    text = text.replace("\0", " ")
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    """Return the text of a cell, without any apostrophe that `escaped` would have put there."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell, 1) else cell


class JsonRows(NamedTuple):
    """Rows of JSON Lines: each one's text without white space around it, and its object."""

    lines: list[str]
    objects: list[dict[str, Any]]


class RecordBlock:
    """Consecutive records. The `Record` objects are made only if they are asked for.

    Attributes:
        items: Each record, or just its text if that is all that a task can need.
        json: The rows, if they are all plain JSON objects.
    """

    def __init__(
        self,
        items: Sequence[str | Record],
        make_records: Callable[[], Iterable[Record]],
        json: JsonRows | None = None,
    ) -> None:
        self.items, self._make_records, self.json = items, make_records, json

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def records(self) -> list[Record]:
        return list(self._make_records())

    @staticmethod
    def of(records: Iterable[Record]) -> "RecordBlock":
        """Return some records as a block."""
        listed = list(records)
        return RecordBlock(listed, listed.__iter__)

    @staticmethod
    def join(parts: "Iterable[Record | RecordBlock]") -> "RecordBlock":
        """Return some records and blocks as one block."""
        blocks = list(_as_blocks(parts))
        if len(blocks) == 1:
            return blocks[0]
        rows = [block.json for block in blocks if block.json]
        return RecordBlock(
            _joined(block.items for block in blocks),
            lambda: chain.from_iterable(block.records for block in blocks),
            JsonRows(*map(_joined, zip(*rows, strict=True))) if len(rows) == len(blocks) else None,
        )

    def where(self, mask: Sequence[bool]) -> "RecordBlock":
        """Return the records that a mask picks."""
        json = self.json and JsonRows(*(_joined([compress(each, mask)]) for each in self.json))
        items = list(compress(self.items, mask))
        return RecordBlock(items, lambda: compress(self.records, mask), json)


def _as_blocks(parts: Iterable[Record | RecordBlock]) -> Iterator[RecordBlock]:
    """Yield each block as it is, and each run of records as a block."""
    for kind, run in groupby(parts, type):
        if kind is RecordBlock:
            yield from cast(Iterable[RecordBlock], run)
        else:
            yield RecordBlock.of(cast(Iterable[Record], run))


def _joined(lists: Iterable[Iterable[Any]]) -> list[Any]:
    return list(chain.from_iterable(lists))


class RowColumns(NamedTuple):
    """Consecutive rows of a table, as a list for each thing that a document takes from its row."""

    texts: list[str]
    lines: Sequence[int]
    labels: list[str | None]
    kept: dict[str, list[Any]]

    @staticmethod
    def of(records: list[Record]) -> "RowColumns":
        """Return the columns of some records, which all have the same kept columns."""
        texts, lines, labels = (
            list(map(attrgetter(name), records)) for name in ("text", "line", "label")
        )
        return RowColumns(
            texts,
            lines,
            labels,
            {name: [each.kept[name] for each in records] for name in records[0].kept},
        )

    def at(self, places: list[int]) -> "RowColumns":
        """Return the rows at some sorted, distinct places."""
        if len(places) == len(self.texts):
            return self
        texts, lines, labels, *kept = (
            list(map(each.__getitem__, places))
            for each in (self.texts, self.lines, self.labels, *self.kept.values())
        )
        return RowColumns(texts, lines, labels, dict(zip(self.kept, kept, strict=True)))
