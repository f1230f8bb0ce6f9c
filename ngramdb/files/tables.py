"""What every format with rows and columns has in common, and how columns are named."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ngramdb import limits
from ngramdb._util.threads import batches
from ngramdb.errors import InputError, option
from ngramdb.files.finding import InputFile
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import FileReader
from ngramdb.files.records import Record, RowColumns, column_key, with_row
from ngramdb.files.streams import string_blocks, with_lf
from ngramdb.text.normalizing import clean_label
from ngramdb.text.prose import split_sentences

_BLOCK_CHARS = 100_000


class TableReader(FileReader):
    """The base of readers of tables, where each row is a document. A subclass yields the `rows`."""

    has_columns = True

    @abstractmethod
    def rows(self) -> Iterator[Record]:
        """Yield a record for each row, with its text as it was decoded."""

    def labelled_rows(self) -> Iterator[Record]:
        """Yield the `rows`. With a label column, skip and report those that have no label."""
        missing = first = 0
        for record in self.rows():
            if record.label or not self.options.label_column:
                yield record
            elif record.text.strip():
                missing, first = missing + 1, first or record.line
        if missing:
            self.notes.append(
                f"{self.file}: left out {missing} row(s) with no label, the first on line {first}"
            )

    def columns(self) -> Iterator[RowColumns]:
        """Yield the `labelled_rows` many at a time. A format may do that without records."""
        return in_columns(self.labelled_rows())

    def records(self) -> Iterator[Record]:
        return map(self._in_sentences, self.rows())

    def documents(self) -> Iterator[Record]:
        return map(self._in_sentences, self.labelled_rows())

    def running_text(self) -> Iterator[str]:
        for record in self.records():
            text = record.text.replace("\0", " ") + "\n"
            yield from string_blocks(text, record.source, record.line)

    def _in_sentences(self, record: Record) -> Record:
        """Return a row's record with a sentence on each line of its text, and LF between them."""
        text = with_lf(record.text)
        if self.options.split == "sentences":
            text = "".join(split_sentences([text], self.options.language)).rstrip("\n")
        return record if text is record.text else replace(record, text=text)


def in_columns(records: Iterable[Record]) -> Iterator[RowColumns]:
    """Yield some records as columns, in blocks of bounded size."""
    return map(
        RowColumns.of,
        batches(records, lambda each: len(each.text) + len(each.raw) + 100, _BLOCK_CHARS),
    )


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


MISSING: Any = object()

# A row's number, its fields, its raw text or None, and its whole row for `with_row`.
Object = tuple[int, dict[str, Any], str | None, Any]


class Items(list[Any]):
    """The values that a dotted path found across a list's items, as opposed to one list value."""


class NestedReader(TableReader):
    """The base of readers whose rows are nested objects, which a subclass yields in `objects`.

    Rows without the text field are reported and left out.
    """

    has_typed_cells = True

    @abstractmethod
    def objects(self) -> Iterator[Object]:
        """Yield each row. Its dictionary of fields may be reused for the next."""

    def rows(self) -> Iterator[Record]:
        finder = FieldFinder(self)
        yield from finder.records(self.objects())
        finder.finish()


class FieldFinder:
    """Finds the wanted fields in a file's rows, and notes those that never turn up."""

    def __init__(self, reader: NestedReader) -> None:
        self._reader, self._wanted = reader, wanted_columns(reader.options)
        self._never_seen = dict(enumerate(self._wanted))
        self._left_out = self._first_left_out = 0
        self._example: tuple[int, list[str]] | None = None

    def records(self, objects: Iterable[Object]) -> Iterator[Record]:
        """Yield a record for each of some rows that has a text field."""
        file, options, partition = self._reader.file, self._reader.options, self._reader.partition
        wanted = self._wanted
        texts, has_label = len(options.text_column) or 1, bool(options.label_column)
        many = list if options.lists_as_items else Items
        for line, row, raw, whole in objects:
            try:
                values = [value_at(row, name) for _, name in wanted]
            except AmbiguousName as error:
                raise file.error(
                    line, f"several columns are named {error}; give one exactly"
                ) from None
            if partition:
                values = [
                    partition.get(name, value) if value is MISSING else value
                    for (_, name), value in zip(wanted, values, strict=True)
                ]
            if unseen := self._never_seen:
                self._example = self._example or (line, field_names(row))
                self._never_seen = {n: each for n, each in unseen.items() if _is_absent(values[n])}
            found = [value for value in values[:texts] if value is not MISSING]
            if not found:
                self._left_out += 1
                self._first_left_out = self._first_left_out or line
                continue
            lines = [
                item for value in found for item in (value if isinstance(value, many) else [value])
            ]
            others = [None if _is_absent(value) else value for value in values[texts:]]
            label = others.pop(0) if has_label else None
            kept = dict(zip(options.keep, others, strict=True))
            record = record_of(self._reader, line, lines, label, kept, raw or "")
            if record.parts and texts == 1:
                self._reader.has_parts = True
            if raw is None:
                record = replace(record, raw=with_lf(record.text) + "\n")
            yield with_row(record, whole) if options.whole_rows else record

    def note_all_seen(self) -> None:
        """Note that a row had every wanted field, though it wasn't given to `records`."""
        self._never_seen = {}

    def finish(self) -> None:
        """Raise InputError for a field that no row had, and note the rows that were left out."""
        file = self._reader.file
        if self._example and self._never_seen:
            line, names = self._example
            raise no_column(file, line, *next(iter(self._never_seen.values())), names)
        if self._left_out:
            self._reader.notes.append(
                f"{file}: left out {self._left_out:,} row(s) with no field {self._wanted[0][1]!r}, "
                f"the first on line {self._first_left_out}"
            )


def _is_absent(value: Any) -> bool:
    """Return whether a result of `value_at` means that the path found nothing."""
    return value is MISSING or (isinstance(value, Items) and not value)


class AmbiguousName(Exception):
    """Raised when a name matches several fields that differ only in letter case or spacing."""


def value_at(value: Any, path: str) -> Any:
    """Return the value at a dotted path such as `doc.body`, or MISSING if there is none.

    A path through a list gives the `Items` that it finds there. A null on the way counts as an
    empty list.
    """
    if isinstance(value, dict):
        if path in value:
            return value[path]
        for key, rest in steps(tuple(value), path):
            found = value[key] if rest is None else value_at(value[key], rest)
            if found is not MISSING:
                return found
    elif isinstance(value, list):
        found = [each for each in (value_at(item, path) for item in value) if each is not MISSING]
        if found or not value:
            return Items(
                item for each in found for item in (each if isinstance(each, Items) else [each])
            )
    elif value is None:
        return Items()
    return MISSING


@lru_cache(1024)
def steps(keys: tuple[str, ...], path: str) -> tuple[tuple[str, str | None], ...]:
    """Return each key that a dotted path may start with, and the rest of the path or None.

    A key may itself hold dots, so several can fit. The longest comes first.
    """
    found, parts = [], path.split(".")
    for length in range(len(parts), 0, -1):
        name = ".".join(parts[:length])
        rest = ".".join(parts[length:]) if length < len(parts) else None
        matches = (
            [name] if name in keys else [key for key in keys if column_key(key) == column_key(name)]
        )
        if not matches and 1 <= (number := column_number(name) or 0) <= len(keys):
            matches = [keys[number - 1]]
        if len(matches) > 1:
            raise AmbiguousName(repr(name))
        found += [(key, rest) for key in matches]
    return tuple(found)


def field_names(value: Any, depth: int = 3) -> list[str]:
    """Return the dotted paths of a row's fields, down to `depth` levels, for an error message."""
    if isinstance(value, list) and value:
        value = value[0]
    if not isinstance(value, dict) or not depth:
        return []
    names = []
    for key, item in value.items():
        names += [f"{key}.{inner}" for inner in field_names(item, depth - 1)] or [key]
    return names
