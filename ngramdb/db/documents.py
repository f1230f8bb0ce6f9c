"""Reading and writing the documents and the wording of a source."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import repeat

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.threads import batches
from ngramdb.db.bulk import integers
from ngramdb.db.connection import Connection
from ngramdb.db.damage import COUNT, checked_object, damaged
from ngramdb.db.sources import Entry, OpenStore, StoredBlobs, field_kinds, kept_chunks
from ngramdb.documents.contents import NO_FIELDS, Contents, DocumentRows, Layout
from ngramdb.documents.fields import dumped_kinds

_FIRST_FIGURES, _MOST_FIGURES = 1 << 10, 1 << 17  # documents in a block
_FIRST_ROWS, _MOST_ROWS = 64, 4096  # the same, with their fields
_FIELDS_CHARS_AT_ONCE = 4_000_000
_ROWS_AT_ONCE = 64  # in an INSERT, which costs as much to run as their values do to bind


class StoredContents(Contents):
    """The contents of a source in a store."""

    def __init__(self, store: OpenStore, source: Entry) -> None:
        self.source, self._execute = source, store.connection.driver.execute
        self.chunks = kept_chunks(store.connection, source.text)
        self.wording = StoredBlobs(store.connection, "_wording WHERE source = ?", source.id)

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
            "SELECT number, sentences, words, size, line, fields, added_at FROM _documents "
            f"WHERE source = ? AND {condition} ORDER BY number LIMIT ?",
            (self.source.id, argument, limit),
        )
        with closing(cursor):  # a half-read one would hold its lock
            *figures, fields, added_at = list(zip(*cursor, strict=True)) or [()] * 7
        matrix = np.array(figures, None if fields else np.int64)
        is_count = matrix.dtype.kind == "i" and ((matrix >= 0) & (matrix < COUNT.stop)).all()
        if not (is_count and set(map(type, fields + added_at)) <= {str}):
            raise damaged("a document has a value that makes no sense")
        return DocumentRows(matrix, list(fields), list(added_at))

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


def insert_documents(connection: Connection, sources: dict[int, Contents]) -> list[int]:
    """Insert the documents of some sources, given by id, and return the checksum of each source."""
    ids, checksums = np.array(list(sources)), np.zeros(len(sources), np.int64)
    blocks = ((n, rows) for n, each in enumerate(sources.values()) for rows in each.rows())
    for batch in batches(blocks, lambda block: sum(map(len, block[1].fields)), 10_000):
        owners = np.repeat([n for n, _ in batch], [len(rows) for _, rows in batch])
        rows = DocumentRows.join([rows for _, rows in batch])
        np.add.at(checksums, owners, rows.checksums())
        columns = ids[owners].tolist(), *rows.figures.tolist(), rows.added_at, rows.fields
        cells: list[object] = [None] * (8 * len(rows))
        for place, column in enumerate(columns):
            cells[place::8] = column
        for start in range(0, len(cells), 8 * _ROWS_AT_ONCE):
            some = cells[start : start + 8 * _ROWS_AT_ONCE]
            connection.driver.execute(
                "INSERT INTO _documents (source, number, sentences, words, size, line, added_at, "
                "fields) VALUES " + ",".join(["(?,?,?,?,?,?,?,?)"] * (len(some) // 8)),
                some,
            )
    return list(checksums.tolist())


def delete_documents(contents: StoredContents, connection: Connection, numbers: Array) -> int:
    """Delete some of a source's documents, and return the checksum of those that are left."""
    checksum = contents.source.checksum or 0
    for rows in contents.numbered(numbers):
        keys = zip(repeat(contents.source.id), rows.numbers.tolist())
        connection.driver.executemany(
            "DELETE FROM _documents WHERE (source, number) = (?, ?)", keys
        )
        checksum -= int(rows.checksums().sum())
    return checksum


def forget_removed_fields(store: OpenStore, sources: Iterable[Entry]) -> None:
    """Take the fields that none of its documents has out of each source's record.

    A field's name may be a person's.
    """
    execute = store.connection.driver.execute
    for source in (each for each in sources if each.field_kinds != NO_FIELDS):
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
