"""Everything that one source holds, whether it is in a store or on its way there."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array, narrowed
from ngramdb.counting.spool import Extent, Spool
from ngramdb.documents.rows import FIGURES, DocumentRows, Layout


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
