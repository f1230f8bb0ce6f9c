"""Scoring one word at a time in plain Python, which is faster than numpy for single values."""

import struct
from functools import lru_cache, partial
from math import copysign
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.finished.hashed.hash_table import ABSENT, LONG_RUN, find_slots
from ngramdb.finished.hashed.keys import KEY_FACTOR, MASK, WORD_FACTOR, word_key
from ngramdb.finished.hashed.vocabulary import HashedVocabulary
from ngramdb.finished.listing import LARGEST_LOG
from ngramdb.finished.tables import DecoderState, Step, unsound_weight
from ngramdb.tokens.tokenizer import Tokenizer
from ngramdb.tokens.vocabulary import OOV

_CACHED_WORDS = 500_000

_Bucket = tuple[Any, ...]


class _Reader:
    """Reads single buckets of a hash table without numpy."""

    def __init__(self, table: Array) -> None:
        codes = {"<u8": "Q", "<u4": "I", "<f4": "f", "<f8": "d"}
        layout = struct.Struct("<" + "".join(codes[str(each[1])] for each in table.dtype.descr))
        self.read = partial(layout.unpack_from, table.view(np.uint8).data)  # by byte offset
        self.size, self.width, self._table = len(table), layout.size, table

    def probe(self, key: int, start: int) -> _Bucket:
        """Return the first bucket from slot `start` on that holds the key or is empty."""
        slot, stop = start, start + LONG_RUN
        while slot < stop:  # faster than a range, since most runs are short
            bucket = self.read(slot % self.size * self.width)
            if bucket[0] == key or not bucket[0]:
                return bucket
            slot += 1
        slot = find_slots(self._table, np.array([key], np.uint64)).item()
        return (0, 0) if slot == ABSENT else self.read(slot * self.width)


class HashStepper:
    """Scores words one by one for a decoder, straight from the hash tables.

    A state has a pair for each earlier word that can still matter, the latest first. The pair holds
    what that word adds to a key, and the back-off of the context that starts with it. As in KenLM,
    a back-off of -0.0 says that the context can't matter.
    """

    def __init__(
        self, orders: list[Array], vocabulary: HashedVocabulary, tokenizer: Tokenizer
    ) -> None:
        self._unigrams, self._vocabulary, self._tokenizer = orders[0], vocabulary, tokenizer
        self._words = _Reader(vocabulary.table)
        self._higher = [_Reader(table) for table in orders[1:]]
        self._first_step = lru_cache(_CACHED_WORDS)(self._unigram_step)

    def step(self, state: DecoderState, word: str | bytes) -> Step:
        """Return a word's log10 probability, matched length and OOV flag, and the next state."""
        score, oov, key, following = self._first_step(word)
        matched = 1
        for earlier, _ in state:
            table = self._higher[matched - 1]
            key = key * KEY_FACTOR & MASK ^ earlier
            slot = key % table.size
            bucket = table.read(slot * table.width)
            if bucket[0] != key:
                if bucket[0]:
                    bucket = table.probe(key, slot + 1)
                if not bucket[0]:
                    for _, backoff in state[matched - 1 :]:
                        score += backoff
                    break
            score, matched = -abs(bucket[1]), matched + 1
            if len(bucket) > 2:
                following += ((earlier, bucket[2]),)
        if not score < LARGEST_LOG:
            raise unsound_weight()
        while following and not following[-1][1] and copysign(1, following[-1][1]) < 0:
            following = following[:-1]
        return score, matched, oov, following

    def _unigram_step(self, word: str | bytes) -> tuple[float, bool, int, DecoderState]:
        """Return a word's score, OOV flag, key and next state when it has no context."""
        key = word_key(word if isinstance(word, bytes) else self._tokenizer.spell(word).encode())
        found, id = self._words.probe(key, key % self._words.size)
        kenlm_id = self._vocabulary.kenlm_ids.item(id if found else OOV)
        prob, backoff = self._unigrams.item(kenlm_id)
        state = (((kenlm_id + 1) * WORD_FACTOR & MASK, backoff),) if self._higher else ()
        return -abs(prob), kenlm_id == 0, kenlm_id, state
