"""Checking that a count file fits its store, before it is counted."""

from collections.abc import Iterator

import numpy as np

from ngramdb.arrays import Array
from ngramdb.counting.completeness import first_missing
from ngramdb.errors import InputError
from ngramdb.settings import Resources
from ngramdb.storage.transaction import Transaction
from ngramdb.storage.vocabulary import Vocabulary
from ngramdb.symbols import START_ID, STOP_ID
from ngramdb.tasks.reading import Part, Reading
from ngramdb.text.chunks import Chunk


def check_count_file(
    transaction: Transaction, reading: Reading, part: Part, resources: Resources
) -> None:
    if transaction.order_is_open:
        transaction.set_order(part.counts_order)
    order, vocabulary = transaction.settings.order, Vocabulary(transaction.connection)

    def ngrams() -> Iterator[Array]:
        for chunk in map(Chunk.unpack, reading.blobs(part)):
            (ids,) = vocabulary.encode([chunk])
            for keys in (ids.take(indices) for indices, _ in chunk.rows()):
                if len(keys) == part.counts_order != order:
                    # A corpus of short sentences has no longer n-grams to list.
                    whole = (keys[0] == START_ID) & (keys[-1] == STOP_ID)
                    if len(keys) > order or not whole.all():
                        raise InputError(
                            f"{reading.file} has counts up to order {len(keys)}, but the store's "
                            f"order is {order}; a count file must have the store's order"
                        )
                if len(keys) <= order:
                    yield keys

    if missing := first_missing(ngrams(), order, resources):
        ngram = " ".join(vocabulary.texts(np.array(missing)))
        raise InputError(
            f"{reading.file} has no count for {ngram!r}; a count file must hold every prefix and "
            "suffix of its n-grams, so don't prune it"
        )
