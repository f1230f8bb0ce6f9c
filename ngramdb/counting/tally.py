"""Counting n-grams, and the documents that hold each, in one pass and in bounded memory.

A sorted row's values are the first and the last document that hold its n-gram, the number of
documents that do, and its counts. Documents come in order, so two rows of an n-gram can share only
one: the last of the earlier, which is then the first of the later.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from ngramdb._util.arrays import Array, group_starts, group_sums, lexical_order, tallied
from ngramdb._util.batches import batches
from ngramdb._util.deadline import check_deadline
from ngramdb._util.threads import overlapped
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.settings import Resources


class Tally:
    """The counts of n-grams of one length in some texts, which are numbered from 0."""

    def __init__(self, n: int, resources: Resources, texts: int = 1) -> None:
        self._texts, self._jobs = texts, resources.jobs
        self._batch_size = resources.batch_size(n + texts)
        # A merge has the memory of all the threads to itself.
        self._sorter = Sorter(self._batch_size * (self._jobs + 1), resources.spill_dir, _combined)

    def add(self, occurrences: Iterable[Rows], text: int = 0) -> None:
        """Count a text's n-grams, given a row for each occurrence.

        A row's value, if it has one, is the number of its document. Only the first text has those.
        """
        batched = batches(filter(None, occurrences), len, self._batch_size)
        for run in overlapped(partial(self._counted, text), batched, self._jobs):
            check_deadline()
            self._sorter.add_run(run)

    def add_counts(self, counts: Rows, text: int) -> None:
        """Add n-grams whose value is their count, as in a count list."""
        counts = counts.summed()
        self._sorter.add_run(self._run(counts.keys, text, counts.values[0]))

    def blocks(self) -> Iterator[Rows]:
        """Yield the distinct n-grams, with their number of documents and a count for each text."""
        for block in self._sorter.blocks():
            check_deadline()
            yield Rows(block.keys, block.values[2:])

    def close(self) -> None:
        self._sorter.close()

    def _counted(self, text: int, batch: list[Rows]) -> Rows:
        """Return some occurrences as a sorted run. This runs on a worker thread."""
        rows = Rows.join(batch)
        batch.clear()
        if not len(rows.values):
            keys, counts = tallied(rows.keys)
            return self._run(keys, text, counts)
        keys, (documents,), starts, lasts = _sorted(rows)
        is_new = documents != np.roll(documents, 1)
        is_new[starts] = True
        run = self._run(keys, text, lasts + 1 - starts)
        run.values[:3] = documents.take(starts), documents.take(lasts), group_sums(is_new, starts)
        return run.narrowed()

    def _run(self, keys: Array, text: int, counts: Array) -> Rows:
        """Return the rows that have one text's counts, and no documents."""
        values = np.zeros((3 + self._texts, len(counts)), np.int64)
        values[3 + text] = counts
        return Rows(keys, values)


def _sorted(rows: Rows) -> tuple[Array, Array, Array, Array]:
    """Return the distinct keys, the values in key order, and each key's first and last place."""
    order = lexical_order(rows.keys)
    keys = rows.keys.take(order, axis=1)
    starts = group_starts(keys)
    lasts = np.append(starts[1:], len(rows)) - 1
    return keys.take(starts, axis=1), rows.values.take(order, axis=1), starts, lasts


def _combined(rows: Rows) -> Rows:
    """Return one row for each n-gram, in key order, given rows in the order of their documents."""
    keys, values, starts, lasts = _sorted(rows)
    is_repeat = (values[0] == np.roll(values[1], 1)) & (values[2] > 0)
    is_repeat[starts] = False
    values[2] -= is_repeat
    sums = group_sums(values[2:], starts)
    return Rows(keys, np.array([values[0].take(starts), values[1].take(lasts), *sums]))
