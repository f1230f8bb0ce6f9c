"""Matching the columns that the user named with those that a table has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ngramdb import limits
from ngramdb.errors import InputError
from ngramdb.inputs.cells import column_key
from ngramdb.inputs.files import InputFile
from ngramdb.inputs.formats.reader import FileReader
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.records import Record
from ngramdb.messages import option
from ngramdb.tokens.normalizing import clean_label

_FLAT_TYPES = frozenset([str, int, float, bool, type(None)])


def column_number(name: str) -> int | None:
    """Return the number that a column's name spells, or None if it isn't all digits."""
    return int(name) if name.isascii() and name.isdigit() else None


def wanted_columns(options: ReadOptions) -> list[tuple[str, str]]:
    """Return an (option, column name) pair for each column to read: text, label, then kept ones."""
    wanted = [("text_column", name) for name in options.text_column or ["text"]]
    if options.label_column:
        wanted.append(("label_column", options.label_column))
    return wanted + [("keep", name) for name in options.keep]


@dataclass(frozen=True, slots=True)
class Columns:
    """The indices of the text, label and kept columns in a table's rows.

    A negative index stands for a value in `from_folders`, which go after each row's own cells.
    """

    reader: FileReader
    text: list[int]
    label: int | None
    kept: dict[str, int]
    from_folders: list[Any]

    @classmethod
    def find(cls, reader: FileReader, names: Sequence[str], line: int, hint: str) -> "Columns":
        """Find the wanted columns among a table's column `names`, by name or by number.

        Raise InputError if one is ambiguous or missing. `hint` ends the message for a missing one.
        """
        keep = reader.options.keep
        keys = [column_key(name) for name in names]
        places = []
        from_folders: list[Any] = []
        for naming, name in wanted_columns(reader.options):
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
            elif name in reader.partition:
                from_folders.insert(0, reader.partition[name])
                places.append(-len(from_folders))
            else:
                raise no_column(reader.file, line, naming, name, names, hint)
        text_columns = len(reader.options.text_column) or 1
        label = places[text_columns] if reader.options.label_column else None
        kept = dict(zip(keep, places[len(places) - len(keep) :], strict=True))
        return cls(reader, places[:text_columns], label, kept, from_folders)

    @property
    def width(self) -> int:
        """Return the number of cells that a row needs in order to have every wanted column."""
        return 1 + max(*self.text, self.label or 0, *self.kept.values())

    def record(self, cells: Sequence[Any], line: int, raw: str, header: str = "") -> Record:
        """Return the record made from a row's cells."""
        if self.from_folders:
            cells = [*cells, *self.from_folders]
        texts = [cells[place] for place in self.text]
        label = None if self.label is None else cells[self.label]
        kept = {name: cells[place] for name, place in self.kept.items()}
        return record_of(self.reader, line, texts, label, kept, raw, header)


def no_column(
    file: InputFile, line: int, naming: str, name: str, names: Sequence[str], hint: str = ""
) -> InputError:
    """Return the error for a column `name` that is not among a table's `names`.

    `naming` is the option that asked for the column.
    """
    found = ", ".join(repr(each.strip()[:40]) for each in names[:30]) or "none"
    giving = "Give" if naming == "keep" else f"Give {option(naming)}"  # many options keep columns
    return file.error(
        line, f"no column {name!r}; found {found}. {giving} a name or a number from 1{hint}"
    )


def record_of(
    reader: FileReader,
    line: int,
    texts: list[Any],
    label: Any,
    kept: dict[str, Any],
    raw: str,
    header: str = "",
) -> Record:
    """Return the record made from a row's text, label and kept values, with each text on a line.

    Texts that are prose get a blank line between them, so that no sentence runs across two.
    """
    file, between = reader.file, "\n" if reader.options.split == "lines" else "\n\n"
    cells = [item for each in texts for item in (each if _lists_strings(each) else [each])]
    parts = tuple(filter(None, [_cell_text(file, line, each) for each in cells]))
    label = file.label if label is None else clean_label(_cell_text(file, line, label)) or None
    is_flat = _FLAT_TYPES.issuperset(map(type, kept.values()))
    if not is_flat and nesting_depth(list(kept.values())) > limits.MAX_NESTING + 1:
        raise file.error(
            line, f"a kept value is nested deeper than the limit of {limits.MAX_NESTING}"
        )
    text, parts = between.join(parts), parts if len(parts) > 1 else ()
    return Record(text, str(file), line, label, kept, raw, header, parts=parts)


def _lists_strings(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(item, str | None) for item in cell)


def _cell_text(file: InputFile, line: int, cell: Any) -> str:
    """Return a cell's value as text. Raise InputError for a list or an object."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, dict | list):
        raise file.error(
            line,
            "expected text, but the column holds a list or an object; name a field in it, as in "
            "doc.body",
        )
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None else str(cell)


def nesting_depth(value: Any) -> int:
    """Return how many levels of lists and dictionaries a value has, up to past the limit."""
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        level = [
            item for each in level for item in (each.values() if isinstance(each, dict) else each)
        ]
        depth += 1
        if depth > limits.MAX_NESTING + 1:  # a caller's value may even hold itself
            break
    return depth
