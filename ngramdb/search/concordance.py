"""Listing a query's matches in their contexts, and ranking them."""

import pickle
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, fields
from itertools import islice
from operator import attrgetter

import numpy as np

from ngramdb._util.arguments import one_of, whole_number
from ngramdb._util.arrays import Array
from ngramdb._util.batches import batches
from ngramdb.counting.spool import Spool
from ngramdb.errors import require
from ngramdb.finished.columns import Workspace
from ngramdb.messages import option
from ngramdb.results import Match, NgramCount
from ngramdb.search.frequencies import WordCounts, commonest_ngrams, matched_ngrams
from ngramdb.search.hits import REACH, Hits, Query
from ngramdb.search.lines import LineMaker
from ngramdb.search.scan import TextScan
from ngramdb.search.sorting import sorted_numbers
from ngramdb.search.stopwords import NgramFilter
from ngramdb.settings import SORTS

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
