"""Measuring how much of each document is in the store's text, ignoring sentence ends in both.

Equal stretches are of one kind, and kinds are numbered.

A match never runs from one of the store's documents into the next.

A row's parts are its text columns and the items of its lists. A window is n consecutive tokens, or
a whole document or part that is shorter. Equal windows are of one kind, and kinds are numbered.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress, repeat
from typing import NamedTuple

import numpy as np

from ngramdb import limits
from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array, distinct, ranges
from ngramdb._util.threads import overlapped
from ngramdb.apps.search.scan import LooseWords, Place, Segment, TextScan
from ngramdb.db.selection import Selected, counted_once
from ngramdb.db.sources import Entry
from ngramdb.documents.contents import bounds
from ngramdb.errors import option, require
from ngramdb.files.streams import string_blocks
from ngramdb.lm.raw_counts import warn_of_unknown
from ngramdb.results import Overlap
from ngramdb.text.chunks import END, Chunk
from ngramdb.text.substrings import StretchHashes, longest_shared
from ngramdb.text.subwords import LineBreaks
from ngramdb.text.symbols import UNKNOWN
from ngramdb.text.tokenizer import Text


class Windows:
    """The windows of one `length` that begin at some `starts` in a sequence of ids."""

    def __init__(self, ids: Array, hashes: StretchHashes, starts: Array, length: int) -> None:
        self.starts, self.length, self._ids = starts, length, ids
        keys = hashes.at(starts, length)
        self._keys, firsts, self.kinds = np.unique(keys, return_index=True, return_inverse=True)
        self.examples = starts.take(firsts)
        # A window whose hash is another's by chance is taken for no kind, rather than a wrong one.
        self.kinds[~self._equal(ids, starts, self.kinds)] = len(firsts)
        self.found = np.zeros(len(firsts) + 1, bool)
        self._shift = np.uint64(64 - min(max(len(firsts).bit_length() + 6, 12), 26))
        self._hash_filter = np.zeros(1 << 64 - int(self._shift), bool)
        self._hash_filter[self._keys >> self._shift] = True

    def find(self, ids: Array, hashes: StretchHashes, lead: int) -> tuple[Array, Array]:
        """Return the start and kind of each indexed window in `ids` that ends after the lead."""
        keys = hashes.of_length(self.length)
        starts = np.flatnonzero(self._hash_filter.take((keys >> self._shift).view(np.int64)))
        starts = starts[starts + self.length > lead]
        kinds = np.minimum(self._keys.searchsorted(keys.take(starts)), len(self._keys) - 1)
        proposed = self._keys.take(kinds) == keys.take(starts)
        starts, kinds = starts[proposed], kinds[proposed]
        equal = self._equal(ids, starts, kinds)
        return starts[equal], kinds[equal]

    def _equal(self, ids: Array, starts: Array, kinds: Array) -> Array:
        """Return whether the window at each start in `ids` really has the tokens of its kind."""
        equal, examples = np.ones(len(starts), bool), self.examples.take(kinds)
        for offset in range(self.length):
            equal &= ids.take(starts + offset) == self._ids.take(examples + offset)
        return equal


_TOKENS_AT_ONCE = 500_000


class Short(NamedTuple):
    """Some short documents: their ids end to end, and each one's size and first sentence."""

    ids: Array
    sizes: Array
    sentences: Array


class ShortDocuments:
    """A search of some documents, whose `ids` have `owners`, for the short ones that it is given.

    Attributes:
        depth: How many more matches cover each place than cover the place before it.
        longest: For each document, its longest match's length, start, text and sentence.
    """

    def __init__(self, ids: Array, owners: Array, documents: int, hashes: StretchHashes) -> None:
        self._ids, self._owners, self._hashes = ids, owners, hashes
        self.depth = np.zeros(len(ids) + 1, np.int32)
        self.longest = np.zeros((4, documents), np.int64)
        self._waiting: list[tuple[Array, ...]] = []
        self._tokens = 0

    def add(self, short: Short, text: int) -> None:
        """Add some documents of the text with this number. They are looked for many at a time."""
        self._waiting.append((*short, np.full(len(short.sizes), text)))
        self._tokens += len(short.ids) + 100  # which stands for the arrays' own size
        if self._tokens > _TOKENS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        """Look for the documents that are waiting."""
        if not self._waiting:
            return
        ids, sizes, sentences, texts = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._tokens = [], 0
        firsts, hashes = bounds(sizes)[:-1], StretchHashes(ids)
        for length in np.unique(sizes[sizes <= len(self._ids)]).tolist():
            windows = Windows(ids, hashes, firsts[sizes == length], length)
            starts, kinds = windows.find(self._ids, self._hashes, 0)
            inside = self._owners.take(starts) == self._owners.take(starts + length - 1)
            starts, kinds = starts[inside], kinds[inside]
            self.depth[starts] += 1
            self.depth[starts + length] -= 1
            owners, earliest = np.unique(self._owners.take(starts), return_index=True)
            which = firsts.searchsorted(windows.examples.take(kinds.take(earliest)))
            found = [np.full(len(owners), length), starts[earliest], texts[which], sentences[which]]
            longer = length > self.longest[0].take(owners)
            self.longest[:, owners[longer]] = np.array(found)[:, longer]


OVERLAP_BATCH_CHARS = 4_000_000  # of documents, for each pass over the store

_HITS_AT_ONCE = 500_000
_GAP = -1
_MIN_TOKENS = 8  # shorter texts are often the same by chance


class _Hits(NamedTuple):
    """Windows of the store's text that a document has too, with the text and sentence of each."""

    kinds: Array  # which of the distinct windows each is
    places: Array  # consecutive for consecutive windows of one text
    texts: Array
    sentences: Array


@dataclass(frozen=True)
class Matching:
    """What counts as a match: runs of `n` tokens, or of n words if it is `loose`.

    A shorter document or part, on either side, is looked for whole if it has `min_tokens`. By
    default that is 8, and a whole document of the query may have any length.
    """

    n: int
    loose: bool
    min_tokens: int | None
    match_unknown: bool

    def __post_init__(self) -> None:
        whole_number(self.n, "n", 1, limits.MAX_PATTERN_TOKENS)
        if self.min_tokens is not None:
            whole_number(self.min_tokens, "min_tokens")


class OverlapSearch:
    """Finds how much of each document lies in n-grams that the store has too, in one pass.

    Where pieces show the space before a word, a document is looked for both without and with one
    before it, and the better counts.
    """

    def __init__(
        self, scan: TextScan, documents: Sequence[Sequence[Text]], matching: Matching
    ) -> None:
        """Prepare to look for some documents, each of which is given as its parts."""
        self._scan, self._n, self._least = scan, matching.n, matching.min_tokens or _MIN_TOKENS
        self._tokenizer = tokenizer = scan.snapshot.tokenizer
        self._loose = LooseWords(tokenizer) if matching.loose else None
        self._breaks = None if self._loose else LineBreaks.of(tokenizer)
        parts = self._tokenize(documents, matching.match_unknown)
        self._sizes = np.diff(self._bounds)
        self._owners = np.repeat(np.arange(len(self._sizes)), self._sizes)
        wholes = np.array([self._bounds[:-1], self._sizes])
        wholes = wholes[:, self._sizes >= min(matching.min_tokens or 1, self._n)]
        parts = parts[:, (self._least <= parts[1]) & (parts[1] < self._n)]
        (firsts, sizes), _ = distinct(np.hstack([wholes, parts]))
        hashes, self._windows = StretchHashes(self._ids), []
        lengths = np.minimum(sizes, self._n)
        for length in np.unique(lengths).tolist():
            starts = ranges(firsts[lengths == length], sizes[lengths == length] - length + 1)
            self._windows.append(Windows(self._ids, hashes, starts, length))
        self._short = ShortDocuments(self._ids, self._owners, len(self._sizes), hashes)
        self._texts: list[Entry] = []
        # For each document: its longest run, its start, and the text and sentence that have it.
        self._longest = np.zeros((4, len(self._sizes)), np.int64)

    def _tokenize(self, documents: Sequence[Sequence[Text]], match_unknown: bool) -> Array:
        """Tokenise the documents into one array of ids, and note the bounds of each document.

        Return the start and the size of each part.
        """
        tokenizer, space = self._tokenizer, None if self._loose else self._tokenizer.space_token
        parts, counts = list(chain.from_iterable(documents)), list(map(len, documents))
        lines = tokenizer.lines(parts)
        chunk, line_ends = tokenizer.encode("".join(string_blocks(lines, "the text")))
        ends = line_ends[np.cumsum([tokenizer.line(each).count("\n") + 1 for each in parts]) - 1]
        chunk = Chunk(self._as_stored(chunk.tokens, match_unknown), chunk.indices)
        if self._breaks:
            (chunk, ends), counts = _both_ways(self._breaks, chunk, ends), 2 * counts
        if self._loose:
            sentences = np.flatnonzero(chunk.indices == END).searchsorted(ends)
            chunk = self._loose.respelled(chunk)
            ends = np.append(0, np.flatnonzero(chunk.indices == END) + 1).take(sentences)
        # Between characters, a line break is a space like any other.
        self._tokens = [space or "", *chunk.tokens[1:]]
        self._numbers = {token.encode(): id for id, token in enumerate(self._tokens)}
        ids = np.array([self._numbers[token.encode()] for token in self._tokens], np.int32)
        if not match_unknown:
            self._numbers.pop(UNKNOWN.encode(), None)
        wanted = np.ones(len(chunk.indices), bool) if space else chunk.indices != END
        last_ends = ends.take(np.cumsum(counts) - 1)
        wanted[last_ends[last_ends > 0] - 1] = False
        self._ids, before = ids.take(chunk.indices[wanted]), bounds(wanted)
        self._bounds = before.take(np.append(0, last_ends))
        starts = before.take(np.append(0, ends[:-1]))
        return np.array([starts, before.take(ends - 1, mode="clip") - starts])

    def _as_stored(self, tokens: list[str], match_unknown: bool) -> list[str]:
        """Return the tokens of the documents as the store would keep them."""
        stored = self._scan.with_one_unknown(self._scan.snapshot.restricted(tokens))
        require(
            not (match_unknown and self._loose and self._scan.snapshot.settings.fixed_vocab),
            f"{option('loose', True)} can't respell the words that this store's {option('vocab')} "
            "made unknown, so quotations would pass; ingest the text into a store without one",
        )
        if UNKNOWN in stored and not match_unknown:
            unknown = compress(tokens, (token == UNKNOWN for token in stored))
            warn_of_unknown(unknown, f"{option('match_unknown', True)} lets them match any")
        return stored

    def results(self) -> list[Overlap]:
        """Scan the models' text, and return each document's overlap with it."""
        pending: dict[Windows, list[_Hits]] = defaultdict(list)
        carried, place = int(self._sizes.max()), 0
        segments = self._segments() if self._windows else iter(())
        for text, size, found, short in overlapped(
            self._search, segments, self._scan.resources.jobs
        ):
            if not self._texts or self._texts[-1] is not text:
                self._texts.append(text)
                place += self._n + 1  # no run goes on from one text into the next
            if short:
                self._short.add(short, len(self._texts) - 1)
            for windows, (starts, kinds, sentences) in zip(self._windows, found, strict=True):
                if len(starts):
                    texts = np.full(len(starts), len(self._texts) - 1)
                    pending[windows].append(_Hits(kinds, place + starts, texts, sentences))
                    windows.found[kinds] = True
                    waiting = sum(len(each.kinds) for each in pending[windows])
                    if waiting > 2 * carried + _HITS_AT_ONCE:
                        hits = self._update_longest(windows, pending[windows])
                        pending[windows] = [_Hits(*(column[-carried:].copy() for column in hits))]
            place += size
        for windows, parts in pending.items():
            self._update_longest(windows, parts)
        self._short.flush()
        longer = self._short.longest[0] > self._longest[0]
        self._longest[:, longer] = self._short.longest[:, longer]
        sizes, covered = self._sizes.tolist(), self._covered().tolist()
        longest = self._longest.T.tolist()
        # In order of source, so that each one's documents are read once.
        spots = sorted({(number, sentence) for length, _, number, sentence in longest if length})
        places = {spot: self._scan.places(self._texts[spot[0]]).of(spot[1]) for spot in spots}
        results = list(map(partial(self._result, places), sizes, covered, longest))
        if self._breaks:
            pairs = zip(results[: len(results) // 2], results[len(results) // 2 :], strict=True)
            return [max(pair, key=lambda each: each.share) for pair in pairs]
        return results

    def _segments(self) -> Iterator[tuple[Entry, Segment, Array]]:
        """Yield each segment with its source, and the places at which documents end in it."""
        segments = self._scan.segments(_each_division(self._scan), self._loose or self._breaks)
        for (source, _, chosen), segment in segments:
            stops = np.empty(0, np.int64)
            if source.rows > 1 or chosen is not None or self._least < self._n:
                stops = np.flatnonzero(segment.indices == END)
                numbers = segment.sentences(stops)
                ends = self._scan.places(source).ends(numbers.max(initial=1))
                is_last = (ends.take(ends.searchsorted(numbers)) == numbers) | (numbers == 0)
                if chosen is not None:
                    is_last |= ~chosen.take(numbers, mode="clip")  # the next is left out
                    is_last |= ~chosen.take(numbers - 1, mode="clip")  # this one is
                stops = stops[is_last]
            yield source, segment, stops

    def _search(
        self, item: tuple[Entry, Segment, Array]
    ) -> tuple[Entry, int, list[tuple[Array, Array, Array]], Short | None]:
        """Find the documents' windows in one segment. This runs on a worker thread.

        Return the segment's source; its size in tokens; for each length of window the starts, kinds
        and sentences of the hits; and its short documents and parts, if any may match.
        """
        text, segment, stops = item
        tokens = segment.tokens()
        own = np.fromiter(
            map(self._numbers.get, tokens, repeat(len(self._tokens))), np.int32, len(tokens)
        )
        wanted = segment.indices != END
        wanted[stops] = True
        if space := self._tokens[END]:
            own[END], wanted[:] = self._numbers[space.encode()], True
        places = np.flatnonzero(wanted)
        ids, lead = own.take(segment.indices.take(places)), int(places.searchsorted(segment.lead))
        edges, nothing = places.searchsorted(stops), len(self._tokens)
        ids[edges] = nothing
        hashes, found = StretchHashes(ids), []
        for windows in self._windows:
            starts, kinds = windows.find(ids, hashes, lead)
            if windows.length < self._n:  # these are whole documents, so one place of each will do
                firsts = np.sort(np.unique(kinds, return_index=True)[1])
                starts, kinds = starts[firsts], kinds[firsts]
            sentences = segment.sentences(places.take(starts)) if len(starts) else starts
            found.append((starts - lead, kinds, sentences))
        cuts = np.flatnonzero(segment.indices == END) if _has_parts(text) else stops
        starts, sizes = self._short_spans(places, cuts, lead, ids == nothing)
        short = None
        if len(starts):
            sentences = segment.sentences(places.take(starts))
            short = Short(ids.take(ranges(starts, sizes)), sizes, sentences)
        return text, len(ids) - lead, found, short

    def _short_spans(
        self, places: Array, cuts: Array, lead: int, is_absent: Array
    ) -> tuple[Array, Array]:
        """Return the start and size of each stretch between two cuts that is looked for whole.

        `places` are those of a segment's ids, and `is_absent` marks the ids that match nothing,
        which include the ends of documents.
        """
        starts, stops = (np.unique(places.searchsorted(cuts, side)) for side in ("right", "left"))
        lows = stops.searchsorted(np.maximum(starts + self._least, lead))
        counts = np.maximum(stops.searchsorted(starts + self._n) - lows, 0)
        starts, stops = np.repeat(starts, counts), stops.take(ranges(lows, counts))
        absent = np.flatnonzero(is_absent if len(starts) else [])
        may_match = absent.searchsorted(starts) == absent.searchsorted(stops)
        return starts[may_match], (stops - starts)[may_match]

    def _update_longest(self, windows: Windows, parts: list[_Hits]) -> _Hits:
        """Update each document's longest shared run from some hits, and return the hits joined."""
        hits = _Hits(*map(np.concatenate, zip(*parts, strict=True)))
        ours = np.flatnonzero(windows.found.take(windows.kinds))
        starts = windows.starts.take(ours)
        owners = self._owners.take(starts)
        ours_apart, our_rows = _with_gaps(windows.kinds.take(ours), starts + owners)
        theirs_apart, their_rows = _with_gaps(hits.kinds, hits.places)
        shared = longest_shared(ours_apart, owners.take(our_rows), theirs_apart)
        rows = their_rows.take(shared.other_places, mode="clip")
        lengths = (shared.lengths + windows.length - 1) * (shared.lengths > 0)
        found = np.array(
            [lengths, starts[our_rows[shared.places]], hits.texts[rows], hits.sentences[rows]]
        )
        longer = lengths > self._longest[0].take(shared.owners)
        self._longest[:, shared.owners[longer]] = found[:, longer]
        return hits

    def _covered(self) -> Array:
        """Return how many of each document's tokens lie in a window that the store has too."""
        depth = self._short.depth
        for windows in self._windows:
            starts = windows.starts[windows.found.take(windows.kinds)]
            depth[starts] += 1
            depth[starts + windows.length] -= 1
        return np.bincount(self._owners[np.cumsum(depth[:-1]) > 0], minlength=len(self._sizes))

    def _result(
        self, places: dict[tuple[int, int], Place], size: int, covered: int, longest: list[int]
    ) -> Overlap:
        """Return a document's result, given its size, its covered tokens and its longest run."""
        length, start, number, sentence = longest
        if not length:
            return Overlap(size, 0, 0.0, 0)
        tokens = [self._tokens[id] for id in self._ids[start : start + length].tolist()]
        match = " ".join(tokens) if self._loose else self._tokenizer.join(tokens)
        text = self._texts[number]
        match = match.lstrip(" ") if self._breaks else match
        place = places[number, sentence]
        where = text.model, text.name, sentence, place.number, place.fields
        return Overlap(size, covered, covered / size, length, match, *where)


def _has_parts(source: Entry) -> bool:
    """Return whether a source's rows may have several parts.

    The store keeps those as lines, and a part may have several, so any run of lines can be one.
    The same goes for the documents that share a stand-in.
    """
    options = source.read_with
    columns = options.get("text_column", ())
    may_be_lists = any("." in name for name in columns)  # older sources don't say
    has_several = "has_parts" in options or len(columns) > 1 or may_be_lists
    return has_several or source.rows < source.documents


def _each_division(scan: TextScan) -> list[Selected]:
    """Return the documents to read, with a duplicate only if its text is divided in another way."""
    if len({each.source.text for each in scan.matching}) == len(scan.matching):
        return scan.chosen
    alike = defaultdict(list)
    for each in scan.matching:
        alike[each.source.documents, _has_parts(each.source)].append(each)
    found = chain.from_iterable(counted_once(scan.snapshot, each) for each in alike.values())
    return sorted(found, key=lambda each: (each.source.name, each.source.model))


def _both_ways(breaks: LineBreaks, chunk: Chunk, ends: Array) -> tuple[Chunk, Array]:
    """Return some documents twice, with line breaks as spaces, and where each then ends.

    Only the second time is a document's start a line break too.
    """
    twice = np.tile(chunk.indices, 2)
    lines = np.flatnonzero(twice == END).searchsorted(np.append(ends, ends + len(chunk.indices)))
    starts = np.append(0, lines)[: len(ends)]
    chunk = breaks.respelled(Chunk(chunk.tokens, twice), starts[starts < lines[: len(ends)]])
    return chunk, np.append(0, np.flatnonzero(chunk.indices == END) + 1).take(lines)


def _with_gaps(kinds: Array, places: Array) -> tuple[Array, Array]:
    """Return the kinds with a gap after each run of consecutive places, and their old indices."""
    ends = np.append(np.flatnonzero(np.diff(places) != 1) + 1, len(places))
    return np.insert(kinds, ends, _GAP), np.insert(np.arange(len(kinds)), ends, 0)
