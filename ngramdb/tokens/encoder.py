"""Running text to chunks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ngramdb import limits
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.tokenizer import Tokenizer

LabelledChunk = tuple[str | None, Chunk]

_MAX_PENDING_CHARS = 16_000_000  # not yet tokenised, over all labels


class Encoder:
    """Takes pieces of text that end at white space, and gives a chunk when it has enough."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._pieces: list[str] = []
        self._mid_sentence = False
        self.pending = 0  # characters

    def feed(self, piece: str) -> Iterator[Chunk]:
        """Take a piece, and give a chunk if there is now enough for one."""
        self._pieces.append(piece)
        self.pending += len(piece)
        if 2 * self.pending >= limits.BLOCK_CHARS:
            yield from self.flush(more=True)

    def flush(self, more: bool = False) -> Iterator[Chunk]:
        """Give a chunk of what has been fed, unless it has no tokens. `more` may go on with it."""
        text, rest = "".join(self._pieces), ""
        if more and self._tokenizer.reads_whole_lines:
            # Only a line that is longer than a block is cut, and then before a space.
            cut = text.rfind("\n") + 1
            if len(text) - cut > limits.BLOCK_CHARS:
                cut = len(text.rstrip(" \t")) or len(text)
            text, rest = text[:cut], text[cut:]
        self._pieces, self.pending = [rest], 0
        if text:
            chunk, _ = self._tokenizer.encode(text, self._mid_sentence)
            if len(chunk.indices):
                self._mid_sentence = bool(chunk.indices[-1] != END)
                yield chunk


def encoded(pieces: Iterable[str], tokenizer: Tokenizer) -> Iterator[Chunk]:
    """The chunks of one running text."""
    encoder = Encoder(tokenizer)
    for piece in pieces:
        yield from encoder.feed(piece)
    yield from encoder.flush()


def encoded_by_label(
    pieces: Iterable[tuple[str | None, str]], tokenizer: Tokenizer
) -> Iterator[LabelledChunk]:
    """The chunks of several running texts whose pieces come mixed, each after its label."""
    encoders: dict[str | None, Encoder] = defaultdict(lambda: Encoder(tokenizer))

    def flush(more: bool) -> Iterator[LabelledChunk]:
        for label, encoder in encoders.items():
            yield from ((label, chunk) for chunk in encoder.flush(more))

    pending = 0
    for label, piece in pieces:
        yield from ((label, chunk) for chunk in encoders[label].feed(piece))
        pending += len(piece) + 50
        if pending > _MAX_PENDING_CHARS:
            pending = 0
            yield from flush(more=True)
    yield from flush(more=False)
