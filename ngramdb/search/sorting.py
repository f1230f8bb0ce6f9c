"""Putting all of a query's matches in order, within a memory budget."""

import pickle
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.deadline import check_deadline
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.counting.spool import Spool
from ngramdb.documents.contents import SpooledBlobs
from ngramdb.search.hits import Query
from ngramdb.search.scan import TextScan


def sorted_numbers(
    scan: TextScan, query: Query, sort: str, width: int, seed: int
) -> Iterator[Array]:
    """Yield the matches' numbers in sorted order, in blocks. They are numbered from 0 by position.

    Tokens are compared whatever their case, up to `width` of them. Ties go by position.
    """
    resources, width = scan.resources, max(width, 1)
    size = {"random": 1, "match": query.pattern.length}.get(sort, width)
    keys = _random_keys(scan, query, seed) if sort == "random" else _keys(scan, query, sort, size)
    # Half a batch, since the text is cached beside it.
    sorter = Sorter(resources.batch_size(size + 2) // 2, resources.spill_dir, Rows.firsts)
    with closing(sorter):
        done = 0
        for block in keys:
            numbers = done + np.arange(block.shape[1])
            done += len(numbers)
            block = np.vstack(
                [block, *np.divmod(numbers, 1 << 30)], dtype=np.int32, casting="unsafe"
            )
            sorter.add(Rows(block, numbers[None]))
        for rows in sorter.blocks():
            check_deadline()
            yield rows.values[0]


def _random_keys(scan: TextScan, query: Query, seed: int) -> Iterator[Array]:
    chance = np.random.default_rng(seed)
    return (chance.random((1, len(hits))) * (1 << 31) for hits in query.hits(scan))


def _keys(scan: TextScan, query: Query, sort: str, size: int) -> Iterator[Array]:
    """Yield the alphabetical ranks of the tokens that each match is sorted by, as columns."""
    ids = {b"": 0}  # a sentence's end comes before any token
    with closing(Spool(scan.resources.spill_dir)) as spool:
        blocks = SpooledBlobs(spool)  # the ranks are known only once every token has been seen
        for hits in query.hits(scan):
            tokens = hits.segment.folded_words[1:-1].split(b" ")
            tokens[0] = b""
            for some in hits.in_parts(size):
                indices = some.tokens() if sort == "match" else some.context(sort, size)
                used = np.flatnonzero(np.bincount(indices.ravel()))
                own_ids = np.zeros(len(tokens), np.int32)
                own_ids[used] = [ids.setdefault(tokens[each], len(ids)) for each in used.tolist()]
                blocks.append(pickle.dumps(own_ids.take(indices)))
        ranks = np.empty(len(ids), np.int32)
        ranks[[ids[token] for token in sorted(ids)]] = np.arange(len(ids))
        for blob in blocks:
            check_deadline()
            yield ranks.take(pickle.loads(blob))  # safe, since this job wrote it
