"""Counting the words and n-grams of kept text, whatever the store's order."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array, tallied
from ngramdb.counting.rows import Rows
from ngramdb.counting.windows import windows, with_history
from ngramdb.search.scan import TextScan
from ngramdb.search.segments import Segment
from ngramdb.storage.selection import Selected
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.normalizing import lowered
from ngramdb.tokens.symbols import NO_ID, RESERVED, START_ID, STOP_ID, is_word


class WordCounts:
    """A vocabulary that gives ids to tokens as segments are read, and counts each token.

    With `ignore_case`, the spellings of a token share an id, and it is shown in lower case.
    """

    def __init__(self, ignore_case: bool) -> None:
        self._ids = {b"": NO_ID} | {marker.encode(): id for marker, id in RESERVED.items()}
        self._ignore_case = ignore_case
        self._shown: dict[int, str] = {}  # where folding does more than lowering, as for ß
        self.counts = np.zeros(len(self._ids), np.int64)

    def read(self, segment: Segment) -> Array:
        """Count a segment's tokens after its lead, and return the id of each in its token list."""
        ids = self.ids(segment)
        if len(self._ids) > len(self.counts):
            self.counts = np.pad(self.counts, (0, len(self._ids)))
        np.add.at(
            self.counts, ids, np.bincount(segment.indices[segment.lead :], minlength=len(ids))
        )
        return ids

    def ids(self, segment: Segment) -> Array:
        """Return the id of each token in a segment's token list, giving ids to new ones."""
        known, old = self._ids, len(self._ids)
        tokens = (segment.folded_words if self._ignore_case else segment.words)[1:-1].split(b" ")
        ids = np.array([known.setdefault(token, len(known)) for token in tokens], np.int32)
        if self._ignore_case and not segment.words.isascii():
            spellings = segment.tokens()
            for index in np.flatnonzero(ids >= old).tolist():
                if not spellings[index].isascii():
                    self._shown.setdefault(int(ids[index]), lowered(spellings[index].decode()))
        return ids

    @property
    def total(self) -> int:
        """Return the number of tokens read, not counting sentence ends."""
        return int(self.counts.sum() - self.counts[STOP_ID])

    @cached_property
    def texts(self) -> list[str]:
        """Return each token's text, by id. Use it only once all segments have been read."""
        return [self._shown.get(id) or token.decode() for token, id in self._ids.items()]

    @cached_property
    def ranks(self) -> Array:
        """Return each token's place in text order, by id."""
        return np.argsort(sorted(range(len(self.texts)), key=self.texts.__getitem__))

    @cached_property
    def is_word(self) -> Array:
        """Return a mask, by id, of the tokens that are neither markers nor punctuation."""
        return np.array([is_word(text) for text in self.texts])


def text_ngrams(
    scan: TextScan, selection: list[Selected], n: int, words: WordCounts
) -> Iterator[Rows]:
    """Yield the counts of the n-grams in some documents, in sorted runs."""
    pieces = (
        words.read(segment).take(segment.indices[segment.lead :])
        for _, segment in scan.segments(selection)
    )
    for batch in with_history(pieces, n, scan.resources.batch_size(n) // 2 + 1):
        ngrams, counts = tallied(windows(batch, n))
        yield Rows(ngrams, counts[None]).where(ngrams[0] != NO_ID)


def listed_ngrams(chunks: Iterable[Chunk], n: int, words: WordCounts) -> Iterator[Rows]:
    """Yield the counts that some count lists give for n-grams of one length, in sorted runs."""
    for chunk in chunks:
        tokens = f" {' '.join(chunk.tokens)} ".encode()
        for ngrams, counts in chunk.rows():
            if len(ngrams) == n:
                ids = words.ids(Segment(tokens, chunk.indices, 0, 0, 0)).take(ngrams)
                yield Rows(ids, counts[None]).where(ids[-1] != START_ID).summed()


class TopNgrams:
    """The k n-grams with the highest scores so far. Ties go by text."""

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
        if len(rows) > self._k:  # some tie
            rows = rows[
                np.lexsort([*self._words.ranks.take(rows.keys[::-1]), -rows.values[0]])[: self._k]
            ]
        self._rows = [rows]

    def best(self) -> list[tuple[str, list[int], list[float]]]:
        """Return the k best n-grams as text and ids, with score and figures. Ties go by text."""
        found = [
            (" ".join(self._words.texts[id] for id in ngram), ngram, values)
            for rows in self._rows
            for ngram, values in zip(rows.keys.T.tolist(), rows.values.T.tolist(), strict=True)
        ]
        return sorted(found, key=lambda row: (-row[2][0], row[0]))[: self._k]
