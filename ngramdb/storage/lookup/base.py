"""The interface through which queries read counts, whether they are on disk or in memory."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from cachetools import FIFOCache

from ngramdb._util.arrays import Array
from ngramdb.counting.rows import Rows
from ngramdb.results import SavedParameters
from ngramdb.settings import Settings
from ngramdb.smoothing.counts import CountsOfCounts, Level
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.tokens.symbols import UNKNOWN
from ngramdb.tokens.tokenizer import Tokenizer

_CACHED_LISTS = 2048
LONGEST_CACHED_LIST = 1024

# Threads may share a lookup. Indexing a FIFO cache changes nothing, so only writing takes the lock.
# A cache's own `get` looks twice, and would need it too.
filling_cache = threading.Lock()


@dataclass(frozen=True, slots=True)
class ModelRow:
    """A model's id, name and totals, from its row of `_models`."""

    id: int
    name: str
    documents: int
    sentences: int
    tokens: int
    vocab_size: int
    revision: int
    imported_order: int  # 0 for a model that has counts


@dataclass(frozen=True, slots=True)
class Followers:
    """The tokens seen after some contexts, with their counts, grouped by context.

    `places` holds the index of each follower's context.
    """

    places: Array
    ids: Array
    counts: Array


class Lookup(ABC):
    """Read access to the tokens and counts of a store, as they were at one commit.

    Models are given by id. A window is a column of ids: a context padded on the left with NO_ID,
    and then a token.
    """

    settings: Settings
    models: dict[str, ModelRow]  # in name order

    @property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_of(self.settings)

    def restricted(self, tokens: list[str]) -> list[str]:
        """Return the tokens as they would be counted: `<unk>` if outside a fixed vocabulary."""
        if not self.settings.fixed_vocab:
            return tokens
        return [
            token if id else UNKNOWN for token, id in zip(tokens, self.ids(tokens), strict=True)
        ]

    @abstractmethod
    def ids(self, tokens: Sequence[str]) -> Array:
        """Return the id of each token, or NO_ID for one that the store lacks."""

    @abstractmethod
    def texts(self, ids: Array) -> list[str]:
        """Return the token that has each id."""

    @abstractmethod
    def vocabulary(
        self, models: Sequence[int], prefix: str = "", limit: int | None = None
    ) -> Array:
        """Return the ids of the models' tokens that start with `prefix`, in text order.

        The tokens are those of any of the models. With a `limit`, only the first so many are
        returned.
        """

    def vocabulary_with_any(self, models: Sequence[int], prefixes: Sequence[str]) -> Array:
        """Return the ids of the models' tokens that start with any prefix, prefix by prefix."""
        return np.concatenate([self.vocabulary(models, prefix) for prefix in prefixes])

    @abstractmethod
    def vocab_size(self, models: Sequence[int]) -> int:
        """Return the size of the union of the models' vocabularies."""

    @abstractmethod
    def holds(self, models: Sequence[int], ids: Array) -> Array:
        """Return whether each of the store's ids is in the vocabulary of any of the models."""

    @abstractmethod
    def unigrams(self, models: Sequence[int], ids: Array) -> Array:
        """Return the raw count of each token, added up over the models."""

    @abstractmethod
    def counts_of_counts(self, model: int) -> CountsOfCounts:
        """Return how many of a model's n-grams of each order have each small count."""

    @abstractmethod
    def saved_parameters(self, model: ModelRow) -> list[SavedParameters]:
        """Return the parameters that were tuned for a model, for each estimator and order."""

    @abstractmethod
    def levels(self, model: int, windows: Array, raw_from: int) -> list[Level]:
        """Return a `Level` for each order, from the unigram up, with the counts of every window.

        Orders below `raw_from` have adjusted counts, and the others raw ones.
        """

    @abstractmethod
    def ngram_levels(self, model: int, ngram: tuple[int, ...], raw_from: int) -> list[Level]:
        """Return the `levels` of a single n-gram without padding, holding numbers, not arrays."""

    @abstractmethod
    def followers(self, model: int, contexts: Array, adjusted: bool) -> Followers:
        """Return every token that was seen after each context, with its count."""

    @abstractmethod
    def ngrams(self, model: int, n: int, adjusted: bool) -> Iterator[Rows]:
        """Yield all the n-grams of one order, in key order.

        The first row of values has their raw counts. With `adjusted`, the last has adjusted ones.
        """

    def commonest_followers(
        self, model: int, context: tuple[int, ...], adjusted: bool, limit: int
    ) -> tuple[Array, Array]:
        """Return the ids and counts of the `limit` commonest tokens after a context."""
        found = self.followers(model, np.array(context, np.int32)[:, None], adjusted)
        best = np.argsort(-found.counts)[:limit]
        return found.ids[best], found.counts[best]

    @cached_property
    def _common_lists(self) -> FIFOCache[Hashable, tuple[Array, int, int]]:
        """Return the cache of `commonest`, which stays usable while counts grow a little."""
        return FIFOCache(_CACHED_LISTS)

    def commonest(
        self, model: int, context: tuple[int, ...], level: Level, adjusted: bool, width: int
    ) -> tuple[Array, int]:
        """Return up to `width` common followers' ids, and a bound on any other follower's count.

        `level` holds the context's present totals. A cached list is reused, with a higher bound,
        until the context's total has grown by a quarter of the bound.
        """
        key = model, context, adjusted, width
        with suppress(KeyError):
            ids, ceiling, total = self._common_lists[key]
            if (growth := level.total - total) <= ceiling // 4:
                return ids, ceiling + growth
        ids, counts = self.commonest_followers(model, context, adjusted, width)
        ceiling = int(counts.min()) if level.followers > width else 0
        if width <= LONGEST_CACHED_LIST:
            with filling_cache:
                self._common_lists[key] = ids, ceiling, level.total
        return ids, ceiling
