"""From a model or a mixture to one back-off model.

Input: each part's n-grams in any order. Output: a trie of their union, in which each has its exact
mixed probability. For a mixture that is SRILM's static interpolation.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array, group_starts
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import read_ahead
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.finished.columns import Workspace
from ngramdb.finished.parts import Part, part_for
from ngramdb.finished.trie import NgramTrie
from ngramdb.finished.words import ExportWords
from ngramdb.lm.handles import Contents
from ngramdb.results import ProgressCallback


def finished(
    contents: Contents, workspace: Workspace, progress: ProgressCallback | None, for_pruning: bool
) -> NgramTrie:
    """`for_pruning` also fills the columns that say how often n-grams occur."""
    words = ExportWords(contents.vocabulary)
    parts = [part_for(model, words, workspace) for model, _ in contents.parts]
    weights = [weight for _, weight in contents.parts]
    trie = NgramTrie(workspace, words, max(part.order for part in parts))
    # A row's values are a 1, which keeps it from being dropped as empty, and then each part's.
    bounds = np.cumsum([1, *(part.width for part in parts)]).tolist()
    sorters = _sorted_union(
        parts, bounds, trie, ProgressMeter(progress, "reading", None, "n-grams")
    )
    meter = ProgressMeter(
        progress, "smoothing", sum(each.sorted_rows for each in sorters), "n-grams"
    )
    for sorter, order in zip(sorters, trie.orders, strict=True):
        is_highest = order is trie.orders[-1]
        with read_ahead(_whole_contexts(sorter.blocks(), workspace.block_rows)) as blocks:
            for rows in blocks:
                block, mixed, shares = (
                    trie.append(rows.keys),
                    np.zeros(len(rows)),
                    np.zeros(len(rows)),
                )
                counts = np.zeros(len(rows), np.int64)
                for part, weight, span in zip(parts, weights, pairwise(bounds), strict=True):
                    values = rows.values[slice(*span)]
                    probs = part.probabilities(rows.keys, block, values, is_highest)
                    mixed += weight * probs
                    counts = counts + part.counts(values)
                    if for_pruning and not is_highest:
                        shares += weight * part.shares(rows.keys, block, values, probs)
                order.probs.append(mixed)
                if for_pruning:
                    order.shares.append(shares)
                    order.counts.append(counts)
                meter.advance(len(rows))
    if len(parts) > 1:
        trie.renormalise()
    else:
        for n, order in enumerate(trie.orders[:-1], 1):
            order.backoffs = parts[0].backoffs(n)
    return trie


def _sorted_union(
    parts: list[Part], bounds: list[int], trie: NgramTrie, meter: ProgressMeter
) -> list[Sorter]:
    """A sorter for each order, which holds every word, prefix and suffix too."""
    resources, order = trie.workspace.resources, len(trie.orders)
    # Adding rows up joins the values of several parts. One part alone may list an n-gram twice.
    combine = Rows.summed if len(parts) > 1 else Rows.firsts

    def new_sorter(n: int) -> Sorter:
        sorter = Sorter(resources.batch_size(n + bounds[-1]), resources.spill_dir, combine)
        return trie.workspace.enter_context(closing(sorter))

    def blank(ngrams: Array, dtype: Any = np.int8) -> Rows:
        values = np.zeros((bounds[-1], ngrams.shape[1]), dtype)
        values[0] = 1
        return Rows(ngrams, values)

    sorters = [new_sorter(n) for n in range(1, order + 1)]
    for part, span in zip(parts, pairwise(bounds), strict=True):
        with read_ahead(part.listed()) as listed:
            for n, blocks in groupby(listed, lambda rows: len(rows.keys)):
                for rows in blocks:
                    wide = blank(rows.keys, np.int64)
                    wide.values[slice(*span)] = rows.values
                    sorters[n - 1].add(wide)
                    meter.advance(len(rows))
                sorters[n - 1].flush()
    sorters[0].add(blank(np.arange(len(trie.words), dtype=np.int32)[None]))
    if not all(part.complete for part in parts):
        for n in range(order, 2, -1):
            sorter, sorters[n - 1] = sorters[n - 1], new_sorter(n)
            for rows in sorter.blocks():
                sorters[n - 1].continue_run(rows)
                sorters[n - 2].add(blank(rows.keys[:-1].take(group_starts(rows.keys[:-1]), axis=1)))
                sorters[n - 2].add(blank(rows.keys[1:]))
                meter.advance(len(rows))
    for sorter in sorters:
        sorter.flush()
    return sorters


def _whole_contexts(blocks: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Sorted rows, cut again so that no context is split. Each block has about `size` rows."""
    pending: list[Rows] = []
    for block in blocks:
        rows, done = Rows.join([*pending, block]), 0
        starts = group_starts(rows.keys[:-1])
        for cut in [*starts[group_starts(starts[None] // size)].tolist(), int(starts[-1])]:
            if cut > done:
                yield rows[done:cut]
                done = cut
        pending = [rows[done:]]
    yield from pending
