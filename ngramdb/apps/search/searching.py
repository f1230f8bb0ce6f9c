"""Answering `Store.search`, which gives one of several kinds of result or writes it to a table."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ngramdb._util.outfiles import Guard, output_file, require_chart
from ngramdb.apps.search.concordance import Page, concordance
from ngramdb.apps.search.groups import frequencies, plot
from ngramdb.apps.search.pattern import Query, Sought
from ngramdb.apps.search.scan import OpenScan, TextScan
from ngramdb.apps.search.top import top_matches
from ngramdb.db.condition import Condition
from ngramdb.db.selection import field_columns
from ngramdb.errors import option, require
from ngramdb.files.finding import split_extension
from ngramdb.files.outputs import Row, write_dictionaries, writer_for
from ngramdb.results import Frequency, Match, NgramCount, Written, fields_of, match_cells
from ngramdb.settings import StrPath

Found = list[Match] | Iterator[Match] | list[NgramCount] | list[Frequency] | Written | int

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

    sought: Sought
    page: Page
    count: bool
    top: bool
    by: Condition | None
    out: StrPath | None
    plot: StrPath | None

    def __post_init__(self) -> None:
        for rivals in ("count", "top", "by"), ("count", "out"):
            given = [option(name) for name in rivals if getattr(self, name)]
            require(len(given) < 2, f"give {' or '.join(given[:2])}, not both")
        require(
            not (self.page.sort and (self.count or self.top or self.by)),
            f"{option('sort')} orders concordance lines, and these results are counts",
        )
        if self.plot is not None:
            require(self.by, f"{option('plot')} draws frequencies, so give {option('by')} too")
            require_chart(self.plot)

    def run(self, open_scan: OpenScan, guard: Guard) -> Found:
        """Return the results, or write them to `out`. All of a concordance comes lazily."""
        kind = Frequency if self.by else NgramCount if self.top else Match
        if kind is Match and self.page.k is None and not (self.count or self.out):
            return self._streamed(open_scan)
        with open_scan() as scan:
            query = self.sought.query(scan)
            if self.count:
                return sum(map(len, query.hits(scan)))
            results = self._results(scan, query, guard)
            return _write(scan, results, kind, self.out, guard) if self.out else [*results]

    def _streamed(self, open_scan: OpenScan) -> Iterator[Match]:
        with open_scan() as scan:
            yield from concordance(scan, self.sought.query(scan), self.page)

    def _results(self, scan: TextScan, query: Query, guard: Guard) -> Iterable[Any]:
        if self.top:
            return top_matches(scan, query, self.page.skip, self.page.stop, self.sought.ignore_case)
        if not self.by:
            return concordance(scan, query, self.page)
        if self.plot is None:
            return frequencies(scan, query, self.by)
        with output_file(self.plot, guard) as file:
            groups = frequencies(scan, query, self.by)
            plot(groups, self.sought.title, self.by.given, file, self.plot)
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
