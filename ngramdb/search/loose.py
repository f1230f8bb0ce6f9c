"""Reducing text to its words, so that it matches whatever its case and punctuation."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.symbols import RESERVED
from ngramdb.tokens.tokenizer import Tokenizer
from ngramdb.tokens.words import Words

_DROPPED = "."  # stands in the token list for a token that is no word


class LooseWords:
    """Respells a tokenizer's chunks as case-folded words, without the punctuation around them.

    Attributes:
        tokenizer: What joins the words again.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        # Pieces change with a word's case, so they are joined into words first.
        self._subwords = tokenizer if tokenizer.reads_whole_lines else None
        self.tokenizer = Words() if self._subwords else tokenizer

    def respelled(self, chunk: Chunk, _unchanged: Sequence[int] | Array = ()) -> Chunk:
        """Return the words of a chunk. Every sentence end stays, even of one that has no word."""
        if self._subwords:
            chunk = self._in_words(self._subwords, chunk)
        tokens = list(map(_loosened, chunk.tokens))
        is_word = np.array([token != _DROPPED for token in tokens])
        if space := self.tokenizer.space_token:
            is_word &= np.array([token != space for token in chunk.tokens])
        return Chunk(tokens, chunk.indices[is_word.take(chunk.indices)])

    def _in_words(self, subwords: Tokenizer, chunk: Chunk) -> Chunk:
        """Return a chunk of pieces as one of words and punctuation."""
        pieces = np.array(chunk.tokens, object).take(chunk.indices).tolist()
        ends = np.flatnonzero(chunk.indices == END).tolist()
        spans = zip([-1, *ends], [*ends, len(pieces)], strict=True)
        lines = (subwords.join(pieces[start + 1 : stop]).split() for start, stop in spans)
        text = "\n".join(" ".join([_DROPPED, *filter(_is_no_marker, runs)]) for runs in lines)
        return self.tokenizer.encode(text)[0]


def _is_no_marker(run: str) -> bool:
    return run not in ("<s>", "</s>")


def _loosened(token: str) -> str:
    """Return a token from its first letter or digit to its last, case-folded, or `_DROPPED`."""
    if token.isalnum():
        return token.casefold()
    return token if token in RESERVED else _inner_word(token)


@lru_cache(1 << 15)
def _inner_word(token: str) -> str:
    found = _word_pattern().search(token)
    return str(found[0]).casefold().replace("’", "'") if found else _DROPPED


@cache
def _word_pattern() -> Any:
    import regex

    return regex.compile(r"[\p{L}\p{N}](?:.*[\p{L}\p{N}])?\p{M}*")
