"""Choosing documents by a condition. Listing, removing, merging and searching all start here."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.documents.fields import NUMBER, TEXT, VIEW_COLUMNS, column_names, joined_kinds
from ngramdb.errors import QueryError
from ngramdb.messages import few, option, warn
from ngramdb.storage.condition import Condition, quoted_name
from ngramdb.storage.layout.format import needs_upgrade
from ngramdb.storage.layout.schema import DOCUMENT_COLUMNS, DOCUMENT_TABLES
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry, entries, field_kinds
from ngramdb.storage.user_sql import read_only_rows

_SOURCE_ID = quoted_name("\1source")  # a column that no field is called like
_KEY = f"{_SOURCE_ID} << 32 | number"  # of a document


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

    The snapshot must come from `Database.snapshot_for`. A comparison of a field that holds both
    numbers and text gets a warning, or QueryError if the documents are for `removing`.
    """
    if condition is None:
        return list(map(Selected, sources))
    fields = _Fields(snapshot, sources, "where")
    used = fields.among(condition.names)
    for name in filter(fields.is_mixed, condition.uncast.intersection(map(str.lower, used))):
        message = (
            f"the field {name!r} holds both numbers and text, and SQL ranks all text above all "
            f'numbers; write CAST("{name}" AS REAL) or CAST("{name}" AS TEXT)'
        )
        if removing:
            raise QueryError(f"{message}. Nothing was removed")
        warn(message)
    query = f"{_KEY} FROM documents WHERE {fields.in_scope(_SOURCE_ID)} AND ({condition.sql}\n)"
    with _selected(snapshot, query, condition, fields, used) as rows:
        keys = np.sort(np.fromiter(chain.from_iterable(rows), np.int64))
    ids = np.array([source.id for source in sources], np.int64)
    spans = zip(keys.searchsorted(ids << 32), keys.searchsorted(ids + 1 << 32), strict=True)
    if not len(keys):
        warn("; ".join(["no document meets the condition", *fields.hints(condition)]))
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
    fields = _Fields(snapshot, sources, "by")
    if (name := expression.given.strip().lower()) in fields.columns:  # which may need quotes
        expression = replace(expression, sql=quoted_name(name), names=frozenset([name]))
    query = (
        f"{_KEY}, sentences, words, ({expression.sql}\n) FROM documents "
        f"WHERE {fields.in_scope(_SOURCE_ID)}"
    )
    index: dict[Any, int] = {}
    with _selected(snapshot, query, expression, fields, fields.among(expression.names)) as rows:
        figures = ((key, a, b, index.setdefault(value, len(index))) for key, a, b, value in rows)
        found = np.fromiter(chain.from_iterable(figures), np.int64).reshape(-1, 4).T
    found = found.take(found[0].argsort(), axis=1)
    starts = found[0].searchsorted([source.id << 32 for source in sources]).tolist()
    if found.shape[1] != sum(source.rows for source in sources):
        raise QueryError(f"{option('by')} must give a value for each document, as year does")
    return list(index), [
        found[1:, start : start + source.rows]
        for source, start in zip(sources, starts, strict=True)
    ]


@contextmanager
def _selected(
    snapshot: Snapshot, selection: str, condition: Condition, fields: "_Fields", used: list[str]
) -> Iterator[Iterator[Sequence[Any]]]:
    """Lend the rows of a SELECT from `documents`, which gets a column for each `used` field."""
    columns = [DOCUMENT_COLUMNS, f"s.id AS {_SOURCE_ID}"]
    columns += (f"{fields.value(name.lower())} AS {quoted_name(name)}" for name in used)
    # Under the view's name, so that a subquery of the condition sees the fields too.
    query = (
        f"WITH documents AS NOT MATERIALIZED (SELECT {', '.join(columns)} FROM {DOCUMENT_TABLES}) "
        f"SELECT {selection}"
    )
    rows = read_only_rows(snapshot, query, condition.parameters, {}, condition.called)
    try:
        with closing(rows):
            next(rows)  # the columns' names
            yield rows
    except QueryError as error:
        if "no such column" not in str(error):
            raise
        listed = few([title for name, title in fields.titles.items() if fields.exists(name)], 50)
        raise QueryError(
            f"{error}. The fields of {snapshot.path} are: {listed or 'none'}. The other columns "
            f"are {', '.join(VIEW_COLUMNS)}. Put text in single quotes, and a name that has a dot "
            "or a space in double quotes"
        ) from error


class _Fields:
    """The fields of a store's documents, by the lower-cased names of their columns.

    A source records the fields that it was given. Some may since have left with their documents,
    so what matters is confirmed in the rows.
    """

    def __init__(self, snapshot: Snapshot, scope: list[Entry], asked_by: str) -> None:
        if snapshot.format_version < 3:
            raise needs_upgrade(snapshot.path, snapshot.format_version, option(asked_by))
        self._execute, self._scope = snapshot.driver.execute, scope
        self._sources = all_sources(snapshot)
        recorded = {source.field_kinds for source in self._sources}
        self._kinds = {text: field_kinds(text) for text in recorded}
        self.columns: dict[str, list[str]] = defaultdict(list)  # the fields' own names
        self.titles: dict[str, str] = {}  # the columns' names, as spelled
        for name, column in column_names(sorted(joined_kinds(self._kinds.values()))).items():
            self.columns[column.lower()].append(name)
            self.titles.setdefault(column.lower(), column)

    def among(self, names: Iterable[str]) -> list[str]:
        """Return the names that are fields, in each spelling: SQLite ignores only ASCII's case."""
        return sorted(name for name in names if self.exists(name.lower()))

    def in_scope(self, id: str) -> str:
        """Return a condition that a column holds the id of a source that is being chosen from."""
        return "true" if len(self._scope) == len(self._sources) else _among(id, self._scope)

    def value(self, column: str, function: str = "json_extract") -> str:
        """Return SQL for a field's value in the document `d`, or for its `json_type`."""
        values = [_looked_up(name, function) for name in self.columns[column]]
        return values[0] if len(values) == 1 else f"coalesce({', '.join(values)})"

    def exists(self, column: str) -> bool:
        """Return whether any document has a field, even if only as null."""
        if column not in self.columns:
            return False
        sources = [each for each in self._sources if self._kinds_in(each, column) is not None]
        return self._any(sources, f"{self.value(column, 'json_type')} IS NOT NULL")

    def is_mixed(self, column: str) -> bool:
        """Return whether a field holds both numbers and text in the sources being chosen from."""
        types = {TEXT: "'text'", NUMBER: "'integer', 'real'"}
        holders = {
            kind: [each for each in self._scope if kind in (self._kinds_in(each, column) or ())]
            for kind in types
        }
        return all(holders.values()) and all(
            self._any(holders[kind], f"typeof({self.value(column)}) IN ({types[kind]})")
            for kind in types
        )

    def hints(self, condition: Condition) -> Iterator[str]:
        """Yield what a user may not know about the names in a condition that matched nothing."""
        kinds = joined_kinds(self._kinds.values())
        for name in sorted(condition.uncast):
            own = {kind for field in self.columns.get(name, ()) for kind in kinds[field]}
            if name in VIEW_COLUMNS and f"kept_{name}" in self.columns:
                yield f"the field {name} is reached as kept_{name}"
            elif own == {NUMBER} and "'" in condition.given:
                yield f"{name} holds numbers, which never equal text in quotes"
            elif own == {TEXT} and "'" not in condition.given:
                yield f"{name} holds text, which never equals a number"

    def _kinds_in(self, source: Entry, column: str) -> list[str] | None:
        """Return the kinds of value that a source was given in a field, or None if it lacks it."""
        kinds = self._kinds[source.field_kinds]
        found = [kinds[name] for name in self.columns[column] if name in kinds]
        return list(chain(*found)) if found else None

    def _any(self, sources: list[Entry], test: str) -> bool:
        """Return whether any document of some sources passes an SQL test."""
        query = f"SELECT 1 FROM _documents d WHERE {_among('source', sources)} AND {test} LIMIT 1"
        return bool(self._execute(query).fetchall())


def _among(id: str, sources: list[Entry]) -> str:
    return f"{id} IN ({','.join(str(source.id) for source in sources)})"


def _looked_up(name: str, function: str) -> str:
    """Return SQL that applies `json_extract` or `json_type` to one field of the document `d`."""
    literal = name.replace("'", "''")
    if json.dumps(name, ensure_ascii=False) == f'"{name}"':
        return f"""{function}(d.fields, '$."{literal}"')"""
    # A JSON path has no way to escape a character.
    wanted = "type" if function == "json_type" else "value"
    return f"(SELECT {wanted} FROM json_each(d.fields) WHERE key = '{literal}')"


def field_columns(selection: Iterable[Selected], taken: Sequence[str]) -> dict[str, str]:
    """Return a table's column for each field of some documents, given the names that are taken."""
    kinds = map(field_kinds, {each.source.field_kinds for each in selection})
    return column_names(joined_kinds(kinds), taken)


def counted_once(
    snapshot: Snapshot, selection: Iterable[Selected], taken: Iterable[Selected] = ()
) -> Iterator[Selected]:
    """Yield a selection so that text which several sources share comes only under the first.

    Each gets the `sentence_mask` of the sentences that come there. The sentences of
    `taken`, which this function gave, don't come at all.
    """
    covered: dict[int, Array | None] = {}  # by text

    def cover(text: int, mask: Array | None) -> None:
        earlier = covered.get(text, False)
        covered[text] = None if mask is None or earlier is None else mask | earlier

    for each in taken:
        cover(each.source.text, each.sentence_mask)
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
            cover(source.text, mask)
            yield Selected(source, numbers, mask)
