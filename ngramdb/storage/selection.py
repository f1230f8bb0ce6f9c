"""Choosing documents by a condition. Listing, removing, merging and searching all start here."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import NamedTuple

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
    if snapshot.format_version < 3:
        raise needs_upgrade(snapshot.path, snapshot.format_version, option("where"))
    fields = _Fields(snapshot, sources)
    # Each spelling becomes a column, since SQLite ignores the case of ASCII letters only.
    used = sorted(name for name in condition.names if fields.exists(name.lower()))
    for name in filter(fields.is_mixed, condition.uncast.intersection(map(str.lower, used))):
        message = (
            f"the field {name!r} holds both numbers and text, and SQL ranks all text above all "
            f'numbers; write CAST("{name}" AS REAL) or CAST("{name}" AS TEXT)'
        )
        if removing:
            raise QueryError(f"{message}. Nothing was removed")
        warn(message)
    keys = _matching_keys(snapshot, condition, fields, used)
    ids = np.array([source.id for source in sources], np.int64)
    spans = zip(keys.searchsorted(ids << 32), keys.searchsorted(ids + 1 << 32), strict=True)
    if not len(keys):
        warn("; ".join(["no document meets the condition", *fields.hints(condition)]))
    return [
        Selected(source, None if stop - start == source.rows else keys[start:stop] & 0xFFFFFFFF)
        for source, (start, stop) in zip(sources, spans, strict=True)
        if start < stop
    ]


def _matching_keys(
    snapshot: Snapshot, condition: Condition, fields: "_Fields", used: list[str]
) -> Array:
    """Return a sorted key for each matching document: its source's id, and then its number."""
    columns = [DOCUMENT_COLUMNS, f"s.id AS {_SOURCE_ID}"]
    columns += (f"{fields.value(name.lower())} AS {quoted_name(name)}" for name in used)
    # Under the view's name, so that a subquery of the condition sees the fields too.
    query = (
        f"WITH documents AS NOT MATERIALIZED (SELECT {', '.join(columns)} FROM {DOCUMENT_TABLES}) "
        f"SELECT {_SOURCE_ID} << 32 | number FROM documents "
        f"WHERE {fields.in_scope(_SOURCE_ID)} AND ({condition.sql}\n)"
    )
    rows = read_only_rows(snapshot, query, condition.parameters, {}, "the condition")
    try:
        with closing(rows):
            next(rows)  # the column's name
            return np.sort(np.fromiter(chain.from_iterable(rows), np.int64))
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

    def __init__(self, snapshot: Snapshot, scope: list[Entry]) -> None:
        self._execute, self._scope = snapshot.driver.execute, scope
        self._sources = all_sources(snapshot)
        recorded = {source.field_kinds for source in self._sources}
        self._kinds = {text: field_kinds(text) for text in recorded}
        self.columns: dict[str, list[str]] = defaultdict(list)  # the fields' own names
        self.titles: dict[str, str] = {}  # the columns' names, as spelled
        for name, column in column_names(sorted(joined_kinds(self._kinds.values()))).items():
            self.columns[column.lower()].append(name)
            self.titles.setdefault(column.lower(), column)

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
            elif own == {NUMBER}:
                yield f"{name} holds numbers, which never equal text in quotes"
            elif own == {TEXT}:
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
