"""Tokenising running text into chunks of bounded size."""

from collections.abc import Iterable, Iterator

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb._util.batches import batches
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.tokenizer import Tokenizer


class Encoder:
    """A buffer that gathers pieces of text, each ending at white space, and tokenises them."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._mid_sentence = False
        self.pieces: list[str] = []  # not yet tokenised

    def flush(self, more: bool) -> tuple[Chunk, Array]:
        """Tokenise the pieces, and return their chunk and the token count at each line's end.

        `more` says that more text follows. A tokenizer that reads whole lines then leaves an
        unfinished line in the buffer.
        """
        text, rest = "".join(self.pieces), ""
        if more and self._tokenizer.reads_whole_lines:
            # Only a line that is longer than a block is cut, and then before a space.
            cut = text.rfind("\n") + 1
            if len(text) - cut > limits.BLOCK_CHARS:
                cut = len(text.rstrip(" \t")) or len(text)
            text, rest = text[:cut], text[cut:]
        self.pieces = [rest]
        chunk, line_ends = self._tokenizer.encode(text, self._mid_sentence)
        if len(chunk.indices):
            self._mid_sentence = bool(chunk.indices[-1] != END)
        return chunk, line_ends


def encoded(pieces: Iterable[str], tokenizer: Tokenizer) -> Iterator[Chunk]:
    """Tokenise the pieces of one running text, and yield its chunks that have any tokens."""
    encoder = Encoder(tokenizer)

    def chunks() -> Iterator[Chunk]:
        for batch in batches(pieces, len, limits.BLOCK_CHARS // 2):
            encoder.pieces += batch
            yield encoder.flush(more=True)[0]
        if any(encoder.pieces):
            yield encoder.flush(more=False)[0]

    return (chunk for chunk in chunks() if len(chunk.indices))
