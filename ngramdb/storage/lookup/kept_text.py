"""Reading the text that a store keeps."""

from collections.abc import Iterable, Iterator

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
