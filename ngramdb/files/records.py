"""Lines, table rows and documents as they are read: many at a time as `Rows`, or one `Record`."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, repeat
from typing import Any

from ngramdb.errors import InputError
from ngramdb.text.normalizing import clean_label

# How a spreadsheet writes a cell that has quotes in it. In TSV that can't be told from such text.
QUOTED_CELL = r'"[^"]*+(?:""[^"]*+)+"'
# A spreadsheet takes the quotes off a cell of TSV. Text that starts with apostrophes already gets
# one more, so that taking one off always gives the text back.
_FORMULA = re.compile(rf"""['"\s]*[=+\-@＝＋－＠]|'*(?:[\t\r]|\s*{QUOTED_CELL}\s*\Z)""")
_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]+)?(e[-+][0-9]+)?")
# Each list that `Rows` has, with the field of a record that it holds.
_COLUMNS = {f"{name}s": name for name in ("line", "text", "label", "raw")}
_COLUMNS |= {name: name for name in ("continues", "parts", "cells")}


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


class RowLayout:
    """How to get all the columns of some rows from their `cells`, which here are dictionaries.

    A format whose cells have another form has a subclass.
    """

    header = ""  # the line above the rows
    row_bytes = 0  # about how much memory a whole row takes beside its text

    def names(self, rows: "Rows") -> Collection[str]:
        """Return the name of every column that the rows have."""
        return dict.fromkeys(chain.from_iterable(self.dicts(rows)))

    def dicts(self, rows: "Rows") -> Sequence[dict[str, Any]]:
        """Return each row's Python values by column name."""
        return rows.cells


class _OnlyText(RowLayout):
    def dicts(self, rows: "Rows") -> Sequence[dict[str, Any]]:
        return [{"text": text} for text in rows.texts]


ONLY_TEXT = _OnlyText()  # the layout of lines and strings, which have the one column `text`


@dataclass(frozen=True, slots=True)
class WholeRecord(Record):
    """A record that carries all the columns of its row, so that it can be written out again."""

    layout: RowLayout = field(default=ONLY_TEXT, repr=False)
    cells: Any = field(default=None, repr=False)


@dataclass(slots=True)
class Rows:
    """Consecutive records of one source, as a list for each field. One left out gets defaults."""

    source: str
    lines: Sequence[int]
    texts: list[str]
    labels: Sequence[str | None] = ()
    raws: Sequence[str] = ()
    continues: Sequence[bool] = ()
    parts: Sequence[tuple[str, ...]] = ()
    cells: Sequence[Any] = ()
    layout: RowLayout = ONLY_TEXT
    kept: dict[str, list[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        count = len(self.texts)
        self.labels, self.cells = self.labels or [None] * count, self.cells or [None] * count
        self.raws, self.parts = self.raws or [""] * count, self.parts or [()] * count
        self.continues = self.continues or [False] * count

    def __len__(self) -> int:
        return len(self.texts)

    @staticmethod
    def of(records: Iterable[Record]) -> Iterator["Rows"]:
        """Yield records as rows to write, with a batch for each run of one source and layout."""
        for (source, layout), run in groupby(records, _origin):
            same = list(run)
            columns: Any = {
                column: [getattr(each, name, None) for each in same]
                for column, name in _COLUMNS.items()
            }
            yield Rows(source, layout=layout, **columns)

    def at(self, places: Sequence[int]) -> "Rows":
        """Return the rows at some sorted, distinct places."""
        if len(places) == len(self):
            return self

        def picked(column: Sequence[Any]) -> Any:
            return list(map(column.__getitem__, places))

        kept = {name: picked(column) for name, column in self.kept.items()}
        return replace(self, kept=kept, **{name: picked(getattr(self, name)) for name in _COLUMNS})

    def records(self, whole: bool = False) -> Iterator[Record]:
        """Return a record for each row, which carries all its columns if it is to be `whole`."""
        kept = zip(*self.kept.values(), strict=True) if self.kept else repeat(())
        columns: list[Iterable[Any]] = [self.texts, repeat(self.source), self.lines, self.labels]
        columns += map(dict, map(zip, repeat(self.kept), kept)), self.raws
        columns += repeat(self.layout.header), self.continues, self.parts
        if whole:
            return map(WholeRecord, *columns, repeat(self.layout), self.cells)
        return map(Record, *columns)

    def dicts(self, named_only: bool = False) -> Sequence[dict[str, Any]]:
        """Return each row's values by column name, or raise InputError if two have one name."""
        names = [name for name in self.layout.names(self) if name.strip() or not named_only]
        require_distinct(names, self.source)
        dicts = self.layout.dicts(self)
        return (
            [{k: v for k, v in row.items() if k.strip()} for row in dicts] if named_only else dicts
        )

    def error(self, place: int, cause: str) -> InputError:
        """Return an `InputError` that names the file and line of the row at a place."""
        return InputError(f"{self.source}, line {self.lines[place] if self else 1}: {cause}")


def _origin(record: Record) -> tuple[str, RowLayout]:
    return record.source, getattr(record, "layout", ONLY_TEXT)


def record_error(record: Record, cause: str) -> InputError:
    """Return an `InputError` that names a record's file and line."""
    return InputError(f"{record.source}, line {record.line}: {cause}")


def require_distinct(names: Sequence[str], source: str) -> None:
    """Raise InputError if two columns have one name, since only one of them could be written."""
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise InputError(f"{source} has two columns of one name, {name!r}; rename one")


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


def escaped(text: str) -> str:
    """Return text for a cell of CSV or TSV, with an apostrophe before it if it could be run.

    A NUL would make the file binary, so it becomes the space that tokenizers take it for.
    """
    text = text.replace("\0", " ")
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    """Return the text of a cell, without any apostrophe that `escaped` would have put there."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell, 1) else cell
