"""Finding the document that holds a sentence of a source."""

from typing import Any, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.storage.damage import checked_object
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry


class Place(NamedTuple):
    """A document's number, line and fields. All are None in a store of an older format."""

    number: int | None = None
    line: int | None = None
    fields: dict[str, Any] | None = None


class DocumentPlaces:
    """The bounds of one source's documents, read from the store only as far as they are needed."""

    def __init__(self, snapshot: Snapshot, source: Entry) -> None:
        self._contents = StoredContents(snapshot, source)
        self._blocks = self._contents.figures(["number", "sentences", "size"])
        self._numbers, self._bounds = np.empty(0, np.int64), np.zeros((2, 1), np.int64)

    def ends(self, sentence: int) -> Array:
        """Return the number of each document's last sentence, up to the one that has `sentence`."""
        while self._bounds[0, -1] < sentence:
            if (block := next(self._blocks, None)) is None:
                raise self._contents.misfit()
            self._numbers = np.append(self._numbers, block[0])
            self._bounds = np.hstack(
                [self._bounds, self._bounds[:, -1:] + block[1:].cumsum(axis=1)]
            )
        return self._bounds[0, 1:]

    def indices(self, sentences: Array) -> Array:
        """Return the index of the document that holds each sentence, counting those from 1."""
        return self.ends(sentences.max(initial=1)).searchsorted(sentences)

    def wording_bounds(self, sentences: Array) -> tuple[Array, Array]:
        """Return where the document of each sentence starts and ends in the source's wording."""
        indices = self.indices(sentences)
        return self._bounds[1].take(indices), self._bounds[1].take(indices + 1)

    def of(self, sentence: int) -> Place:
        """Return the place of the document that holds a sentence."""
        return self.of_each(np.array([sentence]))[0]

    def of_each(self, sentences: Array) -> list[Place]:
        """Return the place of the document that holds each sentence."""
        indices, which = np.unique(self.indices(sentences), return_inverse=True)
        places = [
            Place(number, line, checked_object(fields, "a document's fields"))
            for rows in self._contents.numbered(self._numbers.take(indices))
            for number, line, fields in zip(
                rows.numbers.tolist(), rows.lines.tolist(), rows.fields, strict=True
            )
        ]
        return [places[each] for each in which.tolist()]
