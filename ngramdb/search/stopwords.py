"""Choosing the n-grams to list: those of words alone, and those without a stopword at an end."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import require
from ngramdb.inputs.corpus import read
from ngramdb.messages import option
from ngramdb.settings import StrPath
from ngramdb.tokens.normalizing import folded
from ngramdb.tokens.symbols import is_word
from ngramdb.tokens.tokenizer import Tokenizer

Stopwords = StrPath | Iterable[str] | None

_COMMENT = re.compile(r"(?<!\S)[#|]\s.*")  # Snowball's lists have a bar before each


@dataclass(frozen=True)
class NgramFilter:
    """The n-grams to leave out of a list. It is false if it leaves out none."""

    words_only: bool = False
    stopwords: frozenset[str] = frozenset()  # case-folded tokens

    @staticmethod
    def of(words_only: bool, stopwords: Stopwords, tokenizer: Tokenizer) -> "NgramFilter":
        """Return the filter for a caller's options, reading any file of stopwords."""
        if isinstance(stopwords, str | os.PathLike):
            lines = read(stopwords, format="text", split="lines")
            stopwords = [_COMMENT.sub("", line.text) for line in lines]
        tokens = set()
        for entry in () if stopwords is None else stopwords:
            require(isinstance(entry, str), f"{option('stopwords')} must be words, not {entry!r}")
            for word in entry.split():
                # A subword tokenizer spells a word in its own way, and another way after a space.
                spellings = [tokenizer.spell(word)], *map(tokenizer.tokens, [word, f" {word}"])
                tokens |= {folded(each[0]) for each in spellings if len(each) == 1}
        return NgramFilter(bool(words_only), frozenset(tokens))

    def __bool__(self) -> bool:
        return self.words_only or bool(self.stopwords)

    def allowed(self, tokens: Sequence[str], n: int) -> list[Array]:
        """Return, for each place of an n-gram, a mask of the tokens that may stand there."""
        inside = np.array([not self.words_only or is_word(token) for token in tokens], bool)
        at_ends = inside
        if self.stopwords:
            at_ends = inside & [folded(token) not in self.stopwords for token in tokens]
        return [at_ends if place in (0, n - 1) else inside for place in range(n)]
