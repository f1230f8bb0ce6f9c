"""Scanning the text that a store keeps, a chunk at a time, as arrays of token indices."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb._util.batches import batches
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import overlapped
from ngramdb.lm.spec import parts_of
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
from ngramdb.storage.lookup.sources import Entry
from ngramdb.storage.selection import Selected, all_sources, counted_once, select
from ngramdb.tokens.chunks import END, Chunk, is_count_list, unpacked_parts
from ngramdb.tokens.line_breaks import LineBreaks
from ngramdb.tokens.normalizing import folded
from ngramdb.tokens.symbols import UNKNOWN
from ngramdb.tokens.tokenizer import Text

# Enough for the longest pattern with the widest context on both sides.
_LEAD = 3 * limits.MAX_PATTERN_TOKENS + 2
_BYTES_PER_TASK = 200_000

Models = str | Sequence[str] | None  # one model, several, or all
Respelling = LineBreaks | LooseWords
_Parts = tuple[bytes, Array, Array | None]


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
    numbers: Array | None = None  # of its sentences, where some were left out
    kept: Array | None = None  # the places that its tokens had before that
    whole: "Segment | None" = None  # the segment that they had them in

    def tokens(self) -> list[bytes]:
        """Return the token list that `indices` refers to."""
        return self.words[1:-1].split(b" ")

    @cached_property
    def folded_words(self) -> bytes:
        """Return `words` without the differences of letter case."""
        if self.whole:
            return self.whole.folded_words
        return folded(self.words.decode(errors="replace")).encode()

    def containing(self, needle: bytes, ignore_case: bool = False) -> list[int]:
        """Return the indices in the token list of the tokens that hold some bytes.

        A space at either end of `needle` stands for that end of the token.
        """
        words, found = self.folded_words if ignore_case else self.words, []
        index, counted, place = -1, 0, 0
        while (place := words.find(needle, place)) >= 0:
            index += words.count(b" ", counted, place + 1)
            found.append(index)
            counted = place + 1
            place = words.find(b" ", counted)
        return found

    def positions(self, places: Array) -> Array:
        """Return where the tokens at some places are among all the tokens of the text."""
        return self.tokens_before + (places if self.kept is None else self.kept.take(places))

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
        kept = np.flatnonzero(wanted.take(ends_before))
        indices, lead = self.indices.take(kept), int(kept.searchsorted(self.lead))
        if not wanted[0]:  # the first sentence that is left needs an end before it
            indices, kept = np.insert(indices, 0, END), np.insert(kept, 0, 0)
            lead, wanted[0] = lead + 1, True
        return Segment(
            self.words, indices, lead, 0, self.tokens_before, numbers[wanted], kept, self
        )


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
    return 2 * len(segment.words) + int(segment.indices.nbytes) + 600


class TextScan:
    """A reader of the text that one snapshot of a store keeps, which every search goes through.

    `chosen` is what it reads unless told otherwise: the documents that meet `condition`, in the
    models named or in all. Text that is counted once is read once.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        model: Models,
        condition: Condition | None,
        cache: SegmentCache,
        resources: Resources,
        progress: ProgressCallback | None,
    ) -> None:
        self.snapshot, self.resources = snapshot, resources
        self.chosen, self.condition = self.documents(model, condition), condition
        self.models = frozenset(each.source.model for each in self.chosen)
        self.places = lru_cache(2)(partial(DocumentPlaces, snapshot))
        self._cache, self._progress = cache, progress
        self._texts = snapshot.cached(KeptText, lambda: kept_texts(snapshot.connection))
        cache.keep_only(self._texts)

    def documents(
        self, model: Models, condition: Condition | None = None, but: Sequence[Selected] = ()
    ) -> list[Selected]:
        """Return the documents that meet a condition, in some models or in all, `but` for some."""
        snapshot = self.snapshot
        given = [model] if isinstance(model, str) else model or ()
        names = frozenset(row.name for each in given for row in parts_of(snapshot, each))

        def found() -> list[Selected]:
            sources = [each for each in all_sources(snapshot) if not names or each.model in names]
            selection = select(snapshot, sources, condition)
            return list(counted_once(snapshot, selection, but))

        return found() if condition or but else snapshot.cached((Selected, names), found)

    def is_count_list(self, source: Entry) -> bool:
        """Return whether a source lists n-grams with their counts, and so has no text."""
        chunks = kept_chunks(self.snapshot.connection, source.text)
        return source.rows <= 1 and self._texts[source.text].chunks > 0 and is_count_list(chunks[0])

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
        indices = np.concatenate([np.zeros(1, indices.dtype), indices])
        return Segment(b" %b " % words, indices, 1, 0, -1)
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
        previous.tokens_before + len(before),
    )


@contextmanager
def open_scan(
    database: Database,
    model: Models,
    condition: Condition | None,
    cache: SegmentCache,
    resources: Resources,
    progress: ProgressCallback | None,
    runs_sql: bool,
) -> Iterator[TextScan]:
    """Lend a reader of the kept text as of the latest commit. It may have to run a user's SQL."""
    with database.snapshot_for(runs_sql or None) as snapshot:
        yield TextScan(snapshot, model, condition, cache, resources, progress)


OpenScan = Callable[[], AbstractContextManager[TextScan]]
