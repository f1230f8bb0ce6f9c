"""Reading the text that a store keeps."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ngramdb.storage.connection import Connection
from ngramdb.tokens.chunks import Chunk


def texts_of(connection: Connection, model: int) -> list[tuple[int, str, int, int]]:
    """The id, hash, sentences and words of each of a model's texts."""
    return connection.driver.execute(
        "SELECT id, sha256, sentences, words FROM _texts WHERE model = ?", [model]
    ).fetchall()


def kept_chunks(connection: Connection, text: int) -> Iterator[bytes]:
    """A text's chunks, still packed."""
    rows = connection.driver.execute(
        "SELECT data FROM _chunks WHERE text = ? ORDER BY position", [text]
    )
    return (data for (data,) in rows)


def unpacked(connection: Connection, texts: Iterable[int]) -> Iterator[Chunk]:
    """The chunks of some texts, end to end."""
    return (Chunk.unpack(blob) for text in texts for blob in kept_chunks(connection, text))


class KeptText(NamedTuple):
    """A text under the first of its names."""

    source: str
    model: str
    id: int
    sha256: str
    tokens: int
    chunk_sizes: str  # with the hash, they tell it from any other text that had its id


def kept_texts(connection: Connection) -> list[KeptText]:
    """Every text, in order of name and model."""
    rows = connection.driver.execute(
        "SELECT (SELECT min(name) FROM _sources WHERE text = t.id), m.name, t.id, sha256, "
        "t.sentences + words, "
        "(SELECT coalesce(group_concat(length(data)), '') FROM _chunks WHERE text = t.id) "
        "FROM _texts t JOIN _models m ON m.id = t.model ORDER BY 1, 2"
    )
    return [KeptText(*row) for row in rows]


def kept_chunk(connection: Connection, text: int, position: int) -> bytes:
    """One of a text's chunks, still packed."""
    query = "SELECT data FROM _chunks WHERE text = ? AND position = ?"
    (data,) = connection.driver.execute(query, (text, position)).fetchone()
    return bytes(data)
