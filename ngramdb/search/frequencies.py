"""Counting the words and n-grams of kept text, whatever the store's order."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array, tallied
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.counting.windows import windows, with_history
from ngramdb.search.segments import Segment, TextScan
from ngramdb.storage.selection import Selected
from ngramdb.tokens.symbols import NO_ID, RESERVED, STOP_ID, is_word


class WordCounts:
    """A vocabulary that gives ids to tokens as segments are read, and counts each token."""

    def __init__(self) -> None:
        self._ids = {b"": NO_ID} | {marker.encode(): id for marker, id in RESERVED.items()}
        self.counts = np.zeros(len(self._ids), np.int64)

    def read(self, segment: Segment) -> Array:
        """Count a segment's tokens after its lead, and return the ids of all, lead included."""
        known = self._ids
        ids = np.array(
            [known.setdefault(token, len(known)) for token in segment.tokens()], np.int32
        )
        if len(known) > len(self.counts):
            self.counts = np.pad(self.counts, (0, len(known)))
        np.add.at(
            self.counts, ids, np.bincount(segment.indices[segment.lead :], minlength=len(ids))
        )
        return ids.take(segment.indices)

    def id(self, token: str) -> int:
        """Return a token's id, giving it one if it is new."""
        return self._ids.setdefault(token.encode(), len(self._ids))

    @property
    def total(self) -> int:
        """Return the number of tokens read, not counting sentence ends."""
        return int(self.counts.sum() - self.counts[STOP_ID])

    @cached_property
    def texts(self) -> list[str]:
        """Return each token's text, by id. Use it only once all segments have been read."""
        return [token.decode() for token in self._ids]

    @cached_property
    def is_word(self) -> Array:
        """Return a mask, by id, of the tokens that are neither markers nor punctuation."""
        return np.array([is_word(text) for text in self.texts])


def count_ngrams(
    scan: TextScan, sides: Sequence[list[Selected]], n: int, words: WordCounts, sorter: Sorter
) -> list[int]:
    """Count the n-grams in each selection of documents, and return each one's total.

    The counts go to `sorter`, as rows with one value for each selection in `sides`.
    """
    totals = []
    for side, selection in enumerate(sides):
        pieces = (words.read(segment)[segment.lead :] for _, segment in scan.segments(selection))
        totals.append(0)
        for batch in with_history(pieces, n, scan.resources.batch_size(n) // 2 + 1):
            ngrams, counts = tallied(windows(batch, n))
            values = np.zeros((len(sides), len(counts)), np.int64)
            values[side] = counts
            rows = Rows(ngrams, values).where(ngrams[0] != NO_ID)
            sorter.add_run(rows)
            totals[side] += int(rows.values.sum())
    return totals


class TopNgrams:
    """The k n-grams with the highest scores so far, and any that tie with the last of them."""

    def __init__(self, k: int, words: WordCounts) -> None:
        self._k, self._words = whole_number(k, "k"), words
        self._rows: list[Rows] = []

    def add(self, ngrams: Array, scores: Array, *figures: Array) -> None:
        """Consider n-grams with their scores, leaving out any with a marker or punctuation.

        Each array in `figures` holds a further value for each n-gram, which `best` returns with it.
        """
        new = Rows(ngrams, np.array([scores, *figures])).where(
            np.asarray(self._words.is_word[ngrams].all(axis=0))
        )
        rows = Rows.join([*self._rows, new])
        if len(rows) > self._k:
            rows = rows.where(rows.values[0] >= np.partition(rows.values[0], -self._k)[-self._k])
        self._rows = [rows]

    def best(self) -> list[tuple[str, list[float]]]:
        """Return the k best n-grams as text, each with its score and figures. Ties go by text."""
        found = [
            (" ".join(self._words.texts[id] for id in ngram), values)
            for rows in self._rows
            for ngram, values in zip(rows.keys.T.tolist(), rows.values.T.tolist(), strict=True)
        ]
        return sorted(found, key=lambda row: (-row[1][0], row[0]))[: self._k]
