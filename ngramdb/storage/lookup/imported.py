"""Reading a model that was imported from an ARPA file.

Its tables hold log10 values in units of 1e-8, which takes half the room of floats and keeps an ARPA
file's decimals. A probability loses its minus sign. A back-off's sign is its lowest bit.
"""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.rows import Rows
from ngramdb.finished.hashed.keys import ngram_keys, word_keys
from ngramdb.finished.listing import LARGEST_LOG, Entries
from ngramdb.storage import bulk
from ngramdb.storage.damage import damaged
from ngramdb.storage.layout import schema
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.tokens.symbols import RESERVED

_UNITS = 1e8


def as_integers(entries: Entries) -> Array:
    """The two columns of values, as the tables hold them."""
    probs, backoffs = (np.rint(np.abs(logs) * _UNITS).astype(np.int64) for logs in entries[1:])
    return np.stack([probs, backoffs << 1 | (entries.backoffs > 0)])


def as_logs(values: Array) -> tuple[Array, Array]:
    """The reverse of `as_integers`."""
    probs, backoffs = values
    if backoffs.max(initial=0) > 2 * LARGEST_LOG * _UNITS + 1:
        raise damaged("an imported back-off weight is out of range")
    return -probs / _UNITS, (backoffs >> 1) * (2 * (backoffs & 1) - 1) / _UNITS


class ImportDigest:
    """The size of an imported model, and a hash that depends on neither ids nor row order."""

    def __init__(self, order: int, words: Sequence[str], ids: Array) -> None:
        self.ngrams, self.checksum = [0] * order, 0
        self._word_keys = np.zeros(ids.max() + 1, np.uint64)
        self._word_keys[ids] = word_keys(words)

    def add(self, rows: Rows) -> None:
        self.ngrams[len(rows.keys) - 1] += len(rows)
        keys = ngram_keys(
            np.vstack([self._word_keys.take(rows.keys), rows.values.astype(np.uint64)])
        )
        self.checksum = (self.checksum + int(keys.sum())) % (1 << 63)


class ImportedTables:
    """One imported model in one snapshot. As an `NgramListing` it has ids of its own."""

    def __init__(self, snapshot: Snapshot, row: ModelRow) -> None:
        self.snapshot, self.row, self.order = snapshot, row, row.imported_order

    @cached_property
    def store_ids(self) -> Array:
        """Of the reserved tokens and then the words."""
        return np.concatenate([rows.keys[0] for rows in self.rows(1)])

    @property
    def words(self) -> list[str]:
        return self.snapshot.texts(self.store_ids[len(RESERVED) :])

    def entries(self) -> Iterator[Entries]:
        own_ids = np.zeros(self.store_ids.max() + 1, np.int32)
        own_ids[self.store_ids] = np.arange(1, len(self.store_ids) + 1)
        for n in range(1, self.order + 1):
            for rows in self.rows(n):
                yield Entries(own_ids.take(rows.keys), *as_logs(rows.values))

    def rows(self, n: int) -> Iterator[Rows]:
        """All of one order, as the table holds them."""
        return bulk.scan(self.snapshot.driver, schema.arpa[n], self.row.id)

    def find(self, keys: Array, n: int) -> tuple[Array, Array, Array, Array]:
        """The n-grams that start with each key: the key's place, their last ids and their logs."""
        columns = [f"t{n}", "prob", "backoff"]
        places, found = bulk.find(
            self.snapshot.driver, schema.arpa[n], [self.row.id], keys, columns
        )
        return places, found[0], *as_logs(found[1:])

    def recorded(self) -> tuple[list[int], int]:
        """The `ImportDigest` that was saved with it."""
        query = "SELECT ngrams, checksum FROM _imports WHERE model = ?"
        ngrams, recorded = self.snapshot.driver.execute(query, [self.row.id]).fetchone()
        return [int(count) for count in json.loads(ngrams)], recorded
