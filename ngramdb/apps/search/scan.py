"""Scanning the text that a store keeps, which every search goes through."""

import threading
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache, cached

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import batches, overlapped
from ngramdb.db.damage import checked_object
from ngramdb.db.database import Database
from ngramdb.db.selection import Selected, all_sources, contents_of, counted_once, select
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry, KeptText, StoredContents, kept_chunks, kept_texts
from ngramdb.db.user_sql import Condition
from ngramdb.errors import few, warn
from ngramdb.lm.spec import parts_of
from ngramdb.results import ProgressCallback
from ngramdb.settings import Bindings, Models, Resources
from ngramdb.text.chunks import END, Chunk, is_count_list, unpacked_parts
from ngramdb.text.normalizing import folded
from ngramdb.text.symbols import UNKNOWN

Derived = TypeVar("Derived")
_Key = tuple[KeptText, int, type]  # a chunk's text and position, and the kind of its respelling
_Stored = tuple[Selected, _Key, Any]  # and its segment, or its bytes, or those unpacked

REACH = limits.MAX_PATTERN_TOKENS  # how much of its sentence a match has at hand on each side
_LEAD = 3 * REACH + 2  # enough for the longest pattern with the widest context on both sides
_BYTES_PER_TASK = 200_000


@dataclass(frozen=True)
class Scope:
    """The text that a caller chose to search, and the means to search it. It can be pickled."""

    database: Database
    cache: "SearchCache | None"
    model: Models
    condition: Condition | None
    resources: Resources
    progress: ProgressCallback | None

    @staticmethod
    def of(
        database: Database,
        cache: "SearchCache | None",
        model: Models,
        where: str | None = None,
        parameters: Bindings = (),
        **resources: Any,
    ) -> "Scope":
        condition = Condition.of(where, parameters)
        return Scope(database, cache, model, condition, *Resources.split(**resources))

    @contextmanager
    def scan(self) -> Iterator["TextScan"]:
        """Lend a reader of the text as of the latest commit."""
        with self.database.snapshot() as snapshot:
            yield TextScan(snapshot, self)


@dataclass(frozen=True)
class Segment:
    """A chunk of kept text, preceded by a lead of the last tokens before it.

    At the start of a text, the lead is one END. Whatever is found belongs to the segment in which
    it ends, so that nothing is lost at a chunk's edge.
    """

    words: bytes  # the token list, with a space before and after each. It may have repeats
    indices: Array  # the text, as indices into the token list
    lead: int  # how many of the indices belong to the lead
    sentences_before: int  # the sentence ends before the lead, counting the one at the start
    tokens_before: int  # the text's tokens before the lead; -1 at the start, which has an extra END

    @staticmethod
    def of(words: bytes, indices: Array, previous: "Segment | None") -> "Segment":
        """Return the segment for an unpacked chunk, led by the last tokens of the previous one."""
        if previous is None:
            indices = np.concatenate([np.zeros(1, indices.dtype), indices])
            return Segment(b" %b " % words, indices, 1, 0, -1)
        before, tail = previous.indices[:-_LEAD], previous.indices[-_LEAD:]
        added, lead = previous.spelled(np.append(tail, END))  # so that `added` starts with END
        size, added = words.count(b" "), added[len(b"</s>") :]
        lead = np.where(tail == END, END, lead[:-1] + size)
        dtype = np.min_scalar_type(max(size + _LEAD, 256))
        return Segment(
            b" %b%b " % (words, added),
            np.concatenate([lead, indices], dtype=dtype, casting="unsafe"),
            len(tail),
            previous.sentences_before + int(np.count_nonzero(before == END)),
            previous.tokens_before + len(before),
        )

    @property
    def memory_size(self) -> int:
        return 2 * len(self.words) + int(self.indices.nbytes) + 600

    @cached_property
    def folded_words(self) -> bytes:
        """Return `words` without the differences of letter case."""
        return folded(self.words.decode(errors="replace")).encode()

    def tokens(self) -> list[bytes]:
        """Return the token list that `indices` refers to."""
        return self.words[1:-1].split(b" ")

    def spelled(self, indices: Array) -> tuple[bytes, Array]:
        """Return the distinct tokens at some indices, with spaces between, and each one's place."""
        is_used = np.bincount(indices.ravel()) > 0
        used = np.flatnonzero(is_used)
        edges = np.flatnonzero(np.frombuffer(self.words, np.uint8) == ord(" "))
        spans = map(slice, edges.take(used).tolist(), edges.take(used + 1).tolist())
        return b"".join(map(self.words.__getitem__, spans))[1:], (is_used.cumsum() - 1)[indices]

    def sentences(self, places: Array) -> Array:
        """Return the number of the sentence at each place, counting from 1 within the text."""
        return self.sentences_before + np.flatnonzero(self.indices == END).searchsorted(places)


@dataclass(frozen=True)
class SourceSegment:
    """A segment of one source, with a mask of the source's chosen sentences, or None for all."""

    source: Entry
    segment: Segment
    sentence_mask: Array | None

    @cached_property
    def chosen(self) -> Array | None:
        """Return a mask of the segment's chosen tokens, or None for all."""
        if self.sentence_mask is None:
            return None
        indices = self.segment.indices
        lasts = np.append(np.flatnonzero(indices == END), len(indices) - 1)
        places = self.segment.sentences_before - 1 + np.arange(len(lasts))
        return np.repeat(self.sentence_mask.take(places, mode="clip"), np.diff(lasts, prepend=-1))

    @cached_property
    def own(self) -> Array:
        """Return a mask of the chosen tokens that come after the lead."""
        own = np.ones(len(self.segment.indices), bool)
        own[: self.segment.lead] = False
        return own if self.chosen is None else own & self.chosen


class SearchCache:
    """What one store's searches keep for the next, each part within a share of their memory.

    Attributes:
        segments: Unpacked text, which stays valid across commits.
        derived: Whatever else is costly to work out from the latest commit.
    """

    def __init__(self) -> None:
        self.segments: dict[_Key, Segment] = {}
        self.derived: LRUCache[Hashable, Any] = LRUCache(0)
        self.lock, self._bytes, self._state = threading.Lock(), 0, (-1, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return SearchCache, ()

    def begin(self, revision: int, texts: dict[int, KeptText], memory: int) -> None:
        """Drop what a commit has made stale, such as the segments of texts that have left."""
        with self.lock:
            if self._state != (revision, memory):
                self._state, present = (revision, memory), set(texts.values())
                self.segments = {k: each for k, each in self.segments.items() if k[0] in present}
                self._bytes = sum(each.memory_size for each in self.segments.values())
                self.derived = LRUCache(memory // 8, attrgetter("memory_size"))

    def offer(self, key: _Key, segment: Segment, budget: int) -> None:
        """Keep a segment if the cache then stays within `budget` bytes.

        A full cache evicts nothing, or a long scan would evict each segment before its next use.
        """
        with self.lock:
            if self._bytes + segment.memory_size <= budget and key not in self.segments:
                self.segments[key] = segment
                self._bytes += segment.memory_size


class TextScan:
    """A reader of the text that one snapshot of a store keeps.

    Attributes:
        matching: The documents that meet the `condition`, in the models named or in all.
        chosen: The same, but duplicated text only once. It reads those unless told otherwise.
        counting: The resources that are left for counting, beside the text that it caches. With no
            `cache`, it keeps none.
    """

    def __init__(self, snapshot: Snapshot, scope: Scope) -> None:
        cache, resources = scope.cache, scope.resources
        self.snapshot, self.condition, self.resources = snapshot, scope.condition, resources
        self.matching, self.chosen = self.selections(scope.model, scope.condition)
        self._cache, self._progress = cache or SearchCache(), scope.progress
        self._cache_bytes = resources.memory * 3 // 8 if cache else 0
        self.counting = replace(resources, memory=resources.memory - self._cache_bytes)
        self._texts = snapshot.cached(KeptText, lambda: kept_texts(snapshot.connection))
        self._cache.begin(snapshot.revision, self._texts, resources.memory)
        self._first_keys: dict[Entry, int] = {}  # of each source's documents
        self._next_key = 0

    def selections(
        self, model: Models, condition: Condition | None
    ) -> tuple[list[Selected], list[Selected]]:
        """Return the documents that meet a condition: with their duplicates, and without."""
        snapshot, given = self.snapshot, [model] if isinstance(model, str) else model or ()
        names = frozenset(row.name for each in given for row in parts_of(snapshot, each))

        def found() -> tuple[list[Selected], list[Selected]]:
            sources = [each for each in all_sources(snapshot) if not names or each.model in names]
            selection = select(snapshot, sources, condition)
            return selection, list(counted_once(snapshot, selection))

        return found() if condition else snapshot.cached((Selected, names), found)

    def passages(
        self, selection: Sequence[Selected] | None = None, respelling: Any = None
    ) -> Generator[SourceSegment, None, None]:
        """Yield the passages of some documents, by source name and position.

        Sources that have no text, such as count lists, are skipped with a warning. Chunks are
        `respelled` by any `respelling`.
        """
        selection = self.chosen if selection is None else selection
        sources, models = [each.source for each in selection], self.snapshot.models
        tokens = sum(source.sentences + source.words for source in sources)
        meter = ProgressMeter(self._progress, "searching", tokens, "tokens")
        without_text = {each.name for each in sources if models[each.model].imported_order}
        tasks = batches(self._stored(selection, type(respelling)), _packed_size, _BYTES_PER_TASK)
        segment = None
        try:
            for (source, _, mask), key, found in chain.from_iterable(
                overlapped(_unpack, tasks, self.resources.jobs)
            ):
                if not isinstance(found, Segment):
                    words, indices, counts = found
                    if counts is not None:
                        without_text.add(source.name)
                        continue
                    found = self._segment(words, indices, segment if key[1] else None, respelling)
                    self._cache.offer(key, found, self._cache_bytes)
                passage = SourceSegment(source, segment := found, mask)
                if mask is None or passage.own.any():
                    yield passage
                meter.advance(len(segment.indices) - segment.lead)
        finally:
            if without_text:
                warn(f"passed over sources that have no text: {few(sorted(without_text))}")

    def _stored(self, selection: Sequence[Selected], kind: type) -> Iterator[_Stored]:
        """Yield each chunk's source and key, with its cached segment or its packed bytes."""
        connection = self.snapshot.connection
        for selected in selection:
            text = self._texts[selected.source.text]
            for position in range(text.chunks):
                found = self._cache.segments.get(key := (text, position, kind))
                yield selected, key, found or kept_chunks(connection, text.id)[position]

    def _segment(
        self, words: bytes, indices: Array, previous: Segment | None, respelling: Any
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
        return Segment.of(words, indices, previous)

    def with_one_unknown(self, tokens: list[str]) -> list[str]:
        """Return tokens with `<unk>` for the tokenizer's unknown piece, which older stores keep."""
        piece = self.snapshot.tokenizer.unknown_piece
        return [UNKNOWN if token == piece else token for token in tokens]

    def derived(self, key: Hashable, build: Callable[[], Derived]) -> Derived:
        """Return `build()`, which has a `memory_size`, or what it gave an earlier search."""
        cache, revision = self._cache, self.snapshot.revision
        return cached(cache.derived, lambda: (key, revision), cache.lock)(lambda: build())()

    def is_count_list(self, source: Entry) -> bool:
        """Return whether a source lists n-grams with their counts, and so has no text."""
        chunks = kept_chunks(self.snapshot.connection, source.text)
        return source.rows <= 1 and self._texts[source.text].chunks > 0 and is_count_list(chunks[0])

    @cached_property
    def knows_documents(self) -> bool:
        """Return whether each chosen document has its own row, and none has only a stand-in."""
        return all(each.source.rows == each.source.documents for each in self.chosen)

    def document_keys(self, source: Entry, positions: Array) -> Array:
        """Return a number for the document at each position. They rise as the scan goes on."""
        if source not in self._first_keys:
            self._first_keys[source], self._next_key = self._next_key, self._next_key + source.rows
        layout = contents_of(self.snapshot, source).layout if source.rows > 1 else None
        ends = layout.token_bounds[1:] if layout else positions[:0]
        return self._first_keys[source] + ends.searchsorted(positions, "right")


def _packed_size(item: _Stored) -> int:
    """Return the number of bytes to unpack for a chunk, which is 0 for a cached one."""
    return len(item[2]) if isinstance(item[2], bytes) else 0


def _unpack(items: list[_Stored]) -> list[_Stored]:
    """Unpack the chunks that are still bytes, and pass the cached segments through."""
    return [
        (selected, key, unpacked_parts(each) if isinstance(each, bytes) else each)
        for selected, key, each in items
    ]


def places_at(contents: StoredContents, numbers: Array) -> list[tuple[int, int, dict[str, Any]]]:
    """Return the number, line and fields of each of some documents, which may be repeated."""
    numbers, which = np.unique(numbers, return_inverse=True)
    places = [
        (number, line, checked_object(fields, "a document's fields"))
        for rows in contents.numbered(numbers)
        for number, line, fields in zip(
            rows.numbers.tolist(), rows.lines.tolist(), rows.fields, strict=True
        )
    ]
    return [places[each] for each in which.tolist()]
