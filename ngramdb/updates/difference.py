"""Finding the sentences that came and went when one text replaced another.

Counts are a sum over sentences, so no others need counting, wherever they now stand.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import compress

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.documents.identity import equal_pairs, span_hashes
from ngramdb.tokens.chunks import END, Chunk

_BYTES_PER_SENTENCE = 80  # while they are paired


@dataclass
class Sentences:
    """Some of the sentences in some of a text's chunks, and their size."""

    blobs: Sequence[bytes]
    positions: Sequence[int]
    chosen: Array | None = None  # a mask of the sentences in those chunks, or None for all
    sentences: int = 0
    words: int = 0

    def chunks(self) -> Iterator[Chunk]:
        """Yield the sentences as chunks."""
        done = 0
        for position in self.positions:
            chunk = Chunk.unpack(self.blobs[position])
            if self.chosen is None:
                yield chunk
                continue
            is_end = chunk.indices == END
            numbers = done + np.cumsum(is_end) - is_end
            done += int(np.count_nonzero(is_end))
            if (mask := self.chosen.take(numbers)).any():
                yield chunk.where(mask)


def difference(
    old: Sequence[bytes], new: Sequence[bytes], memory: int
) -> tuple[Sentences, Sentences] | None:
    """Return the sentences that only the old chunks have, and those that only the new have.

    Return None if either text is empty or a count list, or if too much differs to compare within
    `memory` bytes. Then all of the old text must be taken away, and all of the new one counted.
    """
    if not (old and new) or any(Chunk.unpack(each[0]).counts is not None for each in (old, new)):
        return None
    sides = _without_common_chunks(old, new)
    hashes, lengths = [], []
    for side in sides:
        if (ends := _sentence_ends(side, memory // 2 // _BYTES_PER_SENTENCE)) is None:
            return None
        lengths.append(np.diff(ends, prepend=-1))
        hashes.append(span_hashes(side.chunks(), None))
    pairs = equal_pairs(hashes[0][0], hashes[1][0])
    is_equal = hashes[0][1].take(pairs[0]) == hashes[1][1].take(pairs[1])
    for side, sizes, paired in zip(sides, lengths, pairs, strict=True):
        side.chosen = np.ones(len(sizes), bool)
        side.chosen[paired[is_equal]] = False
        side.sentences = int(side.chosen.sum())
        side.words = int(sizes[side.chosen].sum()) - side.sentences
    return sides


def _sentence_ends(side: Sentences, most: int) -> Array | None:
    """Return the place of each sentence's end among the tokens, or None if there are too many."""
    parts, done, found = [], 0, 0
    for chunk in side.chunks():
        parts.append(done + np.flatnonzero(chunk.indices == END))
        done, found = done + len(chunk.indices), found + len(parts[-1])
        if found > most:
            return None
    return np.concatenate(parts)


def _without_common_chunks(
    old: Sequence[bytes], new: Sequence[bytes]
) -> tuple[Sentences, Sentences]:
    """Return two texts without the insides of the runs of chunks that they have in common.

    A chunk may stop in mid-sentence, so each run keeps its first and last chunk. If both have a
    sentence's end, the halves that meet between them make the same sentence in both texts.
    """
    keeps = [True] * len(old), [True] * len(new)
    if min(map(len, keeps)) > 2:
        olds, news = ([hashlib.sha256(blob).digest() for blob in text] for text in (old, new))
        for *starts, size in SequenceMatcher(None, olds, news).get_matching_blocks():
            edges = starts[0], starts[0] + size - 1
            if size > 2 and all(END in Chunk.unpack(old[edge]).indices for edge in edges):
                for keep, start in zip(keeps, starts, strict=True):
                    keep[start + 1 : start + size - 1] = [False] * (size - 2)
    positions = [list(compress(range(len(keep)), keep)) for keep in keeps]
    return Sentences(old, positions[0]), Sentences(new, positions[1])
