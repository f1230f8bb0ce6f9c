"""Answering `Store.search`: a query's matches in their contexts, sorted, counted or written out."""

import os
import pickle
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, fields
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from ngramdb._util.arguments import chart_format, one_of, whole_number
from ngramdb._util.arrays import Array
from ngramdb._util.outfiles import Guard, output_file
from ngramdb._util.progress import check_deadline
from ngramdb._util.sorter import KeyedRows, Sorter
from ngramdb._util.spool import Spool, Workspace
from ngramdb._util.threads import batches
from ngramdb.apps.search.groups import frequencies, plot
from ngramdb.apps.search.pattern import Hits, Query
from ngramdb.apps.search.quoting import Quoter, aligned_piece
from ngramdb.apps.search.scan import REACH, Scope, TextScan, places_at
from ngramdb.apps.search.tally import WordCounts
from ngramdb.apps.search.top import top_matches
from ngramdb.db.database import store_guard
from ngramdb.db.selection import field_columns
from ngramdb.db.sources import StoredContents
from ngramdb.db.user_sql import Condition
from ngramdb.documents.texts import Extents, SourceText
from ngramdb.errors import option, require
from ngramdb.files import format_of
from ngramdb.files.input_file import split_extension
from ngramdb.files.outputs import Row, write_dictionaries, writer_for
from ngramdb.results import Frequency, Match, NgramCount, Written, fields_of, match_cells
from ngramdb.settings import SORTS, StrPath
from ngramdb.text.chunks import END
from ngramdb.text.symbols import STOP_ID
from ngramdb.text.tokenizer import Text

Block = TypeVar("Block", Hits, Array)
Found = list[Match] | Iterator[Match] | list[NgramCount] | list[Frequency] | Written | int

_LINES_AT_ONCE = 2_000
_LINE_TOKENS = 20  # what a line weighs beside its tokens
_MAX_AROUND = 10_000
_NO_END = 1 << 62
_FIELDS_OF = attrgetter(*(field.name for field in fields(Match)))
_BREAK = re.compile(r"\r\n|[\t\r\n]")
_WORDING = "original_left", "original_match", "original_right"
_EXAMPLES = {  # which give an empty table its columns
    Match: Match("", "", 0, "", "", "", 0, 0, {}, ("", "", "")),
    NgramCount: NgramCount("", 0),
    Frequency: Frequency("", 0, 0, 0, 0.0),
}


@dataclass(frozen=True)
class Search:
    """The arguments of `Store.search` that say what to look for, and what to make of it."""

    pattern: Text
    regex: bool
    ignore_case: bool
    near: str | None
    window: int
    k: int | None
    skip: int
    all: bool
    sort: str | None
    seed: int | None
    width: int
    around: int | None
    count: bool
    top: bool
    by: str | None
    out: StrPath | None
    plot: StrPath | None

    def __post_init__(self) -> None:
        whole_number(1 if self.all or self.k is None else self.k, "k")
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
        for rivals in ("count", "top", "by"), ("count", "out"):
            given = [option(name) for name in rivals if getattr(self, name)]
            require(len(given) < 2, f"give {' or '.join(given[:2])}, not both")
        require(
            not (self.sort and (self.count or self.top or self.by)),
            f"{option('sort')} orders concordance lines, and these results are counts",
        )
        if self.plot is not None:
            require(self.by, f"{option('plot')} draws frequencies, so give {option('by')} too")
            chart_format(self.plot)  # to refuse it before the work is done

    @property
    def gives_all(self) -> bool:
        return bool(self.all or (self.out and self.k is None))

    @property
    def stop(self) -> int:
        return _NO_END if self.gives_all else min(self.skip + (self.k or 20), _NO_END)

    def run(self, scope: Scope) -> Found:
        """Return the results, or write them to `out`. All of a concordance comes lazily."""
        by = None if self.by is None else Condition.grouping(self.by)
        kind = Frequency if by else NgramCount if self.top else Match
        if kind is Match and self.all and not (self.count or self.out):
            return self._streamed(scope)
        with scope.scan() as scan:
            query, guard = self._query(scan), store_guard(scope.database)
            if self.count:
                return sum(map(len, query.hits(scan)))
            results: Iterable[Any]
            if by:
                results = self._frequencies(scan, query, by, guard)
            elif self.top:
                results = top_matches(scan, query, self.skip, self.stop, self.ignore_case)
            else:
                results = _concordance(scan, query, self)
            return _write(scan, results, kind, self.out, guard) if self.out else [*results]

    def _query(self, scan: TextScan) -> Query:
        return Query.of(scan, self.pattern, self.regex, self.ignore_case, self.near, self.window)

    def _streamed(self, scope: Scope) -> Iterator[Match]:
        with scope.scan() as scan:
            yield from _concordance(scan, self._query(scan), self)

    def _frequencies(
        self, scan: TextScan, query: Query, by: Condition, guard: Guard
    ) -> list[Frequency]:
        """Return the frequency in each group, and draw any chart."""
        if self.plot is None:
            return frequencies(scan, query, by)
        text = self.pattern if isinstance(self.pattern, str) else " ".join(map(str, self.pattern))
        title = text if self.near is None else f"{text} near {self.near}"
        with output_file(self.plot, guard) as file:
            plot(groups := frequencies(scan, query, by), title, by.given, file, self.plot)
        return groups


def _write(
    scan: TextScan, results: Iterable[Any], kind: type, out: StrPath, guard: Guard
) -> Written:
    """Write results of one kind to a table. Matches get a column for each field."""
    writer_for(out)  # a name without a format is refused before any work is done
    columns = field_columns(scan.chosen, list(match_cells(Match("", "", 0, "", "", ""))))
    is_tsv = split_extension(os.fspath(out))[1] == ".tsv"

    def row_of(result: Any) -> Row:
        if kind is not Match:
            return fields_of(result)
        cells = match_cells(result)
        fields = cells.pop("fields") or {}
        if is_tsv:  # which can't hold a tab or a line break
            cells |= {name: _BREAK.sub(" ", cells[name] or "") for name in _WORDING}
        wording = {name: cells.pop(name) for name in _WORDING}
        return cells | {columns.get(name, name): value for name, value in fields.items()} | wording

    with output_file(out, guard) as file:
        written = write_dictionaries(map(row_of, results), row_of(_EXAMPLES[kind]), out, file)
    return Written(os.fspath(out), written, written)


def _concordance(scan: TextScan, query: Query, search: Search) -> Iterator[Match]:
    """Yield a page of a query's matches, by source name and position unless it is sorted.

    The matches are numbered from 0 in the order of the text, in which their lines are made.
    """
    if search.sort is None:
        found = _up_to(query.hits(scan), search.stop)
        parts = (hits.where(slice(max(search.skip - n, 0), search.stop - n)) for n, hits in found)
        yield from _lines(scan, parts, search)
        return
    order = _up_to(_sorted_numbers(scan, query, search), search.stop)
    blocks = (block[max(search.skip - n, 0) : search.stop - n] for n, block in order)
    if search.gives_all:
        yield from _reordered(scan, _lines(scan, query.hits(scan), search), blocks)
    elif len(numbers := np.concatenate([np.empty(0, np.int64), *blocks])):
        wanted = np.sort(numbers)
        parts = (
            hits.where(wanted[slice(*wanted.searchsorted([n, n + len(hits)]))] - n)
            for n, hits in _up_to(query.hits(scan), wanted[-1] + 1)
        )
        lines = list(_lines(scan, parts, search))
        yield from (lines[place] for place in wanted.searchsorted(numbers).tolist())


def _up_to(blocks: Generator[Block, None, None], stop: int) -> Iterator[tuple[int, Block]]:
    """Yield blocks, each with the number of items before it, until `stop` items have come."""
    done = 0
    with closing(blocks):
        for block in blocks:
            yield done, block
            if (done := done + len(block)) >= stop:
                return


def _sorted_numbers(scan: TextScan, query: Query, search: Search) -> Generator[Array, None, None]:
    """Yield the matches' numbers in sorted order, in blocks. Ties go by position."""
    sort, chance, done = str(search.sort), np.random.default_rng(search.seed or 0), 0
    size = {"random": 1, "match": query.pattern.length}.get(sort, max(search.width, 1))
    random = (chance.random((1, len(hits))) * (1 << 31) for hits in query.hits(scan))
    # Half a batch, since the text is cached beside it.
    sorter = Sorter(
        scan.resources.batch_size(size + 2) // 2, scan.resources.spill_dir, KeyedRows.firsts
    )
    with closing(sorter):
        for block in random if sort == "random" else _ranks(scan, query, sort, size):
            numbers = np.arange(done, done := done + block.shape[1])
            keys = [block, *np.divmod(numbers, 1 << 30)]
            sorter.add(KeyedRows(np.vstack(keys, dtype=np.int32, casting="unsafe"), numbers[None]))
        for rows in sorter.blocks():
            check_deadline()
            yield rows.values[0]


def _ranks(scan: TextScan, query: Query, sort: str, size: int) -> Iterator[Array]:
    """Yield the alphabetical ranks, whatever the case, of the tokens that each match sorts by."""
    words, extents = WordCounts(ignore_case=True), []
    with closing(Spool(scan.resources.spill_dir)) as spool:  # until every token has been seen
        for some in (some for hits in query.hits(scan) for some in hits.in_parts(size)):
            indices = some.tokens() if sort == "match" else some.context(sort, size)
            tokens, places = some.segment.spelled(indices)
            extents.append(spool.append(pickle.dumps(words.ids(tokens).take(places))))
        ranks = words.ranks()
        ranks[STOP_ID] = 0  # a sentence's end comes before any token
        for extent in extents:
            check_deadline()
            yield ranks.take(pickle.loads(spool.read(*extent)))  # safe, since this job wrote it


def _reordered(scan: TextScan, lines: Iterable[Match], blocks: Iterable[Array]) -> Iterator[Match]:
    """Yield the lines that have some numbers. They wait on disk, since there may be millions."""
    with Workspace(scan.resources) as workspace, closing(Spool(scan.resources.spill_dir)) as spool:
        bounds = workspace.column(np.int64, 1)
        for batch in batches(lines, lambda _: 1, _LINES_AT_ONCE):
            blobs = [pickle.dumps(_FIELDS_OF(line)) for line in batch]
            offset, _ = spool.append(b"".join(blobs))
            bounds.append(offset + np.cumsum(list(map(len, blobs))))
        for numbers in blocks:
            for start, stop in zip(bounds.take(numbers), bounds.take(numbers + 1), strict=True):
                yield Match(*pickle.loads(spool.read(start, stop - start)))  # this job wrote it


def _lines(scan: TextScan, found: Iterable[Hits], search: Search) -> Iterator[Match]:
    """Yield the line for each match."""
    weight = 2 * search.width + (search.around or 0) + _LINE_TOKENS
    for source, of_source in groupby(filter(None, found), attrgetter("source")):
        contents = StoredContents(scan.snapshot, source)
        documents, quoter = _Documents(contents), _quoter(scan, contents)
        format = source.read_with.get("format") or format_of(split_extension(source.name)[1])
        is_text_file = source.documents == 1 and (source.is_whole or format == "text")
        for hits in (part for each in of_source for part in each.in_parts(each.length + weight)):
            check_deadline()
            left, right = (hits.context(side, search.width) for side in ("left", "right"))
            sentences = hits.segment.sentences(hits.firsts)
            holders, bounds = documents.holding(sentences)
            numbers, lines, own_fields = zip(*places_at(contents, holders), strict=True)
            originals: Iterable[Any] = [None] * len(hits)
            if quoter:
                originals, own_lines = _quoted(quoter, hits, left, right, bounds, search.around)
                lines = own_lines.tolist() if is_text_file else lines
            elif is_text_file and (source.is_whole or source.sentences > 1):
                lines = (None,) * len(hits)  # only its wording shows where its lines end
            # A last row of END lets it keep its index among the tokens that are spelled.
            shown = np.vstack([left[::-1], hits.tokens(), right, np.full(len(hits), END)])
            words, places = hits.segment.spelled(shown)
            tokens, join = words.decode(errors="replace").split(" "), scan.snapshot.tokenizer.join
            texts = (
                [join([tokens[i] for i in indices if i != END]) for indices in each.T.tolist()]
                for each in np.split(places[:-1], [search.width, search.width + hits.length])
            )
            columns = sentences.tolist(), *texts, numbers, lines, own_fields, originals
            yield from map(partial(Match, source.model, source.name), *columns)


class _Documents:
    """The bounds of one source's documents, read only as far as needed, as for a first page."""

    def __init__(self, contents: StoredContents) -> None:
        self._contents, self._blocks = contents, contents.figures(["number", "sentences", "size"])
        self._numbers, self._bounds = np.empty(0, np.int64), np.zeros((2, 1), np.int64)

    def holding(self, sentences: Array) -> tuple[Array, Array]:
        """Return the number of each sentence's document, and where its wording starts and ends."""
        while self._bounds[0, -1] < sentences[-1]:
            if (block := next(self._blocks, None)) is None:
                raise self._contents.misfit()
            further = self._bounds[:, -1:] + block[1:].cumsum(axis=1)
            self._numbers = np.append(self._numbers, block[0])
            self._bounds = np.hstack([self._bounds, further])
        places = self._bounds[0, 1:].searchsorted(sentences)
        return self._numbers.take(places), self._bounds[1].take([places, places + 1])


def _quoter(scan: TextScan, contents: StoredContents) -> Quoter | None:
    """Return a reader of a source's wording, if it has any."""
    source = contents.source
    if not contents.wording:
        return None
    known = scan.snapshot.cached(Extents, dict[int, Extents])  # one entry, to evict no model
    extents = known[source.id] = known.get(source.id) or Extents.of(contents)
    align = partial(aligned_piece, SourceText(contents, extents), scan.snapshot.tokenizer)
    return Quoter(extents, lambda piece: scan.derived((source, piece), partial(align, piece)))


def _quoted(
    quoter: Quoter, hits: Hits, left: Array, right: Array, bounds: Array, around: int | None
) -> tuple[list[tuple[str, str, str] | None], Array]:
    """Return each match's wording and line, given its contexts and the bounds of its document.

    With `around`, the wording's context is so many characters of the document instead.
    """
    before, after = (np.count_nonzero(each != END, axis=0) for each in (left, right))
    (low, high), firsts = bounds, hits.positions
    lasts = firsts + max(hits.length - 1, 0)  # a match of `</s>` alone is its empty END
    starts, ends, lines = quoter.spans(np.array([firsts - before, firsts, lasts, lasts + after]))
    cuts = np.maximum.accumulate([starts[0], starts[1], ends[2], ends[3]])
    if around is not None:
        cuts[0] = np.minimum(np.maximum(cuts[1] - around, low), cuts[1])
        cuts[3] = np.maximum(np.minimum(cuts[2] + around, high), cuts[2])
    offset = int(cuts.min())
    text = quoter.wording(offset, int(cuts.max()))
    found = [(text[a:b], text[b:c], text[c:d]) for a, b, c, d in (cuts - offset).T.tolist()]
    has_wording = (low < high).tolist()  # which a list of tokens lacks
    return [each if has else None for each, has in zip(found, has_wording, strict=True)], lines[1]
