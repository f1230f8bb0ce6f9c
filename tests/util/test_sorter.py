"""Sorting and merging runs of rows, compared with a plain dictionary."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ngramdb._util.sorter import KeyedRows, Sorter

_row = st.tuples(st.integers(1, 4), st.integers(1, 9), st.sampled_from([-1, 1, 300, 2**40]))


def as_rows(triples):
    """Return `KeyedRows` for triples of (first token, second token, value)."""
    table = np.array(triples, np.int64).T
    return KeyedRows(table[:2].astype(np.int32), table[2:])


@given(st.lists(st.lists(_row, min_size=1), max_size=12), st.sampled_from([1, 3, 1000]))
def test_runs_merge_in_order_and_drop_totals_of_zero(batches, batch_size):
    sorter, totals = Sorter(batch_size, "."), Counter()
    for number, batch in enumerate(batches):
        if number % 2:
            sorter.add(as_rows(batch))
        else:
            sorter.add_run(as_rows(batch).summed())
        for first, second, value in batch:
            totals[first, second] += value
    merged = [row for b in sorter.blocks() for row in np.vstack([b.keys, b.values]).T.tolist()]
    assert merged == [[*key, total] for key, total in sorted(totals.items()) if total]


def test_count_up_to_includes_the_key_itself():
    rows = as_rows([(1, 2, 1), (1, 5, 1), (3, 1, 1)])
    assert [rows.count_up_to(key) for key in ([1, 1], [1, 2], [2, 9], [3, 1])] == [0, 1, 2, 3]
