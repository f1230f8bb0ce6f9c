"""Everything that one source holds: its tokens, its wording and a row for each document."""

import pickle
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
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
_STAYS_IN_MEMORY = 2000  # bytes, of which a spool would save less than it costs in time


@dataclass(slots=True)
class DocumentRows:
    """Some documents of one source, in order."""

    figures: Array  # a row for each of FIGURES, and a column for each document
    fields: list[str]  # JSON objects
    added_at: list[str]

    @staticmethod
    def join(parts: Sequence["DocumentRows"]) -> "DocumentRows":
        """Return the documents of all the parts, one part after another."""
        return DocumentRows(
            np.concatenate([part.figures for part in parts], axis=1),
            list(chain.from_iterable(part.fields for part in parts)),
            list(chain.from_iterable(part.added_at for part in parts)),
        )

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

    def checksums(self) -> Array:
        """Return a hash of each document. Their sum is the checksum of a source's documents."""
        texts = np.fromiter(crcs(map(add, self.added_at, self.fields)), np.int64, len(self))
        hashes = _CHECKSUM_FACTORS @ np.concatenate([self.figures, texts[None]], dtype=np.int64)
        return np.asarray(hashes >> 32 & 0xFFFFFFFF)


def checksum_of(documents: Iterable[DocumentRows]) -> int:
    """Return the checksum of some documents."""
    return sum(int(rows.checksums().sum()) for rows in documents)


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


class Contents(ABC):
    """The tokens, wording and documents of one source.

    The tokens are one stream, and the wording is another. The documents' sizes divide them both.

    Attributes:
        chunks: The tokens, as packed chunks.
        wording: The wording, as packed pieces. There are none if no wording is kept.
    """

    chunks: Sequence[bytes]
    wording: Sequence[bytes]

    @abstractmethod
    def rows(self) -> Iterator[DocumentRows]:
        """Yield all the documents in order, a bounded number at a time."""

    def figures(self, names: Sequence[str]) -> Iterator[Array]:
        """Yield some of the `FIGURES` of all the documents, a bounded number at a time."""
        return (rows.figures[list(map(FIGURES.index, names))] for rows in self.rows())

    def fields(self) -> Iterator[str]:
        """Yield the fields of each document."""
        return chain.from_iterable(rows.fields for rows in self.rows())

    @cached_property
    def layout(self) -> Layout:
        """Return the numbers and sizes of all the documents."""
        blocks = map(narrowed, self.figures(FIGURES[:4]))
        return Layout(*np.concatenate([np.empty((4, 0), np.int32), *blocks], axis=1))


class SpooledBlobs(Sequence[bytes]):
    """A list of byte strings that are kept in a spool, except for a short first one."""

    def __init__(self, spool: Spool, blobs: Iterable[bytes] = ()) -> None:
        self._spool = spool
        self._items: list[bytes | Extent] = []
        for blob in blobs:
            self.append(blob)

    def append(self, blob: bytes) -> None:
        stays = not self._items and len(blob) < _STAYS_IN_MEMORY
        self._items.append(blob if stays else self._spool.append(blob))

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, position: Any) -> Any:
        item = self._items[position]
        return item if isinstance(item, bytes) else self._spool.read(*item)

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self._items)))


class SpooledContents(Contents):
    """Contents on their way into a store, which wait in a spool. `documents` is their number."""

    def __init__(
        self,
        chunks: Sequence[bytes],
        wording: Sequence[bytes],
        spool: Spool,
        rows: Iterable[DocumentRows] = (),
    ) -> None:
        self.chunks, self.wording, self.documents, self._spool = chunks, wording, 0, spool
        self._rows: list[DocumentRows | Extent] = []
        for some in rows:
            self.add_rows(some)

    def add_rows(self, rows: DocumentRows) -> None:
        """Add some documents after the others."""
        self.documents += len(rows)
        stays = self.documents == len(rows) == 1 and len(rows.fields[0]) < _STAYS_IN_MEMORY
        self._rows.append(rows if stays else self._spool.append(pickle.dumps(rows)))

    def rows(self) -> Iterator[DocumentRows]:
        for item in self._rows:  # unpickling is safe, since this job wrote the spool
            yield item if isinstance(item, DocumentRows) else pickle.loads(self._spool.read(*item))
