"""Table rows as arrays of keys and values, the form in which counts are sorted and written."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arrays import Array, group_starts, group_sums, lexical_order


@dataclass(frozen=True, slots=True)
class Rows:
    """Rows of a table, held as a matrix of keys and one of values, with a column for each row."""

    keys: Array
    values: Array

    def __len__(self) -> int:
        return int(self.keys.shape[1])

    def __getitem__(self, part: slice | Array) -> "Rows":
        return Rows(self.keys[:, part], self.values[:, part])

    def of_model(self, model: int) -> "Rows":
        """Return these rows with a model's id put before each key."""
        return Rows(np.vstack([np.full(len(self), model, self.keys.dtype), self.keys]), self.values)

    def where(self, wanted: Array) -> "Rows":
        """Return the rows for which the boolean mask `wanted` is true."""
        if wanted.all():
            return self
        return Rows(self.keys.compress(wanted, axis=1), self.values.compress(wanted, axis=1))

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        """Return the rows of all the parts, one part after another."""
        keys = np.concatenate([part.keys for part in parts], axis=1)
        return Rows(keys, np.concatenate([part.values for part in parts], axis=1))

    def summed(self) -> "Rows":
        """Sort the rows, add up the values of equal keys, and drop rows whose sums are all 0."""
        order = lexical_order(self.keys)
        keys, values = self.keys.take(order, axis=1), self.values.take(order, axis=1)
        starts = group_starts(keys)
        rows = Rows(keys.take(starts, axis=1), group_sums(values, starts))
        return rows.where(np.asarray(rows.values.any(axis=0)))

    def firsts(self) -> "Rows":
        """Return the first row that has each key, in key order."""
        order = lexical_order(self.keys)
        order = order.take(group_starts(self.keys.take(order, axis=1)))
        return Rows(self.keys.take(order, axis=1), self.values.take(order, axis=1).astype(np.int64))

    def narrowed(self) -> "Rows":
        """Return these rows with their values in the smallest integer type that holds them."""
        largest = max(int(self.values.max(initial=0)), -int(self.values.min(initial=0)))
        return Rows(self.keys, self.values.astype(np.min_scalar_type(-largest - 1), copy=False))

    def count_up_to(self, key: Sequence[int]) -> int:
        """Return how many of these sorted rows have this key or a smaller one."""
        start, stop = 0, len(self)
        for tokens, token in zip(self.keys, key, strict=True):
            below, through = tokens[start:stop].searchsorted(
                np.array([token - 1, token], tokens.dtype), "right"
            )
            start, stop = start + int(below), start + int(through)
        return stop
