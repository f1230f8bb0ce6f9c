"""Writing the documents and wording of a source."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain, repeat

from ngramdb.documents.contents import Contents
from ngramdb.documents.fields import dumped_kinds
from ngramdb.documents.rows import FIGURES, DocumentRows
from ngramdb.storage.connection import Connection
from ngramdb.storage.damage import ID, checked_object, checked_row
from ngramdb.storage.lookup.sources import Entry, OpenStore, field_kinds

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
