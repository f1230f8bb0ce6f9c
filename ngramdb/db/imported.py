"""Reading and writing a model that was imported into a store from an ARPA file.

Its tables hold each n-gram's two log10 values in the form that `as_integers` gives.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import groupby

import numpy as np

from ngramdb._util.arrays import Array, distinct
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.sorter import KeyedRows, Sorter
from ngramdb._util.threads import read_ahead
from ngramdb.db import bulk, schema
from ngramdb.db.damage import checked_row, damaged
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sqlite_errors import translate_errors
from ngramdb.db.stored_vocabulary import StoredVocabulary
from ngramdb.db.transaction import TokenIds, Transaction
from ngramdb.errors import ModelError, few, warn
from ngramdb.modelfiles.hashing import ngram_keys, word_keys
from ngramdb.modelfiles.tables import (
    LARGEST_LOG,
    BackoffTables,
    Entries,
    NgramListing,
    as_integers,
    as_logs,
)
from ngramdb.settings import Resources
from ngramdb.text.symbols import NO_ID, RESERVED, START_ID
from ngramdb.text.windows import Ngram


class ImportDigest:
    """Adds up an imported model's sizes, and a checksum that ignores ids and row order."""

    def __init__(self, order: int, words: Sequence[str], ids: Array) -> None:
        self.ngrams, self.checksum = [0] * order, 0
        self._word_keys = np.zeros(ids.max() + 1, np.uint64)
        self._word_keys[ids] = word_keys(words)

    def add(self, rows: KeyedRows) -> None:
        """Count some rows of one order, and add them to the checksum."""
        self.ngrams[len(rows.keys) - 1] += len(rows)
        keys = ngram_keys(
            np.vstack([self._word_keys.take(rows.keys), rows.values.astype(np.uint64)])
        )
        self.checksum = (self.checksum + int(keys.sum())) % (1 << 63)


class ImportedTables(BackoffTables, NgramListing):
    """An imported model in one snapshot, to search query by query or to list whole.

    It is searched by the store's ids, but listed under ids of its own, as every listing is.
    `order` may be lower than the model's own.
    """

    def __init__(self, snapshot: Snapshot, row: ModelRow, order: int | None = None) -> None:
        self._snapshot, self._row = snapshot, row
        self.order = order or row.imported_order
        self.vocabulary = StoredVocabulary(snapshot, [row])

    def find(self, ngrams: Array) -> tuple[Array, Array, Array]:
        keys, inverse = distinct(ngrams)
        places, _, probs, backoffs = self._starting_with(keys, len(keys))
        values = np.zeros((3, keys.shape[1]))
        values[:, places] = np.ones(len(places)), probs, backoffs
        listed, probs, backoffs = values.take(inverse, axis=1)
        return listed > 0, probs, backoffs

    def followers(self, context: Ngram) -> tuple[Array, Array]:
        key = np.array(context, np.int32)[:, None]
        _, ids, probs, _ = self._starting_with(key, len(context) + 1)
        return ids[ids != START_ID], probs[ids != START_ID]

    def listing(self) -> NgramListing:
        return self

    @cached_property
    def store_ids(self) -> Array:
        """Return the store's ids of the reserved tokens and then of the model's words."""
        return np.concatenate([rows.keys[0] for rows in self.rows(1)])

    @property
    def words(self) -> list[str]:
        with translate_errors(self._snapshot.path, self._snapshot.connection):
            return self._snapshot.texts(self.store_ids[len(RESERVED) :])

    def entries(self) -> Iterator[Entries]:
        own_ids = np.zeros(self.store_ids.max() + 1, np.int32)
        own_ids[self.store_ids] = np.arange(1, len(self.store_ids) + 1)
        for n in range(1, self.order + 1):
            for rows in self.rows(n):
                yield Entries(own_ids.take(rows.keys), *_checked_logs(rows.values))

    def rows(self, n: int) -> Iterator[KeyedRows]:
        """Yield all the n-grams of one order, as the table holds them.

        SQLite's errors name this store, even if the caller is writing the rows to another.
        """
        snapshot = self._snapshot
        with translate_errors(snapshot.path, snapshot.connection):
            yield from bulk.scan(snapshot.driver, schema.arpa[n], self._row.id, ["prob", "backoff"])

    def recorded(self) -> tuple[list[int], int]:
        """Return the sizes and the checksum that were saved when the model was imported."""
        query = "SELECT ngrams, checksum FROM _imports WHERE model = ?"
        rows = self._snapshot.driver.execute(query, [self._row.id])
        ngrams, checksum = checked_row(rows, "the record of an import", str, int)
        return bulk.integers([ngrams.strip("[]")])[0].tolist(), checksum

    @cached_property
    def _last_id(self) -> int:
        return bulk.last_unigram_id(self._snapshot.driver, schema.arpa[1], self._row.id)

    def _starting_with(self, keys: Array, n: int) -> tuple[Array, Array, Array, Array]:
        """Find the n-grams of order n that start with each key.

        Returns, for each one found, its key's place, its last id, and its two log10 values.
        """
        columns = [f"t{n}", "prob", "backoff"]
        driver = self._snapshot.driver
        places, found = bulk.find(driver, schema.arpa[n], [self._row.id], keys, columns)
        ids = bulk.checked_ids(found[0], self._last_id)
        return places, ids, *_checked_logs(found[1:])


def _checked_logs(values: Array) -> tuple[Array, Array]:
    """Return the log10 values of some rows, or raise `DamageError` if a weight is impossible."""
    probs, backoffs = as_logs(values)
    if np.abs(backoffs).max(initial=0) > LARGEST_LOG:
        raise damaged("an imported back-off weight is out of range")
    return probs, backoffs


def write_import(
    transaction: Transaction,
    model: int,
    listing: NgramListing,
    resources: Resources,
    meter: ProgressMeter,
) -> None:
    """Write a listing's n-grams to a model that has no rows, with their checksum.

    An n-gram that is listed twice keeps its first values, with a warning.
    """
    driver, entries = transaction.connection.driver, listing.entries()
    words = [*RESERVED, *listing.words]
    ids = _token_ids(transaction, words, resources)
    digest = ImportDigest(listing.order, words, ids)
    store_ids = np.concatenate([[NO_ID], ids], dtype=np.int32)  # indexed by the listing's ids
    listed = 0
    for n, blocks in groupby(entries, lambda block: len(block.ngrams)):
        with closing(
            Sorter(resources.batch_size(n), resources.spill_dir, KeyedRows.firsts)
        ) as sorter:
            for block in blocks:
                sorter.add(KeyedRows(store_ids.take(block.ngrams), as_integers(block)))
                listed += len(block.probs)
            sorter.flush()
            meter.expect(sorter.sorted_rows)
            with read_ahead(sorter.blocks()) as in_order:
                for rows in in_order:
                    bulk.replace_rows(driver, schema.arpa[n], rows.of_model(model))
                    digest.add(rows)
                    meter.advance(len(rows))
    if repeats := listed - sum(digest.ngrams):
        warn(f"left out {repeats:,} n-gram(s) that the model had already listed")
    driver.execute(
        "REPLACE INTO _imports VALUES (?, ?, ?, ?)",
        (model, listing.order, json.dumps(digest.ngrams), digest.checksum),
    )
    driver.execute(
        "UPDATE _models SET vocab_size = ?, revision = (SELECT revision + 1 FROM _settings) "
        "WHERE id = ?",
        (len(words) - 1, model),
    )


def delete_import(transaction: Transaction, model: int) -> Array:
    """Delete an imported model's n-grams, and return the ids of the tokens that it held."""
    execute = transaction.connection.driver.execute
    held = execute("SELECT group_concat(t1) FROM _arpa_1 WHERE model = ?", [model]).fetchone()
    for table in *schema.arpa.values(), schema.imports:
        execute(f"DELETE FROM {table.name} WHERE model = ?", [model])
    return bulk.integers(held).ravel()


def _token_ids(transaction: Transaction, words: list[str], resources: Resources) -> Array:
    """Return the store's id of each word, adding new ones unless the vocabulary is fixed."""
    ids = bulk.token_ids(transaction.connection.driver, words)
    new = [word for word, id in zip(words, ids.tolist(), strict=True) if id == NO_ID]
    if new and transaction.settings.fixed_vocab:
        raise ModelError(
            f"the store has a fixed vocabulary, which lacks {len(new):,} of the model's words: "
            f"{few(new)}; import it into another store"
        )
    ids[ids == NO_ID] = TokenIds(transaction, resources).add(new)
    return ids
