"""Reading and writing the documents and the wording of a source."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import chain, repeat

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.db import schema
from ngramdb.db.bulk import integers
from ngramdb.db.connection import Connection
from ngramdb.db.damage import COUNT, ID, checked_object, checked_row, checked_rows, damaged
from ngramdb.db.sources import Entry, OpenStore, StoredBlobs, field_kinds, kept_chunks
from ngramdb.documents.contents import FIGURES, Contents, DocumentRows, Layout
from ngramdb.documents.fields import dumped_kinds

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


_COLUMNS = "source", *FIGURES, "added_at", "fields"
_INSERT = f"INSERT INTO _documents ({', '.join(_COLUMNS)}) VALUES "
_ROW = f"({','.join('?' * len(_COLUMNS))})"
_ROWS_AT_ONCE = 64  # in a statement, which costs as much to run as its values do to bind


def checksum_of(rows: Iterable[DocumentRows]) -> int:
    """Return the checksum of some documents."""
    return sum(some.checksum() for some in rows)


def last_source_id(connection: Connection) -> int:
    """Return the largest id that a source has, or 0."""
    rows = connection.driver.execute("SELECT coalesce(max(id), 0) FROM _sources")
    return int(checked_row(rows, "the ids of the sources", range(ID.stop))[0])


def forget_removed_fields(store: OpenStore, sources: Iterable[Entry]) -> None:
    """Take the fields that none of its documents has out of each source's record.

    A field's name may be a person's.
    """
    execute = store.connection.driver.execute
    for source in sources:
        kinds = field_kinds(source.field_kinds)
        unseen = set(kinds)
        with closing(
            execute("SELECT fields FROM _documents WHERE source = ?", [source.id])
        ) as rows:
            while unseen and (row := rows.fetchone()):
                unseen -= checked_object(str(row[0]), "a document's fields").keys()
        if unseen:
            left = dumped_kinds({name: kinds[name] for name in kinds.keys() - unseen})
            execute("UPDATE _sources SET field_kinds = ? WHERE id = ?", (left, source.id))


class DocumentTables:
    """The rows that belong to one source, by its id."""

    def __init__(self, connection: Connection, source: int) -> None:
        self._driver, self._source = connection.driver, source

    def write(self, contents: Contents, is_new: bool) -> int:
        """Replace the source's documents and wording, and return the documents' checksum."""
        if not is_new:
            self._delete("_documents")
        self.write_wording(contents.wording, is_new)
        return checksum_of(map(self._insert, contents.rows()))

    def _insert(self, rows: DocumentRows) -> DocumentRows:
        """Insert some documents, and return them."""
        columns = repeat(self._source), *rows.figures.tolist(), rows.added_at, rows.fields
        cells = list(chain.from_iterable(zip(*columns, strict=False)))
        for size in _ROWS_AT_ONCE, 1:
            step = size * len(_COLUMNS)
            if whole := len(cells) // step * step:
                parts = (cells[start : start + step] for start in range(0, whole, step))
                self._driver.executemany(_INSERT + ",".join([_ROW] * size), parts)
                del cells[:whole]
        return rows

    def write_wording(self, pieces: Sequence[bytes], is_new: bool = False) -> None:
        """Replace the source's wording, writing only the pieces that differ."""
        self._driver.executemany(
            "INSERT INTO _wording VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET data = excluded.data WHERE data != excluded.data",
            ((self._source, *numbered) for numbered in enumerate(pieces)),
        )
        if not is_new:
            self._delete("_wording", f"position >= {len(pieces)}")

    def take_out(self, documents: Iterable[DocumentRows], checksum: int) -> int:
        """Delete some documents, and return the source's checksum without them."""
        for rows in documents:
            keys = zip(repeat(self._source), rows.numbers.tolist())
            self._driver.executemany("DELETE FROM _documents WHERE source = ? AND number = ?", keys)
            checksum -= rows.checksum()
        return checksum

    def delete_all(self) -> None:
        """Delete the source's documents and wording."""
        for table in "_documents", "_wording":
            self._delete(table)

    def _delete(self, table: str, condition: str = "true") -> None:
        query = f"DELETE FROM {table} WHERE source = ? AND {condition}"
        self._driver.execute(query, [self._source])
