"""Completing a count list with the shorter n-grams that its longer ones imply."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.sorter import KeyedRows, Sorter
from ngramdb._util.spool import Spool
from ngramdb.db.transaction import TokenIds, Transaction
from ngramdb.documents.contents import SpooledBlobs, SpooledContents
from ngramdb.errors import InputError, option, warn
from ngramdb.ingest.reconciling import Arrival
from ngramdb.settings import Resources
from ngramdb.text.chunks import Chunk, TextDigest
from ngramdb.text.symbols import START_ID, STOP_ID

_ROWS_PER_CHUNK = 50_000


def complete_count_list(
    transaction: Transaction, arrival: Arrival, file: str, resources: Resources
) -> None:
    """Give a count file the shorter n-grams that its longer ones imply.

    Raise InputError if the file's order is not the store's. A new store whose order was not given
    takes the file's.
    """
    old, spool = arrival.contents, Spool(resources.spill_dir)
    longest = max(len(keys) for blob in old.chunks for keys, _ in Chunk.unpack(blob).rows())
    if transaction.order_is_open:
        transaction.set_order(longest)
    order, token_ids = transaction.settings.order, TokenIds(transaction, resources)

    def listed() -> Iterator[KeyedRows]:
        for chunk in map(Chunk.unpack, old.chunks):
            ids = token_ids.encode(chunk)
            for indices, counts in chunk.rows():
                rows = KeyedRows(ids.take(indices), counts[None])
                if len(indices) == longest:
                    _require_order(rows.keys, order, file)
                if len(indices) <= order:
                    yield rows

    filled, added = 0, SpooledBlobs(spool)
    for missing in _missing_counts(listed(), order, resources):
        filled += len(missing)
        for start in range(0, len(missing), _ROWS_PER_CHUNK):
            rows = missing[start : start + _ROWS_PER_CHUNK]
            ngrams = zip(*(token_ids.texts(ids) for ids in rows.keys), strict=True)
            chunk = Chunk.of_counts(list(zip(ngrams, rows.values[0].tolist(), strict=True)))
            added.append(chunk.pack())
    if filled:
        chunks, (row,) = SpooledBlobs(spool, chain(old.chunks, added)), old.rows()
        digest = TextDigest(map(Chunk.unpack, chunks))
        row.figures[1:3, 0] = digest.sentences, digest.words
        arrival.entry = arrival.entry.with_text(digest)
        arrival.contents = SpooledContents(chunks, (), spool, [row])
        warn(f"{file}: filled in {filled:,} shorter n-gram(s) from the longer ones")


def forget_count_list(
    transaction: Transaction, chunks: Iterable[bytes], resources: Resources
) -> None:
    """Delete the tokens that completing a count list added, now that it won't be counted."""
    token_ids = TokenIds(transaction, resources)
    for chunk in map(Chunk.unpack, chunks):
        token_ids.forget_unused(token_ids.encode(chunk))
        token_ids.drop_cache()


def _missing_counts(
    listed: Iterable[KeyedRows], order: int, resources: Resources
) -> Iterator[KeyedRows]:
    """Yield the prefixes and suffixes that a list of n-gram counts lacks, highest order first.

    Each gets the least count that the longer n-grams allow. That is the larger of two sums: over
    the n-grams that it starts, and over those that it ends.
    """
    batch_size = resources.batch_size(order + 3)
    with ExitStack() as stack:
        # The three values of a row are its own count and those two sums.
        sorters = {n: Sorter(batch_size, resources.spill_dir) for n in range(1, order)}
        for sorter in sorters.values():
            stack.callback(sorter.close)

        def add(ngrams: Array, counts: Array, value: int) -> None:
            """Add counts to the n-grams' sorter as the value with this index, 0, 1 or 2."""
            if len(ngrams) in sorters:
                values = np.zeros((3, len(counts)), np.int64)
                values[value] = counts
                sorters[len(ngrams)].add(KeyedRows(ngrams, values))

        def add_to_prefix_and_suffix(ngrams: Array, counts: Array) -> None:
            add(ngrams[:-1], counts, 1)
            add(ngrams[1:], counts, 2)

        for rows in listed:
            add(rows.keys, rows.values[0], 0)
            add_to_prefix_and_suffix(rows.keys, rows.values[0])
        for n in range(order - 1, 0, -1):
            for block in sorters[n].blocks():
                is_start = block.keys[-1] == START_ID  # which is never counted
                if absent := block.where((block.values[0] == 0) & ~is_start):
                    counts = absent.values.max(axis=0)
                    add_to_prefix_and_suffix(absent.keys, counts)
                    yield KeyedRows(absent.keys, counts[None])


def _require_order(longest: Array, order: int, file: str) -> None:
    """Raise InputError unless a count file's longest n-grams suit the store's order."""
    # A corpus of short sentences has no longer n-grams to list.
    are_whole_sentences = ((longest[0] == START_ID) & (longest[-1] == STOP_ID)).all()
    if len(longest) > order or (len(longest) < order and not are_whole_sentences):
        raise InputError(
            f"{file} has counts up to order {len(longest)}, but the store's order is "
            f"{order}; a count file must have the store's order (if it is a stray, leave it out "
            f"with {option('exclude')})"
        )
