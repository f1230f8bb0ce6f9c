"""Writing KenLM's probing binary, whose layout `finished/formats/probing.py` gives."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import BinaryIO

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb._util.cells import PADDING
from ngramdb._util.progress import ProgressMeter
from ngramdb.finished.columns import Column
from ngramdb.finished.formats.probing import bucket_type, header
from ngramdb.finished.hashed.hash_table import (
    SPACE_FACTOR,
    WORD_BUCKET,
    buckets,
    filled,
    homes,
    table_size,
    wrap_around,
)
from ngramdb.finished.hashed.keys import extended, field_keys
from ngramdb.finished.listing import LOG_ZERO
from ngramdb.finished.trie import Block, TrieOrder
from ngramdb.finished.writer import TrieWriter


class KenlmWriter(TrieWriter):
    """A word's number in the trie is its id in the file."""

    def write(self, file: BinaryIO, meter: ProgressMeter) -> None:
        trie, words, counts = self.trie, self.trie.words, self._counts()
        file.write(header(counts))
        keys = field_keys(words.text + PADDING, words.starts, words.lengths)
        entries = buckets(WORD_BUCKET, keys, np.arange(len(words)))[1:]  # <unk> has no bucket
        self._write_table(file, lambda: [entries], WORD_BUCKET, table_size(len(words)))
        lower_keys = None
        for n, order in enumerate(trie.orders, 1):
            dtype = bucket_type(n, len(counts))
            keys_now, all_entries = trie.workspace.column(np.uint64), trie.workspace.column(dtype)
            for block, (probs, backoffs) in zip(order.blocks(), self._weights(n), strict=True):
                keys = order.last_words(block)
                if lower_keys is not None:
                    keys = extended(lower_keys.take(block.suffixes), trie.ngrams(n, block)[0])
                keys_now.append(keys)
                all_entries.append(buckets(dtype, *([keys] if n > 1 else []), probs, backoffs))
                meter.advance(len(keys))
            if n == 1:
                file.write(all_entries[:].tobytes() + bytes(dtype.itemsize))
            else:
                self._write_table(
                    file, partial(_parts, all_entries, order), dtype, table_size(len(order))
                )
            lower_keys = keys_now
        if len(trie.orders) == 1:
            file.write(bytes(bucket_type(2, 2).itemsize))
        file.write(words.text.replace(b"\n", b"\0"))

    def least_size(self) -> int:
        words, counts = self.trie.words, self._counts()
        tables = sum(2 * bucket_type(n, len(counts)).itemsize for n in range(2, len(counts) + 1))
        vocabulary = table_size(len(words)) * WORD_BUCKET.itemsize + len(words.text)
        unigrams = (len(words) + 1) * bucket_type(1, len(counts)).itemsize
        return len(header(counts)) + vocabulary + unigrams + tables

    def sizes(self, n: int, block: Block, priorities: Array) -> Array:
        return np.full(
            len(priorities), SPACE_FACTOR * bucket_type(n, len(self.trie.orders)).itemsize
        )

    def _counts(self) -> list[int]:
        """KenLM has no models of order 1, so such a one gets an empty table of bigrams."""
        return self.trie.sizes if len(self.trie.orders) > 1 else [*self.trie.sizes, 0]

    def _weights(self, n: int) -> Iterator[tuple[Array, Array]]:
        """Each block's log10 probabilities and back-offs, with the flags in their sign bits."""
        order, is_highest = self.trie.orders[n - 1], n == len(self.trie.orders)
        is_prefix, is_suffix = (self.trie.workspace.column(bool, len(order)) for _ in range(2))
        if not is_highest:
            for block in self.trie.orders[n].blocks():
                is_prefix.put(block.parents, np.ones(len(block.parents), bool))
                is_suffix.put(block.suffixes, np.ones(len(block.parents), bool))
        for block in order.blocks():
            probs = np.abs(np.clip(log10s(order.probs[block.rows]), LOG_ZERO, 0))
            backoffs = np.zeros(len(probs), np.float32)
            if not is_highest:
                backoffs += np.maximum(log10s(order.backoffs[block.rows]), LOG_ZERO)
            backoffs[(backoffs == 0) & ~is_prefix[block.rows]] = -0.0
            yield np.where(is_suffix[block.rows], probs, -probs), backoffs

    def _write_table(
        self,
        file: BinaryIO,
        parts: Callable[[], Iterable[Array]],
        dtype: np.dtype[np.void],
        size: int,
    ) -> None:
        """A stretch at a time, with one pass over the entries for each."""
        stretch, offset = self.trie.workspace.window_bytes // dtype.itemsize, file.tell()
        overflow = first = np.empty(0, dtype)
        for start in range(0, size, stretch):
            stop = min(start + stretch, size)
            entries, starts = [overflow], [np.zeros(len(overflow), np.int64)]
            for part in parts():
                slots = homes(part["key"], size)
                inside = np.flatnonzero((slots >= start) & (slots < stop))
                entries.append(part.take(inside))
                starts.append(slots.take(inside) - start)
            table, overflow = filled(np.concatenate(entries), np.concatenate(starts), stop - start)
            file.write(table.view(np.uint8).data)
            if start == 0:
                first = table
        if len(overflow):
            wrap_around(first, overflow)
            file.seek(offset)
            file.write(first.view(np.uint8).data)
            file.seek(0, os.SEEK_END)


def _parts(entries: Column, order: TrieOrder) -> Iterator[Array]:
    return (entries[rows] for rows in order.spans())
