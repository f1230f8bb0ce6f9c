"""Queries for the tokenised text that a store keeps, from which its counts can be redone."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ngramdb.storage.connection import Connection
from ngramdb.storage.damage import COUNT, ID, checked_row, checked_rows
from ngramdb.storage.layout import schema
from ngramdb.storage.layout.table import Table
from ngramdb.tokens.chunks import Chunk


def texts_of(connection: Connection, model: int) -> list[tuple[int, str, int, int]]:
    """Return the id, hash, number of sentences and number of words of each of a model's texts."""
    query = "SELECT id, sha256, sentences, words FROM _texts WHERE model = ?"
    rows = connection.driver.execute(query, [model])
    return checked_rows(rows, "a text's record", ID, str, COUNT, COUNT)


class StoredBlobs(Sequence[bytes]):
    """The packed chunks of one text or the wording of one source, each fetched when it is used.

    No cursor stays open, to hold a lock if the caller stops early.
    """

    def __init__(self, connection: Connection, table: Table, owner: int) -> None:
        self._execute, self._owner = connection.driver.execute, owner
        self._rows = f"{table.name} WHERE {table.columns[0].name} = ?"

    def __len__(self) -> int:
        rows = self._execute(f"SELECT count(*) FROM {self._rows}", [self._owner])
        return int(checked_row(rows, "the kept text", COUNT)[0])

    def __getitem__(self, position: Any) -> Any:
        query = f"SELECT data FROM {self._rows} AND position = ?"
        rows = self._execute(query, (self._owner, position))
        return checked_row(rows, "a piece of kept text", bytes)[0]

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))


def kept_chunks(connection: Connection, text: int) -> StoredBlobs:
    """Return a text's chunks, still packed."""
    return StoredBlobs(connection, schema.chunks, text)


def unpacked(connection: Connection, texts: Iterable[int]) -> Iterator[Chunk]:
    """Return an iterator over the unpacked chunks of some texts, one text after another."""
    return (Chunk.unpack(blob) for text in texts for blob in kept_chunks(connection, text))


class KeptText(NamedTuple):
    """What identifies a kept text, even beside an earlier one that had the same id."""

    id: int
    sha256: str
    chunk_sizes: str

    @property
    def chunks(self) -> int:
        return self.chunk_sizes.count(",") + bool(self.chunk_sizes)


def kept_texts(connection: Connection) -> dict[int, KeptText]:
    """Return every kept text, by its id."""
    rows = connection.driver.execute(
        "SELECT id, sha256, "
        "(SELECT coalesce(group_concat(length(data)), '') FROM _chunks WHERE text = t.id) "
        "FROM _texts t"
    )
    return {row[0]: KeptText(*row) for row in checked_rows(rows, "a text's record", ID, str, str)}
