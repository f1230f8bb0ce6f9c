"""Checking that a count file holds every prefix and suffix of its n-grams."""

from collections.abc import Iterable

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.settings import Resources
from ngramdb.tokens.symbols import NO_ID, START_ID


def first_missing(ngrams: Iterable[Array], order: int, resources: Resources) -> list[int] | None:
    """The ids of a prefix or suffix that is not among the n-grams, if there is one."""
    sorter = Sorter(resources.batch_size(order), resources.spill_dir)

    def note(keys: Array, listed: bool) -> None:
        if 0 < len(keys) < order:
            padded = np.pad(keys, ((order - 1 - len(keys), 0), (0, 0)), constant_values=NO_ID)
            flags = np.array([[listed], [not listed]], np.int8)
            sorter.add(Rows(padded, flags.repeat(keys.shape[1], axis=1)))

    note(np.array([[START_ID]], np.int32), listed=True)
    for keys in ngrams:
        note(keys, listed=True)
        note(keys[:-1], listed=False)
        note(keys[1:], listed=False)
    for block in sorter.blocks():
        if missing := block.where(block.values[0] == 0):
            return [token for token in missing.keys[:, 0].tolist() if token != NO_ID]
    return None
