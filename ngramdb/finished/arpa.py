"""Writing an ARPA file from arrays.

A line is a row of numbered pieces from one pool: three for each number, and one for each word.
Each piece begins with what separates it from the last.
"""

from functools import cache
from itertools import repeat
from typing import BinaryIO

import numpy as np

from ngramdb._util.arrays import Array, group_starts, log10s
from ngramdb._util.cells import TextPool
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import overlapped
from ngramdb.finished.listing import LOG_ZERO
from ngramdb.finished.trie import Block
from ngramdb.finished.words import ExportWords
from ngramdb.finished.writer import TrieWriter

_NUMBER_BYTES = len("\n-1.2345678")  # from 10 up, a number has one decimal fewer
_ZERO_BYTES = len("\t0")


class ArpaWriter(TrieWriter):
    """Every n-gram below the highest order has a back-off, since some readers insist on it."""

    def write(self, file: BinaryIO, meter: ProgressMeter) -> None:
        lines = _Lines(self.trie.words)

        def text(task: tuple[int, Block]) -> tuple[bytes, int]:
            n, block = task
            order = self.trie.orders[n - 1]
            probs, backoffs = order.probs[block.rows], None
            if n < len(self.trie.orders):
                backoffs = order.backoffs[block.rows]
            elif n == 1:
                backoffs = np.ones(len(probs))
            return lines.of(self.trie.ngrams(n, block), probs, backoffs), len(probs)

        header, *headings = self._headings()
        file.write(header)
        for n, order in enumerate(self.trie.orders, 1):
            file.write(headings[n - 1])
            for data, rows in overlapped(text, zip(repeat(n), order.blocks()), jobs=2):
                file.write(data)
                meter.advance(rows)
        file.writelines(headings[len(self.trie.orders) :])

    def least_size(self) -> int:
        words = len(self.trie.words.text) + len(self.trie.words) * (_NUMBER_BYTES + _ZERO_BYTES)
        return words + sum(map(len, self._headings()))

    def sizes(self, n: int, block: Block, priorities: Array) -> Array:
        sizes = self.trie.words.lengths.take(self.trie.ngrams(n, block)).sum(axis=0) + n
        sizes += _NUMBER_BYTES + (_ZERO_BYTES if n < len(self.trie.orders) else 0)
        # A context's first follower to be kept gives it a back-off other than 0.
        best = np.flatnonzero(
            priorities == block.spread(np.maximum.reduceat(priorities, block.starts))
        )
        sizes[best[group_starts(block.parents.take(best)[None])]] += _NUMBER_BYTES - _ZERO_BYTES
        return np.asarray(sizes)

    def _headings(self) -> list[bytes]:
        """The header, each section's heading, and the end."""
        sizes = self.trie.sizes
        if len(sizes) == 1:  # KenLM loads a unigram model only if it has an empty bigram section
            sizes.append(0)
        header = "\\data\\" + "".join(f"\nngram {n}={size}" for n, size in enumerate(sizes, 1))
        sections = [f"\n\n\\{n}-grams:" for n in range(1, len(sizes) + 1)]
        return [text.encode() for text in (header, *sections, "\n\n\\end\\\n")]


class _Lines:
    def __init__(self, words: ExportWords) -> None:
        self._words = len(words)
        numerals = [piece for group in _numerals().values() for piece in group]
        sizes = np.cumsum([0, *map(len, _numerals().values())]).tolist()
        self._first = {
            name: 2 * len(words) + size for name, size in zip(_numerals(), sizes, strict=False)
        }
        shifted = b"\n" + words.text[:-1]
        self._pool = TextPool(
            b"".join([shifted.replace(b"\n", b" "), shifted.replace(b"\n", b"\t"), *numerals]),
            np.concatenate([words.lengths + 1, words.lengths + 1, list(map(len, numerals))]),
        )

    def of(self, ngrams: Array, probs: Array, backoffs: Array | None) -> bytes:
        """The lines of some n-grams, each after a line end."""
        pieces = [*self._number(probs, "\n"), ngrams[0] + self._words, *ngrams[1:]]
        if backoffs is not None:
            pieces += self._number(backoffs, "\t")
        return self._pool.join(np.stack(pieces, axis=1).ravel())

    def _number(self, values: Array, separator: str) -> list[Array]:
        logs, first = np.clip(log10s(values), LOG_ZERO, -LOG_ZERO), self._first
        units = np.rint(np.abs(logs) * 1e7).astype(np.int64)
        units[units >= 100_000_000] += 5  # so that dropping the last digit rounds it
        whole, four, three = units // 10_000_000, units // 1000 % 10_000, units % 1000
        head = first[separator] + whole + 100 * (logs < 0)
        tail = np.where(whole < 10, first["three"] + three, first["two"] + three // 10)
        pieces = [head, first["four"] + four, tail]
        zeros = np.flatnonzero(units == 0)
        head[zeros] = first[separator] + 200
        pieces[1][zeros] = pieces[2][zeros] = first["none"]
        return pieces


@cache
def _numerals() -> dict[str, list[bytes]]:
    """The groups of pieces that numbers are made of."""
    heads = [*(f"{sign}{whole}." for sign in ("", "-") for whole in range(100)), "0"]
    groups = {separator: [separator + head for head in heads] for separator in "\n\t"}
    for name, digits in ("four", 4), ("three", 3), ("two", 2):
        groups[name] = [f"{number:0{digits}}" for number in range(10**digits)]
    return {
        name: [piece.encode() for piece in pieces]
        for name, pieces in (groups | {"none": [""]}).items()
    }
