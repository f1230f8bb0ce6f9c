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
        self._blocks = self._contents.figures(["number", "sentences"])
        self._numbers, self._ends = np.empty(0, np.int64), np.zeros(1, np.int64)

    def ends(self, sentence: int) -> Array:
        """Return the number of each document's last sentence, up to the one that has `sentence`."""
        while self._ends[-1] < sentence:
            if (block := next(self._blocks, None)) is None:
                raise self._contents.misfit()
            self._numbers = np.append(self._numbers, block[0])
            self._ends = np.append(self._ends, self._ends[-1] + np.cumsum(block[1]))
        return self._ends[1:]

    def of(self, sentence: int) -> Place:
        """Return the place of the document that holds a sentence, counting those from 1."""
        if not self._contents.source.id:
            return Place()
        index = int(self.ends(sentence).searchsorted(sentence))
        (row,) = self._contents.numbered(self._numbers[index : index + 1])
        fields = checked_object(row.fields[0], "a document's fields")
        return Place(int(row.numbers[0]), int(row.lines[0]), fields)
