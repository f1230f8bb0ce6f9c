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
from ngramdb._util.sorter import Rows
from ngramdb.lm.smoothing.estimator import Level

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
    """Read access to counts as they were at one commit: a store's tables, or a copy in memory.

    Models are given by id. A window is a column of ids: a context padded on the left with NO_ID,
    and then a token.
    """

    @abstractmethod
    def levels(self, model: int, windows: Array, raw_from: int) -> list[Level]:
        """Return a `Level` for each order, from the unigram up, with the counts of every window.

        Orders below `raw_from` have adjusted counts, and the others raw ones.
        """

    @abstractmethod
    def ngram_levels(self, model: int, ngram: tuple[int, ...], raw_from: int) -> list[Level]:
        """Return the `levels` of a single n-gram without padding, holding numbers, not arrays."""

    @abstractmethod
    def counts_after(
        self, model: int, contexts: Sequence[tuple[int, ...]], adjusted: Sequence[bool], ids: Array
    ) -> Array:
        """Return a row for each context, with how often each of some tokens was seen after it."""

    @abstractmethod
    def followers(self, model: int, contexts: Array, adjusted: bool) -> Followers:
        """Return every token that was seen after each context, with its count."""

    @abstractmethod
    def ngrams(self, model: int, n: int, adjusted: bool) -> Iterator[Rows]:
        """Yield all the n-grams of one order, in key order.

        The last row of values has the kind of count that was asked for. A store's tables also give
        raw counts, in the first row.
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
