"""The hash tables behind a KenLM binary, a loaded ARPA file and a preloaded model."""

import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import groupby
from math import copysign
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array, distinct, group_starts, log10s
from ngramdb._util.loops import loops
from ngramdb.errors import ModelError
from ngramdb.modelfiles.hashing import (
    ABSENT,
    KEY_FACTOR,
    LONG_RUN,
    MASK,
    WORD_FACTOR,
    buckets,
    built,
    find_slots,
    ngram_keys,
    word_ids,
    word_key,
    word_keys,
)
from ngramdb.modelfiles.tables import (
    FIRST_WORD_ID,
    LARGEST_LOG,
    BackoffTables,
    DecoderState,
    NgramListing,
    Step,
    Stepper,
    checked_logs,
    unsound_weight,
)
from ngramdb.text.byte_arrays import LINE_END, PADDING
from ngramdb.text.symbols import CAPITAL_UNKNOWN, NO_ID, RESERVED, START_ID, STOP_ID, UNKNOWN_ID
from ngramdb.text.tokenizer import Tokenizer, without_empty_sentences
from ngramdb.text.vocabulary import OOV, Vocabulary, with_prefix

LINE_END_ID = NO_ID  # the id that marks a line end while text is being read

_ALIGNED_BUCKET = np.dtype([("key", "<u8"), ("id", "<u8")])
_SPACE_FACTOR = 4  # nearly every word is then found at the first probe


class HashedVocabulary(Vocabulary):
    """The words of a model in hash tables, which are looked up by their hashes.

    `keys` has each word's hash, by KenLM's id. `read_words` gives the words themselves, and is
    called only if they are needed. Our ids are KenLM's, moved past the reserved ones, and
    `kenlm_ids` turns ours back into KenLM's. As in KenLM, a sentence marker that the model lacks
    is scored as `<unk>`.
    """

    def __init__(self, keys: Array, read_words: Callable[[], list[str]]) -> None:
        self.keys, self.read_words = keys, read_words
        self._lacking = [marker for marker in RESERVED if word_key(marker.encode()) not in keys]
        self._keys = np.append(keys, word_keys(self._lacking)) if self._lacking else keys
        # The entry after the last is the one that OOV, being -1, picks out.
        self._rows = np.zeros(FIRST_WORD_ID + len(keys) + 1, np.int32)  # in `_keys`, by our id
        self._rows[FIRST_WORD_ID:-1] = np.arange(len(keys))
        self._own_ids = np.arange(FIRST_WORD_ID, FIRST_WORD_ID + len(self._keys))
        for marker, id in RESERVED.items():
            row = np.argmax(self._keys == word_key(marker.encode()))
            self._rows[id], self._own_ids[row] = row, id
        self.kenlm_ids = self._rows * (self._rows < len(keys)) if self._lacking else self._rows

    def __len__(self) -> int:
        return len(self._own_ids) - 1

    @cached_property
    def table(self) -> Array:
        """Return the hash table that gives our id for a word's hash."""
        keys = np.append(self._keys, word_keys([CAPITAL_UNKNOWN, LINE_END]))
        ids = np.append(self._own_ids, [UNKNOWN_ID, LINE_END_ID])
        return built(buckets(_ALIGNED_BUCKET, keys, ids), _SPACE_FACTOR)

    def encode(self, tokens: Sequence[str]) -> Array:
        ids = word_ids(self.table, word_keys(tokens))
        ids[ids == LINE_END_ID] = OOV
        return ids

    def encode_text(self, tokenizer: Tokenizer, text: str) -> tuple[Array, Array]:
        if (spaced := tokenizer.spaced(text)) is None:
            return super().encode_text(tokenizer, text)
        data = b"".join([b" ", spaced.replace(b"\n", b" \0 "), b" ", PADDING])
        ids = loops("hashed").read_words(data, self.table)
        line_ends = np.flatnonzero(ids == LINE_END_ID)
        ids[line_ends] = STOP_ID
        ids[ids == START_ID] = STOP_ID
        is_end = ids == STOP_ID
        return without_empty_sentences(ids, is_end, is_end, line_ends, mid_sentence=False)

    def decode(self, ids: Array) -> list[str]:
        return [self._words[id] for id in self._rows.take(ids).tolist()]

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        return with_prefix(self.ids, lambda id: self._words[self._rows[id]], prefix)[:limit]

    @cached_property
    def ids(self) -> Array:
        ids = self._own_ids[sorted(range(len(self._words)), key=self._words.__getitem__)]
        return np.asarray(ids[ids != START_ID], np.int32)

    @cached_property
    def _words(self) -> list[str]:
        return self.read_words() + self._lacking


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


EXACT_FLOATS = "<f8"  # so that a preloaded model gives the same answers as a live one


def hashed_tables(
    listing: NgramListing, floats: str = "<f4", complete: bool = False
) -> HashedTables:
    """Return hash tables of a listing's n-grams, whose values have the numpy type `floats`.

    As KenLM does, it adds the prefixes and suffixes that the listing lacks. Pass `complete` if none
    can be lacking, to save looking for them. Otherwise a back-off of 0 also becomes KenLM's flag:
    it is -0.0 unless the n-gram is another's context.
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
            backoffs = np.where(backoffs == 0, 0.0 if complete else -0.0, backoffs)
            if n == 1:
                unigrams[ngrams[0] - 1] = buckets(unigrams.dtype, probs, backoffs)
            else:
                parts.append(buckets(orders[n - 1].dtype, ngram_keys(ngrams - 1), probs, backoffs))
                if not complete:
                    link(ngrams)
        if parts:
            entries, parts = np.concatenate(parts, dtype=parts[0].dtype), []
            orders[n - 1] = built(entries)
    counts = [len(words), *(int(np.count_nonzero(table["key"])) for table in orders[1:])]
    tables = HashedTables(HashedVocabulary(word_keys(words), lambda: words), orders, counts)
    for n in range(order - 1, 1, -1):
        if gaps[n]:
            ngrams, _ = distinct(np.hstack(gaps[n]))
            link(ngrams)
            hashed_ids = np.where(ngrams > STOP_ID, ngrams - 1 + FIRST_WORD_ID, ngrams)
            probs = np.minimum(log10s(tables.probabilities(hashed_ids)[0]), 0)
            table = orders[n - 1]
            added = buckets(table.dtype, ngram_keys(ngrams - 1), probs, -np.zeros(len(probs)))
            orders[n - 1] = built(np.append(table[table["key"] != 0], added))
            for contexts in waiting[n]:
                _flag_as_contexts(contexts, orders[n - 1])
    return tables


def _flag_as_contexts(ngrams: Array, table: Array) -> Array:
    """Turn the n-grams' back-offs of -0.0 into 0.0, and return the n-grams that a table lacks."""
    slots = ngrams[0] - 1 if len(ngrams) == 1 else find_slots(table, ngram_keys(ngrams - 1))
    table["backoff"][slots[slots != ABSENT]] += 0.0
    return ngrams[:, slots == ABSENT]
