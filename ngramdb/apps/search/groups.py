"""Counting a query's matches in groups of documents, such as those of each year, and charting them.

Duplicate sources share a text, which counts once in each group that any of them puts it in. So the
texts are laid end to end, and cut into stretches wherever a document of any source ends.
"""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from ngramdb._util.arguments import chart_format
from ngramdb._util.arrays import Array, group_starts, lexical_order, ranges
from ngramdb.apps.search.pattern import Query
from ngramdb.apps.search.scan import TextScan
from ngramdb.db.selection import all_sources, contents_of
from ngramdb.db.user_sql import Condition
from ngramdb.documents.contents import bounds
from ngramdb.errors import option, require, warn
from ngramdb.results import Frequency
from ngramdb.settings import StrPath

_TYPE_ORDER = {type(None): 0, bool: 1, int: 1, float: 1, str: 2, bytes: 3}  # as SQLite sorts them
_MAX_BARS = 200
# Users' text is no formula, even between dollar signs, and stays text in an SVG file.
_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none"}


@dataclass(frozen=True)
class _Grouping:
    """The groups of the documents that a scan reads.

    Attributes:
        values, words: Each group's value and size.
        offsets: Where each text starts, by its id.
        edges: Where each stretch starts.
        members: A column for each group of each stretch: the stretch, the group, and the first
            document that puts it there. They are in order of stretch.
    """

    values: list[Any]
    words: Array
    offsets: dict[int, int]
    edges: Array
    members: Array

    @property
    def memory_size(self) -> int:
        return int(self.edges.nbytes + self.members.nbytes + 100 * len(self.values))

    @staticmethod
    def of(scan: TextScan, expression: Condition) -> "_Grouping":
        from ngramdb.db.evaluation import Evaluation  # which other searches can start without

        chosen = [each for each in scan.matching if not scan.is_count_list(each.source)]
        snapshot, scope = scan.snapshot, [each.source for each in chosen]
        values, found = Evaluation(snapshot, all_sources(snapshot), scope, expression).groups()
        offsets: dict[int, int] = {}
        columns, end = [np.empty((5, 0), np.int64)], 0
        for (source, numbers, _), (sentences, sizes, groups) in zip(chosen, found, strict=True):
            offset = offsets.setdefault(source.text, end)
            tokens, words = offset + bounds(sentences + sizes), bounds(sizes)
            end = max(end, int(tokens[-1]) + 1)
            columns.append(np.array([tokens[:-1], tokens[1:], words[:-1], words[1:], groups]))
            if numbers is not None:
                is_chosen = contents_of(snapshot, source).layout.mask(numbers)
                columns[-1] = columns[-1][:, is_chosen]
        spans, words, (groups,) = np.split(np.hstack(columns), [2, 4])
        edges, firsts = np.unique(spans, return_index=True)
        stretch_words = np.diff(words.take(firsts))
        starts, stops = edges.searchsorted(spans)
        documents = np.repeat(np.arange(len(groups)), stops - starts)
        members = np.array([ranges(starts, stops - starts), groups.take(documents), documents])
        order = lexical_order(members[:2])
        members = members.take(order.take(group_starts(members[:2, order])), axis=1)
        sizes = np.bincount(members[1], stretch_words.take(members[0]), len(values))
        return _Grouping(values, sizes.astype(np.int64), offsets, edges, members)


def frequencies(scan: TextScan, query: Query, expression: Condition) -> list[Frequency]:
    """Return how often a query matches in each group that has any words, in order of value."""
    build = partial(_Grouping.of, scan, expression)
    key = expression.given, tuple(each.source for each in scan.matching)
    grouping = build() if scan.condition else scan.derived(key, build)
    # Each stretch that has matches, with the number of those that came before it.
    parts, total = [np.empty((2, 0), np.int64)], 0
    for hits in query.hits(scan):
        positions = grouping.offsets[hits.source.text] + hits.positions
        stretches = grouping.edges.searchsorted(positions, "right") - 1
        firsts = group_starts(stretches[None])
        parts.append(np.array([stretches.take(firsts), total + firsts]))
        total += len(hits)
    stretches, before = np.hstack(parts)
    matches = np.diff(before, append=total)
    starts, stops = grouping.members[0].searchsorted([stretches, stretches + 1])
    _, groups, documents = grouping.members.take(ranges(starts, stops - starts), axis=1)
    size = len(grouping.values)
    counts = np.bincount(groups, np.repeat(matches, stops - starts), size).astype(np.int64)
    holders = np.bincount(groups.take(np.unique(documents, return_index=True)[1]), minlength=size)
    columns = grouping.values, counts.tolist(), holders.tolist(), grouping.words.tolist()
    found = [
        Frequency(value, count, documents, words, 1e6 * count / words)
        for value, count, documents, words in zip(*columns, strict=True)
        if words
    ]
    return sorted(found, key=lambda each: (_TYPE_ORDER[type(each.group)], each.group))


def plot(groups: Sequence[Frequency], title: str, by: str, file: BinaryIO, path: StrPath) -> None:
    """Draw the matches per million words: as a line if the groups are numbers, or else as bars."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    named = [each for each in groups if each.group is not None]
    is_series = len(named) > 1 and all(_is_number(each.group) for each in named)
    require(
        is_series or len(groups) <= _MAX_BARS,
        f"{option('plot')} draws at most {_MAX_BARS} bars, and there are {len(groups):,} groups",
    )
    rate = "Matches per million words"
    with rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        height = 4.5 if is_series else 1.5 + 0.3 * len(groups)
        figure = Figure(figsize=(8, height), layout="constrained")
        axes = figure.subplots()
        if is_series:
            axes.plot([each.group for each in named], [each.per_million for each in named], "o-")
            if len(named) < len(groups):  # null sorts first
                axes.axhline(groups[0].per_million, color="grey", linestyle="--", label="(none)")
                axes.legend()
            axes.set(xlabel=_short(by), ylabel=rate, ylim=(0, None))
            is_whole = all(isinstance(each.group, int) for each in named)
            axes.xaxis.set_major_locator(MaxNLocator(integer=is_whole, steps=[1, 2, 5, 10]))
            axes.ticklabel_format(useOffset=False, style="plain")
        else:
            labels = ["(none)" if each.group is None else _short(each.group) for each in groups]
            axes.barh(range(len(groups)), [each.per_million for each in groups], tick_label=labels)
            axes.set(xlabel=rate, ylabel=_short(by), xlim=(0, None), ylim=(len(groups), -1))
        axes.set(title=_short(title), axisbelow=True)
        axes.grid(alpha=0.3)
        figure.savefig(file, format=chart_format(path), dpi=120)
    is_svg = os.fspath(path).lower().endswith(".svg")
    if not is_svg and any("missing from" in str(each.message) for each in caught):
        warn("matplotlib's font lacks some of the chart's characters; an .svg file keeps them")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _short(value: object) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= 40 else f"…{text[-39:]}"
