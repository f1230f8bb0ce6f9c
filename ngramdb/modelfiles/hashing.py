"""KenLM's keys for words and n-grams, and its hash table, which is probed linearly."""

from collections.abc import Sequence

import numpy as np

from ngramdb._util.arrays import Array, lexical_order
from ngramdb.errors import InputError
from ngramdb.text.byte_arrays import PADDING, eight_bytes_at, first_bytes
from ngramdb.text.vocabulary import OOV

KEY_FACTOR, WORD_FACTOR = 8978948897894561157, 17894857484156487943
MURMUR_FACTOR, MURMUR_SHIFT = 0xC6A4A7935BD1E995, 47
MASK = (1 << 64) - 1


def word_key(word: bytes) -> int:
    """Return a word's hash: Austin Appleby's MurmurHash64A, with seed 0."""
    key, whole = len(word) * MURMUR_FACTOR & MASK, len(word) & ~7
    for start in range(0, whole, 8):
        block = int.from_bytes(word[start : start + 8], "little") * MURMUR_FACTOR & MASK
        key = (key ^ (block ^ block >> MURMUR_SHIFT) * MURMUR_FACTOR) * MURMUR_FACTOR & MASK
    if whole < len(word):
        key = (key ^ int.from_bytes(word[whole:], "little")) * MURMUR_FACTOR & MASK
    key = (key ^ key >> MURMUR_SHIFT) * MURMUR_FACTOR & MASK
    return key ^ key >> MURMUR_SHIFT


def field_keys(data: bytes, starts: Array, lengths: Array) -> Array:
    """Return the hash of each field of a buffer that ends in `PADDING`, as `word_key` would."""
    cells, factor, shift = eight_bytes_at(data), np.uint64(MURMUR_FACTOR), np.uint64(MURMUR_SHIFT)
    keys: Array = lengths.astype(np.uint64) * factor
    longer, done = np.flatnonzero(lengths >= 8), 0
    while len(longer):
        blocks = cells[starts.take(longer) + done] * factor
        keys[longer] = (keys.take(longer) ^ (blocks ^ blocks >> shift) * factor) * factor
        done += 8
        longer = longer[lengths.take(longer) >= done + 8]
    rest = lengths & 7
    keys ^= cells[starts + (lengths & ~7)] & first_bytes(rest)
    keys *= np.where(rest, factor, np.uint64(1))
    keys ^= keys >> shift
    keys *= factor
    keys ^= keys >> shift
    return keys


def word_keys(words: Sequence[str]) -> Array:
    """Return the hash of each word's UTF-8 bytes."""
    encoded = [word.encode() for word in words]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    return field_keys(b"".join(encoded) + PADDING, np.cumsum(lengths) - lengths, lengths)


def extended(keys: Array, earlier: Array) -> Array:
    """Return the keys of some n-grams once an earlier word, given by KenLM's id, is added."""
    words = (earlier.astype(np.uint64) + np.uint64(1)) * np.uint64(WORD_FACTOR)
    longer: Array = keys * np.uint64(KEY_FACTOR) ^ words
    return longer


def ngram_keys(ngrams: Array) -> Array:
    """Return the key of each n-gram of KenLM's ids. A unigram's key is its id."""
    keys = ngrams[-1].astype(np.uint64)
    for earlier in ngrams[-2::-1]:
        keys = extended(keys, earlier)
    return np.asarray(keys)


# N-grams that were found in a text: the places where they end, their keys and their back-offs.
Hits = tuple[Array, Array, Array]

ABSENT = -1
SPACE_FACTOR = 1.5  # buckets for each entry

WORD_BUCKET = np.dtype([("key", "<u8"), ("id", "<u4")])

# Tables that are two thirds full have runs of a few hundred buckets. With `build_binary -p 1.01`
# they have runs of tens of thousands, and in a damaged table a run may have no end.
LONG_RUN = 256
_KEYS_PER_ROUND = 20_000
_BUCKETS_PER_STEP = 1 << 20


def table_size(entries: int, space_factor: float = SPACE_FACTOR) -> int:
    """Return the number of buckets for so many entries, rounded as KenLM rounds it."""
    return max(entries + 1, int(np.float32(space_factor) * np.float32(entries)))


def homes(keys: Array, size: int) -> Array:
    """Return the bucket at which the search for each key starts, which is `key % size`."""
    slots: Array = keys - keys // np.uint64(size) * np.uint64(size)  # much faster than `%`
    return slots.view(np.int64)


def find_slots(table: Array, keys: Array) -> Array:
    """Return the number of the bucket that holds each key, or ABSENT."""
    whole = table.view(f"V{table.itemsize}")  # taking whole buckets is quicker than an odd stride
    slots = homes(keys, len(table))
    there = whole.take(slots).view(table.dtype)["key"]
    found = np.where(there == 0, ABSENT, slots)
    places = np.flatnonzero((there != keys) & (there != 0))  # of the keys that are still sought
    keys, slots, probed = keys.take(places), slots.take(places), 1
    all_are_held = False
    while len(places):
        if probed > LONG_RUN and probed * len(places) > len(table) and not all_are_held:
            # One pass over the table is now the cheaper way to tell which keys it lacks.
            held, all_are_held = _are_held(table, keys), True
            found[places[~held]] = ABSENT
            places, keys, slots = places[held], keys[held], slots[held]
            continue
        # The fewer are left, the more buckets each gets at once, since every round costs the same.
        width = min(max(_KEYS_PER_ROUND // len(places), 1), max(probed, 64))
        tried = slots + np.arange(probed, probed + width)[:, None]
        there = whole.take(tried, mode="wrap").view(table.dtype)["key"]
        stops = (there == keys) | (there == 0)
        is_done = stops.any(axis=0)
        done, left = np.flatnonzero(is_done), np.flatnonzero(~is_done)
        cells = done if width == 1 else stops.take(done, axis=1).argmax(axis=0) * len(places) + done
        empty = there.ravel().take(cells) == 0
        found[places.take(done)] = np.where(empty, ABSENT, tried.take(cells) % len(table))
        places, keys, slots = places.take(left), keys.take(left), slots.take(left)
        probed += width
    return found


def _are_held(table: Array, keys: Array) -> Array:
    """Return whether a table holds each key, by reading all of it. Refuse a table that is full."""
    if table["key"].all():
        raise endless_probe()
    sought, inverse = np.unique(keys, return_inverse=True)
    held = np.zeros(len(sought), bool)
    for start in range(0, len(table), _BUCKETS_PER_STEP):
        there = table["key"][start : start + _BUCKETS_PER_STEP]
        places = sought[:-1].searchsorted(there)
        held[places[sought.take(places) == there]] = True
    return held.take(inverse)


def endless_probe() -> InputError:
    """Return the error for a table in which a search meets no empty bucket."""
    return InputError("the model file is damaged: one of its hash tables is full; build it again")


def built(entries: Array, space_factor: float = SPACE_FACTOR) -> Array:
    """Return a hash table of some entries. If keys are repeated, a search finds the first."""
    size = table_size(len(entries), space_factor)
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


def word_ids(table: Array, keys: Array) -> Array:
    """Return the id that a table of words holds for each key, or OOV."""
    slots = find_slots(table, keys)
    return np.where(slots == ABSENT, np.int32(OOV), table["id"][slots].astype(np.int32))


def backoffs_of(table: Array) -> Array:
    """Return a table's back-off weights. The highest order has none, so any column will do."""
    return table["backoff" if "backoff" in (table.dtype.names or ()) else "prob"]
