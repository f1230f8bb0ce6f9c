"""Counting a query's matches in groups of documents, such as those of each year."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.documents.rows import bounds
from ngramdb.results import Frequency
from ngramdb.search.hits import Query
from ngramdb.search.scan import TextScan
from ngramdb.storage.condition import Condition
from ngramdb.storage.selection import evaluated

_TYPE_ORDER = {type(None): 0, int: 1, float: 1, str: 2, bytes: 3}  # as SQLite sorts them


@dataclass(frozen=True)
class _Grouping:
    """The groups of the documents that a scan reads.

    Attributes:
        values, words: Each group's value and size.
        sources: By a source's id, its documents' bounds among its tokens, and their groups.
    """

    values: list[Any]
    words: Array
    sources: dict[int, tuple[Array, Array]]

    @staticmethod
    def of(scan: TextScan, expression: Condition) -> "_Grouping":
        snapshot = scan.snapshot
        chosen = [each for each in scan.chosen if not scan.is_count_list(each.source)]
        values, found = evaluated(snapshot, [each.source for each in chosen], expression)
        words, sources = np.zeros(len(values), np.int64), {}
        for (source, _, mask), (sentences, sizes, groups) in zip(chosen, found, strict=True):
            is_read = np.ones(len(sizes), bool)
            if mask is not None:
                is_read = np.diff(bounds(mask).take(bounds(sentences))) > 0
            np.add.at(words, groups[is_read], sizes[is_read])
            sources[source.id] = bounds(sentences + sizes), groups
        return _Grouping(values, words, sources)


def frequencies(scan: TextScan, query: Query, expression: Condition) -> list[Frequency]:
    """Return how often a query matches in each group that has any words, in order of value."""
    build = partial(_Grouping.of, scan, expression)
    key = expression.given, scan.snapshot.revision, tuple(each.source for each in scan.chosen)
    grouping = build() if scan.condition else scan.cache.latest(key, build)
    counts, documents = np.zeros((2, len(grouping.values)), np.int64)
    last = None  # the document of the latest match
    for hits in query.hits(scan):
        edges, groups = grouping.sources[hits.source.id]
        positions = hits.segment.positions(hits.firsts)
        first, stop = edges.searchsorted(positions[[0, -1]], "right")
        own_counts = np.diff(positions.searchsorted(edges[first - 1 : stop + 1]))
        own_groups = groups[first - 1 : stop]
        np.add.at(counts, own_groups, own_counts)
        np.add.at(documents, own_groups[own_counts > 0], 1)
        if last == (hits.source.id, first):  # it was counted with the segment before
            documents[own_groups[0]] -= 1
        last = hits.source.id, stop
    columns = grouping.values, counts.tolist(), documents.tolist(), grouping.words.tolist()
    found = [
        Frequency(value, count, holders, words, 1e6 * count / words)
        for value, count, holders, words in zip(*columns, strict=True)
        if words
    ]
    return sorted(found, key=lambda each: (_TYPE_ORDER[type(each.group)], each.group))
