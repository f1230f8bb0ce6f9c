"""Working out the size and hash by which a store recognises a text."""

import hashlib

import numpy as np

from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.symbols import STOP


class TextDigest:
    """A running size and hash of a text, which don't depend on where it was cut into chunks."""

    def __init__(self) -> None:
        self.sentences = 0
        self.words = 0
        self.counts_order = 0  # the longest n-gram, if this is a count file
        self._text = hashlib.sha256()
        self._counts = hashlib.sha256()

    def add(self, chunk: Chunk, text: bytes | None = None) -> None:
        """Add the next chunk of the text or count file, with its `text()` if that is at hand."""
        self._text.update(chunk.text() if text is None else text)
        if chunk.counts is None:
            stops, total = int(np.count_nonzero(chunk.indices == END)), len(chunk.indices)
        else:
            self._counts.update(chunk.counts.astype("<i8").tobytes())
            stops = total = 0
            for keys, counts in chunk.rows():
                self.counts_order = max(self.counts_order, len(keys))
                if len(keys) == 1:
                    is_stop = np.array([token == STOP for token in chunk.tokens])
                    stops, total = int(counts[is_stop[keys[0]]].sum()), int(counts.sum())
        self.sentences += stops
        self.words += total - stops

    @property
    def sha256(self) -> str:
        """Return the hash, in hexadecimal, of the tokens so far and of any counts."""
        if self.counts_order:
            return hashlib.sha256(self._text.digest() + self._counts.digest()).hexdigest()
        return self._text.hexdigest()
