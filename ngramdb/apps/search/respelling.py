"""Respelling tokens, so that `overlap` finds a text however it was typed or wrapped."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain

import numpy as np

from ngramdb._util.arrays import Array, ranges
from ngramdb.documents.contents import bounds
from ngramdb.errors import InputError
from ngramdb.text.chunks import END, Chunk
from ngramdb.text.normalizing import folded
from ngramdb.text.subwords import Subwords
from ngramdb.text.symbols import RESERVED, START, STOP
from ngramdb.text.tokenizer import Tokenizer, Words

# The marks that don't divide a word: apostrophes, and those of `1,000` and `U.S`.
_WITHIN_A_WORD = re.compile(r"['‘ʼ]|(?<=\d),(?=\d{3}\b)|(?<=\b[^\W\d])\.(?=[^\W\d]\b)")
# Some subword tokenizers forget that there was no space around an apostrophe.
_SPACED_APOSTROPHE = re.compile(r" ['’] (?=(?:[dmst]|ll|re|ve)\b)", re.IGNORECASE)
_WORD = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\p{Join_Control}]*"
_ANCHOR = "a"  # goes before a space, which a tokenizer may strip from the start of a text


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
        words = ([run for run in runs if run not in (START, STOP)] for runs in lines)
        # The full stop keeps a sentence without words from being dropped.
        text = "\n".join(" ".join([".", *each]) for each in words)
        return Words().encode(_SPACED_APOSTROPHE.sub("'", text))[0]


@lru_cache(1 << 15)
def _words_of(token: str) -> tuple[str, ...]:
    """Return the runs of letters and digits in a token, case-folded. A marker stays as it is."""
    import regex

    if token in RESERVED:
        return (token,)
    parts = (_WITHIN_A_WORD.sub("", part) for part in Words().tokens(token))
    return tuple(folded(word) for part in parts for word in regex.findall(_WORD, part))


class LineBreaks:
    """Gives each line's first word the pieces that it would have after a space.

    A tokenizer such as GPT-2's gives `Ġsailing` after a space, but `sa iling` at a line's start.
    """

    def __init__(self, tokenizer: Subwords, space: str, tab: str) -> None:
        self._tokenizer, self._space, self._tab = tokenizer, space, tab
        self._anchor_size = len(tokenizer.split(_ANCHOR))

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "LineBreaks | None":
        """Return the respeller for a tokenizer, or None if a line break is a space to it anyway."""

        def spelling(gap: str) -> str:
            size = len("".join(tokenizer.split(_ANCHOR)))
            return "".join(tokenizer.split(_ANCHOR + gap + _ANCHOR))[size:-size]

        if isinstance(tokenizer, Subwords):
            tokenizer.piece(0)  # failing to load it is an error, unlike its refusing the anchor
            with suppress(InputError):
                if space := spelling(" "):
                    return cls(tokenizer, space, spelling("\t") or space)
        return None

    def respelled(self, chunk: Chunk, unchanged: Sequence[int] | Array = ()) -> Chunk:
        """Return a chunk with each line's first word respelled, and no white space at its ends.

        Sentence ends stay. So do the starts of the lines whose numbers, from 0, are in `unchanged`.
        """
        tokens, gaps = chunk.tokens.copy(), (self._space, self._tab)
        is_solid = np.array([bool(t.replace(gaps[0], "").replace(gaps[1], "")) for t in tokens])
        ends_word = np.array([token.startswith(gaps) or token in RESERVED for token in tokens])
        indices = np.concatenate([chunk.indices, [END]], dtype=np.int32)
        solid, word_ends = (np.flatnonzero(mask.take(indices)) for mask in (is_solid, ends_word))
        ends = np.flatnonzero(indices == END)
        starts = np.append(0, ends[:-1] + 1)
        firsts = solid.take(solid.searchsorted(starts))
        rests = np.minimum(word_ends.take(word_ends.searchsorted(firsts + 1), mode="clip"), ends)
        lasts = np.where(firsts < ends, solid.take(solid.searchsorted(ends) - 1) + 1, ends)
        left = np.asarray(unchanged, np.int64)
        firsts[left] = rests[left] = starts[left]

        data, numbers = indices.tobytes(), dict[bytes, int]()
        spans = zip((4 * firsts).tolist(), (4 * rests).tolist(), strict=True)
        which = [numbers.setdefault(data[start:stop], len(numbers)) for start, stop in spans]
        words = self._after_a_space(
            [[tokens[index] for index in memoryview(word).cast("i")] for word in numbers]
        )
        places = {token: place for place, token in enumerate(tokens)}
        for token in chain(*words):
            if token not in places:
                places[token] = len(tokens)
                tokens.append(token)
        pool = np.append(indices, np.fromiter(map(places.__getitem__, chain(*words)), np.int32))
        sizes = np.array(list(map(len, words)))
        offsets = len(indices) + np.cumsum(sizes) - sizes
        # Each line is its new first word, the rest of its text, and its end.
        parts = np.transpose([offsets.take(which), rests, ends]).ravel()
        lengths = np.transpose([sizes.take(which), lasts - rests, np.ones_like(ends)]).ravel()
        return Chunk(tokens, pool.take(ranges(parts, lengths))[:-1])

    def _after_a_space(self, words: list[list[str]]) -> list[list[str]]:
        """Return each word's tokens after a space, or as they are if its text can't be rebuilt."""
        tokenizer = self._tokenizer
        texts = [f"{_ANCHOR} {tokenizer.join(word).lstrip(' ')}" for word in words]
        pieces, places, lengths = tokenizer.pieces_of(texts)
        tokens = np.array(list(map(tokenizer.token_of, pieces)), object).take(places).tolist()
        found = []
        for word, end, size in zip(
            words, np.cumsum(lengths).tolist(), lengths.tolist(), strict=True
        ):
            new = tokens[end - size + self._anchor_size : end]
            is_same = "".join(new) == self._space + "".join(word).removeprefix(self._space)
            found.append(new if word and is_same else word)
        return found
