"""The tokens that a model can predict, and the ids by which it knows them."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count, repeat

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.text.chunks import Chunk
from ngramdb.text.symbols import RESERVED, START, UNKNOWN_ID
from ngramdb.text.tokenizer import Tokenizer

OOV = -UNKNOWN_ID  # the id of a word outside the vocabulary, which `abs` turns into <unk>'s

_CACHED_TOKENS = 100_000


class Vocabulary(ABC):
    """The tokens that a model can predict, with an id for each.

    It always holds `</s>` and `<unk>`. `<s>` has an id, but is never predicted or listed.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, tokens: Sequence[str]) -> Array:
        """Return the tokens' ids, with OOV for those that the vocabulary lacks."""

    @abstractmethod
    def decode(self, ids: Array) -> list[str]:
        """Return the token that each id stands for."""

    @abstractmethod
    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        """Return the ids of the first `limit` tokens, in text order, that have a prefix."""

    def starting_with_any(self, prefixes: tuple[str, ...]) -> Array:
        """Return the ids of all the tokens that have any of some sorted prefixes."""
        return np.concatenate([self.starting_with(prefix) for prefix in outermost(prefixes)])

    @cached_property
    def ids(self) -> Array:
        """Return all ids in text order, so that no answer depends on how ids were given out."""
        return self.starting_with("")

    @cached_property
    def places(self) -> Array:
        """Return an array that gives each id's position in `ids`."""
        places = np.zeros(self.ids.max() + 1, np.int64)
        places[self.ids] = np.arange(len(self.ids))
        return places

    def encode_one(self, token: str) -> int:
        """Return one token's id, or OOV."""
        return int(self.encode([token])[0])

    def encode_few(self, tokens: Sequence[str]) -> tuple[int, ...]:
        """Return the ids of a few tokens from a cache, with `<unk>`'s id for unknown ones."""
        return tuple(map(self._cached_id, tokens))

    def encode_text(self, tokenizer: Tokenizer, text: str) -> tuple[Array, Array]:
        """Return the ids of some lines' tokens, and how many there are up to each line's end."""
        chunk, line_ends = tokenizer.encode(text)
        return self.encode_chunk(chunk), line_ends

    def encode_chunk(self, chunk: Chunk) -> Array:
        """Return the id of each token of a chunk's text."""
        return self.encode(chunk.tokens).take(chunk.indices)

    @cached_property
    def _cached_id(self) -> Callable[[str], int]:
        return lru_cache(_CACHED_TOKENS)(lambda token: abs(self.encode_one(token)))


class WordList(Vocabulary):
    """A vocabulary held in memory, whose words are numbered in order after the reserved tokens."""

    def __init__(self, words: Iterable[str]) -> None:
        self._ids = dict(zip(dict.fromkeys(chain(RESERVED, words)), count(UNKNOWN_ID)))
        self._texts = {id: text for text, id in self._ids.items()}

    def __len__(self) -> int:
        return len(self._ids) - 1

    def encode(self, tokens: Sequence[str]) -> Array:
        return np.fromiter(map(self._ids.get, tokens, repeat(OOV)), np.int32, len(tokens))

    def decode(self, ids: Array) -> list[str]:
        return [self._texts[id] for id in ids.tolist()]

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        return with_prefix(self.ids, self._texts.__getitem__, prefix)[:limit]

    @cached_property
    def ids(self) -> Array:
        return self.encode(sorted(self._ids.keys() - {START}))


def outermost(prefixes: Sequence[str]) -> tuple[str, ...]:
    """Return sorted prefixes without those that start with an earlier one."""
    kept = [prefixes[0]]
    for prefix in prefixes:
        if not prefix.startswith(kept[-1]):
            kept.append(prefix)
    return tuple(kept)


def last_with_prefix(prefix: str) -> str:
    """Return a string that sorts after every token that has a prefix, and before the rest."""
    return prefix + chr(0x10FFFF) * 8


def with_prefix(ids: Array, text_of: Callable[[int], str], prefix: str) -> Array:
    """Return the ids whose text has a prefix, out of ids that are in text order."""
    start = bisect_left(ids.data, prefix, key=text_of)
    return ids[start : bisect_left(ids.data, last_with_prefix(prefix), key=text_of)]
