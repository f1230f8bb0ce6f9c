"""Scanning the text that a store keeps, a chunk at a time, as arrays of token indices."""

import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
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
from ngramdb.search.loose import LooseWords
from ngramdb.search.places import DocumentPlaces
from ngramdb.search.unknown_words import sought
from ngramdb.settings import Resources
from ngramdb.storage.condition import Condition
from ngramdb.storage.database import Database
from ngramdb.storage.lookup.kept_text import KeptText, kept_chunks, kept_texts
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.selection import Selected, all_sources, counted_once, select
from ngramdb.tokens.chunks import END, Chunk, unpacked_parts
from ngramdb.tokens.line_breaks import LineBreaks
from ngramdb.tokens.symbols import UNKNOWN
from ngramdb.tokens.tokenizer import Text

# Enough for the longest pattern with the widest context, or for any run of one-word sentences.
_LEAD = 2 * limits.MAX_PATTERN_TOKENS + 2
_BYTES_PER_TASK = 200_000

Respelling = LineBreaks | LooseWords
_Parts = tuple[bytes, Array, Array | None]


@dataclass(frozen=True, slots=True)
class Segment:
    """A chunk of kept text, preceded by a lead of the last tokens before it.

    At the start of a text, the lead is one END. Whatever is found belongs to the segment in which
    it ends, so that nothing is lost at a chunk's edge.
    """

    words: bytes  # the token list, with a space before and after each. It may have repeats
    indices: Array  # the text, as indices into the token list
    lead: int  # how many of the indices belong to the lead
    sentences_before: int  # the sentence ends before the lead, counting the one at the start
    numbers: Array | None = None  # of its sentences, where some were left out

    def tokens(self) -> list[bytes]:
        """Return the token list that `indices` refers to."""
        return self.words[1:-1].split(b" ")

    def starting_with(self, start: bytes) -> list[int]:
        """Return the indices in the token list of the tokens that begin with `start`.

        End `start` with a space to ask for a whole token.
        """
        found: list[int] = []
        index = counted = 0
        while (place := self.words.find(b" " + start, counted + bool(found))) >= 0:
            index += self.words.count(b" ", counted, place)
            found.append(index)
            counted = place
        return found

    def sentences(self, places: Array) -> Array:
        """Return the number of the sentence at each place, counting from 1 within the text."""
        ends_before = np.flatnonzero(self.indices == END).searchsorted(places)
        if self.numbers is None:
            return self.sentences_before + ends_before
        return self.numbers.take(ends_before)

    def only(self, chosen: Array) -> "Segment":
        """Return the segment with only the sentences that a mask of all the text's picks."""
        is_end = self.indices == END
        ends_before = np.cumsum(is_end) - is_end
        numbers = self.sentences_before + np.arange(ends_before[-1] + 1)
        wanted = chosen.take(numbers - 1, mode="clip") & (numbers > 0)
        kept = wanted.take(ends_before)
        indices, lead = self.indices[kept], int(np.count_nonzero(kept[: self.lead]))
        if not wanted[0]:  # the first sentence that is left needs an end before it
            indices, lead, wanted[0] = np.insert(indices, 0, END), lead + 1, True
        return Segment(self.words, indices, lead, 0, numbers[wanted])


_Stored = tuple[Selected, int, Segment | bytes]  # a chunk: its source, its position and itself
_Key = tuple[KeptText, int, type]  # a chunk's text and position, and the kind of its respelling


class SegmentCache:
    """A cache of unpacked segments within a memory budget, which stays valid across commits."""

    def __init__(self) -> None:
        self._segments: dict[_Key, Segment] = {}
        self._bytes = 0
        self._texts: dict[int, KeptText] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SegmentCache, ()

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
    return len(segment.words) + int(segment.indices.nbytes) + 600


class TextScan:
    """A reader of the text that one snapshot of a store keeps, which every search goes through.

    `chosen` is what it reads unless told otherwise: the documents that meet `condition`, in one
    `model` or in all. Text that is counted once is read once.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        model: str | None,
        condition: Condition | None,
        cache: SegmentCache,
        resources: Resources,
        progress: ProgressCallback | None,
    ) -> None:
        self.snapshot, self.resources = snapshot, resources
        self.chosen = self.documents(model, condition)
        self.places = lru_cache(2)(partial(DocumentPlaces, snapshot))
        self._cache, self._progress = cache, progress
        self._texts = snapshot.cached(KeptText, lambda: kept_texts(snapshot.connection))
        cache.keep_only(self._texts)

    def documents(
        self, model: str | None, condition: Condition | None = None, but: Sequence[Selected] = ()
    ) -> list[Selected]:
        """Return the documents that meet a condition, in one model or in all, `but` for some."""
        snapshot = self.snapshot
        name = None if model is None else model_named(snapshot, model).name

        def found() -> list[Selected]:
            selection = select(snapshot, all_sources(snapshot, name), condition)
            return list(counted_once(snapshot, selection, but))

        return found() if condition or but else snapshot.cached((Selected, name), found)

    def tokens(self, text: Text, ends_in_prefix: bool = False) -> list[str]:
        """Return the tokens of a pattern or a word, as segments would have them. See `sought`."""
        return self.with_one_unknown(sought(self.snapshot, text, ends_in_prefix))

    def with_one_unknown(self, tokens: list[str]) -> list[str]:
        """Return tokens with `<unk>` for the tokenizer's unknown piece, which older stores keep."""
        piece = self.snapshot.tokenizer.unknown_piece
        return [UNKNOWN if token == piece else token for token in tokens]

    def segments(
        self, selection: Sequence[Selected] | None = None, respelling: Respelling | None = None
    ) -> Generator[tuple[Selected, Segment], None, None]:
        """Yield each segment of some documents with its source, by source name and position.

        By default those are the chosen documents. Sources that have no text, such as count files,
        are skipped with a warning. Their tokens go through any `respelling`.
        """
        selection = self.chosen if selection is None else selection
        sources, models = [each.source for each in selection], self.snapshot.models
        tokens = sum(source.sentences + source.words for source in sources)
        meter = ProgressMeter(self._progress, "searching", tokens, "tokens")
        without_text = {each.name for each in sources if models[each.model].imported_order}
        tasks = batches(self._stored(selection, type(respelling)), _packed_size, _BYTES_PER_TASK)
        previous = None
        try:
            for selected, position, found in chain.from_iterable(
                overlapped(_unpack, tasks, self.resources.jobs)
            ):
                if not isinstance(found, Segment):
                    words, indices, counts = found
                    if counts is not None:
                        without_text.add(selected.source.name)
                        continue
                    found = self._segment(
                        words, indices, previous if position else None, respelling
                    )
                    key = self._texts[selected.source.text], position, type(respelling)
                    self._cache.offer(key, found, self.resources.memory * 3 // 8)
                previous = found
                mask = selected.sentence_mask
                wanted = found if mask is None else found.only(mask)
                if len(wanted.indices) > wanted.lead:
                    yield selected, wanted
                meter.advance(len(found.indices) - found.lead)
        finally:
            if without_text:
                warn(f"passed over sources that have no text: {few(sorted(without_text))}")

    def _segment(
        self, words: bytes, indices: Array, previous: Segment | None, respelling: Respelling | None
    ) -> Segment:
        """Return the segment for an unpacked chunk, with its tokens as searches compare them."""
        if piece := self.snapshot.tokenizer.unknown_piece:
            words = (words + b" ").replace(f" {piece} ".encode(), f" {UNKNOWN} ".encode())[:-1]
        if respelling:
            mid_line = previous is not None and previous.indices[-1] != END
            chunk = Chunk(words.decode(errors="replace").split(" "), indices)
            chunk = respelling.respelled(chunk, [0] if mid_line else [])
            words = " ".join(chunk.tokens).encode()
            indices = chunk.indices.astype(np.min_scalar_type(len(chunk.tokens)))
        return _with_lead(words, indices, previous)

    def _stored(self, selection: Sequence[Selected], kind: type) -> Iterator[_Stored]:
        """Yield each chunk's source and position, with its cached segment or its packed bytes."""
        for selected in selection:
            text = self._texts[selected.source.text]
            for position in range(text.chunks):
                cached = self._cache.get((text, position, kind))
                yield (
                    selected,
                    position,
                    cached or kept_chunks(self.snapshot.connection, text.id)[position],
                )


def _packed_size(item: _Stored) -> int:
    """Return the number of bytes to unpack for a chunk, which is 0 for a cached one."""
    return len(item[2]) if isinstance(item[2], bytes) else 0


def _unpack(items: list[_Stored]) -> list[tuple[Selected, int, Segment | _Parts]]:
    """Unpack the chunks that are still bytes, and pass the cached segments through."""
    return [
        (selected, position, unpacked_parts(each) if isinstance(each, bytes) else each)
        for selected, position, each in items
    ]


def _with_lead(words: bytes, indices: Array, previous: Segment | None) -> Segment:
    """Return the segment for an unpacked chunk, led by the last tokens of the previous segment."""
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


@contextmanager
def open_scan(
    database: Database,
    model: str | None,
    condition: Condition | None,
    cache: SegmentCache,
    resources: Resources,
    progress: ProgressCallback | None,
) -> Iterator[TextScan]:
    """Lend a reader of the kept text, as of the latest commit."""
    with database.snapshot_for(condition) as snapshot:
        yield TextScan(snapshot, model, condition, cache, resources, progress)
