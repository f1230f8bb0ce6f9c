"""Reducing text to its words, so that it matches whatever its case and punctuation."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array, ranges
from ngramdb.documents.rows import bounds
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.normalizing import folded
from ngramdb.tokens.symbols import RESERVED, START, STOP
from ngramdb.tokens.tokenizer import Tokenizer
from ngramdb.tokens.words import Words

# The marks that don't divide a word: apostrophes, and those of `1,000` and `U.S`.
_WITHIN_A_WORD = re.compile(r"['‘ʼ]|(?<=\d),(?=\d{3}\b)|(?<=\b[^\W\d])\.(?=[^\W\d]\b)")
# Some subword tokenizers forget that there was no space around an apostrophe.
_SPACED_APOSTROPHE = re.compile(r" ['’] (?=(?:[dmst]|ll|re|ve)\b)", re.IGNORECASE)


class LooseWords:
    """Respells any tokenizer's chunks as the same case-folded words, without punctuation."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def respelled(self, chunk: Chunk, _unchanged: Sequence[int] | Array = ()) -> Chunk:
        """Return the words of a chunk. Every sentence end stays, even of one that has no word."""
        if not self._tokenizer.has_words:
            chunk = self._in_words(chunk)
        words = [
            (token.lower(),) if token.isalnum() and token.isascii() else _words_of(token)
            for token in chunk.tokens
        ]
        edges = bounds(list(map(len, words)))
        indices = ranges(edges.take(chunk.indices), np.diff(edges).take(chunk.indices))
        return Chunk(list(chain.from_iterable(words)), indices)

    def _in_words(self, chunk: Chunk) -> Chunk:
        """Return a chunk of characters or pieces as one of words and punctuation."""
        pieces = np.array(chunk.tokens, object).take(chunk.indices).tolist()
        ends = np.flatnonzero(chunk.indices == END).tolist()
        spans = zip([-1, *ends], [*ends, len(pieces)], strict=True)
        lines = (self._tokenizer.join(pieces[start + 1 : stop]).split() for start, stop in spans)
        # The full stop keeps a sentence without words from being dropped.
        text = "\n".join(" ".join([".", *filter(_is_no_marker, runs)]) for runs in lines)
        return Words().encode(_SPACED_APOSTROPHE.sub("'", text))[0]


def _is_no_marker(run: str) -> bool:
    return run not in (START, STOP)


@lru_cache(1 << 15)
def _words_of(token: str) -> tuple[str, ...]:
    """Return the runs of letters and digits in a token, case-folded. A marker stays as it is."""
    if token in RESERVED:
        return (token,)
    parts = (_WITHIN_A_WORD.sub("", part) for part in Words().tokens(token))
    return tuple(folded(word) for part in parts for word in _word_pattern().findall(part))


@cache
def _word_pattern() -> Any:
    import regex

    return regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\p{Join_Control}]*")
