"""Putting a finished model's n-grams in the order of KenLM's trie, within the memory budget."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.threads import read_ahead
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.finished.trie import Block, NgramTrie


class Reversed(NamedTuple):
    """Consecutive records: each one's first word, number of children, and two values."""

    words: Array
    children: Array
    probs: Array
    backoffs: Array


class Reverser:
    """Sorts each order by its suffixes' new places, and then by KenLM's id of its first words.

    `ids` has that id for each word's number. Orders must be asked for from the unigrams up.
    """

    def __init__(self, trie: NgramTrie, ids: Array) -> None:
        self._trie, self._ids, self._column = trie, ids, trie.workspace.column
        # For each row of the order that was sorted last.
        self._places, self._first_words = self._column(np.int32, 1), self._column(np.int32)

    def sorted(self, n: int, valued: Iterable[tuple[Block, Array, Array]]) -> Iterator[Reversed]:
        """Yield an order's records, given each of its blocks with two integers for each n-gram."""
        trie, resources = self._trie, self._trie.workspace.resources
        size = trie.sizes[n - 1] if n < len(trie.orders) else 0  # no later order needs the highest
        children, places = self._column(np.int32, size), self._column(np.int32, size)
        for block in trie.orders[n].blocks() if size else ():
            children.combine(np.add, block.suffixes, np.ones(len(block.suffixes), np.int32))
        first_words, done = self._column(np.int32), 0
        with closing(Sorter(resources.batch_size(4), resources.spill_dir, Rows.firsts)) as sorter:
            for block, *values in valued:
                words = self._ids if n == 1 else self._first_words.take(block.parents)
                if size:
                    first_words.append(words)
                    values += np.arange(block.rows.start, block.rows.stop), children[block.rows]
                keys = np.array([self._places.take(block.suffixes), words], np.int32)
                sorter.add(Rows(keys, np.array(values, np.int64)))
            with read_ahead(sorter.blocks()) as blocks:
                for rows in blocks:
                    probs, backoffs, *rest = rows.values
                    if size:
                        places.put(rest[0], done + np.arange(len(rows)))
                    done += len(rows)
                    yield Reversed(rows.keys[1], rest[1] if size else 0 * probs, probs, backoffs)
        self._places, self._first_words = places, first_words
