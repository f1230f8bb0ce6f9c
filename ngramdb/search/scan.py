"""Scanning the text that a store keeps, a segment at a time."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from itertools import chain

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.batches import batches
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import overlapped
from ngramdb.lm.spec import parts_of
from ngramdb.messages import few, warn
from ngramdb.results import ProgressCallback
from ngramdb.search.cache import SearchCache
from ngramdb.search.loose import LooseWords
from ngramdb.search.places import DocumentPlaces
from ngramdb.search.segments import Segment, with_lead
from ngramdb.search.unknown_words import sought
from ngramdb.settings import Resources
from ngramdb.storage.condition import Condition
from ngramdb.storage.database import Database
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.kept_text import KeptText, kept_chunks, kept_texts
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry
from ngramdb.storage.selection import Selected, all_sources, counted_once, select
from ngramdb.tokens.chunks import END, Chunk, is_count_list, unpacked_parts
from ngramdb.tokens.line_breaks import LineBreaks
from ngramdb.tokens.symbols import UNKNOWN
from ngramdb.tokens.tokenizer import Text

_BYTES_PER_TASK = 200_000

Models = str | Sequence[str] | None  # one model, several, or all
Respelling = LineBreaks | LooseWords
_Parts = tuple[bytes, Array, Array | None]
_Stored = tuple[Selected, int, Segment | bytes]  # a chunk: its source, its position and itself


class TextScan:
    """A reader of the text that one snapshot of a store keeps, which every search goes through.

    `matching` are the documents that meet `condition`, in the models named or in all. `chosen` is
    what it reads unless told otherwise: those documents, but duplicated text only once. With no
    `cache`, it keeps nothing that it has unpacked.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        model: Models,
        condition: Condition | None,
        cache: SearchCache | None,
        resources: Resources,
        progress: ProgressCallback | None,
    ) -> None:
        self.snapshot, self.resources = snapshot, resources
        self.condition, self.cache_bytes = condition, resources.memory * 3 // 8 if cache else 0
        self.matching, self.chosen = self._selections(model, condition)
        self.places = lru_cache(2)(partial(DocumentPlaces, snapshot))
        self.cache, self._progress = cache or SearchCache(), progress
        self._texts = snapshot.cached(KeptText, lambda: kept_texts(snapshot.connection))
        self._first_keys: dict[Entry, int] = {}  # of each source's documents
        self._next_key = 0
        self.cache.keep_only(self._texts)

    def documents(self, model: Models, condition: Condition | None) -> list[Selected]:
        """Return the documents that meet a condition, in some models or in all."""
        return self._selections(model, condition)[1]

    def others(self, model: Models) -> list[Selected]:
        """Return the documents of some models, or of all, that are not among the matching ones."""
        taken, rest = {source: numbers for source, numbers, _ in self.matching}, []
        for source, _, _ in self._selections(model, None)[0]:
            if source not in taken:
                rest.append(Selected(source))
            elif (numbers := taken[source]) is not None:
                every = StoredContents(self.snapshot, source).layout.numbers
                rest.append(Selected(source, np.setdiff1d(every, numbers)))
        return list(counted_once(self.snapshot, rest))

    def _selections(
        self, model: Models, condition: Condition | None
    ) -> tuple[list[Selected], list[Selected]]:
        """Return the documents that meet a condition: with their duplicates, and without."""
        snapshot = self.snapshot
        given = [model] if isinstance(model, str) else model or ()
        names = frozenset(row.name for each in given for row in parts_of(snapshot, each))

        def found() -> tuple[list[Selected], list[Selected]]:
            sources = [each for each in all_sources(snapshot) if not names or each.model in names]
            selection = select(snapshot, sources, condition)
            return selection, list(counted_once(snapshot, selection))

        return found() if condition else snapshot.cached((Selected, names), found)

    @property
    def knows_documents(self) -> bool:
        """Return whether each chosen document has its own row, and none has only a stand-in."""
        return all(each.source.rows == each.source.documents for each in self.chosen)

    def document_keys(self, source: Entry, segment: Segment) -> Array:
        """Return a number for the document of each token. They rise as the scan goes on."""
        if source not in self._first_keys:
            self._first_keys[source] = self._next_key
            self._next_key += source.rows
        if source.rows == 1:
            return np.broadcast_to(self._first_keys[source], len(segment.indices))
        lasts = np.append(np.flatnonzero(segment.indices == END), len(segment.indices) - 1)
        keys = self._first_keys[source] + self.places(source).indices(segment.sentences(lasts))
        return np.repeat(keys, np.diff(lasts, prepend=-1))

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
                    self.cache.offer(key, found, self.cache_bytes)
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
        return with_lead(words, indices, previous)

    def _stored(self, selection: Sequence[Selected], kind: type) -> Iterator[_Stored]:
        """Yield each chunk's source and position, with its cached segment or its packed bytes."""
        for selected in selection:
            text = self._texts[selected.source.text]
            for position in range(text.chunks):
                cached = self.cache.get((text, position, kind))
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


@contextmanager
def open_scan(
    database: Database,
    model: Models,
    condition: Condition | None,
    cache: SearchCache,
    resources: Resources,
    progress: ProgressCallback | None,
    runs_sql: bool,
) -> Iterator[TextScan]:
    """Lend a reader of the kept text as of the latest commit. It may have to run a user's SQL."""
    with database.snapshot_for(runs_sql or None) as snapshot:
        yield TextScan(snapshot, model, condition, cache, resources, progress)


OpenScan = Callable[[], AbstractContextManager[TextScan]]
