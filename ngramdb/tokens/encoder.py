"""Running text to chunks."""

from collections.abc import Iterable, Iterator

from ngramdb import limits
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.tokenizer import Tokenizer


class Encoder:
    """Takes pieces of text that end at white space, and gives a chunk when it has enough."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._pieces: list[str] = []
        self._mid_sentence = False
        self.pending = 0  # characters

    def feed(self, piece: str) -> Iterator[Chunk]:
        self._pieces.append(piece)
        self.pending += len(piece)
        if 2 * self.pending >= limits.BLOCK_CHARS:
            yield from self.flush()

    def flush(self) -> Iterator[Chunk]:
        text, self._pieces, self.pending = "".join(self._pieces), [], 0
        if text.strip() or self._mid_sentence:
            chunk, _ = self._tokenizer.encode(text, self._mid_sentence)
            if len(chunk.indices):
                self._mid_sentence = bool(chunk.indices[-1] != END)
                yield chunk


def encoded(pieces: Iterable[str], tokenizer: Tokenizer) -> Iterator[Chunk]:
    encoder = Encoder(tokenizer)
    for piece in pieces:
        yield from encoder.feed(piece)
    yield from encoder.flush()
