"""What queries need from one snapshot of a store, whether it is on disk or in memory."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.rows import Rows
from ngramdb.results import SavedParameters
from ngramdb.settings import Settings
from ngramdb.smoothing.counts import CountsOfCounts, Level
from ngramdb.storage.damage import damaged
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.tokens.symbols import UNKNOWN
from ngramdb.tokens.tokenizer import Tokenizer

Derived = TypeVar("Derived")

_CACHED_ITEMS = 24
_CACHED_LISTS, _LONGEST_CACHED_LIST = 2048, 1024


@dataclass(frozen=True, slots=True)
class ModelRow:
    """A row of `_models`."""

    id: int
    name: str
    documents: int
    sentences: int
    tokens: int
    vocab_size: int
    revision: int
    imported_order: int  # 0 for a model that has counts

    @classmethod
    def of(cls, row: tuple[Any, ...]) -> "ModelRow":
        """The row, if its values could be true."""
        id, name, *totals = row
        if not isinstance(name, str) or not all(isinstance(n, int) and n >= 0 for n in totals):
            raise damaged(f"the totals of the model {name!r} make no sense")
        return cls(id, name, *totals)


@dataclass(frozen=True, slots=True)
class Followers:
    """The seen followers of some contexts, grouped by the context's place."""

    places: Array
    ids: Array
    counts: Array


class Lookup(ABC):
    """Models are given by id. A window is a context padded with NO_ID, and then a token."""

    settings: Settings
    models: dict[str, ModelRow]  # in name order
    cache: dict[Hashable, Any]  # see `cached`
    commonest: "CommonestFollowers"

    @property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_of(self.settings)

    def restricted(self, tokens: list[str]) -> list[str]:
        """The tokens as they would be counted: `<unk>` for those outside a fixed vocabulary."""
        if not self.settings.fixed_vocab:
            return tokens
        return [
            token if id else UNKNOWN for token, id in zip(tokens, self.ids(tokens), strict=True)
        ]

    def cached(self, key: Hashable, build: Callable[[], Derived]) -> Derived:
        """Something that is derived from this snapshot, and lasts until the store changes."""
        derived: Derived | None = self.cache.get(key)
        if derived is None:
            if len(self.cache) > _CACHED_ITEMS:
                self.cache.clear()
            derived = self.cache[key] = build()
        return derived

    @abstractmethod
    def ids(self, tokens: Sequence[str]) -> Array:
        """NO_ID for a token that the store lacks."""

    @abstractmethod
    def texts(self, ids: Array) -> list[str]: ...

    @abstractmethod
    def vocabulary(
        self, models: Sequence[int], prefix: str = "", limit: int | None = None
    ) -> Array:
        """The first ids, in text order, of the union of the models' vocabularies."""

    def vocabulary_with_any(self, models: Sequence[int], prefixes: Sequence[str]) -> Array:
        """All of them that start with any of some prefixes, prefix by prefix."""
        return np.concatenate([self.vocabulary(models, prefix) for prefix in prefixes])

    @abstractmethod
    def vocab_size(self, models: Sequence[int]) -> int:
        """The size of the union of the models' vocabularies."""

    @abstractmethod
    def holds(self, models: Sequence[int], ids: Array) -> Array:
        """Which of the store's words are in the vocabulary of any of the models."""

    @abstractmethod
    def unigrams(self, models: Sequence[int], ids: Array) -> Array:
        """Raw counts, added up over the models."""

    @abstractmethod
    def counts_of_counts(self, model: int) -> CountsOfCounts:
        """How many n-grams of each order have each small count."""

    @abstractmethod
    def saved_parameters(self, model: ModelRow) -> list[SavedParameters]: ...

    @abstractmethod
    def levels(self, model: int, windows: Array, raw_from: int) -> list[Level]:
        """Each order's counts for each window: adjusted ones below the order `raw_from`."""

    @abstractmethod
    def ngram_levels(self, model: int, ngram: tuple[int, ...], raw_from: int) -> list[Level]:
        """The same for one n-gram without padding, as plain numbers."""

    @abstractmethod
    def followers(self, model: int, contexts: Array, adjusted: bool) -> Followers:
        """Every token that was seen after each context, with its count."""

    @abstractmethod
    def ngrams(self, model: int, n: int) -> Iterator[Rows]:
        """Yield all the n-grams of one order in key order, with raw and adjusted counts."""

    def commonest_followers(
        self, model: int, context: tuple[int, ...], adjusted: bool, limit: int
    ) -> tuple[Array, Array]:
        """The ids and counts of a context's commonest followers."""
        found = self.followers(model, np.array(context, np.int32)[:, None], adjusted)
        best = np.argsort(-found.counts)[:limit]
        return found.ids[best], found.counts[best]


class CommonestFollowers:
    """Remembers contexts' commonest followers, which stay of use while counts grow a little."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = weakref.proxy(lookup)
        self._lists: dict[Hashable, tuple[Array, int, int]] = {}

    def __call__(
        self, model: int, context: tuple[int, ...], level: Level, adjusted: bool, width: int
    ) -> tuple[Array, int]:
        """About `width` ids, and the highest count that any other follower can have."""
        key = model, context, adjusted, width
        if known := self._lists.get(key):
            ids, ceiling, total = known
            if (growth := level.total - total) <= ceiling // 4:
                return ids, ceiling + growth
        ids, counts = self._lookup.commonest_followers(model, context, adjusted, width)
        ceiling = int(counts.min()) if level.followers > width else 0
        if len(self._lists) > _CACHED_LISTS:
            self._lists.clear()
        if width <= _LONGEST_CACHED_LIST:
            self._lists[key] = ids, ceiling, level.total
        return ids, ceiling
