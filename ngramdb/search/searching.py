"""Answering `Store.search`, which gives one of several kinds of result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ngramdb._util.charts import require_chart
from ngramdb._util.outfiles import Guard, output_file
from ngramdb.errors import require
from ngramdb.messages import option
from ngramdb.results import Frequency, Match, NgramCount, Written
from ngramdb.search import chart
from ngramdb.search.concordance import Page, commonest_matches, concordance
from ngramdb.search.groups import frequencies
from ngramdb.search.hits import Query, Sought
from ngramdb.search.scan import OpenScan, TextScan
from ngramdb.search.tables import write_results
from ngramdb.settings import StrPath
from ngramdb.storage.condition import Condition

Found = list[Match] | Iterator[Match] | list[NgramCount] | list[Frequency] | Written | int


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
            return write_results(scan, results, kind, self.out, guard) if self.out else [*results]

    def _streamed(self, open_scan: OpenScan) -> Iterator[Match]:
        with open_scan() as scan:
            yield from concordance(scan, self.sought.query(scan), self.page)

    def _results(self, scan: TextScan, query: Query, guard: Guard) -> Iterable[Any]:
        if self.top:
            return commonest_matches(scan, query, self.page, self.sought.ignore_case)
        if not self.by:
            return concordance(scan, query, self.page)
        if self.plot is None:
            return frequencies(scan, query, self.by)
        with output_file(self.plot, guard) as file:
            groups = frequencies(scan, query, self.by)
            chart.plot(groups, self.sought.title, self.by.given, file, self.plot)
        return groups
