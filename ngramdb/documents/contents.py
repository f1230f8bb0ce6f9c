"""Everything that one source holds: its tokens, its wording and a row for each document."""

import pickle
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, starmap
from operator import add
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array, narrowed
from ngramdb._util.spool import Extent, Spool

NO_FIELDS = "{}"

# `size` is the number of characters of wording, and 0 where none is kept.
FIGURES = "number", "sentences", "words", "size", "line"

_CHECKSUM_FACTORS = np.array(
    [pow(0x9E3779B97F4A7C15, n, 1 << 64) for n in range(1, 7)], np.uint64
).view(np.int64)


@dataclass(frozen=True, slots=True)
class DocumentRows:
    """Some documents of one source, in order."""

    figures: Array  # a row for each of FIGURES, and a column for each document
    fields: list[str]  # JSON objects
    added_at: list[str]

    @staticmethod
    def single(sentences: int, words: int, fields: str, added_at: str) -> "DocumentRows":
        """Return the one document of a source that has no wording and isn't divided."""
        return DocumentRows(np.array([[1, sentences, words, 0, 1]]).T, [fields], [added_at])

    def __len__(self) -> int:
        return len(self.fields)

    @property
    def numbers(self) -> Array:
        return np.asarray(self.figures[0])

    @property
    def lines(self) -> Array:
        return np.asarray(self.figures[FIGURES.index("line")])

    @property
    def sizes(self) -> Array:
        return np.asarray(self.figures[FIGURES.index("size")])

    def where(self, mask: Array) -> "DocumentRows":
        """Return the documents that a mask picks."""
        picks = mask.tolist()
        fields, added_at = compress(self.fields, picks), compress(self.added_at, picks)
        return DocumentRows(self.figures[:, mask], list(fields), list(added_at))

    def with_sizes(self, sizes: Array | int) -> "DocumentRows":
        """Return the same documents with other sizes of wording, which are 0 for none."""
        figures = self.figures.copy()
        figures[FIGURES.index("size")] = sizes
        return DocumentRows(figures, self.fields, self.added_at)

    def checksum(self) -> int:
        """Return the sum of a hash of each document, from which some can later be taken away."""
        texts = list(crcs(map(add, self.added_at, self.fields)))
        hashes = _CHECKSUM_FACTORS @ np.concatenate(
            [self.figures, np.array([texts], np.int64)], dtype=np.int64
        )
        return sum((hashes >> 32 & 0xFFFFFFFF).tolist())


def crcs(texts: Iterable[str]) -> Iterator[int]:
    """Return the CRC-32 of each text."""
    return map(zlib.crc32, map(str.encode, texts))


@dataclass(frozen=True)
class Layout:
    """The numbers and sizes of all a source's documents, which show where each one lies."""

    numbers: Array
    sentences: Array
    words: Array
    sizes: Array

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def token_bounds(self) -> Array:
        """Return where each document starts in the source's tokens, and where the last ends."""
        return bounds(self.sentences + self.words)

    @cached_property
    def wording_bounds(self) -> Array:
        """Return where each document starts in the source's wording, and where the last ends."""
        return bounds(self.sizes)

    def mask(self, numbers: Array | None) -> Array:
        """Return a mask of the documents that have these numbers, or of all for None."""
        return np.ones(len(self), bool) if numbers is None else np.isin(self.numbers, numbers)


def bounds(sizes: Array | list[int]) -> Array:
    """Return where each of some consecutive spans starts, and then where the last one ends."""
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def mask_between(edges: Array, chosen: Array, start: int, stop: int) -> Array:
    """Return a mask of the places from `start` to `stop` that lie in the `chosen` spans.

    `edges` are the spans' `bounds`.
    """
    first, last = int(edges.searchsorted(start, "right")) - 1, int(edges.searchsorted(stop))
    return np.repeat(chosen[first:last], np.diff(edges[first : last + 1].clip(start, stop)))


class Contents(ABC):
    """The tokens, wording and documents of one source.

    The tokens are one stream, and the wording is another. The documents' sizes divide them both.

    Attributes:
        chunks: The tokens, as packed chunks.
        wording: The wording, as packed pieces. There are none if no wording is kept.
        lone_text: The `Chunk.text` of its tokens, if that is at hand for one short document.
    """

    chunks: Sequence[bytes]
    wording: Sequence[bytes]
    lone_text: bytes | None = None

    @abstractmethod
    def rows(self) -> Iterator[DocumentRows]:
        """Yield all the documents in order, a bounded number at a time."""

    def figures(self, names: Sequence[str]) -> Iterator[Array]:
        """Yield some of the `FIGURES` of all the documents, a bounded number at a time."""
        return (rows.figures[list(map(FIGURES.index, names))] for rows in self.rows())

    @cached_property
    def layout(self) -> Layout:
        """Return the numbers and sizes of all the documents."""
        blocks = map(narrowed, self.figures(FIGURES[:4]))
        return Layout(*np.concatenate([np.empty((4, 0), np.int32), *blocks], axis=1))


class SpooledBlobs(Sequence[bytes]):
    """A list of byte strings that are kept in a spool."""

    def __init__(self, spool: Spool, blobs: Iterable[bytes] = ()) -> None:
        self._spool = spool
        self._extents: list[Extent] = list(map(spool.append, blobs))

    def append(self, blob: bytes) -> None:
        self._extents.append(self._spool.append(blob))

    def __len__(self) -> int:
        return len(self._extents)

    def __getitem__(self, position: Any) -> Any:
        return self._spool.read(*self._extents[position])

    def __iter__(self) -> Iterator[bytes]:
        return starmap(self._spool.read, self._extents)


class SpooledContents(Contents):
    """Contents whose documents wait in a spool. `documents` is their number."""

    def __init__(
        self,
        chunks: Sequence[bytes],
        wording: Sequence[bytes],
        spool: Spool,
        rows: Iterable[DocumentRows] = (),
    ) -> None:
        self.chunks, self.wording, self.documents = chunks, wording, 0
        self._rows = SpooledBlobs(spool)
        for some in rows:
            self.add_rows(some)

    def add_rows(self, rows: DocumentRows) -> None:
        """Add some documents after the others."""
        self.documents += len(rows)
        self._rows.append(pickle.dumps((rows.figures.tobytes(), rows.fields, rows.added_at)))

    def rows(self) -> Iterator[DocumentRows]:
        for blob in self._rows:
            figures, fields, added_at = pickle.loads(blob)  # safe, since this job wrote it
            shape = len(FIGURES), len(fields)
            yield DocumentRows(np.ndarray(shape, np.int64, figures), fields, added_at)
