"""What every format with rows and columns has in common, and how columns are named."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import Any

from ngramdb import limits
from ngramdb.errors import InputError, option
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import FileReader
from ngramdb.files.records import RowLayout, Rows, column_key
from ngramdb.files.streams import string_blocks, with_lf
from ngramdb.text.normalizing import clean_label
from ngramdb.text.prose import is_wrapped

MISSING: Any = object()  # the value at a path that a row doesn't have


class Items(list[Any]):
    """The values that a dotted path found across a list's items, as opposed to one list value."""


class AmbiguousName(Exception):
    """Raised when a name matches several fields that differ only in letter case or spacing."""


class MissingColumn(InputError):
    """Raised when a table lacks a column that was asked for. It has the columns `found`."""

    found: Sequence[str] = ()


class TableReader(FileReader):
    """The base of readers of tables, where each row is a document. A subclass yields `batches`."""

    has_columns = True

    @abstractmethod
    def batches(self) -> Iterator[Rows]:
        """Yield the rows in bounded batches, from `rows_of` or from a `Header`."""

    def columns(self) -> Iterator[Rows]:
        """Yield the `batches`. With a label column, leave out and report rows with no label."""
        missing = first = 0
        for rows in self.batches():
            if self.options.label_column and not all(rows.labels):
                for line, text, label in zip(rows.lines, rows.texts, rows.labels, strict=True):
                    if text.strip() and not label:
                        missing, first = missing + 1, first or line
                rows = rows.at(list(compress(range(len(rows)), rows.labels)))
            if rows:
                yield rows
        if missing:
            self.notes.warnings.append(
                f"{self.file}: left out {missing} row(s) with no label, the first on line {first}"
            )

    def rows(self, as_documents: bool = False) -> Iterator[Rows]:
        batches = self.columns() if as_documents else filter(None, self.batches())
        return self._split(batches, is_whole=as_documents)

    def running_text(self) -> Iterator[str]:
        for rows in self._split(self.batches(), is_whole=True):
            for text, line in zip(rows.texts, rows.lines, strict=True):
                yield from string_blocks(text.replace("\0", " ") + "\n", rows.source, line)

    def _split(self, batches: Iterator[Rows], is_whole: bool) -> Iterator[Rows]:
        """Yield rows with a sentence on each line. Only whole texts are looked at for wrapping."""
        for rows in batches:
            if "\r" in "".join(rows.texts):
                rows.texts = list(map(with_lf, rows.texts))
            if (is_whole or self.splitter.split != "auto") and self.splitter.any_prose(rows.texts):
                rows.texts = list(map(self.splitter.text, rows.texts))
            yield rows

    def rows_of(
        self,
        columns: list[list[Any]],
        lines: Sequence[int],
        raws: Sequence[str],
        cells: Sequence[Any],
        layout: RowLayout,
    ) -> Rows:
        """Return some rows, given their values in each of the `wanted_columns`."""
        options, count = self.options, len(self.options.text_column) or 1
        texts, others, parts = columns[0], list(map(_with_nulls, columns[count:])), []
        if count > 1 or set(map(type, texts)) != {str}:
            parts = list(map(self._parts, lines, *columns[:count]))
            # A blank line between texts keeps a sentence of prose from running across two.
            texts = list(map(("\n\n" if options.split == "sentences" else "\n").join, parts))
            for place in compress(range(len(texts)), map(is_wrapped, texts)):
                texts[place] = ("\n" if options.split == "lines" else "\n\n").join(parts[place])
            parts = [each if len(each) > 1 else () for each in parts]
            self.notes.has_parts |= count == 1 and any(parts)
        labels = [self.file.label] * len(lines)
        if options.label_column:
            labels = [clean_label(each) or None for each in map(self._text, lines, others.pop(0))]
        for column in others:
            if nesting_depth(column) > limits.MAX_NESTING + 1:
                line = lines[column.index(max(column, key=nesting_depth))]
                raise self.file.error(
                    line, f"a kept value is nested deeper than the limit of {limits.MAX_NESTING}"
                )
        kept = dict(zip(options.keep, others, strict=True))
        return Rows(str(self.file), lines, texts, labels, raws, (), parts, cells, layout, kept)

    def no_column(
        self, line: int, naming: str, name: str, names: Sequence[str], advice: str = ""
    ) -> InputError:
        """Return the error for a column that the option `naming` asked for, and `names` lacks."""
        found = ", ".join(repr(each.strip()[:40]) for each in names[:30]) or "none"
        giving = "Give" if naming == "keep" else f"Give {option(naming)}"  # many options keep some
        cause = f"no column {name!r}; found {found}. {giving} a name or a number from 1{advice}"
        error = MissingColumn(self.file.error(line, cause).template)
        error.found = names
        return error

    def _parts(self, line: int, *values: Any) -> tuple[str, ...]:
        """Return the texts in a row's text columns. A list of strings gives one for each item."""
        many = list if self.options.lists_as_items else Items
        texts: list[str | None] = []
        for value in values:
            for item in value if isinstance(value, many) else [value]:
                is_list = isinstance(item, list) and set(map(type, item)) <= {str, type(None)}
                texts += item if is_list else [self._text(line, item)]
        return tuple(filter(None, texts))

    def _text(self, line: int, value: Any) -> str:
        """Return a value as text. Raise InputError for a list or an object."""
        if isinstance(value, dict | list):
            raise self.file.error(
                line,
                "expected text, but the column holds a list or an object; name a field in it, as "
                "in doc.body",
            )
        if isinstance(value, bool):
            return str(value).lower()
        return "" if value is None or value is MISSING else str(value)


class Header(RowLayout):
    """The layout of a table whose rows are lists of text, and the places of its wanted columns.

    Attributes:
        needed: The number of cells that a row needs in order to have every wanted column.
    """

    def __init__(self, reader: TableReader, names: list[str], line: int = 1, advice: str = ""):
        """Find the wanted columns by name or number. `advice` ends the error for a missing one."""
        self._reader, self._names, self.row_bytes = reader, names, 8 * len(names)
        self._places: list[int | str] = []  # a name stands for a folder's value
        keys = list(map(column_key, names))
        for naming, name in wanted_columns(reader.options):
            number = column_number(name)
            if keys.count(column_key(name)) > 1 and number is None:
                raise reader.file.error(
                    line,
                    f"several columns are named {name!r}; give {option(naming)} a number from 1",
                )
            if number is not None and 1 <= number <= len(names):
                self._places.append(number - 1)
            elif column_key(name) in keys:
                self._places.append(keys.index(column_key(name)))
            elif name in reader.partition:
                self._places.append(name)
            else:
                raise reader.no_column(line, naming, name, names, advice)
        self.needed = 1 + max((each for each in self._places if isinstance(each, int)), default=0)

    def rows(self, cells: list[list[str]], lines: Sequence[int], raws: Sequence[str]) -> Rows:
        """Return the rows that have these cells, line numbers and texts in the file."""
        return self._reader.rows_of(self.wanted(cells), lines, raws, cells, self)

    def wanted(self, cells: list[list[str]]) -> list[list[Any]]:
        """Return some rows' values in each of the wanted columns."""
        return [
            list(map(itemgetter(place), cells))
            if isinstance(place, int)
            else [self._reader.partition[place]] * len(cells)
            for place in self._places
        ]

    def names(self, rows: Rows) -> Collection[str]:
        return self._names

    def dicts(self, rows: Rows) -> Sequence[dict[str, Any]]:
        return [dict(zip(self._names, chain(row, repeat("")), strict=False)) for row in rows.cells]


def wanted_columns(options: ReadOptions) -> list[tuple[str, str]]:
    """Return an (option, column name) pair for each column to read: text, label, then kept ones."""
    wanted = [("text_column", name) for name in options.text_column or ["text"]]
    if options.label_column:
        wanted.append(("label_column", options.label_column))
    return wanted + [("keep", name) for name in options.keep]


def column_number(name: str) -> int | None:
    """Return the number that a column's name spells, or None if it isn't all digits."""
    return int(name) if name.isascii() and name.isdigit() else None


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
            raise AmbiguousName(f"several columns are named {name!r}; give one exactly")
        found += [(key, rest) for key in matches]
    return tuple(found)


def is_absent(value: Any) -> bool:
    """Return whether a result of `value_at` means that the path found nothing."""
    return value is MISSING or (isinstance(value, Items) and not value)


def _with_nulls(column: list[Any]) -> list[Any]:
    """Return a column with None wherever a path found nothing."""
    if {object, Items}.isdisjoint(map(type, column)):
        return column
    return [None if is_absent(value) else value for value in column]


def nesting_depth(value: Any) -> int:
    """Return how many levels of lists and dictionaries a value has, up to past the limit."""
    depth, level = 0, [value]
    # A caller's value may even hold itself.
    while depth <= limits.MAX_NESTING + 1 and (
        nested := tuple(kind for kind in set(map(type, level)) if issubclass(kind, dict | list))
    ):
        level = list(compress(level, map(isinstance, level, repeat(nested))))
        level = list(chain.from_iterable(x.values() if isinstance(x, dict) else x for x in level))
        depth += 1
    return depth
