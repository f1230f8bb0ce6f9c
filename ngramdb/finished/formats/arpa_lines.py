"""Formatting the lines of an ARPA file from arrays, without a Python call for each line.

A line is a row of numbered pieces from one pool: three for each number, and one for each word.
Each piece begins with the character that separates it from the one before.
"""

from functools import cache

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb._util.cells import TextPool
from ngramdb.finished.listing import LOG_ZERO
from ngramdb.finished.words import TrieWords

NUMBER_BYTES = len("\n-1.2345678")  # from 10 up, a number has one decimal fewer
ZERO_BYTES = len("\t0")


class ArpaLines:
    """Formats n-grams as the lines of an ARPA file."""

    def __init__(self, words: TrieWords) -> None:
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
        """Return the lines of some n-grams as bytes. Each line begins with a line end."""
        pieces = [*self._number(probs, "\n"), ngrams[0] + self._words, *ngrams[1:]]
        if backoffs is not None:
            pieces += self._number(backoffs, "\t")
        return self._pool.join(np.stack(pieces, axis=1).ravel())

    def _number(self, values: Array, separator: str) -> list[Array]:
        """Return the three pieces that spell the log10 of each value, after a separator."""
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
    """Return the pieces that numbers are spelled with, in named groups."""
    heads = [*(f"{sign}{whole}." for sign in ("", "-") for whole in range(100)), "0"]
    groups = {separator: [separator + head for head in heads] for separator in "\n\t"}
    for name, digits in ("four", 4), ("three", 3), ("two", 2):
        groups[name] = [f"{number:0{digits}}" for number in range(10**digits)]
    return {
        name: [piece.encode() for piece in pieces]
        for name, pieces in (groups | {"none": [""]}).items()
    }
