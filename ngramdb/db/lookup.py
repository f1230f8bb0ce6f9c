"""The interface through which a model reads its counts, from a store's tables or from a trie."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ngramdb._util.arrays import Array
from ngramdb.lm.smoothing.estimator import Level
from ngramdb.text.windows import Ngram

LONGEST_CACHED_LIST = 1024  # of ids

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


class Followers(NamedTuple):
    """The tokens seen after some contexts, with their counts, grouped by context."""

    places: Array  # the index of each follower's context
    ids: Array
    counts: Array


class Lookup(ABC):
    """One model's counts at one commit: adjusted below some order, and raw from there up.

    A window is a column of ids: a context padded on the left with NO_ID, and then a token.
    """

    @abstractmethod
    def levels(self, windows: Array) -> list[Level]:
        """Return a `Level` for each order, from the unigram up, with the counts of every window."""

    @abstractmethod
    def ngram_levels(self, ngram: Ngram) -> list[Level]:
        """Return the `levels` of a single n-gram without padding, holding numbers, not arrays."""

    @abstractmethod
    def counts_after(self, contexts: Sequence[Ngram], ids: Array) -> Array:
        """Return a row for each context, with how often each of some tokens was seen after it."""

    @abstractmethod
    def followers(self, contexts: Array) -> Followers:
        """Return every token that was seen after each context, which is a column of ids."""

    @abstractmethod
    def commonest(self, context: Ngram, level: Level, width: int) -> tuple[Array, int]:
        """Return up to `width` common followers' ids, and a bound on any other follower's count.

        `level` holds the totals of the context, which must have been seen.
        """
