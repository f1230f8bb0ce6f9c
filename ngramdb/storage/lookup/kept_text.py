"""Queries for the tokenised text that a store keeps, from which its counts can be redone."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from ngramdb.storage.connection import Connection
from ngramdb.storage.damage import COUNT, ID, checked_row, checked_rows
from ngramdb.tokens.chunks import Chunk

_CHUNKS_AT_ONCE = 4


def texts_of(connection: Connection, model: int) -> list[tuple[int, str, int, int]]:
    """Return the id, hash, number of sentences and number of words of each of a model's texts."""
    query = "SELECT id, sha256, sentences, words FROM _texts WHERE model = ?"
    rows = connection.driver.execute(query, [model])
    return checked_rows(rows, "a text's record", ID, str, COUNT, COUNT)


def kept_chunks(connection: Connection, text: int) -> Iterator[bytes]:
    """Yield a text's chunks in order, still packed.

    They are fetched a few at a time, so that no open cursor holds a lock if the caller stops early.
    """
    query = "SELECT data FROM _chunks WHERE text = ? ORDER BY position LIMIT ? OFFSET ?"
    for start in count(0, _CHUNKS_AT_ONCE):
        rows = connection.driver.execute(query, (text, _CHUNKS_AT_ONCE, start)).fetchall()
        yield from (data for (data,) in checked_rows(rows, "the kept text", bytes))
        if len(rows) < _CHUNKS_AT_ONCE:
            return


def unpacked(connection: Connection, texts: Iterable[int]) -> Iterator[Chunk]:
    """Return an iterator over the unpacked chunks of some texts, one text after another."""
    return (Chunk.unpack(blob) for text in texts for blob in kept_chunks(connection, text))


class KeptText(NamedTuple):
    """A description of one kept text. `source` is the first of the names that hold it."""

    source: str
    model: str
    id: int
    sha256: str
    tokens: int
    chunk_sizes: str  # with the hash, these distinguish it from an earlier text with the same id


def kept_texts(connection: Connection) -> list[KeptText]:
    """Return a description of every kept text, in order of source name and model."""
    rows = connection.driver.execute(
        "SELECT (SELECT min(name) FROM _sources WHERE text = t.id), m.name, t.id, sha256, "
        "t.sentences + words, "
        "(SELECT coalesce(group_concat(length(data)), '') FROM _chunks WHERE text = t.id) "
        "FROM _texts t JOIN _models m NOT INDEXED ON m.id = t.model ORDER BY 1, 2"
    )
    columns = str, str, ID, str, COUNT, str
    return [KeptText(*row) for row in checked_rows(rows, "a text's record", *columns)]


def kept_chunk(connection: Connection, text: int, position: int) -> bytes:
    """Return the chunk at a position in a text, still packed."""
    query = "SELECT data FROM _chunks WHERE text = ? AND position = ?"
    rows = connection.driver.execute(query, (text, position))
    return bytes(checked_row(rows, "a chunk of kept text", bytes)[0])
