"""Kept text as arrays, a chunk at a time."""

import threading
from collections.abc import Container, Generator, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb._util.batches import batches
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import overlapped
from ngramdb.lm.spec import model_named
from ngramdb.messages import few, warn
from ngramdb.results import ProgressCallback
from ngramdb.settings import Resources
from ngramdb.storage.lookup.kept_text import KeptText, kept_chunk, kept_texts
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.tokens.chunks import END, unpacked_parts
from ngramdb.tokens.tokenizer import Text

# Enough for the longest pattern with the widest context, or for any run of one-word sentences.
_LEAD = 2 * limits.MAX_PATTERN_TOKENS + 2
_BYTES_PER_TASK = 200_000

_Parts = tuple[bytes, Array, Array | None]


@dataclass(frozen=True, slots=True)
class Segment:
    """A chunk, after a lead: the last tokens before it, or an END at the start of a text.

    Whatever is found belongs to the segment in which it ends, so none is lost at a chunk's edge.
    """

    words: bytes  # the token list, with a space before and after each. It may have repeats
    indices: Array
    lead: int  # how many of the indices
    sentences_before: int  # the sentence ends before the lead, counting the one at the start

    def tokens(self) -> list[bytes]:
        """The token list."""
        return self.words[1:-1].split(b" ")

    def starting_with(self, start: bytes) -> list[int]:
        """The indices of the tokens that start so. A space after it asks for a whole token."""
        found: list[int] = []
        index = counted = 0
        while (place := self.words.find(b" " + start, counted + bool(found))) >= 0:
            index += self.words.count(b" ", counted, place)
            found.append(index)
            counted = place
        return found

    def sentences(self, places: Array) -> Array:
        """The number, from 1, of the sentence that has each place."""
        return self.sentences_before + np.flatnonzero(self.indices == END).searchsorted(places)


class SegmentCache:
    """What has been unpacked, as far as the budget allows. It outlasts commits."""

    def __init__(self) -> None:
        self._segments: dict[tuple[KeptText, int], Segment] = {}
        self._bytes = 0
        self._texts: list[KeptText] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SegmentCache, ()

    def get(self, text: KeptText, position: int) -> Segment | None:
        return self._segments.get((text, position))

    def offer(self, text: KeptText, position: int, segment: Segment, budget: int) -> None:
        """When it is full it keeps what it has, or a scan would evict all before its turn."""
        with self._lock:
            if self._bytes + _size(segment) <= budget and (text, position) not in self._segments:
                self._segments[text, position] = segment
                self._bytes += _size(segment)

    def keep_only(self, texts: list[KeptText]) -> None:
        """Forget the texts that have left the store."""
        with self._lock:
            if texts is not self._texts:
                present = set(texts)
                self._segments = {
                    key: each for key, each in self._segments.items() if key[0] in present
                }
                self._texts, self._bytes = texts, sum(map(_size, self._segments.values()))


def _size(segment: Segment) -> int:
    return len(segment.words) + int(segment.indices.nbytes) + 600


class TextScan:
    """The kept text of one snapshot."""

    def __init__(
        self,
        snapshot: Snapshot,
        cache: SegmentCache,
        resources: Resources,
        progress: ProgressCallback | None,
    ) -> None:
        self.snapshot, self.resources = snapshot, resources
        self._cache, self._progress = cache, progress
        self._texts = snapshot.cached(KeptText, lambda: kept_texts(snapshot.connection))
        cache.keep_only(self._texts)

    def models(self, name: str | None) -> set[str]:
        """One model's name as the store has it, or else every model's."""
        return (
            set(self.snapshot.models) if name is None else {model_named(self.snapshot, name).name}
        )

    def tokens(self, text: Text) -> list[str]:
        """The tokens of a pattern or a word, as kept text would have them."""
        return self.snapshot.restricted(self.snapshot.tokenizer.tokens(text))

    def segments(self, models: Container[str]) -> Generator[tuple[KeptText, Segment], None, None]:
        """In order of source name and position. Sources without text get a warning."""
        texts = [text for text in self._texts if text.model in models]
        meter = ProgressMeter(
            self._progress, "searching", sum(text.tokens for text in texts), "tokens"
        )
        without_text = {t.source for t in texts if self.snapshot.models[t.model].imported_order}
        tasks = batches(self._stored(texts), _packed_size, _BYTES_PER_TASK)
        previous = None
        try:
            for text, position, found in chain.from_iterable(
                overlapped(_unpack, tasks, self.resources.jobs)
            ):
                if not isinstance(found, Segment):
                    words, indices, counts = found
                    if counts is not None:
                        without_text.add(text.source)
                        continue
                    found = _segment(words, indices, previous if position else None)
                    self._cache.offer(text, position, found, self.resources.memory * 3 // 8)
                yield text, (previous := found)
                meter.advance(len(found.indices) - found.lead)
        finally:
            if without_text:
                warn(f"passed over sources that have no text: {few(sorted(without_text))}")

    def _stored(self, texts: list[KeptText]) -> Iterator[tuple[KeptText, int, Segment | bytes]]:
        for text in texts:
            for position in range(len(text.chunk_sizes.split(",")) if text.chunk_sizes else 0):
                cached = self._cache.get(text, position)
                yield (
                    text,
                    position,
                    cached or kept_chunk(self.snapshot.connection, text.id, position),
                )


def _packed_size(item: tuple[KeptText, int, Segment | bytes]) -> int:
    return len(item[2]) if isinstance(item[2], bytes) else 0


def _unpack(
    items: list[tuple[KeptText, int, Segment | bytes]],
) -> list[tuple[KeptText, int, Segment | _Parts]]:
    return [
        (text, position, unpacked_parts(each) if isinstance(each, bytes) else each)
        for text, position, each in items
    ]


def _segment(words: bytes, indices: Array, previous: Segment | None) -> Segment:
    if previous is None:
        return Segment(b" %b " % words, np.concatenate([np.zeros(1, indices.dtype), indices]), 1, 0)
    before, tail = previous.indices[:-_LEAD], previous.indices[-_LEAD:]
    used, lead = np.unique(np.append(END, tail), return_inverse=True)  # END stays 0
    edges = np.flatnonzero(np.frombuffer(previous.words, np.uint8) == ord(" "))
    added = [previous.words[edges[index] + 1 : edges[index + 1]] for index in used[1:].tolist()]
    last = words.count(b" ")
    lead = np.where(lead[1:] == END, END, lead[1:] + last)
    dtype = np.min_scalar_type(max(last + len(added), 256))
    return Segment(
        b" ".join([b"", words, *added, b""]),
        np.concatenate([lead, indices], dtype=dtype, casting="unsafe"),
        len(tail),
        previous.sentences_before + int(np.count_nonzero(before == END)),
    )
