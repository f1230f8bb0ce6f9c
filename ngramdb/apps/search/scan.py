"""Scanning the text that a store keeps, a segment at a time."""

import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array, ranges
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import batches, overlapped
from ngramdb.db.condition import Condition
from ngramdb.db.damage import checked_object
from ngramdb.db.database import Database
from ngramdb.db.documents import StoredContents
from ngramdb.db.selection import Selected, all_sources, counted_once, select
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry, KeptText, kept_chunks, kept_texts
from ngramdb.documents.contents import bounds
from ngramdb.documents.texts import AlignedPiece
from ngramdb.errors import few, warn
from ngramdb.lm.raw_counts import sought
from ngramdb.lm.spec import parts_of
from ngramdb.results import ProgressCallback
from ngramdb.settings import Resources
from ngramdb.text.basic_tokenizers import Words
from ngramdb.text.chunks import END, Chunk, is_count_list, unpacked_parts
from ngramdb.text.normalizing import folded
from ngramdb.text.subwords import LineBreaks
from ngramdb.text.symbols import RESERVED, START, STOP, UNKNOWN
from ngramdb.text.tokenizer import Text, Tokenizer

# The marks that don't divide a word: apostrophes, and those of `1,000` and `U.S`.
_WITHIN_A_WORD = re.compile(r"['‘ʼ]|(?<=\d),(?=\d{3}\b)|(?<=\b[^\W\d])\.(?=[^\W\d]\b)")
# Some subword tokenizers forget that there was no space around an apostrophe.
_SPACED_APOSTROPHE = re.compile(r" ['’] (?=(?:[dmst]|ll|re|ve)\b)", re.IGNORECASE)


class LooseWords:
    """Respells any tokenizer's chunks as the same case-folded words, without punctuation."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def respelled(self, chunk: Chunk, _unchanged: Sequence[int] | Array = ()) -> Chunk:
        """Return the words of a chunk. Every sentence end stays, even of one that has no word."""
        if not self._tokenizer.has_words:
            chunk = self._in_words(chunk)
        words = [
            (token.lower(),) if token.isalnum() and token.isascii() else _words_of(token)
            for token in chunk.tokens
        ]
        edges = bounds(list(map(len, words)))
        indices = ranges(edges.take(chunk.indices), np.diff(edges).take(chunk.indices))
        return Chunk(list(chain.from_iterable(words)), indices)

    def _in_words(self, chunk: Chunk) -> Chunk:
        """Return a chunk of characters or pieces as one of words and punctuation."""
        pieces = np.array(chunk.tokens, object).take(chunk.indices).tolist()
        ends = np.flatnonzero(chunk.indices == END).tolist()
        spans = zip([-1, *ends], [*ends, len(pieces)], strict=True)
        lines = (self._tokenizer.join(pieces[start + 1 : stop]).split() for start, stop in spans)
        # The full stop keeps a sentence without words from being dropped.
        text = "\n".join(" ".join([".", *filter(_is_no_marker, runs)]) for runs in lines)
        return Words().encode(_SPACED_APOSTROPHE.sub("'", text))[0]


def _is_no_marker(run: str) -> bool:
    return run not in (START, STOP)


@lru_cache(1 << 15)
def _words_of(token: str) -> tuple[str, ...]:
    """Return the runs of letters and digits in a token, case-folded. A marker stays as it is."""
    if token in RESERVED:
        return (token,)
    parts = (_WITHIN_A_WORD.sub("", part) for part in Words().tokens(token))
    return tuple(folded(word) for part in parts for word in _word_pattern().findall(part))


@cache
def _word_pattern() -> Any:
    import regex

    return regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\p{Join_Control}]*")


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


# Enough for the longest pattern with the widest context on both sides.
_LEAD = 3 * limits.MAX_PATTERN_TOKENS + 2
_FEW_BYTES = 4096  # beyond these, numpy counts faster than `bytes.count`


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
            index += _count_spaces(words, counted, place + 1)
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


def with_lead(words: bytes, indices: Array, previous: Segment | None) -> Segment:
    """Return the segment for an unpacked chunk, led by the last tokens of the previous segment."""
    if previous is None:
        indices = np.concatenate([np.zeros(1, indices.dtype), indices])
        return Segment(b" %b " % words, indices, 1, 0, -1)
    before, tail = previous.indices[:-_LEAD], previous.indices[-_LEAD:]
    used, lead = np.unique(np.concatenate([[END], tail]), return_inverse=True)  # END stays 0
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


def _count_spaces(words: bytes, start: int, stop: int) -> int:
    if stop - start <= _FEW_BYTES:
        return words.count(b" ", start, stop)
    return int(np.count_nonzero(np.frombuffer(words, np.uint8)[start:stop] == ord(" ")))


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
