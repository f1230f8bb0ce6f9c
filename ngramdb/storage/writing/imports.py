"""Functions that write and delete the n-grams of an imported model."""

import json
from contextlib import closing
from itertools import groupby

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import read_ahead
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.errors import ModelError
from ngramdb.finished.listing import NgramListing, as_integers
from ngramdb.messages import few, warn
from ngramdb.settings import Resources
from ngramdb.storage import bulk
from ngramdb.storage.layout import schema
from ngramdb.storage.lookup.imported import ImportDigest
from ngramdb.storage.writing.token_ids import TokenIds
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.symbols import NO_ID, RESERVED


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
        with closing(Sorter(resources.batch_size(n), resources.spill_dir, Rows.firsts)) as sorter:
            for block in blocks:
                sorter.add(Rows(store_ids.take(block.ngrams), as_integers(block)))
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
