"""Listing a query's matches in their contexts, sorted, with their documents and wording."""

import pickle
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, fields
from functools import partial
from itertools import islice
from operator import attrgetter

import numpy as np

from ngramdb._util.arguments import one_of, whole_number
from ngramdb._util.arrays import Array
from ngramdb._util.progress import check_deadline
from ngramdb._util.sorter import Rows, Sorter
from ngramdb._util.spool import Spool, Workspace
from ngramdb._util.threads import batches
from ngramdb.apps.search.frequencies import (
    NgramFilter,
    WordCounts,
    commonest_ngrams,
    matched_ngrams,
)
from ngramdb.apps.search.pattern import REACH, Hits, Query
from ngramdb.apps.search.scan import DocumentPlaces, TextScan
from ngramdb.db.documents import StoredContents
from ngramdb.db.sources import Entry
from ngramdb.documents.contents import SpooledBlobs
from ngramdb.documents.texts import Extents, Quoter, SourceText, aligned_piece
from ngramdb.errors import option, require
from ngramdb.files import format_of
from ngramdb.files.finding import split_extension
from ngramdb.results import Match, NgramCount
from ngramdb.settings import SORTS
from ngramdb.text.chunks import END

Original = tuple[str, str, str]


class LineMaker:
    """A maker of the lines of one source, which is quickest if it gets the matches in order.

    The context is `width` tokens of the sentence. With `around`, that of the wording is so many
    characters of the document instead.
    """

    def __init__(self, scan: TextScan, source: Entry, width: int, around: int | None) -> None:
        snapshot = scan.snapshot
        self.source, self._width, self._around = source, width, around
        self._join, self._places = snapshot.tokenizer.join, DocumentPlaces(snapshot, source)
        contents = StoredContents(snapshot, source)
        self._quoter = None
        if contents.wording:
            known = snapshot.cached(Extents, dict[int, Extents])  # one entry, to evict no model
            extents = known[source.id] = known.get(source.id) or Extents.of(contents)
            align = partial(aligned_piece, SourceText(contents, extents), snapshot.tokenizer)
            piece = partial(
                scan.cache.piece, source, snapshot.revision, align, scan.resources.memory // 8
            )
            self._quoter = Quoter(extents, piece)

    def lines(self, hits: Hits) -> list[Match]:
        """Return the line for each of some matches."""
        check_deadline()
        left, right = (hits.context(side, self._width) for side in ("left", "right"))
        sentences = hits.segment.sentences(hits.firsts)
        places = self._places.of_each(sentences)
        lines = [place.line for place in places]
        originals: list[Original | None] = [None] * len(hits)
        if self._quoter:
            before, after = (np.count_nonzero(each != END, axis=0) for each in (left, right))
            originals, own_lines = self._quoted(self._quoter, hits, before, after, sentences)
            lines = own_lines.tolist() if _is_text_file(self.source) else lines
        tokens = hits.segment.words[1:-1].decode(errors="replace").split(" ")
        texts = (
            [self._join([tokens[i] for i in indices if i != END]) for indices in each.T.tolist()]
            for each in (left[::-1], hits.tokens(), right)
        )
        model, name = self.source.model, self.source.name
        return [
            Match(
                model, name, sentence, before, match, after, place.number, line, place.fields, own
            )
            for sentence, before, match, after, place, line, own in zip(
                sentences.tolist(), *texts, places, lines, originals, strict=True
            )
        ]

    def _quoted(
        self, quoter: Quoter, hits: Hits, before: Array, after: Array, sentences: Array
    ) -> tuple[list[Original | None], Array]:
        """Return each match's wording and line, given how many tokens of context it has."""
        firsts = hits.segment.positions(hits.firsts)
        lasts = firsts + max(hits.length - 1, 0)  # a match of `</s>` alone is its empty END
        starts, ends, lines = quoter.spans(
            np.array([firsts - before, firsts, lasts, lasts + after])
        )
        cuts = np.maximum.accumulate([starts[0], starts[1], ends[2], ends[3]])
        low, high = self._places.wording_bounds(sentences)
        if self._around is not None:
            cuts[0] = np.minimum(np.maximum(cuts[1] - self._around, low), cuts[1])
            cuts[3] = np.maximum(np.minimum(cuts[2] + self._around, high), cuts[2])
        offset = int(cuts.min())
        text = quoter.wording(offset, int(cuts.max()))
        found = [(text[a:b], text[b:c], text[c:d]) for a, b, c, d in (cuts - offset).T.tolist()]
        has_wording = (low < high).tolist()  # which a list of tokens lacks
        return [each if has else None for each, has in zip(found, has_wording, strict=True)], lines[
            1
        ]


def _is_text_file(source: Entry) -> bool:
    """Return whether a source is one document that was read as plain text."""
    format = source.read_with.get("format") or format_of(split_extension(source.name)[1])
    return source.documents == 1 and format == "text"


def sorted_numbers(
    scan: TextScan, query: Query, sort: str, width: int, seed: int
) -> Iterator[Array]:
    """Yield the matches' numbers in sorted order, in blocks. They are numbered from 0 by position.

    Tokens are compared whatever their case, up to `width` of them. Ties go by position.
    """
    resources, width = scan.resources, max(width, 1)
    size = {"random": 1, "match": query.pattern.length}.get(sort, width)
    keys = _random_keys(scan, query, seed) if sort == "random" else _keys(scan, query, sort, size)
    # Half a batch, since the text is cached beside it.
    sorter = Sorter(resources.batch_size(size + 2) // 2, resources.spill_dir, Rows.firsts)
    with closing(sorter):
        done = 0
        for block in keys:
            numbers = done + np.arange(block.shape[1])
            done += len(numbers)
            block = np.vstack(
                [block, *np.divmod(numbers, 1 << 30)], dtype=np.int32, casting="unsafe"
            )
            sorter.add(Rows(block, numbers[None]))
        for rows in sorter.blocks():
            check_deadline()
            yield rows.values[0]


def _random_keys(scan: TextScan, query: Query, seed: int) -> Iterator[Array]:
    chance = np.random.default_rng(seed)
    return (chance.random((1, len(hits))) * (1 << 31) for hits in query.hits(scan))


def _keys(scan: TextScan, query: Query, sort: str, size: int) -> Iterator[Array]:
    """Yield the alphabetical ranks of the tokens that each match is sorted by, as columns."""
    ids = {b"": 0}  # a sentence's end comes before any token
    with closing(Spool(scan.resources.spill_dir)) as spool:
        blocks = SpooledBlobs(spool)  # the ranks are known only once every token has been seen
        for hits in query.hits(scan):
            tokens = hits.segment.folded_words[1:-1].split(b" ")
            tokens[0] = b""
            for some in hits.in_parts(size):
                indices = some.tokens() if sort == "match" else some.context(sort, size)
                used = np.flatnonzero(np.bincount(indices.ravel()))
                own_ids = np.zeros(len(tokens), np.int32)
                own_ids[used] = [ids.setdefault(tokens[each], len(ids)) for each in used.tolist()]
                blocks.append(pickle.dumps(own_ids.take(indices)))
        ranks = np.empty(len(ids), np.int32)
        ranks[[ids[token] for token in sorted(ids)]] = np.arange(len(ids))
        for blob in blocks:
            check_deadline()
            yield ranks.take(pickle.loads(blob))  # safe, since this job wrote it


_LINES_AT_ONCE = 2_000
_LINE_TOKENS = 20  # what a line weighs beside its tokens
_MAX_AROUND = 10_000
_NO_END = 1 << 62
_FIELDS_OF = attrgetter(*(field.name for field in fields(Match)))


@dataclass(frozen=True)
class Page:
    """The arguments of `Store.search` that choose and shape the results. `k` is None for all."""

    k: int | None
    skip: int
    sort: str | None
    seed: int | None
    width: int
    around: int | None

    def __post_init__(self) -> None:
        whole_number(1 if self.k is None else self.k, "k")
        whole_number(self.skip, "skip", 0, _NO_END)
        whole_number(self.seed or 0, "seed", 0)
        whole_number(self.width, "width", 0, REACH)
        whole_number(self.around or 0, "around", 0, _MAX_AROUND)
        if self.sort is not None:
            one_of(self.sort, "sort", SORTS)
        require(
            self.seed is None or self.sort == "random",
            f"{option('seed')} goes with {option('sort', 'random')}",
        )

    @property
    def stop(self) -> int:
        return _NO_END if self.k is None else min(self.skip + self.k, _NO_END)


def concordance(scan: TextScan, query: Query, page: Page) -> Iterator[Match]:
    """Yield a page of a query's matches, by source name and position unless it is sorted."""
    if page.sort is None:
        yield from _lines(scan, _hits_between(scan, query, page.skip, page.stop), page)
        return
    order = sorted_numbers(scan, query, page.sort, page.width, page.seed or 0)
    blocks = _between(order, page.skip, page.stop)
    if page.k is None:
        yield from _all_in_order(scan, query, page, blocks)
    else:
        numbers = np.concatenate([np.empty(0, np.int64), *blocks])
        wanted = np.sort(numbers)
        lines = list(_lines(scan, _hits_numbered(scan, query, wanted), page))
        yield from (lines[place] for place in wanted.searchsorted(numbers).tolist())


def _between(blocks: Iterable[Array], start: int, stop: int) -> Iterator[Array]:
    """Yield the items from `start` to `stop` of some blocks."""
    done = 0
    for block in blocks:
        yield block[max(start - done, 0) : stop - done]
        if (done := done + len(block)) >= stop:
            return


def _numbered(scan: TextScan, query: Query, stop: int) -> Generator[tuple[int, Hits], None, None]:
    """Yield each segment's matches with the number of the first, until `stop` have come."""
    done = 0
    with closing(query.hits(scan)) as found:
        for hits in found:
            yield done, hits
            if (done := done + len(hits)) >= stop:
                return


def _hits_between(scan: TextScan, query: Query, start: int, stop: int) -> Iterator[Hits]:
    for first, hits in _numbered(scan, query, stop):
        yield hits.where(slice(max(start - first, 0), stop - first))


def _hits_numbered(scan: TextScan, query: Query, numbers: Array) -> Iterator[Hits]:
    """Yield the matches that have some sorted numbers."""
    for first, hits in _numbered(scan, query, numbers[-1] + 1) if len(numbers) else ():
        start, stop = numbers.searchsorted([first, first + len(hits)])
        yield hits.where(numbers[start:stop] - first)


def _lines(scan: TextScan, found: Iterable[Hits], page: Page) -> Iterator[Match]:
    """Yield the line for each match."""
    maker = None
    for hits in filter(None, found):
        if not maker or maker.source is not hits.source:
            maker = LineMaker(scan, hits.source, page.width, page.around)
        for some in hits.in_parts(hits.length + 2 * page.width + (page.around or 0) + _LINE_TOKENS):
            yield from maker.lines(some)


def _all_in_order(
    scan: TextScan, query: Query, page: Page, blocks: Iterable[Array]
) -> Iterator[Match]:
    """Yield the lines with some numbers. They wait on disk, since the text is read in its order."""
    with Workspace(scan.resources) as workspace, closing(Spool(scan.resources.spill_dir)) as spool:
        bounds = workspace.column(np.int64, 1)
        for lines in batches(_lines(scan, query.hits(scan), page), lambda _: 1, _LINES_AT_ONCE):
            blobs = [pickle.dumps(_FIELDS_OF(line)) for line in lines]
            offset, _ = spool.append(b"".join(blobs))
            bounds.append(offset + np.cumsum(list(map(len, blobs))))
        for numbers in blocks:
            for start, stop in zip(bounds.take(numbers), bounds.take(numbers + 1), strict=True):
                yield Match(*pickle.loads(spool.read(start, stop - start)))  # this job wrote it


def commonest_matches(
    scan: TextScan, query: Query, page: Page, ignore_case: bool
) -> Iterator[NgramCount]:
    """Return a page of the n-grams that match a query most often. Ties go by text, as in `top`."""
    words, n = WordCounts(ignore_case), len(query.pattern.places)
    k = page.stop if page.stop * n <= scan.resources.batch_size(0) else None
    found = commonest_ngrams(scan, matched_ngrams(scan, query, words), n, words, k, NgramFilter())
    return islice(found, page.skip, page.stop)
