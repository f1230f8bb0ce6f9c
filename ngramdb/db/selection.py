"""Choosing documents by a condition. Listing, removing, merging and searching all start here."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb.db.condition import Condition
from ngramdb.db.damage import checked_object
from ngramdb.db.documents import StoredContents
from ngramdb.db.schema import DOCUMENT_COLUMNS, DOCUMENT_TABLES
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry, OpenStore, entries, field_kinds
from ngramdb.db.user_sql import read_only_rows
from ngramdb.documents.condition_sql import READ, Kind, Operand, Translation, Use
from ngramdb.documents.condition_syntax import Node, parse, quoted_name, quoted_text
from ngramdb.documents.field_values import INTEGERS, Ambiguous, Conventions, as_number
from ngramdb.documents.fields import NUMBER, VIEW_COLUMNS, column_names, joined_kinds
from ngramdb.documents.texts import SourceText
from ngramdb.errors import QueryError, few, option, warn

EXACT_NUMBER = "ngramdb_number"  # the name that `exact_number` must have in SQL

_MOST_LISTED = 50


class StoredFields:
    """The fields of a store's documents, by the lower-cased names of their columns.

    A source records the fields that it was given. In an older format some may since have left
    with their documents, so a field is confirmed in the rows.
    """

    def __init__(
        self, store: OpenStore, sources: list[Entry], scope: list[Entry], taken: Collection[str]
    ) -> None:
        """Gather the fields of all the `sources`, given the names that no field's column gets."""
        self._execute = store.connection.driver.execute
        self._scope = {source.id for source in scope}
        self._holders: dict[str, list[Entry]] = defaultdict(list)  # by a field's own name
        self._numeric: set[str] = set()
        parsed = cache(field_kinds)
        for source in sources:
            for name, kinds in parsed(source.field_kinds).items():
                self._holders[name].append(source)
                if NUMBER in kinds:
                    self._numeric.add(name)
        self._names: dict[str, list[str]] = defaultdict(list)  # the fields' own, by column
        self._titles: dict[str, str] = {}  # the columns' names, as spelled
        for name, column in column_names(dict.fromkeys(sorted(self._holders)), taken).items():
            self._names[column.lower()].append(name)
            self._titles.setdefault(column.lower(), column)
        self.exists, self.shadows = cache(self._exists), cache(self._shadows)
        self.conventions = cache(self._conventions)

    def _sources(self, column: str) -> list[Entry]:
        return [source for name in self._names[column] for source in self._holders[name]]

    def _exists(self, column: str) -> bool:
        """Return whether any document has a field, even if only as null."""
        if column not in self._names:
            return False
        query = (
            f"SELECT 1 FROM _documents d WHERE {among_sources('source', self._sources(column))} "
            f"AND {self.looked_up(column, 'json_type')} IS NOT NULL LIMIT 1"
        )
        return bool(self._execute(query).fetchall())

    def _shadows(self, name: str) -> bool:
        """Return whether a field has a name that is taken."""
        kept = [column for column, own in self._names.items() if name in map(str.lower, own)]
        return any(map(self.exists, kept))

    def listed(self) -> str:
        """Return the first of the fields' names, for a message."""
        titles = list(self._titles.items())
        shown = [title for column, title in titles[:_MOST_LISTED] if self.exists(column)]
        return few(shown + [title for _, title in titles[_MOST_LISTED:]], len(shown)) or "none"

    def is_text(self, column: str) -> bool:
        """Return whether a field holds no number or truth value."""
        return self._numeric.isdisjoint(self._names[column])

    def _conventions(self, columns: frozenset[str]) -> Conventions:
        """Return how the sources in scope write some fields."""
        sources = [each for own in columns for each in self._sources(own) if each.id in self._scope]

        def values() -> Iterator[str]:
            chosen = among_sources("source", sources)
            for column in columns:
                value = self.looked_up(column, "json_extract")
                query = f"SELECT CAST({value} AS TEXT) FROM _documents d WHERE {chosen}"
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


def exact_number(fields: str, name: str) -> int | float | str:
    """Return the number in a field of a JSON object, or its digits if SQLite would round it."""
    number: int | float = checked_object(fields, "a document's fields")[name]
    return number if isinstance(number, float) or number in INTEGERS else str(number)


def among_sources(id: str, sources: list[Entry]) -> str:
    """Return the condition that a column holds the id of one of some sources."""
    return f"{id} IN ({','.join(str(source.id) for source in sources)})"


def _exact_value(name: str) -> str:
    kind, value = _looked_up(name, "json_type"), _looked_up(name, "json_extract")
    return (
        f"CASE typeof({value}) WHEN 'real' THEN {EXACT_NUMBER}(d.fields, {quoted_text(name)}) "
        f"WHEN 'integer' THEN iif({kind} = 'integer', {value}, {kind}) ELSE {value} END"
    )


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


_SOURCE_ID = quoted_name("\1source")  # a column that no field is called like
_TEXT = "ngramdb_text"  # the SQL function that gives a document's text
_OWN_COLUMNS = (
    dict.fromkeys([*VIEW_COLUMNS, "text"], Kind.PLAIN_TEXT)
    | dict.fromkeys(["number", "line", "sentences", "words"], Kind.NUMBER)
    | {"added_at": Kind.INSTANT}
)


class Evaluation:
    """A user's expression, made ready to run over the documents of some sources.

    Attributes:
        sql: The expression, in which each field is read as whatever it is compared with.
        bare_type: If it is just a field, SQL for that field's JSON type, and otherwise NULL.
    """

    KEY = f"{_SOURCE_ID} << 32 | number"  # of a document

    def __init__(
        self,
        snapshot: Snapshot,
        sources: list[Entry],
        scope: list[Entry],
        expression: Condition,
        is_test: bool,
    ) -> None:
        """Parse and translate it, given all the store's sources and those in its `scope`."""
        self._snapshot, self._called = snapshot, expression.called
        self._in_scope = "true" if len(scope) == len(sources) else among_sources(_SOURCE_ID, scope)
        self._fields = StoredFields(snapshot, sources, scope, _OWN_COLUMNS)
        self._texts = _Texts(snapshot, sources)
        self._columns: dict[str, str] = {}  # SQL for those that the view `documents` lacks
        given = expression.given
        if not is_test and self._fields.exists(given.strip().lower()):  # which may need quotes
            given = quoted_name(given.strip())
        try:
            tree = parse(given, expression.parameters, expression.called)
            self._translation = Translation(tree, self._column, self._fields.conventions, is_test)
        except RecursionError:
            raise QueryError(f"{expression.called} failed: it is nested too deeply") from None
        self.sql, self.bare_type = self._translation.sql, "NULL"
        if tree.kind == "name" and self._fields.exists(name := tree.value.lower()):
            self.bare_type = quoted_name("\1type")
            self._columns["\1type"] = self._fields.looked_up(name, "json_type")

    def _column(self, name: Node) -> Operand:
        """Return what a name stands for, or raise QueryError if it could be two things."""
        column, fields = name.value.lower(), self._fields
        if kind := _OWN_COLUMNS.get(column):
            if "." not in name.text and fields.shadows(column):
                raise QueryError(
                    f"{column} is both a field and a column of every document; write "
                    f"kept_{column} for the field, or documents.{column} for the column"
                )
            if column == "text":
                self._columns[column] = f"{_TEXT}(s.id, d.number)"
            return Operand(name.text, kind, name.value)
        if not fields.exists(column):
            return Operand(name.text, Kind.ANY, name.value)
        # In each spelling, since SQLite ignores the case of ASCII's letters alone.
        self._columns[name.value] = fields.value(column)
        own, is_text = frozenset([column]), fields.is_text(column)
        return Operand(name.text, Kind.ANY, name.value, fields=own, is_text=is_text)

    def rows(self, columns: str, test: str = "true") -> Iterator[Sequence[Any]]:
        """Yield some columns of the documents in scope that pass a test."""
        own = [DOCUMENT_COLUMNS, f"s.id AS {_SOURCE_ID}"]
        own += (f"{sql} AS {quoted_name(name)}" for name, sql in self._columns.items())
        # Under the view's name, so that a subquery of the condition sees the fields too.
        query = (
            f"WITH documents AS NOT MATERIALIZED (SELECT {', '.join(own)} FROM {DOCUMENT_TABLES}) "
            f"SELECT {columns} FROM documents WHERE {self._in_scope} AND {test}"
        )
        translation = self._translation
        functions: dict[str, Any] = {READ: translation.read, _TEXT: self._texts.of}
        functions[EXACT_NUMBER] = exact_number
        rows = read_only_rows(self._snapshot, query, translation.bindings, functions, self._called)
        try:
            with closing(rows):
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

    def groups(self, values: list[tuple[Any, str | None]]) -> list[Any]:
        """Return the group of each value of the expression, given with its `bare_type`.

        Text that spells a number which the field also holds joins that number's group, since the
        condition for that group would choose it.
        """
        typed = [as_number(v) if kind in ("integer", "true", "false") else v for v, kind in values]
        numbers = {each: each for each in typed if isinstance(each, int | float)}
        for place, (value, kind) in enumerate(values):
            with suppress(Ambiguous):
                if kind == "text" and (number := as_number(value)) is not None:
                    typed[place] = numbers.get(number, value)
        return typed

    def report(self, removing: bool = False) -> None:
        """Say how many values counted as null. Raise QueryError if the result can't be trusted."""
        uses = self._translation.uses
        for use in uses:
            if use.reading.unread:
                self._read_all(use)
        for message in dict.fromkeys([use.reading.verdict(use.way, removing) for use in uses]):
            if message:
                warn(message)

    def _read_all(self, use: Use) -> None:
        """Tally an operand's values in every document, since the condition may skip some."""
        reading = use.reading
        tallies = reading.read, reading.unread, reading.misread
        if use.sql is not None:  # within a subquery, the others are out of reach
            reading.read = reading.unread = reading.misread = 0
            with suppress(QueryError):  # at a value which the condition guards against
                list(self.rows(f"count({use.sql})"))
                return
        reading.read, reading.unread, reading.misread = tallies


class _Texts:
    """Gives the text of documents, quickly if they are asked for in order."""

    def __init__(self, snapshot: Snapshot, sources: list[Entry]) -> None:
        self._snapshot, self._opened = snapshot, lru_cache(2)(self._open)
        self._sources = {source.id: source for source in sources}

    def _open(self, id: int) -> tuple[StoredContents, SourceText]:
        contents = StoredContents(self._snapshot, self._sources[id])
        return contents, SourceText(contents)

    def of(self, id: int, number: int) -> str:
        """Return the text of a document, given its source's id and its number."""
        contents, text = self._opened(id)
        numbers, parts, size = contents.layout.numbers, [], 0
        place = int(numbers.searchsorted(numbers.dtype.type(number)))
        for part in text.document(place, self._snapshot.tokenizer):
            parts.append(part)
            if (size := size + len(part)) > limits.MAX_LISTED_CHARS:
                raise QueryError(
                    f"{contents.source.name} is past the limit of {limits.MAX_LISTED_CHARS:,} "
                    "characters for text in a condition; use search, or first leave it out, as "
                    "in words < 1000000 AND text LIKE ..."
                )
        return "".join(parts).replace("\0", " ")  # where SQLite would stop


class Selected(NamedTuple):
    """Some of the documents of one source."""

    source: Entry
    numbers: Array | None = None  # sorted; None for all of them
    sentence_mask: Array | None = None  # the source's sentences to read; None for all


def all_sources(snapshot: Snapshot, model: str | None = None) -> list[Entry]:
    """Return the sources of one model, or of all, in order of name and model."""
    found = snapshot.cached(Entry, lambda: entries(snapshot))
    return found if model is None else [source for source in found if source.model == model]


def select(
    snapshot: Snapshot, sources: list[Entry], condition: Condition | None, removing: bool = False
) -> list[Selected]:
    """Return the documents of some sources that meet a condition, or all without one.

    The snapshot must come from `Database.snapshot_for`. If the documents are for `removing`, a
    condition that orders some values as text and others as numbers is refused.
    """
    if condition is None:
        return list(map(Selected, sources))
    test = _evaluation(snapshot, sources, condition, is_test=True)
    keys = np.sort(np.fromiter(chain.from_iterable(test.rows(test.KEY, test.sql)), np.int64))
    test.report(removing)
    ids = np.array([source.id for source in sources], np.int64)
    spans = zip(keys.searchsorted(ids << 32), keys.searchsorted(ids + 1 << 32), strict=True)
    if not len(keys):
        warn("no document meets the condition")
    return [
        Selected(source, None if stop - start == source.rows else keys[start:stop] & 0xFFFFFFFF)
        for source, (start, stop) in zip(sources, spans, strict=True)
        if start < stop
    ]


def evaluated(
    snapshot: Snapshot, sources: list[Entry], expression: Condition
) -> tuple[list[Any], list[Array]]:
    """Return the distinct values of an expression, and three rows for each source's documents.

    Those are their sentences, their words, and the indices of their values.
    """
    value, index = _evaluation(snapshot, sources, expression, is_test=False), dict[Any, int]()
    rows = value.rows(f"{value.KEY}, sentences, words, {value.sql}, {value.bare_type}")
    figures = ((key, a, b, index.setdefault((v, kind), len(index))) for key, a, b, v, kind in rows)
    found = np.fromiter(chain.from_iterable(figures), np.int64).reshape(-1, 4).T
    value.report()
    found = found.take(found[0].argsort(), axis=1)
    starts = found[0].searchsorted([source.id << 32 for source in sources]).tolist()
    if found.shape[1] != sum(source.rows for source in sources):
        raise QueryError(f"{option('by')} must give a value for each document, as year does")
    groups: dict[Any, int] = {}
    places = [groups.setdefault(each, len(groups)) for each in value.groups(list(index))]
    found[3] = np.array(places, np.int64).take(found[3])
    return list(groups), [
        found[1:, start : start + source.rows]
        for source, start in zip(sources, starts, strict=True)
    ]


def _evaluation(
    snapshot: Snapshot, sources: list[Entry], expression: Condition, is_test: bool
) -> "Evaluation":
    # which most commands can start without

    return Evaluation(snapshot, all_sources(snapshot), sources, expression, is_test)


def field_columns(selection: Iterable[Selected], taken: Sequence[str]) -> dict[str, str]:
    """Return a table's column for each field of some documents, given the names that are taken."""
    kinds = map(field_kinds, {each.source.field_kinds for each in selection})
    return column_names(joined_kinds(kinds), taken)


def counted_once(snapshot: Snapshot, selection: Iterable[Selected]) -> Iterator[Selected]:
    """Yield a selection so that text which several sources share comes only under the first.

    Each gets the `sentence_mask` of the sentences that come there.
    """
    covered: dict[int, Array | None] = {}  # by text
    for source, numbers, _ in selection:
        earlier, mask = covered.get(source.text, False), None
        if earlier is None:
            continue
        if numbers is not None:
            layout = StoredContents(snapshot, source).layout
            mask = np.repeat(layout.mask(numbers), layout.sentences)
        if isinstance(earlier, np.ndarray):
            mask = ~earlier if mask is None else mask & ~earlier
        if mask is None or mask.any():
            covered[source.text] = None if mask is None else mask | earlier
            yield Selected(source, numbers, mask)
