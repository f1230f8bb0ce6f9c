"""The tokens that a model can predict, and the ids by which it knows them."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, repeat

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.tokens.symbols import RESERVED, START, UNKNOWN_ID

OOV = -UNKNOWN_ID  # marks a word outside the vocabulary; its absolute value is how it is read

_CACHED_TOKENS = 100_000


class Vocabulary(ABC):
    """It always holds `</s>` and `<unk>`. `<s>` has an id, but is never predicted or listed."""

    def __init__(self) -> None:
        self._recent: dict[str, int] = {}

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, tokens: Sequence[str]) -> Array:
        """The tokens' ids, with OOV for those that it lacks."""

    @abstractmethod
    def decode(self, ids: Array) -> list[str]:
        """The ids' tokens."""

    @abstractmethod
    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        """The ids of the first tokens, in text order, that start so."""

    def starting_with_any(self, prefixes: tuple[str, ...]) -> Array:
        """The same for any of many prefixes, which are sorted."""
        return np.concatenate([self.starting_with(prefix) for prefix in outermost(prefixes)])

    @cached_property
    def ids(self) -> Array:
        """All ids, in text order, so that no answer depends on how ids were given out."""
        return self.starting_with("")

    @cached_property
    def places(self) -> Array:
        """Where each id is in `ids`."""
        places = np.zeros(self.ids.max() + 1, np.int64)
        places[self.ids] = np.arange(len(self.ids))
        return places

    def encode_few(self, tokens: Sequence[str]) -> tuple[int, ...]:
        """The ids that a few tokens are read as, from a cache. An OOV is read as `<unk>`."""
        recent = self._recent
        try:
            return tuple([recent[token] for token in tokens])
        except KeyError:
            ids = np.abs(self.encode(tokens)).tolist()
            if len(recent) > _CACHED_TOKENS:
                recent.clear()
            recent.update(zip(tokens, ids, strict=True))
            return tuple(ids)


class WordList(Vocabulary):
    """Tokens held in memory. Their ids follow the reserved ones, in the order given."""

    def __init__(self, words: Iterable[str]) -> None:
        super().__init__()
        self._texts = ["", *dict.fromkeys(chain(RESERVED, words))]
        self._ids = {text: id for id, text in enumerate(self._texts) if id}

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
    """Sorted prefixes, without those that an earlier one covers."""
    kept = [prefixes[0]]
    for prefix in prefixes:
        if not prefix.startswith(kept[-1]):
            kept.append(prefix)
    return tuple(kept)


def last_with_prefix(prefix: str) -> str:
    """The end of the range, in text order, of the strings that start so."""
    return prefix + chr(0x10FFFF) * 8


def with_prefix(ids: Array, text_of: Callable[[int], str], prefix: str) -> Array:
    """Of ids that are in text order, those whose text starts so."""
    start = bisect_left(ids.data, prefix, key=text_of)
    return ids[start : bisect_left(ids.data, last_with_prefix(prefix), key=text_of)]
