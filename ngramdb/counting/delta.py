"""A signed change to one model's counts, gathered before it is applied.

Each n-gram has two values: its raw count and its adjusted count. Only n-grams that nothing can
extend to the left are counted from text: those of the highest order and those that begin with
`<s>`. The rest follow from them when the delta is applied, highest order first.
"""

from collections.abc import Iterator

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.counting.windows import windows
from ngramdb.settings import Resources
from ngramdb.tokens.symbols import NO_ID, START_ID


def count_batch(batch: Array, order: int, sign: int) -> list[Rows]:
    """Sorted counts of a batch of ids, one run for each order that has any. Runs on a worker."""
    keys = windows(batch, order)
    counted = Rows(keys, np.full((1, keys.shape[1]), sign, np.int8)).summed()
    runs = []
    start = 0
    for n in range(1, order + 1):  # padding sorts first, so shorter n-grams do
        stop = len(counted) if n == order else int(np.sum(counted.keys[-n - 1] == NO_ID))
        if stop > start:
            rows = counted[start:stop]
            runs.append(_with_adjusted(rows.keys[-n:], rows.values[0], order).narrowed())
        start = stop
    return runs


def _with_adjusted(keys: Array, counts: Array, order: int) -> Rows:
    """An n-gram that begins with `<s>` has its raw count as its adjusted count.

    The highest order keeps none, since it is only ever asked for raw counts.
    """
    return Rows(keys, np.stack([counts, counts * (keys[0] == START_ID) * (len(keys) < order)]))


class Delta:
    """Changes to n-grams of every order, in bounded memory."""

    def __init__(self, order: int, resources: Resources) -> None:
        self.order = order
        self.batch_size = resources.batch_size(order)
        self._sorters = [Sorter(self.batch_size, resources.spill_dir) for _ in range(order)]

    def add_run(self, rows: Rows) -> None:
        self._sorters[len(rows.keys) - 1].add_run(rows)

    def add_counts(self, keys: Array, counts: Array) -> None:
        """Add rows of a count file.

        It lists lower orders itself, so what each row will pass to its suffix is cancelled here.
        """
        self.add_run(_with_adjusted(keys, counts, self.order).summed())
        if len(keys) > 1:
            self.add_run(Rows(keys[1:], np.stack([-counts, np.zeros_like(counts)])).summed())

    def pass_down(self, keys: Array, counts: Array, births: Array) -> None:
        """Give the suffixes of changed n-grams their occurrences and their left neighbours."""
        if len(keys) > 1:
            self._sorters[len(keys) - 2].add(Rows(keys[1:], np.stack([counts, births])))

    def blocks(self, n: int) -> Iterator[Rows]:
        """The changes of one order, in key order. Higher orders must be passed down first."""
        return self._sorters[n - 1].blocks()

    def estimate(self) -> int:
        """Roughly how many rows will change, for a progress bar: lower orders have fewer."""
        return sum(sorter.sorted_rows for sorter in self._sorters) * max(self.order, 2) * 2 // 5

    def close(self) -> None:
        for sorter in self._sorters:
            sorter.close()
