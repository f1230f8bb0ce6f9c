"""A signed change to the counts of some models, gathered before it is applied.

A key is the model's id and then the n-gram, so that one pass serves any number of models. Each
n-gram has two values: its raw count and its adjusted count. Only n-grams that nothing can extend
to the left are counted from text: those of the highest order and those that begin with `<s>`. The
rest follow from them when the delta is applied, highest order first.
"""

from collections.abc import Iterator

import numpy as np

from ngramdb._util.arrays import Array, tallied
from ngramdb._util.sorter import Rows, Sorter
from ngramdb.settings import Resources
from ngramdb.text.symbols import NO_ID, START_ID
from ngramdb.text.windows import windows


def count_batch(batch: Array, order: int, sign: int) -> list[Rows]:
    """Count a batch's n-grams, and return one sorted run of rows for each order that has any.

    The batch has two rows: token ids, starting with their history, and the model of each. `sign` is
    1 to add the text and -1 to remove it. This runs on a worker.
    """
    ids, models = batch
    keys = np.vstack([models[order - 1 :], windows(ids, order)])
    keys, counts = tallied(keys)
    counted = Rows(keys, sign * counts[None])
    lengths = (keys[1:] != NO_ID).sum(axis=0, dtype=np.int8)
    runs = []
    for n in range(1, order + 1):
        if rows := counted.where(lengths == n):
            ngrams = rows.keys[[0, *range(-n, 0)]]
            runs.append(_with_adjusted(ngrams, rows.values[0], order).narrowed())
    return runs


def _with_adjusted(keys: Array, counts: Array, order: int) -> Rows:
    """Return rows that hold each n-gram's raw count and its starting adjusted count.

    That is the raw count for an n-gram that begins with `<s>`, and 0 for any other. The highest
    order always gets 0, since it is only ever asked for raw counts.
    """
    adjusted = counts * (keys[1] == START_ID) if len(keys) - 1 < order else np.zeros_like(counts)
    return Rows(keys, np.array([counts, adjusted]))


def _suffixes(keys: Array) -> Array:
    """Return the keys without each n-gram's first token, keeping the model's id."""
    return np.concatenate([keys[:1], keys[2:]])


class Delta:
    """Pending changes to the counts of n-grams of every order, sorted in bounded memory."""

    def __init__(self, order: int, resources: Resources) -> None:
        self.order = order
        self.batch_size = resources.batch_size(order)
        self._sorters = [Sorter(self.batch_size, resources.spill_dir) for _ in range(order)]

    def add_run(self, rows: Rows) -> None:
        """Add rows of one order that are distinct and in key order."""
        self._sorters[len(rows.keys) - 2].add_run(rows)

    def add_counts(self, model: int, ngrams: Array, counts: Array) -> None:
        """Add n-grams of one order from a count file, with their counts.

        A count file lists the lower orders itself, so the count that `pass_down` will later add to
        each n-gram's suffix is subtracted here.
        """
        keys = np.vstack([np.full_like(ngrams[0], model), ngrams])
        self.add_run(_with_adjusted(keys, counts, self.order).summed())
        if len(ngrams) > 1:
            self.add_run(Rows(_suffixes(keys), np.array([-counts, np.zeros_like(counts)])).summed())

    def pass_down(self, keys: Array, counts: Array, births: Array) -> None:
        """Add the changes of some n-grams to their suffixes, which are one order lower.

        `counts` changes a suffix's raw count. `births` changes its adjusted count, the number of
        its distinct left neighbours: it is 1 for a new n-gram, -1 for one that has gone, or else 0.
        """
        if (n := len(keys) - 1) > 1:
            self._sorters[n - 2].add(Rows(_suffixes(keys), np.array([counts, births])))

    def blocks(self, n: int) -> Iterator[Rows]:
        """Yield the changes of order `n` in key order. Pass the higher orders down first."""
        return self._sorters[n - 1].blocks()

    def estimate(self) -> int:
        """Return roughly how many rows will change, for a progress bar.

        The estimate allows for lower orders having fewer rows.
        """
        return sum(sorter.sorted_rows for sorter in self._sorters) * max(self.order, 2) * 2 // 5

    def close(self) -> None:
        for sorter in self._sorters:
            sorter.close()
