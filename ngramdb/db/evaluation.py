"""Running a user's expression over documents, with a column for each field that it names."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache, lru_cache
from itertools import chain, count, islice
from typing import Any

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb.db.damage import checked_object
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry, StoredContents, entries, field_kinds
from ngramdb.db.user_sql import Condition, read_only_rows
from ngramdb.documents.condition_sql import (
    READ,
    Kind,
    Operand,
    Translation,
    quoted_name,
    quoted_text,
)
from ngramdb.documents.condition_syntax import Parser
from ngramdb.documents.field_values import Conventions, as_number, is_huge, spelled_number
from ngramdb.documents.fields import NUMBER, VIEW_COLUMNS, column_names
from ngramdb.documents.texts import SourceText
from ngramdb.errors import QueryError, few, option, warn

_OWN_COLUMNS = (
    dict.fromkeys([*VIEW_COLUMNS, "text"], Kind.PLAIN_TEXT)
    | dict.fromkeys(["number", "line", "sentences", "words"], Kind.NUMBER)
    | {"added_at": Kind.INSTANT}
)
_HIDDEN = "\1"  # starts the name of a column that no field is called like
_SOURCE_ID = quoted_name(f"{_HIDDEN}source")
_KEY = f"{_SOURCE_ID} << 32 | number"  # of a document
_MOST_LISTED = 50
_ROWS_AT_ONCE = 256

# The view `documents`, in two parts so that a query can add columns.
_DOCUMENT_COLUMNS = (
    "m.name AS model, s.name AS source, d.number, d.line, d.sentences, d.words, "
    "d.added_at, d.fields"
)
_DOCUMENT_TABLES = (
    "_sources s JOIN _models m ON m.id = s.model CROSS JOIN _documents d WHERE d.source = s.id"
)


class Evaluation:
    """A user's expression, made ready to run over the documents of the sources in its `scope`."""

    def __init__(
        self, snapshot: Snapshot, sources: list[Entry], scope: list[Entry], expression: Condition
    ) -> None:
        self._snapshot, self._scope, self._expression = snapshot, scope, expression
        self._sources = {source.id: source for source in sources}
        self._fields, self._opened = _Fields(snapshot, sources, scope), lru_cache(2)(self._open)
        self._translation = Translation(self._column, self._fields.conventions)
        self._columns = {_SOURCE_ID: "s.id"}  # SQL for those that the view `documents` lacks

    def matching(self, removing: bool) -> list[Array]:
        """Return the sorted numbers of each source's documents that meet the condition."""
        test = self._translation.truth(self._parsed(self._expression.given))
        keys = np.sort(np.fromiter(chain.from_iterable(self._rows(_KEY, test)), np.int64))
        self._report(removing)
        return [keys[span] & 0xFFFFFFFF for span in self._spans(keys)]

    def groups(self) -> tuple[list[Any], list[Array]]:
        """Return the expression's distinct values, and three rows for each source's documents.

        Those are their sentences, their words, and the indices of their values.
        """
        given = self._expression.given
        is_field = self._fields.exists(given.strip().lower())  # whose name may need quotes
        value = self._parsed(quoted_name(given.strip()) if is_field else given)
        sqls = f"{value.sql}, NULL"
        if stored := value.as_stored:  # which is all that most values need
            is_unsure = f"typeof({stored}) = 'real' OR {stored} IN (0, 1)"  # rounded, or a truth
            sqls = f"{stored}, iif({is_unsure}, {value.sql}, NULL)"
        index: dict[tuple[Any, Any], int] = defaultdict(count().__next__)
        rows, blocks = self._rows(f"{_KEY}, sentences, words, {sqls}"), [np.empty((4, 0), np.int64)]
        while columns := list(zip(*islice(rows, _ROWS_AT_ONCE), strict=True)):
            indices = map(index.__getitem__, zip(*columns[3:], strict=True))
            blocks.append(np.fromiter(chain(*columns[:3], indices), np.int64).reshape(4, -1))
        found = np.hstack(blocks)
        self._report(removing=False)
        if found.shape[1] != sum(source.rows for source in self._scope):
            raise QueryError(f"{option('by')} must give a value for each document, as year does")
        found, groups = found.take(found[0].argsort(kind="stable"), axis=1), dict[Any, int]()
        values = [plain if exact is None else as_number(exact) for plain, exact in index]
        exacts = {exact for _, exact in index if exact is not None}
        # Beside text, which may spell `true` too, truth values stay 1 and 0.
        if stored and exacts <= {"true", "false"} and str not in map(type, values):
            values = [bool(each) if each in (0, 1) else each for each in values]
        joined = _joined_by_number(values) if stored else values
        places = [groups.setdefault(each, len(groups)) for each in joined]
        found[3] = np.array(places, np.int64).take(found[3])
        return list(groups), [found[1:, span] for span in self._spans(found[0])]

    def _spans(self, keys: Array) -> Iterator[slice]:
        """Return where each source's documents are among some sorted keys."""
        ids = np.array([source.id for source in self._scope], np.int64)
        return map(slice, keys.searchsorted(ids << 32), keys.searchsorted(ids + 1 << 32))

    def _parsed(self, sql: str) -> Operand:
        expression = self._expression
        return Parser(sql, expression.parameters, expression.called, self._translation).whole()

    def _column(self, table: str, sql: str, name: str) -> Operand:
        """Return what a name stands for, or raise QueryError if it could be two things."""
        column, fields = name.lower(), self._fields
        if kind := _OWN_COLUMNS.get(column):
            if not table and fields.shadows(column):
                raise QueryError(
                    f"{column} is both a field and a column of every document; write "
                    f"kept_{column} for the field, or documents.{column} for the column"
                )
            if column == "text":
                self._columns[column] = "ngramdb_text(s.id, d.number)"
            return Operand(sql, kind)
        if not fields.exists(column):
            return Operand(sql, Kind.ANY)
        # In each spelling, since SQLite ignores the case of ASCII's letters alone.
        self._columns[quoted_name(name)] = fields.value(column)
        stored = quoted_name(f"{_HIDDEN}field {column}")
        self._columns[stored] = fields.looked_up(column, "json_extract")
        own, is_text = frozenset([column]), fields.is_text(column)
        # Only the view has the hidden column, and a subquery's name may be another table's.
        stored = "" if self._translation.depth else table + stored
        return Operand(sql, Kind.ANY, fields=own, is_text=is_text, as_stored=stored)

    def _rows(self, columns: str, test: str = "true") -> Iterator[Sequence[Any]]:
        """Yield some columns of the documents in scope that pass a test."""
        own = [_DOCUMENT_COLUMNS, *(f"{sql} AS {name}" for name, sql in self._columns.items())]
        if len(self._scope) < len(self._sources):
            test = f"{_among(_SOURCE_ID, self._scope)} AND {test}"
        # Under the view's name, so that a subquery of the condition sees the fields too.
        query = (
            f"WITH documents AS NOT MATERIALIZED (SELECT {', '.join(own)} FROM {_DOCUMENT_TABLES}) "
            f"SELECT {columns} FROM documents WHERE {test}"
        )
        bindings, called = self._translation.bindings, self._expression.called
        functions: dict[str, Any] = {READ: self._translation.read}
        functions |= {"ngramdb_text": self._text, "ngramdb_number": _exact_number}
        try:
            with closing(
                read_only_rows(self._snapshot, query, bindings, functions, called)
            ) as rows:
                next(rows)  # the columns' names
                yield from rows
        except QueryError as error:
            if "no such column" not in str(error):
                raise
            raise QueryError(
                f"{error}. The fields of {self._snapshot.path} are: {self._fields.listed()}. The "
                f"other columns are {', '.join(_OWN_COLUMNS)}. Put text in single quotes, and a "
                "name that has a dot or a space in double quotes"
            ) from error

    def _report(self, removing: bool) -> None:
        """Say how many values counted as null. Raise QueryError if the result can't be trusted."""
        readings = self._translation.readings
        for reading in readings:
            if reading.unread and reading.sql:  # tally them all, since the condition may skip some
                tallies = reading.read, reading.unread, reading.misread
                reading.read = reading.unread = reading.misread = 0
                try:
                    list(self._rows(f"count({reading.sql})"))
                except QueryError:  # at a value which the condition guards against
                    reading.read, reading.unread, reading.misread = tallies
        for message in filter(None, dict.fromkeys([each.verdict(removing) for each in readings])):
            warn(message)

    def _open(self, id: int) -> tuple[Array, SourceText]:
        contents = StoredContents(self._snapshot, self._sources[id])
        return contents.layout.numbers, SourceText(contents)

    def _text(self, id: int, number: int) -> str:
        """Return the text of a document, given its source's id and its number."""
        numbers, text = self._opened(id)
        place, parts, size = int(numbers.searchsorted(numbers.dtype.type(number))), [], 0
        for part in text.document(place, self._snapshot.tokenizer):
            parts.append(part)
            if (size := size + len(part)) > limits.MAX_LISTED_CHARS:
                raise QueryError(
                    f"{self._sources[id].name} is past the limit of {limits.MAX_LISTED_CHARS:,} "
                    "characters for text in a condition; use search, or first leave it out, as "
                    "in words < 1000000 AND text LIKE ..."
                )
        return "".join(parts).replace("\0", " ")  # where SQLite would stop


def field_names(snapshot: Snapshot) -> list[str]:
    """Return the name in a condition of each field that the store's sources have."""
    sources = entries(snapshot)
    return _Fields(snapshot, sources, sources).titles()


def _joined_by_number(values: list[Any]) -> Iterator[Any]:
    """Yield the group of each of a field's values.

    Text that spells a number which the field also holds joins that number's group.
    """
    numbers: dict[Any, Any] = {each: each for each in values if isinstance(each, int | float)}
    for value in values:
        yield numbers.get(spelled_number(value), value) if isinstance(value, str) else value


class _Fields:
    """The fields of a store's documents, by the lower-cased names of their columns."""

    def __init__(self, snapshot: Snapshot, sources: list[Entry], scope: list[Entry]) -> None:
        self._execute, self._scope = snapshot.driver.execute, {source.id for source in scope}
        self._holders: dict[str, list[Entry]] = defaultdict(list)  # by a field's own name
        self._numeric: set[str] = set()
        parsed = cache(field_kinds)
        for source in sources:
            for name, kinds in parsed(source.field_kinds).items():
                self._holders[name].append(source)
                if NUMBER in kinds:
                    self._numeric.add(name)
        self._titles = column_names(dict.fromkeys(sorted(self._holders)), _OWN_COLUMNS)
        self._names: dict[str, list[str]] = defaultdict(list)  # the fields' own, by column
        for name, title in self._titles.items():
            self._names[title.lower()].append(name)
        self.exists, self.conventions = cache(self._exists), cache(self._conventions)

    def _sources(self, column: str) -> list[Entry]:
        return [source for name in self._names[column] for source in self._holders[name]]

    def _exists(self, column: str) -> bool:
        """Return whether any document has a field. Older sources list some that have left."""
        if column not in self._names:
            return False
        query = (
            f"SELECT 1 FROM _documents d WHERE {_among('source', self._sources(column))} "
            f"AND {self.looked_up(column, 'json_type')} IS NOT NULL LIMIT 1"
        )
        return bool(self._execute(query).fetchall())

    def shadows(self, name: str) -> bool:
        """Return whether a field has the name of one of the columns that every document has."""
        titles = (title for own, title in self._titles.items() if own.lower() == name)
        return any(self.exists(title.lower()) for title in titles)

    def titles(self) -> list[str]:
        """Return the name of each field's column, in one of its spellings."""
        return [self._titles[names[0]] for names in self._names.values()]

    def listed(self) -> str:
        """Return the first of the fields' names, for a message."""
        titles = self.titles()
        shown = [title for title in titles[:_MOST_LISTED] if self.exists(title.lower())]
        return few(shown + titles[_MOST_LISTED:], len(shown)) or "none"

    def is_text(self, column: str) -> bool:
        """Return whether a field holds no number or truth value."""
        return self._numeric.isdisjoint(self._names[column])

    def _conventions(self, columns: frozenset[str]) -> Conventions:
        """Return how the sources in scope write some fields."""
        sources = [each for own in columns for each in self._sources(own) if each.id in self._scope]

        def values() -> Iterator[str]:
            for column in columns:
                value = f"CAST({self.looked_up(column, 'json_extract')} AS TEXT)"
                query = f"SELECT {value} FROM _documents d WHERE {_among('source', sources)}"
                yield from (text for (text,) in self._execute(query) if text)

        alike = {(each.options, os.path.splitext(each.name)[1]): each for each in sources}
        return Conventions(values, {each.cell_delimiter for each in alike.values()})

    def looked_up(self, column: str, function: str) -> str:
        """Return SQL for the `json_type` or `json_extract` of a field in the document `d`."""
        return _first(_looked_up(name, function) for name in self._names[column])

    def value(self, column: str) -> str:
        """Return SQL for a field's value in the document `d`.

        A truth value is its word, and an integer that SQLite would round is its digits.
        """
        if self.is_text(column):
            return self.looked_up(column, "json_extract")
        return _first(map(_exact_value, self._names[column]))


def _exact_value(name: str) -> str:
    kind, value = _looked_up(name, "json_type"), _looked_up(name, "json_extract")
    return (
        f"CASE typeof({value}) WHEN 'real' THEN ngramdb_number(d.fields, {quoted_text(name)}) "
        f"WHEN 'integer' THEN iif({kind} = 'integer', {value}, {kind}) ELSE {value} END"
    )


def _exact_number(fields: str, name: str) -> int | float | str:
    """Return the number in a field of a JSON object, or its digits if SQLite would round it."""
    number: int | float = checked_object(fields, "a document's fields")[name]
    return str(number) if is_huge(number) else number


def _looked_up(name: str, function: str) -> str:
    """Return SQL that applies `json_extract` or `json_type` to one field of the document `d`."""
    if json.dumps(name, ensure_ascii=False) == f'"{name}"':
        path = quoted_text(f'$."{name}"')
        return f"{function}(d.fields, {path})"
    # A JSON path has no way to escape a character.
    wanted = "type" if function == "json_type" else "value"
    return f"(SELECT {wanted} FROM json_each(d.fields) WHERE key = {quoted_text(name)})"


def _first(values: Iterable[str]) -> str:
    """Return SQL for the first of some values that isn't null."""
    first, *others = values
    return f"coalesce({', '.join([first, *others])})" if others else first


def _among(id: str, sources: list[Entry]) -> str:
    """Return the condition that a column holds the id of one of some sources."""
    return f"{id} IN ({','.join(str(source.id) for source in sources)})"
