"""The keys by which KenLM knows words and n-grams, for arrays and for single values."""

from collections.abc import Sequence

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.cells import PADDING, eight_bytes_at, first_bytes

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
