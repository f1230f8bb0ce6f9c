"""Queries for the fields of a store's documents, and SQL for their values."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from ngramdb.conditions.readings import INTEGERS
from ngramdb.conditions.syntax import quoted_text
from ngramdb.conditions.values import Conventions
from ngramdb.documents.fields import NUMBER, column_names
from ngramdb.messages import few
from ngramdb.storage.damage import checked_object
from ngramdb.storage.lookup.sources import Entry, OpenStore, field_kinds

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
