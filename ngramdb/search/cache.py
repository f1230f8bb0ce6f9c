"""What searches keep in memory from one call to the next."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ngramdb.documents.quoting import AlignedPiece
from ngramdb.search.segments import Segment
from ngramdb.storage.lookup.kept_text import KeptText
from ngramdb.storage.lookup.sources import Entry

Derived = TypeVar("Derived")
_Key = tuple[KeptText, int, type]  # a chunk's text and position, and the kind of its respelling


class SearchCache:
    """A cache of unpacked text within a memory budget. Its segments stay valid across commits."""

    def __init__(self) -> None:
        self._segments: dict[_Key, Segment] = {}
        self._bytes = 0
        self._texts: dict[int, KeptText] = {}
        self._lock = threading.Lock()
        self._pieces: OrderedDict[tuple[Entry, int, int], AlignedPiece] = OrderedDict()
        self._piece_bytes = 0
        self._latest: tuple[object, Any] = None, None

    def __reduce__(self) -> tuple[Any, ...]:
        return SearchCache, ()

    def get(self, key: _Key) -> Segment | None:
        return self._segments.get(key)

    def offer(self, key: _Key, segment: Segment, budget: int) -> None:
        """Keep a segment if the cache then stays within `budget` bytes.

        A full cache evicts nothing, or a long scan would evict each segment before its next use.
        """
        size = _memory_size(segment)
        with self._lock:
            if self._bytes + size <= budget and key not in self._segments:
                self._segments[key] = segment
                self._bytes += size

    def piece(
        self,
        source: Entry,
        revision: int,
        align: Callable[[int], AlignedPiece],
        budget: int,
        position: int,
    ) -> AlignedPiece:
        """Return a piece of a source's wording. The latest are kept, within `budget` bytes."""
        piece = self._pieces.get(key := (source, revision, position)) or align(position)
        with self._lock:
            if self._pieces.pop(key, None) is None:
                self._piece_bytes += piece.memory_size
            self._pieces[key] = piece
            while self._piece_bytes > budget:
                self._piece_bytes -= self._pieces.popitem(last=False)[1].memory_size
        return piece

    def latest(self, key: object, build: Callable[[], Derived]) -> Derived:
        """Return `build()`, or what it gave last time if the key was the same."""
        latest = self._latest
        if latest[0] != key:
            latest = self._latest = key, build()
        return cast(Derived, latest[1])

    def keep_only(self, texts: dict[int, KeptText]) -> None:
        """Drop the segments of every text that is not in `texts`, as it has left the store."""
        with self._lock:
            if texts is not self._texts:
                present = set(texts.values())
                self._segments = {
                    key: each for key, each in self._segments.items() if key[0] in present
                }
                self._texts, self._bytes = texts, sum(map(_memory_size, self._segments.values()))


def _memory_size(segment: Segment) -> int:
    """Return about how many bytes of memory a segment takes."""
    return 2 * len(segment.words) + int(segment.indices.nbytes) + 600
