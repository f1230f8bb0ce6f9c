"""Matching the columns that the user named with those that a table has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ngramdb import limits
from ngramdb.inputs.formats.reader import FileReader
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.records import Record
from ngramdb.messages import option
from ngramdb.tokens.normalizing import clean_label


def column_key(name: str) -> str:
    """Column names match whatever their letter case and stray spaces."""
    return clean_label(name).casefold()


def column_number(name: str) -> int | None:
    return int(name) if name.isascii() and name.isdigit() else None


def has_column(names: Sequence[str], name: str) -> bool:
    """Whether a name, or a number from 1, picks out one of a table's columns."""
    by_number = 1 <= (column_number(name) or 0) <= len(names)
    return name in names or by_number or column_key(name) in map(column_key, names)


def wanted_columns(options: ReadOptions, keep: Sequence[str]) -> list[tuple[str, str]]:
    """Each column to read, after the option that names it: text first, then the label."""
    wanted = [("text_column", name) for name in options.text_column or ["text"]]
    if options.label_column:
        wanted.append(("label_column", options.label_column))
    return wanted + [("keep", name) for name in keep]


@dataclass(frozen=True, slots=True)
class Columns:
    """The places of the text, label and kept columns in a row."""

    reader: FileReader
    text: list[int]
    label: int | None
    kept: dict[str, int]

    @classmethod
    def find(
        cls,
        reader: FileReader,
        names: Sequence[str],
        line: int,
        hint: str = "",
    ) -> "Columns":
        """The wanted columns among a table's. `hint` ends the message if one is missing."""
        keep = reader.keep
        keys = [column_key(name) for name in names]
        places = []
        for naming, name in wanted_columns(reader.options, keep):
            number = column_number(name)
            if keys.count(column_key(name)) > 1 and number is None:
                raise reader.file.error(
                    line,
                    f"several columns are named {name!r}; give {option(naming)} a number from 1",
                )
            if number is not None and 1 <= number <= len(names):
                places.append(number - 1)
            elif column_key(name) in keys:
                places.append(keys.index(column_key(name)))
            else:
                found = ", ".join(repr(name.strip()[:40]) for name in names[:30]) or "none"
                raise reader.file.error(
                    line,
                    f"no column {name!r}; found {found}. Give {option(naming)} a name or a "
                    f"number from 1{hint}",
                )
        text_columns = len(reader.options.text_column) or 1
        label = places[text_columns] if reader.options.label_column else None
        kept = dict(zip(keep, places[len(places) - len(keep) :], strict=True))
        return cls(reader, places[:text_columns], label, kept)

    @property
    def width(self) -> int:
        """The number of cells that a row needs."""
        return 1 + max(*self.text, self.label or 0, *self.kept.values())

    def record(self, cells: Sequence[Any], line: int, raw: str, header: str = "") -> Record:
        """The record for a row's cells."""
        file = self.reader.file
        text = "\n".join(filter(None, [self._string(cells[place], line) for place in self.text]))
        label = file.label
        if self.label is not None:
            label = clean_label(self._string(cells[self.label], line)) or None
        kept = {name: cells[place] for name, place in self.kept.items()}
        if kept and _nesting(list(kept.values())) > limits.MAX_NESTING + 1:
            raise self.reader.file.error(
                line, f"a kept value is nested deeper than the limit of {limits.MAX_NESTING}"
            )
        return Record(text, str(file), line, label, kept, raw, header)

    def _string(self, cell: Any, line: int) -> str:
        if isinstance(cell, dict | list):
            raise self.reader.file.error(
                line, "expected text, but the column holds a list or an object"
            )
        if isinstance(cell, bool):
            return str(cell).lower()
        return "" if cell is None else str(cell).replace("\r\n", "\n").replace("\r", "\n")


def _nesting(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        level = [
            item for each in level for item in (each.values() if isinstance(each, dict) else each)
        ]
        depth += 1
    return depth
