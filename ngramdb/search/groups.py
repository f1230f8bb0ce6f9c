"""Counting a query's matches in groups of documents, such as those of each year.

Duplicate sources share a text, which counts once in each group that any of them puts it in. So the
texts are laid end to end, and cut into stretches wherever a document of any source ends.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array, group_starts, lexical_order, ranges
from ngramdb.documents.rows import bounds
from ngramdb.results import Frequency
from ngramdb.search.hits import Query
from ngramdb.search.scan import TextScan
from ngramdb.storage.condition import Condition
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.selection import evaluated

_TYPE_ORDER = {type(None): 0, int: 1, float: 1, str: 2, bytes: 3}  # as SQLite sorts them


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

    @staticmethod
    def of(scan: TextScan, expression: Condition) -> "_Grouping":
        chosen = [each for each in scan.matching if not scan.is_count_list(each.source)]
        values, found = evaluated(scan.snapshot, [each.source for each in chosen], expression)
        offsets: dict[int, int] = {}
        columns, end = [np.empty((5, 0), np.int64)], 0
        for (source, numbers, _), (sentences, sizes, groups) in zip(chosen, found, strict=True):
            offset = offsets.setdefault(source.text, end)
            tokens, words = offset + bounds(sentences + sizes), bounds(sizes)
            end = max(end, int(tokens[-1]) + 1)
            columns.append(np.array([tokens[:-1], tokens[1:], words[:-1], words[1:], groups]))
            if numbers is not None:
                is_chosen = StoredContents(scan.snapshot, source).layout.mask(numbers)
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
    key = expression.given, scan.snapshot.revision, tuple(each.source for each in scan.matching)
    grouping = build() if scan.condition else scan.cache.latest(key, build)
    # Each stretch that has matches, with the number of those that came before it.
    parts, total = [np.empty((2, 0), np.int64)], 0
    for hits in query.hits(scan):
        positions = grouping.offsets[hits.source.text] + hits.segment.positions(hits.firsts)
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
