"""A model's n-grams in hash tables, which are mapped from a probing binary or built in memory."""

from collections import defaultdict
from itertools import groupby

import numpy as np

from ngramdb._util.arrays import Array, distinct, group_starts, log10s
from ngramdb._util.loops import interpreted, loop, prefetch, u64
from ngramdb.errors import ModelError
from ngramdb.modelfiles.hashing import (
    ABSENT,
    SEARCHES_AHEAD,
    buckets,
    built,
    extended,
    find_slot,
    find_slots,
    key_halves,
    ngram_keys,
    word_keys,
)
from ngramdb.modelfiles.kenlm_tables import Extender, HashedVocabulary, HigherOrder, KenlmTables
from ngramdb.modelfiles.tables import FIRST_WORD_ID, NgramListing, checked_logs
from ngramdb.text.symbols import RESERVED, STOP_ID

EXACT_FLOATS = "<f8"  # so that a preloaded model gives the same answers as a live one


def bucket_type(n: int, order: int, floats: str = "<f4") -> np.dtype[np.void]:
    """Return the record type that holds an n-gram of order `n` in a model of order `order`.

    A unigram needs no key, and an n-gram of the highest order no back-off weight.
    """
    key = [("key", "<u8")] if n > 1 else []
    backoff = [("backoff", floats)] if n < order or n == 1 else []
    return np.dtype([*key, ("prob", floats), *backoff])


class HashedTables(KenlmTables):
    """A model whose `orders` are its unigrams, and then a hash table for each higher order."""

    batch_chars = 300_000  # the arrays for this much text stay in the processor's cache

    def __init__(self, vocabulary: HashedVocabulary, orders: list[Array], sizes: list[int]) -> None:
        super().__init__(vocabulary, orders[0], list(map(_HashedOrder, orders[1:])), sizes)
        self.orders = orders

    def find(self, ngrams: Array) -> tuple[Array, Array, Array]:
        """Look up each n-gram by its own key, which needs none of its suffixes."""
        if len(ngrams) == 1:
            return super().find(ngrams)
        table = self.orders[len(ngrams) - 1]
        slots = find_slots(table, ngram_keys(self.vocabulary.kenlm_ids.take(ngrams)))
        listed = slots != ABSENT
        probs, backoffs = np.zeros((2, len(slots)))
        probs[listed] = checked_logs(-np.abs(table["prob"][slots[listed]]))
        if len(ngrams) < self.order:
            backoffs[listed] = checked_logs(table["backoff"][slots[listed]])
        return listed, probs, backoffs

    def listing(self) -> NgramListing:
        raise ModelError(
            "a probing binary's keys don't reveal their n-grams, so only its vocabulary can be "
            "exported; start from the ARPA file or a trie"
        )


class _HashedOrder(HigherOrder):
    def __init__(self, table: Array) -> None:
        # The highest order's back-offs are never used, so any column will do for them.
        self._columns = *key_halves(table), table["prob"], table[(table.dtype.names or "")[-1]]

    def extend(
        self, places: Array, nodes: Array, earlier: Array, logs: Array, backoffs: Array
    ) -> int:
        keys = nodes[: len(places)].view(np.uint64)
        return _extend(places, keys, earlier, logs, backoffs, np.empty_like(places), self._columns)

    def extender(self) -> Extender:
        lows, highs, probs, backoffs = interpreted(self._columns)
        size = len(lows)

        def extend(key: int, earlier: int) -> tuple[int, float, float] | None:
            key = extended(key, earlier)
            slot = find_slot(lows, highs, key, key % size)
            return None if slot < 0 else (key, -abs(probs[slot]), backoffs[slot])

        return extend


@loop(microseconds=1.5)
def _extend(
    places: Array,
    keys: Array,
    earlier: Array,
    logs: Array,
    backoffs: Array,
    slots: Array,
    table: tuple[Array, ...],
) -> int:
    lows, highs, held_probs, held_backoffs = table
    for i in range(len(places)):
        key = u64(extended(keys[i], earlier[u64(places[i])]))
        keys[i], slots[i] = key, key % u64(len(lows))
    count = 0
    for i in range(len(places)):
        if i + SEARCHES_AHEAD < len(places):
            ahead = slots[i + SEARCHES_AHEAD]
            prefetch(lows, ahead)
            prefetch(lows, ahead + 6)  # a search that fails reads about five buckets
        slot = find_slot(lows, highs, keys[i], max(slots[i], 0))
        if slot != ABSENT:
            logs[places[i]] = -abs(held_probs[slot])
            places[count], keys[count], backoffs[count] = places[i], keys[i], held_backoffs[slot]
            count += 1
    return count


def hashed_tables(listing: NgramListing, floats: str = "<f4") -> HashedTables:
    """Return hash tables of a listing's n-grams, whose values have the numpy type `floats`.

    As KenLM does, it adds the prefixes and suffixes that the listing lacks, and makes a back-off of
    0 a flag: it is -0.0 unless the n-gram is another's context.
    """
    # A listing id, less 1, serves as the KenLM id.
    words, order = [*RESERVED, *listing.words], listing.order
    unigrams = np.zeros(len(words), bucket_type(1, order, floats))
    gaps: dict[int, list[Array]] = defaultdict(list)  # n-grams to add, by their order
    waiting: dict[int, list[Array]] = defaultdict(list)  # those of them that are contexts
    orders = [unigrams]
    orders += [built(np.empty(0, bucket_type(n, order, floats))) for n in range(2, order + 1)]

    def link(ngrams: Array) -> None:
        """Flag the n-grams' contexts, and note the ends that the order below lacks."""
        n, prefixes, suffixes = len(ngrams) - 1, ngrams[:-1], ngrams[1:]
        absent = _flag_as_contexts(prefixes.take(group_starts(prefixes), axis=1), orders[n - 1])
        if n > 1:
            missing = find_slots(orders[n - 1], ngram_keys(suffixes - 1)) == ABSENT
            gaps[n] += [ends for ends in (absent, suffixes[:, missing]) if ends.size]
            waiting[n] += [absent] if absent.size else []

    for n, blocks in groupby(listing.entries(), lambda entries: len(entries.ngrams)):
        parts = []
        for ngrams, probs, backoffs in blocks:
            backoffs = np.where(backoffs == 0, -0.0, backoffs)
            if n == 1:
                unigrams[ngrams[0] - 1] = buckets(unigrams.dtype, probs, backoffs)
            else:
                parts.append(buckets(orders[n - 1].dtype, ngram_keys(ngrams - 1), probs, backoffs))
                link(ngrams)
        if parts:
            entries, parts = np.concatenate(parts, dtype=parts[0].dtype), []
            orders[n - 1] = built(entries)
    counts = [len(words), *(int(np.count_nonzero(table["key"])) for table in orders[1:])]
    vocabulary = HashedVocabulary(word_keys(words), lambda: words)
    for n in range(order - 1, 1, -1):
        if gaps[n]:
            ngrams, _ = distinct(np.hstack(gaps[n]))
            link(ngrams)
            hashed_ids = np.where(ngrams > STOP_ID, ngrams - 1 + FIRST_WORD_ID, ngrams)
            so_far = HashedTables(vocabulary, orders, counts)
            probs = np.minimum(log10s(so_far.probabilities(hashed_ids)[0]), 0)
            table = orders[n - 1]
            added = buckets(table.dtype, ngram_keys(ngrams - 1), probs, -np.zeros(len(probs)))
            orders[n - 1] = built(np.append(table[table["key"] != 0], added))
            for contexts in waiting[n]:
                _flag_as_contexts(contexts, orders[n - 1])
    return HashedTables(vocabulary, orders, counts)


def _flag_as_contexts(ngrams: Array, table: Array) -> Array:
    """Turn the n-grams' back-offs of -0.0 into 0.0, and return the n-grams that a table lacks."""
    slots = ngrams[0] - 1 if len(ngrams) == 1 else find_slots(table, ngram_keys(ngrams - 1))
    table["backoff"][slots[slots != ABSENT]] += 0.0
    return ngrams[:, slots == ABSENT]
