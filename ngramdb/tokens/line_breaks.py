"""Respelling subword tokens as if each line break had been a space.

A tokenizer such as GPT-2's gives `Ġsailing` after a space, but `sa iling` at the start of a line.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from ngramdb._util.arrays import Array, ranges
from ngramdb.errors import InputError
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.subwords import Subwords
from ngramdb.tokens.symbols import RESERVED
from ngramdb.tokens.tokenizer import Tokenizer

_ANCHOR = "a"  # goes before a space, which a tokenizer may strip from the start of a text


class LineBreaks:
    """Gives each line's first word the pieces that it would have after a space."""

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
