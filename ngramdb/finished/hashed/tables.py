"""The hash tables behind a KenLM binary, a loaded ARPA file and a preloaded model."""

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import ModelError
from ngramdb.finished.hashed.hash_table import ABSENT, find_slots
from ngramdb.finished.hashed.keys import ngram_keys
from ngramdb.finished.hashed.stepper import HashStepper
from ngramdb.finished.hashed.vocabulary import HashedVocabulary
from ngramdb.finished.listing import NgramListing
from ngramdb.finished.loops import loops
from ngramdb.finished.tables import BackoffTables, Stepper, checked_logs
from ngramdb.tokens.symbols import START_ID, STOP_ID
from ngramdb.tokens.tokenizer import Tokenizer


def bucket_type(n: int, order: int, floats: str = "<f4") -> np.dtype[np.void]:
    """Return the record type that holds an n-gram of order `n` in a model of order `order`.

    A unigram needs no key, and an n-gram of the highest order no back-off weight.
    """
    key = [("key", "<u8")] if n > 1 else []
    backoff = [("backoff", floats)] if n < order or n == 1 else []
    return np.dtype([*key, ("prob", floats), *backoff])


class HashedTables(BackoffTables):
    """A finished model in KenLM's layout, either mapped from a file or built in memory.

    `orders` has the unigrams by KenLM's id, and then a hash table for each higher order. `sizes`
    has the number of n-grams that the model's author listed at each order.
    """

    vocabulary: HashedVocabulary
    is_complete = True
    batch_chars = 300_000  # the arrays for this much text stay in the processor's cache

    def __init__(self, vocabulary: HashedVocabulary, orders: list[Array], sizes: list[int]) -> None:
        self.vocabulary, self.orders, self.sizes = vocabulary, orders, sizes
        self.order = len(orders)
        self._kenlm_ids = vocabulary.kenlm_ids
        with np.errstate(invalid="ignore"):
            self._probs = -np.abs(orders[0]["prob"].astype(np.float64)).take(self._kenlm_ids)
            self._backoffs = orders[0]["backoff"].astype(np.float64).take(self._kenlm_ids)

    def find(self, ngrams: Array) -> tuple[Array, Array, Array]:
        if len(ngrams) == 1:
            probs, backoffs = self._probs.take(ngrams[0]), self._backoffs.take(ngrams[0])
            return np.ones(len(probs), bool), checked_logs(probs), checked_logs(backoffs)
        table = self.orders[len(ngrams) - 1]
        slots = find_slots(table, ngram_keys(self._kenlm_ids.take(ngrams)))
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

    def log10_probabilities(self, ids: Array, bos: bool) -> Array:
        """Return the log10 probability of each token of running text.

        It makes one pass over the whole text for each order, and carries only the n-grams that it
        found to the next.
        """
        ids = np.concatenate([[STOP_ID], ids], dtype=np.int64)
        is_stop, logs = ids == STOP_ID, np.empty(len(ids) + 1)
        self._probs.take(ids, out=logs[:-1], mode="wrap")
        logs[-1], words, stops = 0, self._kenlm_ids.take(ids), np.flatnonzero(is_stop)
        hits = np.arange(len(ids)), words.astype(np.uint64), self._backoffs.take(ids)
        # As a context, one sentence's end is the next one's start.
        words[stops], hits[2][stops] = self._kenlm_ids[START_ID], self._backoffs[START_ID]
        extend = loops("hashed", len(ids)).extend
        with np.errstate(invalid="ignore"):
            for n, table in enumerate(self.orders[1:], 2):
                ends = np.zeros(len(ids), bool) if bos and n == 2 else is_stop
                hits = extend(n, hits, words, ends, table, logs)
        return checked_logs(logs[1:-1])

    def stepper(self, tokenizer: Tokenizer) -> Stepper:
        return HashStepper(self.orders, self.vocabulary, tokenizer).step
