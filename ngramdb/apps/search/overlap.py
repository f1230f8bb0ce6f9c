"""Measuring how much of each document is in the store's text, ignoring sentence ends in both.

A row's parts are its text columns and the items of its lists. A window is n consecutive tokens, or
a whole document or part that is shorter. A match never runs from one of the store's documents into
the next.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress, groupby, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array, distinct, group_starts, ranges
from ngramdb._util.threads import overlapped
from ngramdb.apps.search.respelling import LineBreaks, LooseWords
from ngramdb.apps.search.scan import REACH, Scope, SourceSegment, TextScan, places_at
from ngramdb.apps.search.stretches import GAP, Windows, longest_shared
from ngramdb.batch.jobs import AddColumn, AddedColumns, Band, Job, Started, Task, run
from ngramdb.db.database import store_guard
from ngramdb.db.describe import selection_version
from ngramdb.db.selection import Selected, contents_of, counted_once
from ngramdb.db.sources import Entry
from ngramdb.documents.contents import bounds
from ngramdb.errors import option, require
from ngramdb.files.corpus import Item, Texts, documents_of, texts_in
from ngramdb.files.records import Record
from ngramdb.files.streams import string_blocks
from ngramdb.lm.raw_counts import warn_of_unknown
from ngramdb.results import Overlap, Written
from ngramdb.settings import StrPath
from ngramdb.text.chunks import END, Chunk
from ngramdb.text.symbols import UNKNOWN
from ngramdb.text.tokenizer import Text

_BATCH_CHARS = 4_000_000  # of documents, for each pass over the store
_HITS_AT_ONCE = 500_000
_ARRAY_ITEMS = 100  # what an array weighs beside its items
_MIN_TOKENS = 8  # shorter texts are often the same by chance


@dataclass(frozen=True)
class Matching:
    """A search for the runs of `n` tokens, or of n words if it is `loose`, that a store has too.

    A shorter document or part, on either side, is looked for whole if it has `min_tokens`. By
    default that is 8, and a whole document of the query may have any length.
    """

    n: int
    loose: bool
    min_tokens: int | None
    match_unknown: bool

    def __post_init__(self) -> None:
        whole_number(self.n, "n", 1, REACH)
        if self.min_tokens is not None:
            whole_number(self.min_tokens, "min_tokens")

    def overlaps(self, scope: Scope, texts: Texts) -> Iterator[Overlap]:
        """Return a lazy iterator of each document's overlap."""
        return run(self._task(scope.scan), documents_of(texts))

    def write(
        self,
        scope: Scope,
        texts: Texts,
        out: StrPath,
        max_share: float | None,
        add_column: AddColumn = (),
        **output: Any,
    ) -> Written:
        """Write the documents that have at most `max_share`, with their shares added."""
        from ngramdb.batch.running import write  # a short command starts without it

        added = AddedColumns.parse(add_column, {"overlap": "share"}, Overlap)
        start, band = partial(self._start, scope), Band("share", None, max_share)
        job = Job("matching", start, added, as_documents=True, band=band)
        return write(job, texts, out, store_guard(scope.database), **output)

    @contextmanager
    def _start(self, scope: Scope, _threads: int) -> Iterator[Started]:
        with scope.scan() as scan:
            task = self._task(lambda: nullcontext(scan))
            yield Started(task, lambda: f"{selection_version(scan.snapshot, scan.matching)} {self}")

    def _task(self, open_scan: Callable[[], AbstractContextManager[TextScan]]) -> Task[Overlap]:
        def overlap(items: Sequence[Item]) -> list[Overlap]:
            pairs = zip(items, texts_in(items), strict=True)
            parts = [(isinstance(item, Record) and item.parts) or [text] for item, text in pairs]
            with open_scan() as scan:
                return _OverlapSearch(scan, parts, self).results()

        # Every batch costs a scan of all the kept text, so even the first is large.
        return Task(overlap, 1, _BATCH_CHARS, first_batch_chars=_BATCH_CHARS)


class _Shared(NamedTuple):
    """What one passage may share with the documents.

    A spot is a text's number in the scan and a sentence's number in that, as one integer.
    """

    size: int  # its new tokens
    hits: list[Array]  # for each length of window: rows of their starts, kinds and spots
    short: Array  # its short documents and parts: rows of their sizes and spots
    short_ids: Array  # and their tokens, end to end


class _OverlapSearch:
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
        lengths, self._windows = np.minimum(sizes, self._n), []
        for length in np.unique(lengths).tolist():
            starts = ranges(firsts[lengths == length], sizes[lengths == length] - length + 1)
            self._windows.append(Windows(self._ids, starts, length))
        # For each length of window, the spot at which the store first has each kind, or -1.
        self._spots = [np.full(len(each.starts), -1) for each in self._windows]
        self._texts: list[Entry] = []
        # How many more matches cover each place than cover the place before it.
        self._depth = np.zeros(len(self._ids) + 1, np.int32)
        self._longest = np.zeros((3, len(self._sizes)), np.int64)  # its length, start and spot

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
        if self._windows:
            self._gather(overlapped(self._search, self._passages(), self._scan.resources.jobs))
        for windows, of_kinds in zip(self._windows, self._spots, strict=True):
            spots = of_kinds.take(windows.kinds)
            self._cover(windows.starts[spots >= 0], windows.length, spots[spots >= 0], True)
        is_covered = np.cumsum(self._depth[:-1]) > 0
        covered = np.bincount(self._owners[is_covered], minlength=len(self._sizes)).tolist()
        longest, results = self._longest.T.tolist(), []
        places = self._places({spot for length, _, spot in longest if length})
        for size, part, (length, start, spot) in zip(
            self._sizes.tolist(), covered, longest, strict=True
        ):
            where: Any = (self._text(start, length), *places[spot]) if length else ()
            results.append(Overlap(size, part, part / max(size, 1), length, *where))
        if self._breaks:
            pairs = zip(results[: len(results) // 2], results[len(results) // 2 :], strict=True)
            return [max(pair, key=attrgetter("share")) for pair in pairs]
        return results

    def _text(self, start: int, length: int) -> str:
        """Return a stretch of the documents as text."""
        tokens = [self._tokens[id] for id in self._ids[start : start + length].tolist()]
        text = " ".join(tokens) if self._loose else self._tokenizer.join(tokens)
        return text.lstrip(" ") if self._breaks else text

    def _places(self, spots: set[int]) -> dict[int, tuple[Any, ...]]:
        """Return the model, source, sentence, document and fields at each of some spots."""
        found = {}
        for number, own in groupby(sorted(spots), lambda spot: spot >> 32):
            text, sentences = self._texts[number], [spot & 0xFFFFFFFF for spot in own]
            contents = contents_of(self._scan.snapshot, text)
            ends = np.cumsum(contents.layout.sentences)
            places = places_at(contents, contents.layout.numbers.take(ends.searchsorted(sentences)))
            for sentence, (document, _, fields) in zip(sentences, places, strict=True):
                found[number << 32 | sentence] = text.model, text.name, sentence, document, fields
        return found

    def _passages(self) -> Iterator[tuple[SourceSegment, int, Array]]:
        """Yield each passage with its text's number, and the places where documents end in it."""
        passages = self._scan.passages(_each_division(self._scan), self._loose or self._breaks)
        for source, own in groupby(passages, attrgetter("source")):
            self._texts.append(source)
            ends = np.array([0, source.sentences])
            if source.rows > 1:
                ends = bounds(contents_of(self._scan.snapshot, source).layout.sentences)
            for passage in own:
                stops = np.flatnonzero(passage.segment.indices == END)
                numbers = passage.segment.sentences_before + np.arange(len(stops))
                is_last = ends.take(ends.searchsorted(numbers), mode="clip") == numbers
                if (mask := passage.sentence_mask) is not None:  # it, or the next, is left out
                    is_last |= ~mask.take([numbers - 1, numbers], mode="clip").all(axis=0)
                yield passage, len(self._texts) - 1, stops[is_last]

    def _search(self, item: tuple[SourceSegment, int, Array]) -> _Shared:
        """Find the documents' windows in one passage. This runs on a worker thread."""
        passage, number, stops = item
        segment = passage.segment
        own = np.fromiter(map(self._numbers.get, segment.tokens(), repeat(GAP)), np.int32)
        wanted = segment.indices != END
        if space := self._tokens[END]:
            own[END], wanted[:] = self._numbers[space.encode()], True
        if passage.chosen is not None:
            wanted &= passage.chosen
        wanted[stops] = True
        places, ends = np.flatnonzero(wanted), np.flatnonzero(segment.indices == END)
        ids, lead = own.take(segment.indices.take(places)), int(places.searchsorted(segment.lead))
        ids[places.searchsorted(stops)] = GAP

        def spots(starts: Array) -> Array:
            return (number << 32) + segment.sentences_before + ends.searchsorted(places[starts])

        found = (windows.find(ids, lead) for windows in self._windows)
        hits = [np.array([starts - lead, kinds, spots(starts)]) for starts, kinds in found]
        cuts = ends if _has_parts(passage.source) else stops
        starts, sizes = self._short_spans(places, cuts, lead, ids == GAP)
        short = np.array([sizes, spots(starts)])
        return _Shared(len(ids) - lead, hits, short, ids.take(ranges(starts, sizes)))

    def _short_spans(
        self, places: Array, cuts: Array, lead: int, is_absent: Array
    ) -> tuple[Array, Array]:
        """Return the start and size of each stretch between two cuts that is looked for whole.

        `places` are those of a segment's ids, and `is_absent` marks the ids that match nothing,
        which include the ends of documents.
        """
        edges = (places.searchsorted(cuts, side) for side in ("right", "left"))
        starts, stops = (each.take(group_starts(each[None])) for each in edges)
        lows = stops.searchsorted(np.maximum(starts + self._least, lead))
        counts = np.maximum(stops.searchsorted(starts + self._n) - lows, 0)
        starts, stops = np.repeat(starts, counts), stops.take(ranges(lows, counts))
        absent = np.flatnonzero(is_absent if len(starts) else [])
        may_match = absent.searchsorted(starts) == absent.searchsorted(stops)
        return starts[may_match], (stops - starts)[may_match]

    def _gather(self, passages: Iterator[_Shared]) -> None:
        """Note where each window first occurs, and follow up the hits many passages at a time."""
        runs, shorts = list[Array](), list[tuple[Array, Array]]()
        place, run_items, short_items, carried = 0, 0, 0, int(self._sizes.max())
        for size, hits, short, short_ids in passages:
            for known, (_, kinds, spots) in zip(self._spots, hits, strict=True):
                if len(new := np.flatnonzero(known.take(kinds) < 0)):
                    kinds, firsts = np.unique(kinds.take(new), return_index=True)
                    known[kinds] = spots.take(new.take(firsts))
            if self._windows[-1].length == self._n and hits[-1].size:
                hits[-1][0] += place  # so that the places of a run's windows are consecutive
                runs.append(hits[-1])
                if (run_items := run_items + hits[-1].shape[1]) > carried + _HITS_AT_ONCE:
                    self._find_runs(joined := np.hstack(runs))
                    runs, run_items = [joined[:, -carried:].copy()], 0
            if short.size:
                shorts.append((short, short_ids))
                if (short_items := short_items + len(short_ids) + _ARRAY_ITEMS) > _HITS_AT_ONCE:
                    self._find_short(*map(np.hstack, zip(*shorts, strict=True)))
                    shorts, short_items = [], 0
            place += size
        if runs:
            self._find_runs(np.hstack(runs))
        if shorts:
            self._find_short(*map(np.hstack, zip(*shorts, strict=True)))

    def _find_runs(self, hits: Array) -> None:
        """Find each document's longest run of full windows among some of the store's."""
        windows, (places, kinds, spots) = self._windows[-1], hits
        ours = np.flatnonzero(self._spots[-1].take(windows.kinds) >= 0)
        starts = windows.starts.take(ours)
        ours_apart, our_rows = _with_gaps(windows.kinds.take(ours), starts + self._owners[starts])
        theirs_apart, their_rows = _with_gaps(kinds, places)
        lengths, their_lasts = longest_shared(ours_apart, theirs_apart)
        lasts = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        more = lengths.take(lasts) - 1  # windows, after each run's first
        spots = spots[their_rows[their_lasts[lasts] - more]]
        self._note(np.array([more + self._n, starts[our_rows[lasts - more]], spots]), False)

    def _find_short(self, short: Array, ids: Array) -> None:
        """Look in the documents for some of the store's short ones."""
        (sizes, spots), firsts = short, bounds(short[0])[:-1]
        for length in np.unique(sizes[sizes <= len(self._ids)]).tolist():
            starts, kinds = Windows(ids, firsts[sizes == length], length).find(self._ids)
            inside = self._owners.take(starts) == self._owners.take(starts + length - 1)
            self._cover(starts[inside], length, spots[sizes == length].take(kinds[inside]), False)

    def _cover(self, starts: Array, length: int, spots: Array, wins_ties: bool) -> None:
        """Note some matches of one length, given their rising starts and their spots."""
        self._depth[starts] += 1
        self._depth[starts + length] -= 1
        self._note(np.array([np.full(len(starts), length), starts, spots]), wins_ties)

    def _note(self, matches: Array, wins_ties: bool) -> None:
        """Keep the first of some matches in each document, if it is the longest there so far."""
        owners, firsts = np.unique(self._owners.take(matches[1]), return_index=True)
        is_longer = matches[0].take(firsts) + wins_ties > self._longest[0].take(owners)
        self._longest[:, owners[is_longer]] = matches[:, firsts[is_longer]]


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
    return np.insert(kinds, ends, GAP), np.insert(np.arange(len(kinds)), ends, 0)
