"""The ARPA text format, and writing it. `arpa_reader.py` reads it."""

from itertools import repeat
from typing import BinaryIO

import numpy as np

from ngramdb._util.arrays import Array, group_starts, log10s
from ngramdb._util.loops import inner, loop
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import overlapped
from ngramdb.modelfiles.arpa_reader import HEADER, ArpaListing
from ngramdb.modelfiles.format import ModelFormat
from ngramdb.modelfiles.ngram_trie import Block, NgramTrie, TrieWords, write_words
from ngramdb.modelfiles.tables import LOG_ZERO, NgramListing
from ngramdb.results import ProgressCallback

_NUMBER_BYTES = len("\n-1.2345678")  # from 10 up, a number has one decimal fewer
_ZERO_BYTES = len("\t0")
_TAB, _NEWLINE, _MINUS, _POINT, _ZERO = b"\t\n-.0"


class ArpaFormat(ModelFormat):
    """Reads and writes ARPA files."""

    def recognises(self, head: bytes) -> bool:
        return bool(HEADER.search(head))

    def open_listing(self, path: str, progress: ProgressCallback | None = None) -> NgramListing:
        return ArpaListing(path, progress)

    def write(self, trie: NgramTrie, file: BinaryIO, meter: ProgressMeter) -> None:
        """Write the model. Every n-gram below the highest order gets a back-off, even one of 0.

        Some readers insist on that.
        """

        def text(task: tuple[int, Block]) -> tuple[Array, int]:
            n, block = task
            order = trie.orders[n - 1]
            probs, backoffs = order.probs[block.rows], np.empty(0)
            if n < len(trie.orders):
                backoffs = order.backoffs[block.rows]
            elif n == 1:
                backoffs = np.ones(len(probs))
            return _lines(trie.words, trie.ngrams(n, block), probs, backoffs), len(probs)

        header, *headings = _headings(trie)
        file.write(header)
        for n, order in enumerate(trie.orders, 1):
            file.write(headings[n - 1])
            for data, rows in overlapped(text, zip(repeat(n), order.blocks()), jobs=2):
                file.write(data.data)
                meter.advance(rows)
        file.writelines(headings[len(trie.orders) :])

    def unigram_bytes(self, trie: NgramTrie) -> int:
        words = len(trie.words.text) + len(trie.words) * (_NUMBER_BYTES + _ZERO_BYTES)
        return words + sum(map(len, _headings(trie)))

    def ngram_bytes(self, trie: NgramTrie, n: int, block: Block, priorities: Array) -> Array:
        sizes = trie.words.lengths.take(trie.ngrams(n, block)).sum(axis=0) + n
        sizes += _NUMBER_BYTES + (_ZERO_BYTES if n < len(trie.orders) else 0)
        # A context's first follower to be kept gives it a back-off other than 0.
        best = np.flatnonzero(
            priorities == block.spread(np.maximum.reduceat(priorities, block.starts))
        )
        sizes[best[group_starts(block.parents.take(best)[None])]] += _NUMBER_BYTES - _ZERO_BYTES
        return np.asarray(sizes)


def _headings(trie: NgramTrie) -> list[bytes]:
    """Return the file's header, the heading of each section, and the closing line."""
    sizes = trie.sizes
    if len(sizes) == 1:  # KenLM loads a unigram model only if it has an empty bigram section
        sizes.append(0)
    header = "\\data\\" + "".join(f"\nngram {n}={size}" for n, size in enumerate(sizes, 1))
    sections = [f"\n\n\\{n}-grams:" for n in range(1, len(sizes) + 1)]
    return [text.encode() for text in (header, *sections, "\n\n\\end\\\n")]


def _lines(words: TrieWords, ngrams: Array, probs: Array, backoffs: Array) -> Array:
    """Return the bytes of some n-grams' lines, each after a line end. `backoffs` may be empty."""
    probs, backoffs = (
        np.rint(np.clip(log10s(values), LOG_ZERO, -LOG_ZERO) * 1e7).astype(np.int64)
        for values in (probs, backoffs)
    )
    size = words.lengths.take(ngrams).sum() + ngrams.size + 2 * _NUMBER_BYTES * len(probs)
    out = np.empty(size + 1, np.uint8)
    return out[: _write_lines(probs, backoffs, ngrams, words.spellings, out)]


@loop(microseconds=4)
def _write_lines(
    probs: Array, backoffs: Array, ngrams: Array, spellings: tuple[Array, ...], out: Array
) -> int:
    end = 0
    for row in range(len(probs)):
        end = _write_number(_NEWLINE, probs[row], out, end)
        out[end] = _TAB
        end = write_words(ngrams, row, spellings, out, end + 1)
        if len(backoffs):
            end = _write_number(_TAB, backoffs[row], out, end)
    return end


@inner
def _write_number(separator: int, units: int, out: Array, start: int) -> int:
    """Write a separator, then a number of 1e-7 units as 0 or in eight digits. Return its end."""
    out[start], out[start + 1] = separator, _MINUS if units else _ZERO
    if not units:
        return start + _ZERO_BYTES
    first, digits, point = start + 1 + (units < 0), abs(units), 1
    if digits >= 100_000_000:
        digits, point = (digits + 5) // 10, 2
    out[first + point] = _POINT
    for place in range(7, -1, -1):
        out[first + place + (place >= point)] = _ZERO + digits % 10
        digits //= 10
    return first + 9
