"""Searching and listing a mapped trie of KenLM's."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import copysign

import numpy as np

from ngramdb._util.arrays import Array, slices
from ngramdb._util.loops import loops
from ngramdb.errors import InputError
from ngramdb.modelfiles.hashed_tables import HashedVocabulary
from ngramdb.modelfiles.hashing import word_key, word_keys
from ngramdb.modelfiles.packed_array_loops import HINT_BITS
from ngramdb.modelfiles.packed_layout import Field, RecordLayout
from ngramdb.modelfiles.tables import (
    FIRST_WORD_ID,
    LARGEST_LOG,
    LOG_ZERO,
    BackoffTables,
    DecoderState,
    Entries,
    NgramListing,
    Step,
    Stepper,
    checked_logs,
    unsound_weight,
)
from ngramdb.text.symbols import RESERVED, START, START_ID, STOP, STOP_ID
from ngramdb.text.tokenizer import Tokenizer


def damaged_trie(cause: str) -> InputError:
    """Return the error for a trie whose records make no sense."""
    return InputError(f"the model file is damaged: {cause}; copy or build it again")


@dataclass(eq=False)
class PackedOrder:
    """The records of one order above the first.

    Attributes:
        steps: The first record whose pointer has each value of the high bits.
        prob_table, backoff_table: What the indices stand for, if the order is quantised.
    """

    layout: RecordLayout
    data: Array
    steps: Array
    prob_table: Array | None
    backoff_table: Array | None

    def words(self, records: Array) -> Array:
        """Return the id of each n-gram's first word."""
        return self._field(records, self.layout.word)

    def probs(self, records: Array) -> Array:
        values = self._field(records, self.layout.prob)
        if self.prob_table is not None:
            return self.prob_table.take(values)
        return -values.astype(np.uint32).view(np.float32)

    def backoffs(self, records: Array) -> Array:
        values = self._field(records, self.layout.backoff)
        if self.backoff_table is not None:
            return self.backoff_table.take(values)
        return values.astype(np.uint32).view(np.float32)

    def pointers(self, records: Array) -> Array:
        """Return where each record's children start in the next order."""
        low = self._field(records, self.layout.pointer)
        if len(self.steps) < 2:
            return low
        high = loops("packed").steps_of(self.steps, self._hints, records)
        return np.asarray(high << self.layout.pointer.bits | low)

    def outer_pointers(self) -> list[int]:
        """Return where the first record's children start, and where the last one's end."""
        records = np.array([0, self.layout.count])
        high = np.maximum(self.steps.searchsorted(records, "right") - 1, 0)
        low = self._field(records, self.layout.pointer)
        return list(map(int, high << self.layout.pointer.bits | low))

    def search(self, starts: Array, stops: Array, words: Array) -> Array:
        """Return the record that has each word among those from a start to a stop, or -1."""
        if len(starts) and (
            starts.min() < 0 or stops.max() > self.layout.count or (starts > stops).any()
        ):
            raise damaged_trie("a pointer is out of range")
        width, ids = self.layout.width, self.layout.ids
        records: Array = loops("packed").search(self.data, width, ids, starts, stops, words)
        return records

    def _field(self, records: Array, field: Field) -> Array:
        return np.asarray(loops("packed").read_field(self.data, self.layout.width, records, field))

    @cached_property
    def _hints(self) -> Array:
        """Return the step of every so many records, to narrow the search for another's."""
        records = np.arange((self.layout.count >> HINT_BITS) + 2) << HINT_BITS
        return self.steps.searchsorted(records, "right") - 1


_RECORDS_AT_ONCE = 100_000


class PackedListing(NgramListing):
    """A trie's n-grams, with the suffixes that KenLM added. Every record is checked on the way."""

    def __init__(
        self, vocabulary: HashedVocabulary, unigrams: Array, higher: list[PackedOrder]
    ) -> None:
        self._unigrams, self._higher, self.order = unigrams, higher, len(higher) + 1
        words = vocabulary.read_words()
        if (word_keys(words) != vocabulary.keys).any() or " ".join(words).encode().split() != [
            word.encode() for word in words
        ]:
            raise InputError("the model file is damaged, or else some of its words are not UTF-8")
        if STOP not in words:
            raise InputError(f"the model has no unigram {STOP}, so it can't end a sentence")
        self._lacks_start = START not in words
        self._words = [word for word in words if word not in RESERVED]
        self._ids = np.array([RESERVED.get(word, 0) for word in words], np.int32)  # by KenLM's
        self._ids[self._ids == 0] = FIRST_WORD_ID + np.arange(len(self._words))

    @property
    def words(self) -> list[str]:
        return self._words

    def entries(self) -> Iterator[Entries]:
        if self._lacks_start:
            yield Entries(np.array([[START_ID]], np.int32), np.array([LOG_ZERO]), np.zeros(1))
        unigrams = self._unigrams[: len(self._ids)]
        yield Entries(self._ids[None], *_cleaned(unigrams["prob"], unigrams["backoff"]))
        for n, order in enumerate(self._higher, 2):
            for records, ngrams in self._blocks(n):
                yield Entries(ngrams, *_cleaned(order.probs(records), order.backoffs(records)))

    def _blocks(self, n: int) -> Iterator[tuple[Array, Array]]:
        """Yield runs of an order's records, with the ids of their n-grams."""
        if n == 1:
            yield np.arange(len(self._ids)), self._ids[None]
            return
        order = self._higher[n - 2]
        for suffixes, ngrams in self._blocks(n - 1):
            bounds = np.append(suffixes, suffixes[-1] + 1)
            if n == 2:
                pointers = self._unigrams["pointer"][bounds].view(np.int64)
            else:
                pointers = self._higher[n - 3].pointers(bounds)
            children = np.diff(pointers)
            if min(pointers.min(), children.min()) < 0 or pointers.max() > order.layout.count:
                raise damaged_trie("a pointer is out of range")
            for part in slices(children, _RECORDS_AT_ONCE):
                if size := int(children[part].sum()):
                    records = pointers[part.start] + np.arange(size)
                    words, owners = order.words(records), np.arange(len(children))[part]
                    owners = owners.repeat(children[part])
                    is_sorted = (np.diff(words) > 0) | (np.diff(owners) > 0)
                    if words.max() >= len(self._ids) or not is_sorted.all():
                        raise damaged_trie("its words are out of order")
                    yield records, np.vstack([self._ids.take(words), ngrams.take(owners, axis=1)])


def _cleaned(probs: Array, backoffs: Array) -> Iterator[Array]:
    """Yield some probabilities and then some back-offs, as an ARPA file would have them."""
    for logs in -np.abs(checked_logs(probs)), checked_logs(backoffs):
        yield np.where(logs < -LARGEST_LOG, LOG_ZERO, logs.astype(float))


_CACHED_WORDS = 500_000
_EIGHT_BYTES = struct.Struct("<Q")

_Node = tuple[float, float, int, int]  # probability, back-off, and the range of its children


class PackedStepper:
    """Scores words one by one for a decoder, straight from the records.

    A state has a pair for each earlier word that can still matter, the latest first: the word's id,
    and the back-off of the context that starts with it.
    """

    def __init__(
        self,
        vocabulary: HashedVocabulary,
        unigrams: Array,
        higher: list[PackedOrder],
        tokenizer: Tokenizer,
    ) -> None:
        self._keys, self._unigrams, self._tokenizer = vocabulary.keys.data, unigrams, tokenizer
        self._word = lru_cache(_CACHED_WORDS)(self._unigram)
        self._children = [lru_cache(_CACHED_WORDS // 10)(_Reader(each).child) for each in higher]

    def step(self, state: DecoderState, word: str | bytes) -> Step:
        """Return a word's log10 probability, matched length and OOV flag, and the next state."""
        id, (score, backoff, start, stop) = self._word(word)
        following: DecoderState = ((id, backoff),)
        matched = 1
        for (earlier, _), child in zip(state, self._children, strict=False):
            if not (node := child(start, stop, earlier)):
                score += sum(backoff for _, backoff in state[matched - 1 :])
                break
            score, backoff, start, stop = node
            matched += 1
            following += ((earlier, backoff),)
        if not score < LARGEST_LOG:
            raise unsound_weight()
        following = following[: len(self._children)]
        while following and not following[-1][1] and copysign(1, following[-1][1]) < 0:
            following = following[:-1]
        return score, matched, id == 0, following

    def _unigram(self, word: str | bytes) -> tuple[int, _Node]:
        """Return a word's id and its node."""
        key = word_key(word if isinstance(word, bytes) else self._tokenizer.spell(word).encode())
        id = bisect_left(self._keys, key, 1)
        if id == len(self._keys) or self._keys[id] != key:
            id = 0
        prob, backoff, start = self._unigrams.item(id)
        return id, (-abs(prob), backoff, start, self._unigrams.item(id + 1)[2])


class _Reader:
    """Reads single records of one order without numpy."""

    def __init__(self, order: PackedOrder) -> None:
        self._order, self._layout, self._width = order, order.layout, order.layout.width
        self._data, self._steps = order.data.data, order.steps.tolist() or [0]

    def child(self, start: int, stop: int, word: int) -> _Node | None:
        """Return the node of a word among the records from a start up to a stop, if it is there."""
        layout, order = self._layout, self._order
        if not start <= stop <= layout.count:
            raise damaged_trie("a pointer is out of range")
        record = bisect_left(range(stop), word, start, key=lambda at: self._field(at, layout.word))
        if record == stop or self._field(record, layout.word) != word:
            return None
        prob, backoff = self._field(record, layout.prob), self._field(record, layout.backoff)
        if order.prob_table is None:
            weights = struct.unpack("<2f", struct.pack("<2I", prob | 1 << 31, backoff))
        else:
            table = order.backoff_table
            weights = order.prob_table.item(prob), 0.0 if table is None else table.item(backoff)
        return weights[0], weights[1], self._pointer(record), self._pointer(record + 1)

    def _pointer(self, record: int) -> int:
        pointer, high = self._layout.pointer, bisect_right(self._steps, record) - 1
        return high << pointer.bits | self._field(record, pointer)

    def _field(self, record: int, field: Field) -> int:
        start = record * self._width + field[0]
        cell: int = _EIGHT_BYTES.unpack_from(self._data, start >> 3)[0]
        return cell >> (start & 7) & (1 << field[1]) - 1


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
