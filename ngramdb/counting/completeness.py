"""Filling in the prefixes and suffixes that a list of counts lacks."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.settings import Resources
from ngramdb.tokens.symbols import START_ID


def missing_counts(listed: Iterable[Rows], order: int, resources: Resources) -> Iterator[Rows]:
    """Yield the prefixes and suffixes that a list of n-gram counts lacks, highest order first.

    Each gets the least count that the longer n-grams allow. That is the larger of two sums: over
    the n-grams that it starts, and over those that it ends.
    """
    batch_size = resources.batch_size(order + 3)
    with ExitStack() as stack:
        # The three values of a row are its own count and those two sums.
        sorters = {n: Sorter(batch_size, resources.spill_dir) for n in range(1, order)}
        for sorter in sorters.values():
            stack.callback(sorter.close)

        def add(ngrams: Array, counts: Array, value: int) -> None:
            """Add counts to the n-grams' sorter as the value with this index, 0, 1 or 2."""
            if len(ngrams) in sorters:
                values = np.zeros((3, len(counts)), np.int64)
                values[value] = counts
                sorters[len(ngrams)].add(Rows(ngrams, values))

        def add_to_prefix_and_suffix(ngrams: Array, counts: Array) -> None:
            """Add each n-gram's count to the sums of its prefix and its suffix."""
            add(ngrams[:-1], counts, 1)
            add(ngrams[1:], counts, 2)

        for rows in listed:
            add(rows.keys, rows.values[0], 0)
            add_to_prefix_and_suffix(rows.keys, rows.values[0])
        for n in range(order - 1, 0, -1):
            for block in sorters[n].blocks():
                is_start = block.keys[-1] == START_ID  # which is never counted
                if absent := block.where((block.values[0] == 0) & ~is_start):
                    counts = absent.values.max(axis=0)
                    add_to_prefix_and_suffix(absent.keys, counts)
                    yield Rows(absent.keys, counts[None])
