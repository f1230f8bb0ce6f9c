"""Checking that a count file fits its store, before it is counted."""

from collections.abc import Iterator

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.build.reading import TokenizedFile, TokenizedText
from ngramdb.counting.completeness import first_missing
from ngramdb.errors import InputError
from ngramdb.messages import option
from ngramdb.settings import Resources
from ngramdb.storage.writing.token_ids import TokenIds
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.symbols import START_ID, STOP_ID


def check_count_file(
    transaction: Transaction, tokenized: TokenizedFile, part: TokenizedText, resources: Resources
) -> None:
    """Refuse a file of another order or with gaps. A new store may take its order from it."""
    if transaction.order_is_open:
        transaction.set_order(part.counts_order)
    order, vocabulary = transaction.settings.order, TokenIds(transaction, resources)

    def ngrams() -> Iterator[Array]:
        for chunk in map(Chunk.unpack, tokenized.blobs(part)):
            ids = vocabulary.encode(chunk)
            for keys in (ids.take(indices) for indices, _ in chunk.rows()):
                if len(keys) == part.counts_order != order:
                    # A corpus of short sentences has no longer n-grams to list.
                    whole = (keys[0] == START_ID) & (keys[-1] == STOP_ID)
                    if len(keys) > order or not whole.all():
                        raise InputError(
                            f"{tokenized.file} has counts up to order {len(keys)}, but the "
                            f"store's order is {order}; a count file must have the store's order "
                            f"(if it is a stray, leave it out with {option('exclude')})"
                        )
                if len(keys) <= order:
                    yield keys

    if missing := first_missing(ngrams(), order, resources):
        ngram = " ".join(vocabulary.texts(np.array(missing)))
        raise InputError(
            f"{tokenized.file} has no count for {ngram!r}; a count file must hold every prefix and "
            "suffix of its n-grams, so don't prune it"
        )
