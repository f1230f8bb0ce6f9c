"""An external sort of rows of keys and values, which combines the rows of equal keys.

Input: rows in any order. Output: bounded blocks of distinct keys, in key order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arrays import Array, group_starts, group_sums, lexical_order
from ngramdb._util.spool import Spool

_MAX_RUNS_PER_MERGE = 256
_ROWS_PER_RUN = 1024  # the least that a merge reads from a run; below it, another pass is cheaper
_FIRST_BLOCK_ROWS = 1 << 16  # small, so that the consumer starts early


@dataclass(frozen=True, slots=True)
class KeyedRows:
    """Rows of a table, held as a matrix of keys and one of values, with a column for each row."""

    keys: Array
    values: Array

    def __len__(self) -> int:
        return int(self.keys.shape[1])

    def __getitem__(self, part: slice | Array) -> "KeyedRows":
        return KeyedRows(self.keys[:, part], self.values[:, part])

    def of_model(self, model: int) -> "KeyedRows":
        """Return these rows with a model's id put before each key."""
        models = np.full(len(self), model, self.keys.dtype)
        return KeyedRows(np.vstack([models, self.keys]), self.values)

    def where(self, wanted: Array) -> "KeyedRows":
        """Return the rows for which the boolean mask `wanted` is true."""
        if wanted.all():
            return self
        return KeyedRows(self.keys.compress(wanted, axis=1), self.values.compress(wanted, axis=1))

    @staticmethod
    def join(parts: Sequence["KeyedRows"]) -> "KeyedRows":
        """Return the rows of all the parts, one part after another."""
        keys = np.concatenate([part.keys for part in parts], axis=1)
        return KeyedRows(keys, np.concatenate([part.values for part in parts], axis=1))

    def summed(self) -> "KeyedRows":
        """Sort the rows, add up the values of equal keys, and drop rows whose sums are all 0."""
        order = lexical_order(self.keys)
        keys, values = self.keys.take(order, axis=1), self.values.take(order, axis=1)
        starts = group_starts(keys)
        rows = KeyedRows(keys.take(starts, axis=1), group_sums(values, starts))
        return rows.where(np.asarray(rows.values.any(axis=0)))

    def firsts(self) -> "KeyedRows":
        """Return the first row that has each key, in key order."""
        order = lexical_order(self.keys)
        order = order.take(group_starts(self.keys.take(order, axis=1)))
        return KeyedRows(
            self.keys.take(order, axis=1), self.values.take(order, axis=1).astype(np.int64)
        )

    def narrowed(self) -> "KeyedRows":
        """Return these rows with their values in the smallest integer type that holds them."""
        largest = max(int(self.values.max(initial=0)), -int(self.values.min(initial=0)))
        narrowest = np.min_scalar_type(-largest - 1)
        return KeyedRows(self.keys, self.values.astype(narrowest, copy=False))

    def count_up_to(self, key: Sequence[int]) -> int:
        """Return how many of these sorted rows have this key or a smaller one."""
        start, stop = 0, len(self)
        for tokens, token in zip(self.keys, key, strict=True):
            below, through = tokens[start:stop].searchsorted(
                np.array([token - 1, token], tokens.dtype), "right"
            )
            start, stop = start + int(below), start + int(through)
        return stop


class Sorter:
    """An external sorter that holds about `batch_size` rows in memory, and the rest on disk.

    `combine` takes rows in the order in which they were added, and returns one row for each key, in
    key order.
    """

    def __init__(
        self,
        batch_size: int,
        spill_dir: str | None,
        combine: Callable[[KeyedRows], KeyedRows] = KeyedRows.summed,
    ) -> None:
        self._combine = combine
        self._batch_size = batch_size
        self._spool = Spool(spill_dir)
        self._unsorted: list[KeyedRows] = []
        self._unsorted_rows = 0
        self._runs: list[_Run] = []
        self.sorted_rows = 0

    def add(self, rows: KeyedRows) -> None:
        """Add rows in any order."""
        self._unsorted.append(rows.narrowed())
        self._unsorted_rows += len(rows)
        if self._unsorted_rows >= self._batch_size:
            self.flush()

    def add_run(self, rows: KeyedRows) -> None:
        """Add rows that are already distinct and in key order."""
        self.sorted_rows += len(rows)
        if rows:
            self._runs.append(_Run(self._spool))
            # A small write stays in memory.
            if self.sorted_rows <= min(_ROWS_PER_RUN, self._batch_size):
                self._runs[-1].buffer = rows
            else:
                self._runs[-1].append(rows)

    def continue_run(self, rows: KeyedRows) -> None:
        """Add distinct rows in key order that all come after those of the last run."""
        if not self._runs:
            self._runs.append(_Run(self._spool))
        self.sorted_rows += len(rows)
        self._runs[-1].append(rows)

    def flush(self) -> None:
        """Sort the rows that `add` has gathered, and make them a run."""
        if self._unsorted:
            rows = KeyedRows.join(self._unsorted)
            self._unsorted, self._unsorted_rows = [], 0
            self.add_run(self._combine(rows))

    def blocks(self) -> Iterator[KeyedRows]:
        """Yield all the rows in key order, combined, a block at a time. This uses the sorter up."""
        if not any(run.unread for run in self._runs):  # it is all in memory, so one sort will do
            parts = [run.buffer for run in self._runs if run.buffer] + self._unsorted
            self._runs, self._unsorted = [], []
            if parts and (rows := self._combine(KeyedRows.join(parts))):
                yield rows
        self.flush()
        runs, self._runs = self._runs, []
        fan_in = min(max(self._batch_size // _ROWS_PER_RUN, 4), _MAX_RUNS_PER_MERGE)
        while len(runs) > fan_in:
            groups = [runs[start : start + fan_in] for start in range(0, len(runs), fan_in)]
            runs = [_Run(self._spool) for _ in groups]
            for merged, group in zip(runs, groups, strict=True):
                for block in self._merge(group):
                    merged.append(block)
        yield from self._merge(runs)
        self.close()

    def close(self) -> None:
        self._spool.close()

    def _merge(self, runs: list["_Run"]) -> Iterator[KeyedRows]:
        """Merge sorted runs, and yield their combined rows in blocks of growing size."""
        size = min(_FIRST_BLOCK_ROWS, self._batch_size)
        while runs:
            share = max(size // len(runs), 1)
            buffers = {run: buffer for run in runs if (buffer := run.fill(share))}
            runs = list(buffers)
            # No run can still bring a key at or below the least of their last keys.
            last_keys = [rows.keys[:, -1].tolist() for run, rows in buffers.items() if run.unread]
            bound = min(last_keys, default=None)
            parts = []
            for run, rows in buffers.items():
                cut = len(rows) if bound is None else rows.count_up_to(bound)
                parts.append(rows[:cut])
                run.buffer = rows[cut:]
            if len(parts) == 1:  # one run is in order already
                yield KeyedRows(parts[0].keys, parts[0].values.astype(np.int64))
            elif parts and (block := self._combine(KeyedRows.join(parts))):
                yield block
            size = min(2 * size, max(self._batch_size // 2, 1))


@dataclass(slots=True)
class _Extent:
    """Sorted rows in the spill file that are still to be read."""

    offset: int
    rows: int
    record: np.dtype[np.void]


class _Run:
    """A sorted sequence of rows that is written to the spill file and read back in pieces."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self.unread: list[_Extent] = []
        self.buffer: KeyedRows | None = None

    def append(self, rows: KeyedRows) -> None:
        """Write rows to the spill file as the next part of this run."""
        rows = rows.narrowed()
        key = "key", np.int32, (len(rows.keys),)
        value = "value", rows.values.dtype, (len(rows.values),)
        record = np.dtype([key, value])
        records = np.empty(len(rows), record)
        records["key"], records["value"] = rows.keys.T, rows.values.T
        offset, _ = self._spool.append(records.view(np.uint8).data)
        self.unread.append(_Extent(offset, len(rows), record))

    def fill(self, size: int) -> KeyedRows | None:
        """Top the buffer up to `size` rows and return it, or None once the run is used up."""
        parts = [self.buffer] if self.buffer else []
        missing = size - sum(map(len, parts))
        while self.unread and missing > 0:
            extent = self.unread[0]
            rows = min(missing, extent.rows)
            data = self._spool.read(extent.offset, rows * extent.record.itemsize)
            records = np.frombuffer(data, extent.record)
            parts.append(KeyedRows(records["key"].T.copy(), records["value"].T.copy()))
            extent.offset += len(data)
            extent.rows -= rows
            missing -= rows
            if not extent.rows:
                del self.unread[0]
        self.buffer = KeyedRows.join(parts) if parts else None
        return self.buffer
