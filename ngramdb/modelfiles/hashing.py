"""KenLM's keys for words and n-grams, and its hash table, which is probed linearly.

A table is an array of buckets that start with a `key`. An empty bucket has the key 0, and every
table has one, so that every search ends.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array, lexical_order
from ngramdb._util.loops import eight_bytes, inner, interpreted, loop, prefetch, u64
from ngramdb.text.byte_arrays import LINE_END, split_at_spaces
from ngramdb.text.symbols import NO_ID, START_ID, STOP_ID
from ngramdb.text.tokenizer import Tokenizer, without_empty_sentences
from ngramdb.text.vocabulary import OOV

ABSENT = -1
SPACE_FACTOR = 1.5  # buckets for each entry
WORD_BUCKET = np.dtype([("key", "<u8"), ("id", "<u4")])
SEARCHES_AHEAD = 24  # KenLM waits for one cache miss after another, but a batch can fetch ahead

_KEY_FACTOR, _WORD_FACTOR = 8978948897894561157, 17894857484156487943
_MURMUR_FACTOR, _MURMUR_SHIFT = 0xC6A4A7935BD1E995, 47
_FEW_BYTES, _CACHED_WORDS = 400, 50_000  # a cache is quicker than the loops for one sentence
_PADDING = bytes(8)  # so that the last field can be read eight bytes at a time


class WordTable:
    """Finds words' ids by their hashes. With the default room, nearly all take one probe."""

    def __init__(self, size: int, space_factor: float = 4) -> None:
        self._table = np.zeros(table_size(size + 1, space_factor) + 1, WORD_BUCKET)
        self._ids = self._table["id"].view("<i4")
        self._halves = interpreted(key_halves(self._table))
        self._cached_find = lru_cache(_CACHED_WORDS)(self._find_one)
        self.add(word_keys([LINE_END]), np.array([NO_ID]))

    def add(self, keys: Array, ids: Array) -> None:
        """Add some of the `size` words, by their hashes. A repeated one keeps its first id."""
        held, keys, ids = self._table["key"], keys[::-1], ids[::-1]  # of rivals, the last one stays
        slots = homes(keys, len(held))
        while len(slots):
            free = np.flatnonzero(held[slots] == 0)
            held[slots[free]], self._ids[slots[free]] = keys[free], ids[free]
            left = np.flatnonzero(held[slots] != keys)
            keys, ids, slots = keys[left], ids[left], (slots[left] + 1) % len(held)

    def id_of(self, word: bytes) -> int:
        """Return one word's id, or OOV."""
        return self._find_one(word) or OOV

    def _find_one(self, word: bytes) -> int:
        key, (lows, highs) = word_key(word), self._halves
        slot = find_slot(lows, highs, key, key % len(lows))
        return OOV if slot == ABSENT else int(self._ids.item(slot))

    def find(self, keys: Array) -> Array:
        """Return the id of the word that has each hash, OOV for none, or NO_ID for a line end."""
        slots = find_slots(self._table, keys)
        ids: Array = self._ids[slots]
        ids[slots == ABSENT] = OOV
        return ids

    def encode(self, tokens: Sequence[str]) -> Array:
        """Return the tokens' ids, with OOV for those that the table lacks."""
        ids = self.find(word_keys(tokens))
        ids[ids == NO_ID] = OOV
        return ids

    def encode_text(self, tokenizer: Tokenizer, text: str) -> tuple[Array, Array]:
        """Return the ids of some lines' tokens, and how many there are up to each line's end."""
        if (spaced := tokenizer.spaced(text)) is None:
            chunk, line_ends = tokenizer.encode(text)
            return self.encode(chunk.tokens).take(chunk.indices), line_ends
        data = spaced.replace(b"\n", b" \0 ") + b" "
        if len(data) < _FEW_BYTES:
            ids = np.array([*map(self._cached_find, data.split())], np.int32)
        else:
            ids = self.find(field_keys(data, *split_at_spaces(data)))
        line_ends = (ids == NO_ID).nonzero()[0]
        ids[line_ends] = STOP_ID
        ids[ids == START_ID] = STOP_ID
        is_end = ids == STOP_ID
        return without_empty_sentences(ids, is_end, is_end, line_ends, mid_sentence=False)


def word_key(word: bytes) -> int:
    """Return a word's hash."""
    return _murmur(word + _PADDING, 0, len(word))


def word_keys(words: Sequence[str]) -> Array:
    """Return the hash of each word's UTF-8 bytes."""
    encoded = [word.encode() for word in words]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    return field_keys(b"".join(encoded), np.cumsum(lengths) - lengths, lengths)


def field_keys(data: bytes, starts: Array, lengths: Array) -> Array:
    """Return the hash of each field of a buffer."""
    keys = np.empty(len(starts), np.uint64)
    _hash_fields(starts, lengths, np.frombuffer(data + _PADDING, np.uint8), keys)
    return keys


@loop(microseconds=1)
def _hash_fields(starts: Array, lengths: Array, data: Array, keys: Array) -> None:
    for i in range(len(starts)):
        keys[i] = _murmur(data, starts[i], lengths[i])


@inner
def _murmur(data: Any, start: int, length: int) -> int:
    """Return Austin Appleby's MurmurHash64A of some bytes, with seed 0."""
    key = u64(length * _MURMUR_FACTOR)
    while length >= 8:
        block = u64(eight_bytes(data, start) * _MURMUR_FACTOR)
        key = u64((key ^ (block ^ block >> _MURMUR_SHIFT) * _MURMUR_FACTOR) * _MURMUR_FACTOR)
        start, length = start + 8, length - 8
    if length:
        key = u64((key ^ eight_bytes(data, start) & (1 << 8 * length) - 1) * _MURMUR_FACTOR)
    key = u64((key ^ key >> _MURMUR_SHIFT) * _MURMUR_FACTOR)
    return key ^ key >> _MURMUR_SHIFT


@inner
def extended(key: Any, earlier: Any) -> Any:
    """Return an n-gram's key once an earlier word is added. Both may be arrays of uint64."""
    return (key * _KEY_FACTOR ^ (earlier + 1) * _WORD_FACTOR) & 0xFFFF_FFFF_FFFF_FFFF


def ngram_keys(ngrams: Array) -> Array:
    """Return the key of each n-gram of KenLM's ids. A unigram's key is its id."""
    keys: Array = ngrams[-1].astype(np.uint64)
    for earlier in ngrams[-2::-1]:
        keys = extended(keys, earlier.astype(np.uint64))
    return keys


def key_halves(table: Array) -> tuple[Array, Array]:
    """Return the low and the high halves of a table's keys, since whole ones aren't aligned."""
    cells = table.view("<u4").reshape(len(table), -1)
    return cells[:, 0], cells[:, 1]


@inner
def find_slot(lows: Array, highs: Array, key: int, slot: int) -> int:
    """Return the bucket that holds a key, or ABSENT, by searching from the key's home slot.

    Loops pass `max(slot, 0)`, which spares the machine code a test for a negative index.
    """
    low = key & 0xFFFF_FFFF
    while True:
        there = lows[slot]
        if not there and not highs[slot]:
            return ABSENT
        if there == low and highs[slot] == key >> 32:
            return slot
        slot += 1
        if slot == len(lows):
            slot = 0


def find_slots(table: Array, keys: Array) -> Array:
    """Return the number of the bucket that holds each key, or ABSENT."""
    slots = homes(keys, len(table))
    _find_slots(keys, *key_halves(table), slots)
    return slots


@loop(microseconds=0.6)
def _find_slots(keys: Array, lows: Array, highs: Array, slots: Array) -> None:
    for i in range(len(keys)):
        if i + SEARCHES_AHEAD < len(keys):
            prefetch(lows, slots[i + SEARCHES_AHEAD])
        slots[i] = find_slot(lows, highs, keys[i], max(slots[i], 0))


def table_size(entries: int, space_factor: float = SPACE_FACTOR) -> int:
    """Return the number of buckets for so many entries, rounded as KenLM rounds it."""
    return max(entries + 1, int(np.float32(space_factor) * np.float32(entries)))


def homes(keys: Array, size: int) -> Array:
    """Return the bucket at which the search for each key starts, which is `key % size`."""
    slots: Array = keys - keys // np.uint64(size) * np.uint64(size)  # much faster than `%`
    return slots.view(np.int64)


def built(entries: Array) -> Array:
    """Return a hash table of some entries. If keys are repeated, a search finds the first."""
    size = table_size(len(entries))
    table, overflow = filled(entries, homes(entries["key"], size), size)
    wrap_around(table, overflow)
    return table


def filled(entries: Array, starts: Array, size: int) -> tuple[Array, Array]:
    """Place each entry at or after its start in a stretch of `size` buckets.

    Returns the stretch, and the entries that ran past its end.
    """
    order, steps = lexical_order(starts[None]), np.arange(len(starts))
    slots = starts.take(order)
    slots -= steps  # in place, as these arrays set the peak of a preload's memory
    np.maximum.accumulate(slots, out=slots)
    slots += steps
    del steps
    fitting = int(slots.searchsorted(size))
    table, whole = np.zeros(size, entries.dtype), f"V{entries.itemsize}"  # copied as plain bytes
    table.view(whole)[slots[:fitting]] = entries.view(whole).take(order[:fitting])
    return table, entries[order[fitting:]]


def wrap_around(table: Array, overflow: Array) -> None:
    """Put the entries that ran past a table's end into its first empty buckets."""
    if len(overflow):
        table[np.flatnonzero(table["key"] == 0)[: len(overflow)]] = overflow


def buckets(dtype: np.dtype[np.void], *columns: Array) -> Array:
    """Return entries of a record type from their columns. Surplus columns are left out."""
    entries = np.empty(len(columns[0]), dtype)
    for name, column in zip(dtype.names or (), columns, strict=False):
        entries[name] = column
    return entries
