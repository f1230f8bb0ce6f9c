"""Tokenising running text into chunks of bounded size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ngramdb import limits
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.tokenizer import Tokenizer

LabelledChunk = tuple[str | None, Chunk]

_MAX_PENDING_CHARS = 16_000_000  # not yet tokenised, over all labels


class Encoder:
    """A buffer that gathers pieces of text, each ending at white space, and tokenises them."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._pieces: list[str] = []
        self._mid_sentence = False
        self.pending = 0  # characters fed since the last flush

    def feed(self, piece: str) -> Iterator[Chunk]:
        """Buffer a piece of text, and yield a chunk if there is now enough for one."""
        self._pieces.append(piece)
        self.pending += len(piece)
        if 2 * self.pending >= limits.BLOCK_CHARS:
            yield from self.flush(more=True)

    def flush(self, more: bool = False) -> Iterator[Chunk]:
        """Tokenise the buffered text, and yield its chunk unless it has no tokens.

        `more` says that more text follows. A tokenizer that reads whole lines then leaves an
        unfinished line in the buffer.
        """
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
    """Tokenise the pieces of one running text, and yield its chunks."""
    encoder = Encoder(tokenizer)
    for piece in pieces:
        yield from encoder.feed(piece)
    yield from encoder.flush()


def encoded_by_label(
    pieces: Iterable[tuple[str | None, str]], tokenizer: Tokenizer
) -> Iterator[LabelledChunk]:
    """Tokenise interleaved (label, piece) pairs as one text a label, and yield labelled chunks."""
    encoders: dict[str | None, Encoder] = defaultdict(lambda: Encoder(tokenizer))

    def flush(more: bool) -> Iterator[LabelledChunk]:
        """Flush every label's encoder, and yield the chunks with their labels."""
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
