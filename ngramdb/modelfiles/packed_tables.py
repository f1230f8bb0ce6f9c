"""The bit-packed records of KenLM's trie: their layout, and searching and listing them.

N-grams are reversed there. A unigram is an n-gram's last word, and its children are the words that
come before it, sorted by id. They run from its pointer to the next record's.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array, slices
from ngramdb._util.loops import eight_bytes, float_of_bits, inner, interpreted, loop, prefetch
from ngramdb.errors import InputError
from ngramdb.modelfiles.hashing import word_keys
from ngramdb.modelfiles.kenlm_tables import Extender, HashedVocabulary, HigherOrder, KenlmTables
from ngramdb.modelfiles.tables import (
    FIRST_WORD_ID,
    LARGEST_LOG,
    LOG_ZERO,
    Entries,
    NgramListing,
    checked_logs,
    damaged,
)
from ngramdb.text.symbols import RESERVED, START, START_ID, STOP

UNIGRAM = np.dtype([("prob", "<f4"), ("backoff", "<f4"), ("pointer", "<u8")])
SPARE_BYTES = 8  # after the last record, so that any field can be read as eight bytes
NO_TABLE = np.empty(0, "<f4")
ONE_STEP = np.zeros(1, np.int64)  # of pointers that are not compressed

_HINT_BITS = 5
_GUESSES = 8  # after so many, a search halves its range instead, so no file can make it slow
_SEARCHES_AHEAD = 16
_CACHED_SEARCHES = 50_000
_RECORDS_AT_ONCE = 100_000
_BAD_POINTER = "a pointer is out of range"


class Field(NamedTuple):
    """Where a field lies in its record, in bits. It has at most 57."""

    start: int
    bits: int


class Quantising(NamedTuple):
    """The bits of an index into the table of probabilities, and into that of back-offs."""

    prob_bits: int
    backoff_bits: int


class RecordLayout(NamedTuple):
    """The fields of one order. The highest has no back-off or pointer.

    Attributes:
        size: The number of n-grams. One more record follows them, to end the last one's children.
        ids: The number of unigrams.
        width: The bits of a record.
        steps: If pointers are compressed, how many values their high bits take. Those bits are left
            out, and an array gives the first record that has each value.
    """

    size: int
    ids: int
    width: int
    word: Field
    prob: Field
    backoff: Field
    pointer: Field
    steps: int

    @classmethod
    def of(
        cls, n: int, counts: list[int], quantising: Quantising | None, most_chopped: int | None
    ) -> "RecordLayout":
        """Return the layout of order n. `most_chopped` is None if pointers are not compressed."""
        is_highest, word = n == len(counts), Field(0, counts[0].bit_length())
        if quantising:
            backoff = Field(word.bits, 0 if is_highest else quantising.backoff_bits)
            prob = Field(sum(backoff), quantising.prob_bits)
        else:
            prob = Field(word.bits, 31)  # a float without its sign
            backoff = Field(sum(prob), 0 if is_highest else 32)
        children = 0 if is_highest else counts[n]
        bits, steps = children.bit_length(), 0
        if most_chopped is not None and not is_highest:
            bits -= min(
                range(min(bits, most_chopped) + 1),
                key=lambda chopped: (
                    64 * (children >> bits - chopped) - chopped * (counts[n - 1] + 1)
                ),
            )
            steps = (children >> bits) + 1
        pointer = Field(word.bits + prob.bits + backoff.bits, bits)
        return cls(counts[n - 1], counts[0], sum(pointer), word, prob, backoff, pointer, steps)

    @property
    def record_bytes(self) -> int:
        return ((self.size + 1) * self.width + 7) // 8 + SPARE_BYTES

    @property
    def step_bytes(self) -> int:
        """Return the size of the block before the records, with its header and room to align it."""
        return 8 * (1 + self.steps) + 7 if self.steps else 0


class PackedRecords(NamedTuple):
    """The records of one order.

    Attributes:
        steps: The first record whose pointer has each value of the high bits.
        prob_table, backoff_table: What the indices stand for, if the order is quantised.
        hints: The step of every `2 ** hint_bits`-th record, to narrow the search for another's.
    """

    layout: RecordLayout
    data: Array
    steps: Array
    prob_table: Array
    backoff_table: Array
    hints: Array = np.zeros(2, np.int64)
    hint_bits: int = 63

    @classmethod
    def of_unigrams(cls, unigrams: Array, size: int) -> "PackedRecords":
        fields = Field(0, 0), Field(0, 31), Field(32, 32), Field(64, 57)
        layout = RecordLayout(size, size, 8 * UNIGRAM.itemsize, *fields, 0)
        return cls(layout, unigrams.view(np.uint8), ONE_STEP, NO_TABLE, NO_TABLE)

    def with_hints(self) -> "PackedRecords":
        """Return the records ready to be searched. Opening a file doesn't wait for that."""
        if len(self.steps) == 1:
            return self
        records = np.arange((self.layout.size >> _HINT_BITS) + 2) << _HINT_BITS
        hints = self.steps.searchsorted(records, "right") - 1
        return self._replace(hints=hints, hint_bits=_HINT_BITS)

    def children(self) -> range:
        """Return the records of the next order that are children of these."""
        order = interpreted(self._replace(hints=np.array([0, len(self.steps) - 1])))
        return range(_pointer(order, 0), _pointer(order, self.layout.size))


@inner
def _field(data: Array, width: int, field: Field, record: int) -> int:
    start = record * width + field.start
    return eight_bytes(data, start >> 3) >> (start & 7) & (1 << field.bits) - 1


@inner
def _pointer(order: PackedRecords, record: int) -> int:
    """Return where a record's children start in the next order."""
    step: int = order.hints[record >> order.hint_bits]
    choices = order.hints[(record >> order.hint_bits) + 1] - step + 1
    while choices > 1:
        half = choices >> 1
        step += half * (order.steps[step + half] <= record)
        choices -= half
    layout = order.layout
    return step << layout.pointer.bits | _field(order.data, layout.width, layout.pointer, record)


@inner
def _weights(order: PackedRecords, record: int) -> tuple[float, float]:
    """Return a record's log10 probability and back-off."""
    prob = _field(order.data, order.layout.width, order.layout.prob, record)
    backoff = _field(order.data, order.layout.width, order.layout.backoff, record)
    return (
        float(order.prob_table[prob]) if len(order.prob_table) else -float_of_bits(prob),
        float(order.backoff_table[backoff]) if len(order.backoff_table) else float_of_bits(backoff),
    )


class PackedTables(KenlmTables):
    """A model in KenLM's trie, whose `orders` start with the unigrams."""

    batch_chars = 150_000  # the arrays for this much text stay in the processor's cache

    def __init__(self, vocabulary: HashedVocabulary, orders: list[PackedRecords]) -> None:
        self._higher = list(map(_PackedOrder, orders, orders[1:]))
        sizes = [order.layout.size for order in orders]
        super().__init__(vocabulary, orders[0].data.view(UNIGRAM), self._higher, sizes)

    def listing(self) -> NgramListing:
        return _PackedListing(self.vocabulary, self.unigrams, self._higher)


class _PackedOrder(HigherOrder):
    def __init__(self, lower: PackedRecords, records: PackedRecords) -> None:
        self._lower, self.records = lower, records

    @cached_property
    def lower(self) -> PackedRecords:
        """Return the order below, whose pointers lead to this one."""
        return self._lower.with_hints()

    def extend(
        self, places: Array, nodes: Array, earlier: Array, logs: Array, backoffs: Array
    ) -> int:
        if not len(places):
            return 0
        searches = tuple(np.zeros((7, len(places) + _SEARCHES_AHEAD), np.int64))
        if not _search(
            nodes[: len(places)], earlier.take(places), self.lower, self.records, searches
        ):
            raise damaged(_BAD_POINTER)
        return _keep_found(places, nodes, self.records, logs, backoffs)

    def extender(self) -> Extender:
        lower, order = interpreted((self.lower, self.records))
        word_at = partial(_field, order.data, order.layout.width, order.layout.word)

        @lru_cache(_CACHED_SEARCHES)
        def extend(suffix: int, word: int) -> tuple[int, float, float] | None:
            start, stop = _pointer(lower, suffix), _pointer(lower, suffix + 1)
            if not start <= stop <= order.layout.size:
                raise damaged(_BAD_POINTER)
            record = bisect_left(range(stop), word, start, key=word_at)
            is_found = record < stop and word_at(record) == word
            return (record, *_weights(order, record)) if is_found else None

        return extend


@loop(microseconds=7)
def _search(
    records: Array,
    words: Array,
    lower: PackedRecords,
    order: PackedRecords,
    searches: tuple[Array, ...],
) -> bool:
    """Replace each record by its child that has a word, or by -1. Fail at a pointer that is wrong.

    Words are evenly spread, as they go by hash, so a search guesses by interpolation. Each round
    makes one guess for every search, while fetching the records of later ones.
    """
    # The searches that are under way, each with its range of records and of the ids in it.
    places, lows, highs, sought, leasts, beyonds, pivots = searches
    data, layout, left, guesses = order.data, order.layout, 0, 0
    for i in range(len(records)):
        low, high = _pointer(lower, records[i]), _pointer(lower, records[i] + 1)
        if not 0 <= low <= high <= layout.size:
            return False
        places[left], lows[left], highs[left], sought[left] = i, low, high, words[i]
        beyonds[left], records[i] = layout.ids, -1
        left += low < high  # a search stays only if this moves on, which saves a branch
    while left:
        for i in range(left):
            share = (
                (sought[i] - leasts[i]) / (beyonds[i] - leasts[i]) if guesses < _GUESSES else 0.5
            )
            pivots[i] = lows[i] + int(share * (highs[i] - lows[i]))
        kept = 0
        for i in range(left):
            prefetch(data, pivots[i + _SEARCHES_AHEAD] * layout.width >> 3)
            pivot, word = pivots[i], sought[i]
            there = _field(data, layout.width, layout.word, pivot)
            records[places[i]] = (pivot + 1) * (there == word) - 1
            is_low = there - word >> 63  # all ones or all zeros, to choose without a branch
            low = lows[i] + (pivot + 1 - lows[i] & is_low)
            high = pivot + (highs[i] - pivot & is_low)
            leasts[kept] = leasts[i] + (there + 1 - leasts[i] & is_low)
            beyonds[kept] = there + (beyonds[i] - there & is_low)
            places[kept], lows[kept], highs[kept], sought[kept] = places[i], low, high, word
            kept += (there != word) & (low < high)
        left, guesses = kept, guesses + 1
    return True


@loop(microseconds=1.5)
def _keep_found(
    places: Array, records: Array, order: PackedRecords, logs: Array, backoffs: Array
) -> int:
    count = 0
    for i in range(len(places)):
        places[count], records[count] = places[i], records[i]
        count += records[i] >= 0
    for i in range(count):
        logs[places[i]], backoffs[i] = _weights(order, records[i])
    return count


@loop(microseconds=1)
def _read_pointers(pointers: Array, order: PackedRecords, first: int) -> None:
    for i in range(len(pointers)):
        pointers[i] = _pointer(order, first + i)


@loop(microseconds=2)
def _read_records(
    words: Array, probs: Array, backoffs: Array, order: PackedRecords, first: int
) -> None:
    for i in range(len(words)):
        words[i] = _field(order.data, order.layout.width, order.layout.word, first + i)
        probs[i], backoffs[i] = _weights(order, first + i)


class _PackedListing(NgramListing):
    """A trie's n-grams, with the suffixes that KenLM added. Every record is checked on the way."""

    def __init__(
        self, vocabulary: HashedVocabulary, unigrams: Array, higher: list[_PackedOrder]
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
        for n in range(1, self.order + 1):
            for _, (ngrams, probs, backoffs) in self._blocks(n):
                yield Entries(ngrams, _cleaned(-np.abs(probs)), _cleaned(backoffs))

    def _blocks(self, n: int) -> Iterator[tuple[int, Entries]]:
        """Yield runs of an order's n-grams, each after the number of its first record."""
        if n == 1:
            unigrams = self._unigrams[: len(self._ids)]
            yield 0, Entries(self._ids[None], unigrams["prob"], unigrams["backoff"])
            return
        order = self._higher[n - 2]
        for first_suffix, (suffixes, _, _) in self._blocks(n - 1):
            pointers = np.empty(suffixes.shape[1] + 1, np.int64)
            _read_pointers(pointers, order.lower, first_suffix)
            children = np.diff(pointers)
            if children.min() < 0 or pointers[-1] > order.records.layout.size:
                raise damaged(_BAD_POINTER)
            for part in slices(children, _RECORDS_AT_ONCE):
                owners = np.arange(len(children))[part].repeat(children[part])
                if len(owners):
                    words, (probs, backoffs) = np.empty_like(owners), np.empty((2, len(owners)))
                    _read_records(words, probs, backoffs, order.records, pointers[part.start])
                    is_sorted = (np.diff(words) > 0) | (np.diff(owners) > 0)
                    if words.max() >= len(self._ids) or not is_sorted.all():
                        raise damaged("its words are out of order")
                    ngrams = np.vstack([self._ids.take(words), suffixes.take(owners, axis=1)])
                    yield pointers[part.start], Entries(ngrams, probs, backoffs)


def _cleaned(logs: Array) -> Array:
    """Return some log10 values as an ARPA file would have them."""
    return np.where(checked_logs(logs) < -LARGEST_LOG, LOG_ZERO, logs.astype(float))
