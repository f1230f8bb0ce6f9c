"""Reading rows that are objects, whose fields may hold further objects and lists."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ngramdb.inputs.cells import column_key
from ngramdb.inputs.formats.columns import (
    column_number,
    no_column,
    record_of,
    wanted_columns,
)
from ngramdb.inputs.formats.table import TableReader
from ngramdb.inputs.records import Record, with_row
from ngramdb.inputs.streams import with_lf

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
