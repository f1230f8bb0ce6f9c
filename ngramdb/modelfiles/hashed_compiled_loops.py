"""The two inner loops of scoring, compiled by numba. `array_loops` says what they do.

KenLM waits for one cache miss after another. These work out every slot of a batch first, and then
probe while fetching some slots ahead. Nothing here checks an index: every slot is a remainder of
its table's size, and every probe is bounded.
"""

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.old_compiling import compiled, eight_bytes, or_else_in_numpy, prefetch, read_only
from ngramdb.modelfiles.hashing import (
    KEY_FACTOR,
    MURMUR_FACTOR,
    MURMUR_SHIFT,
    WORD_FACTOR,
    Hits,
    backoffs_of,
    endless_probe,
)
from ngramdb.text.byte_arrays import PADDING
from ngramdb.text.vocabulary import OOV

_AHEAD = 24
_U = np.uint64  # with a signed index, numba would test for a negative one


@or_else_in_numpy
def read_words(data: bytes, table: Array) -> Array:
    characters = np.frombuffer(data, np.uint8)
    ids: Array = _read_words(
        characters, len(data) - len(PADDING), *read_only(table["key"], table["id"])
    )
    return ids


@or_else_in_numpy
def extend(n: int, hits: Hits, words: Array, ends: Array, table: Array, logs: Array) -> Hits:
    columns = read_only(table["key"], table["prob"], backoffs_of(table))
    places, keys, backoffs, sound = _extend(n, *hits, words, ends, *columns, logs)
    if not sound:
        raise endless_probe()
    return places, keys, backoffs


@compiled
def _homes(held: Array, keys: Array, count: int) -> Array:
    """Return the first bucket to try for each of `count` keys, and spare zeros to fetch ahead."""
    slots = np.zeros(count + _AHEAD, np.uint64)
    for i in range(count):
        slots[i] = keys[i] % _U(len(held))
    return slots


@compiled
def _read_words(characters: Array, size: int, held: Array, held_ids: Array) -> Array:
    """Split text at white space, hash each word, and return the words' ids."""
    edges = np.empty(size + 1, np.uint32)
    count, was_inside = _U(0), False
    for i in range(size):
        character = characters[i]
        inside = (character != 32) & (np.uint8(character - 9) > 4)
        edges[count] = i  # it stays only if the count moves on, which saves a branch
        count += _U(inside != was_inside)
        was_inside = inside
    keys = np.empty(count >> _U(1), np.uint64)
    start, factor, shift = _U(characters.ctypes.data), _U(MURMUR_FACTOR), _U(MURMUR_SHIFT)
    for i in range(len(keys)):
        address, left = start + _U(edges[2 * i]), _U(edges[2 * i + 1] - edges[2 * i])
        key = left * factor
        while left >= _U(8):
            block = eight_bytes(address) * factor
            key = (key ^ (block ^ block >> shift) * factor) * factor
            address, left = address + _U(8), left - _U(8)
        key ^= eight_bytes(address) & (_U(1) << _U(8) * left) - _U(1)
        key *= factor if left else _U(1)
        key = (key ^ key >> shift) * factor
        keys[i] = key ^ key >> shift
    slots, ids = _homes(held, keys, len(keys)), np.empty(len(keys), np.int32)
    table, stride, last = _U(held.ctypes.data), _U(held.strides[0]), _U(len(held) - 1)
    for i in range(len(keys)):
        prefetch(table + slots[i + _AHEAD] * stride)
        slot = slots[i]
        while held[slot] != keys[i] and held[slot] != 0:  # this table is our own, and mostly empty
            slot = _U(0) if slot == last else slot + _U(1)
        ids[i] = np.int32(held_ids[slot]) if held[slot] else OOV
    return ids


@compiled
def _extend(
    n: int,
    places: Array,
    keys: Array,
    backoffs: Array,
    words: Array,
    ends: Array,
    held: Array,
    held_probs: Array,
    held_backoffs: Array,
    logs: Array,
) -> tuple[Array, Array, Array, bool]:
    """Do the work of `extend`. The last result is False if a search never ended."""
    new_places, new_keys = np.empty_like(places), np.empty_like(keys)
    count, expected = 0, -1  # the place after the last context
    for i in range(len(places)):
        place = places[i]
        earlier = _U(words[_U(max(place - n + 1, 0))]) + _U(1)
        new_places[count] = place
        new_keys[count] = keys[i] * _U(KEY_FACTOR) ^ earlier * _U(WORD_FACTOR)
        count += place == expected
        is_context = not ends[_U(place)]
        logs[_U(place + 1)] += backoffs[i] * is_context
        expected = place + 1 if is_context else -1
    slots, new_backoffs, found = _homes(held, new_keys, count), np.empty(count), _U(0)
    table, stride, last = _U(held.ctypes.data), _U(held.strides[0]), _U(len(held) - 1)
    for i in range(count):
        ahead = table + slots[i + _AHEAD] * stride
        prefetch(ahead)
        prefetch(ahead + _U(64))  # a search that fails reads about five buckets
        slot, key, probes = slots[i], new_keys[i], 0
        while held[slot] != 0:
            if held[slot] == key:
                logs[_U(new_places[i])] = -abs(held_probs[slot])
                new_places[found], new_keys[found] = new_places[i], key
                new_backoffs[found] = held_backoffs[slot]
                found += _U(1)
                break
            slot, probes = _U(0) if slot == last else slot + _U(1), probes + 1
            if probes > len(held):
                return places, keys, backoffs, False
    return new_places[:found], new_keys[:found], new_backoffs[:found], True
