"""The one step from counts, or from a mixture, to a finished model.

Exporting, pruning and preloading all start here. The result is a trie of all the parts' n-grams,
in which each has its exact probability. For a mixture, that is SRILM's static interpolation.
"""

from collections.abc import Iterable, Iterator, Sequence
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
from ngramdb.finished.contents import Contents, Counts
from ngramdb.finished.parts import CountedPart, ListedPart, Part
from ngramdb.finished.trie import NgramTrie
from ngramdb.finished.words import TrieWords
from ngramdb.results import ProgressCallback
from ngramdb.tokens.vocabulary import Vocabulary


def finish(
    contents: Contents, workspace: Workspace, progress: ProgressCallback | None, with_usage: bool
) -> NgramTrie:
    """Return a model or mixture as a trie on disk, with its words in text order.

    With `with_usage`, the trie also records how often each n-gram occurs.
    """
    words = TrieWords(contents.vocabulary, contents.vocabulary.ids)
    trie = NgramTrie(workspace, words, max(each.order for each in contents.ingredients))
    parts = [
        CountedPart(each, trie) if isinstance(each, Counts) else ListedPart(each, trie)
        for each in contents.ingredients
    ]
    sorters = _sorted_union(parts, trie, ProgressMeter(progress, "reading", None, "n-grams"))
    total = sum(sorter.sorted_rows for sorter in sorters)
    meter = ProgressMeter(progress, "smoothing", total, "n-grams")
    _fill(trie, parts, [sorter.blocks() for sorter in sorters], meter, with_usage)
    return trie


def finish_in_memory(counts: Counts, vocabulary: Vocabulary) -> NgramTrie:
    """Return one counted model as a trie in memory.

    Its words keep the order of their ids, in which the counts come, so nothing needs sorting.
    """
    words = TrieWords(vocabulary, np.sort(vocabulary.ids))
    trie = NgramTrie(Workspace(), words, counts.order)
    part = CountedPart(counts, trie)
    unigrams = np.zeros((part.width, len(words)), np.int64)
    for rows in part.listed_of_order(1):
        unigrams[:, rows.keys[0]] = rows.values
    orders: list[Iterable[Rows]] = [[Rows(np.arange(len(words))[None], unigrams)]]
    orders += map(part.listed_of_order, range(2, counts.order + 1))
    meter = ProgressMeter(None, "smoothing", None, "n-grams")
    _fill(trie, [part], orders, meter, with_usage=False)
    return trie


def _fill(
    trie: NgramTrie,
    parts: Sequence[Part],
    orders: Sequence[Iterable[Rows]],
    meter: ProgressMeter,
    with_usage: bool,
) -> None:
    """Add each order's sorted n-grams to an empty trie, with their probabilities and back-offs."""
    for sorted_rows, order in zip(orders, trie.orders, strict=True):
        is_highest = order is trie.orders[-1]
        with read_ahead(_whole_contexts(sorted_rows, trie.workspace.block_rows)) as blocks:
            for rows in blocks:
                block = trie.append(rows.keys)
                mixed, shares = np.zeros((2, len(rows)))
                counts = np.zeros(len(rows), np.int64)
                for part, span in zip(parts, _value_spans(parts), strict=True):
                    values = rows.values[span]
                    probs = part.probabilities(rows.keys, block, values, is_highest)
                    mixed += part.weight * probs
                    if with_usage:
                        counts += part.counts(values)
                    if with_usage and not is_highest:
                        shares += part.weight * part.shares(rows.keys, block, values, probs)
                order.probs.append(mixed)
                if with_usage:
                    order.shares.append(shares)
                    order.counts.append(counts)
                meter.advance(len(rows))
    if len(parts) > 1:
        trie.renormalise()
    else:
        for n, order in enumerate(trie.orders[:-1], 1):
            order.backoffs = parts[0].backoffs(n)


def _value_spans(parts: Sequence[Part]) -> list[slice]:
    """Return which of an n-gram's values belong to each part."""
    bounds = np.cumsum([0, *(part.width for part in parts)]).tolist()
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def _sorted_union(parts: Sequence[Part], trie: NgramTrie, meter: ProgressMeter) -> list[Sorter]:
    """Return a sorter for each order, which holds the n-grams of all the parts.

    Every word is added as a unigram, and so are the prefixes and suffixes that the parts lack.
    """
    resources, order = trie.workspace.resources, len(trie.orders)
    # After the parts' values comes a 1, so that no row is dropped for holding only zeros.
    width = sum(part.width for part in parts) + 1
    # Adding rows up joins the values of several parts. One part alone may list an n-gram twice.
    combine = Rows.summed if len(parts) > 1 else Rows.firsts

    def new_sorter(n: int) -> Sorter:
        sorter = Sorter(resources.batch_size(n + width), resources.spill_dir, combine)
        return trie.workspace.enter_context(closing(sorter))

    def blank(ngrams: Array, dtype: Any = np.int8) -> Rows:
        values = np.zeros((width, ngrams.shape[1]), dtype)
        values[-1] = 1
        return Rows(ngrams, values)

    sorters = [new_sorter(n) for n in range(1, order + 1)]
    for part, span in zip(parts, _value_spans(parts), strict=True):
        with read_ahead(part.listed()) as listed:
            for n, blocks in groupby(listed, lambda rows: len(rows.keys)):
                for rows in blocks:
                    wide = blank(rows.keys, np.int64)
                    wide.values[span] = rows.values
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
    """Cut sorted rows into blocks of about `size`, without splitting any context's followers."""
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
