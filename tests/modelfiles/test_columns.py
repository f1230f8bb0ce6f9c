"""Arrays on disk, compared with arrays in memory."""

import numpy as np

from ngramdb._util.spool import Workspace
from ngramdb.settings import Resources


def test_a_column_larger_than_the_memory_budget_acts_like_an_array():
    chance = np.random.default_rng(0)
    values = np.arange(0, 300_000, 3)
    rows = chance.integers(0, 100_000, 5000)
    with Workspace(Resources.of("1K"), room=100) as workspace:
        column = workspace.column(np.int64)
        column.append(values[:7])
        column.append(values[7:])
        assert (column.take(rows) == values[rows]).all()
        raised = chance.integers(0, 300_000, 5000)
        column.combine(np.maximum, rows, raised)
        np.maximum.at(values, rows, raised)
        column.put(rows[:9], -rows[:9])
        values.put(rows[:9], -rows[:9])
        assert (column[:] == values).all()
