"""Queries for the documents of a source."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.documents.contents import Contents
from ngramdb.documents.rows import FIGURES, DocumentRows, Layout
from ngramdb.storage.bulk import integers
from ngramdb.storage.damage import COUNT, checked_rows, damaged
from ngramdb.storage.layout import schema
from ngramdb.storage.lookup.kept_text import StoredBlobs, kept_chunks
from ngramdb.storage.lookup.sources import Entry, OpenStore

_FIRST_FIGURES, _MOST_FIGURES = 1 << 10, 1 << 17  # documents in a block
_FIRST_ROWS, _MOST_ROWS = 64, 4096  # the same, with their fields
_FIELDS_CHARS_AT_ONCE = 4_000_000


class StoredContents(Contents):
    """The contents of a source in a store."""

    def __init__(self, store: OpenStore, source: Entry) -> None:
        self.source, self._execute = source, store.connection.driver.execute
        self.chunks = kept_chunks(store.connection, source.text)
        self.wording = StoredBlobs(store.connection, schema.wording, source.id)

    def rows(self) -> Iterator[DocumentRows]:
        last, limit = 0, _FIRST_ROWS
        while rows := self._fetch("number > ?", last, limit):
            yield rows
            if len(rows) < limit:
                return
            last, limit = int(rows.numbers[-1]), _next_limit(rows)

    def numbered(self, numbers: Array) -> Iterator[DocumentRows]:
        """Yield the documents that have some sorted, distinct numbers, a few at a time."""
        start, limit = 0, _FIRST_ROWS
        while listed := numbers[start : start + limit].tolist():
            rows = self._fetch("number IN (SELECT value FROM json_each(?))", json.dumps(listed))
            if rows.numbers.tolist() != listed:
                raise self.misfit()
            yield rows
            start, limit = start + limit, _next_limit(rows)

    def _fetch(self, condition: str, argument: object, limit: int = -1) -> DocumentRows:
        """Return the first documents that meet an SQL condition, which has one parameter."""
        cursor = self._execute(
            f"SELECT {', '.join(FIGURES)}, fields, added_at FROM _documents "
            f"WHERE source = ? AND {condition} ORDER BY number LIMIT ?",
            (self.source.id, argument, limit),
        )
        found = checked_rows(cursor, "a document", *[COUNT] * len(FIGURES), str, str)
        figures = np.array([row[:-2] for row in found], np.int64).reshape(-1, len(FIGURES)).T
        return DocumentRows(figures, [row[-2] for row in found], [row[-1] for row in found])

    def figures(self, names: Sequence[str]) -> Iterator[Array]:
        query = (
            f"SELECT max(number), {', '.join(f'group_concat({name})' for name in names)} FROM "
            f"(SELECT {', '.join({'number', *names})} FROM _documents "
            "WHERE source = ? AND number > ? ORDER BY number LIMIT ?)"
        )
        last, limit = 0, _FIRST_FIGURES
        while True:
            last, *lists = self._execute(query, (self.source.id, last, limit)).fetchone()
            yield (block := integers(lists))
            if block.shape[1] < limit:
                return
            limit = min(4 * limit, _MOST_FIGURES)

    @cached_property
    def layout(self) -> Layout:
        layout, source = super().layout, self.source
        found = len(layout), int(layout.sentences.sum()), int(layout.words.sum())
        is_sorted = (np.diff(layout.numbers) > 0).all()
        if found != (source.rows, source.sentences, source.words) or not is_sorted:
            raise self.misfit()
        return layout

    def misfit(self) -> Exception:
        """Return the error for documents that disagree with their source's record."""
        return damaged(f"the documents of {self.source.name} don't fit its record")


def _next_limit(rows: DocumentRows) -> int:
    """Return how many documents to fetch after these, so that their fields take bounded memory."""
    fitting = len(rows) * _FIELDS_CHARS_AT_ONCE // sum(map(len, rows.fields), 1)
    return max(min(4 * len(rows), fitting, _MOST_ROWS), 1)
