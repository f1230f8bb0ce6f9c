"""The tables of a mapped trie."""

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.finished.hashed.vocabulary import HashedVocabulary
from ngramdb.finished.listing import NgramListing
from ngramdb.finished.loops import loops
from ngramdb.finished.packed.listing import PackedListing
from ngramdb.finished.packed.orders import PackedOrder
from ngramdb.finished.packed.stepper import PackedStepper
from ngramdb.finished.tables import BackoffTables, Stepper, checked_logs
from ngramdb.tokens.symbols import START_ID, STOP_ID
from ngramdb.tokens.tokenizer import Tokenizer


class PackedTables(BackoffTables):
    """A finished model in KenLM's trie: its unigrams by KenLM's id, and the `higher` orders."""

    vocabulary: HashedVocabulary
    is_complete = True
    batch_chars = 150_000  # the arrays for this much text stay in the processor's cache

    def __init__(
        self, vocabulary: HashedVocabulary, unigrams: Array, higher: list[PackedOrder]
    ) -> None:
        self.vocabulary, self._unigrams, self._higher = vocabulary, unigrams, higher
        self.sizes = [len(vocabulary.keys), *(order.layout.count for order in higher)]
        self.order = len(self.sizes)

    def find(self, ngrams: Array) -> tuple[Array, Array, Array]:
        words = self.vocabulary.kenlm_ids.take(ngrams).astype(np.int64)
        places, records = np.arange(ngrams.shape[1]), words[-1]
        for n in range(2, len(ngrams) + 1):
            records = self._extended(n, records, words[-n].take(places))
            places, records = places[records >= 0], records[records >= 0]
        listed, (probs, backoffs) = np.zeros(ngrams.shape[1], bool), np.zeros((2, ngrams.shape[1]))
        with np.errstate(invalid="ignore"):
            listed[places], (probs[places], backoffs[places]) = (
                True,
                self._logs(len(ngrams), records),
            )
        return listed, checked_logs(probs), checked_logs(backoffs)

    def log10_probabilities(self, ids: Array, bos: bool) -> Array:
        """Return the log10 probability of each token of running text.

        It makes one pass over the whole text for each order, and carries only the n-grams that it
        found to the next.
        """
        loops("packed", len(ids))
        ids = np.concatenate([[STOP_ID], ids], dtype=np.int64)
        is_stop, logs = ids == STOP_ID, np.zeros(len(ids) + 1)
        places, records = np.arange(len(ids)), self.vocabulary.kenlm_ids.take(ids).astype(np.int64)
        # As a context, one sentence's end is the next one's start.
        words = np.where(is_stop, self.vocabulary.kenlm_ids[START_ID], records)
        with np.errstate(invalid="ignore"):
            logs[:-1], backoffs = self._logs(1, records)[0], self._logs(1, words)[1]
            for n in range(2, self.order + 1):
                is_context = ~is_stop.take(places) | (bos and n == 2)
                logs[places + 1] += backoffs * is_context
                # An n-gram can be listed only if both its prefix and its suffix are.
                possible = np.flatnonzero((places[:-1] + 1 == places[1:]) & is_context[:-1]) + 1
                places = places.take(possible)
                records = self._extended(n, records.take(possible), words.take(places - (n - 1)))
                found = np.flatnonzero(records >= 0)
                places, records = places.take(found), records.take(found)
                logs[places], backoffs = self._logs(n, records)
        return checked_logs(logs[1:-1])

    def listing(self) -> NgramListing:
        return PackedListing(self.vocabulary, self._unigrams, self._higher)

    def stepper(self, tokenizer: Tokenizer) -> Stepper:
        return PackedStepper(self.vocabulary, self._unigrams, self._higher, tokenizer).step

    def _extended(self, n: int, suffixes: Array, earlier: Array) -> Array:
        """Return the record of each n-gram or -1, given its suffix's record and its first word."""
        if n == 2:
            starts, stops = (self._unigrams["pointer"][suffixes + k].view(np.int64) for k in (0, 1))
        else:
            starts, stops = (self._higher[n - 3].pointers(suffixes + k) for k in (0, 1))
        return self._higher[n - 2].search(starts, stops, earlier)

    def _logs(self, n: int, records: Array) -> tuple[Array, Array | float]:
        """Return the log10 probabilities and back-offs of some records of one order."""
        if n == 1:
            return -np.abs(self._unigrams["prob"][records]), self._unigrams["backoff"][records]
        order = self._higher[n - 2]
        return order.probs(records), order.backoffs(records) if n < self.order else 0.0
