"""Matching the columns that the user named with those that a table has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ngramdb import limits
from ngramdb.errors import InputError
from ngramdb.inputs.files import InputFile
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
                raise no_column(reader.file, line, naming, name, names, hint)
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
        texts, label = (
            [cells[place] for place in self.text],
            None if self.label is None else cells[self.label],
        )
        kept = {name: cells[place] for name, place in self.kept.items()}
        return record_of(self.reader.file, line, texts, label, kept, raw, header)


def no_column(
    file: InputFile, line: int, naming: str, name: str, names: Sequence[str], hint: str = ""
) -> InputError:
    """The error for a column that the option `naming` names, and that is not among `names`."""
    found = ", ".join(repr(each.strip()[:40]) for each in names[:30]) or "none"
    return file.error(
        line,
        f"no column {name!r}; found {found}. Give {option(naming)} a name or a number from 1{hint}",
    )


def record_of(
    file: InputFile,
    line: int,
    texts: list[Any],
    label: Any,
    kept: dict[str, Any],
    raw: str,
    header: str = "",
) -> Record:
    """The record for the values of a row's wanted columns. Each text becomes a line."""
    text = "\n".join(filter(None, [_string(file, line, each) for each in texts]))
    label = file.label if label is None else clean_label(_string(file, line, label)) or None
    if kept and _nesting(list(kept.values())) > limits.MAX_NESTING + 1:
        raise file.error(
            line, f"a kept value is nested deeper than the limit of {limits.MAX_NESTING}"
        )
    return Record(text, str(file), line, label, kept, raw, header)


def _string(file: InputFile, line: int, cell: Any) -> str:
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").replace("\r", "\n") if "\r" in cell else cell
    if isinstance(cell, dict | list):
        raise file.error(
            line,
            "expected text, but the column holds a list or an object; name a field in it, as in "
            "doc.body",
        )
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None else str(cell)


def _nesting(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        level = [
            item for each in level for item in (each.values() if isinstance(each, dict) else each)
        ]
        depth += 1
    return depth
