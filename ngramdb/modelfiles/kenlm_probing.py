"""KenLM's probing binary format.

After the header come a hash table of the words, the unigrams by id, a hash table for each higher
order, and the words by id. A probability's sign bit is cleared if a longer n-gram ends with this
one, which KenLM's searches rely on.
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.spool import Column, Workspace
from ngramdb.errors import InputError
from ngramdb.modelfiles.hashed_tables import HashedTables, bucket_type
from ngramdb.modelfiles.hashing import (
    SPACE_FACTOR,
    WORD_BUCKET,
    buckets,
    extended,
    field_keys,
    filled,
    homes,
    table_size,
    word_key,
    wrap_around,
)
from ngramdb.modelfiles.kenlm_binary import (
    PROBING,
    TRIES,
    BinaryHeader,
    KenlmFormat,
    Sections,
    kind_of,
    log_weights,
)
from ngramdb.modelfiles.ngram_trie import Block, NgramTrie
from ngramdb.modelfiles.tables import NgramListing
from ngramdb.results import ProgressCallback
from ngramdb.text.symbols import UNKNOWN

_WORDS_HEADER = struct.Struct("<II")  # version, and the number of ids


class ProbingFormat(KenlmFormat):
    """Maps and writes KenLM's probing binaries."""

    def recognises(self, head: bytes) -> bool:
        return kind_of(head) not in (None, *TRIES)

    def open_listing(self, path: str, progress: ProgressCallback | None = None) -> NgramListing:
        raise InputError(
            f"{path} is a probing binary, whose keys don't reveal their n-grams; import the ARPA "
            "file or a trie"
        )

    def tables(self, sections: Sections) -> HashedTables:
        counts, space_factor = sections.header.counts, sections.header.space_factor
        version, ids = sections.take("<u4", 2).tolist()
        # `<unk>` has one id, whether the ARPA file left it out or also listed it as `<UNK>`.
        if version or not 1 <= ids <= counts[0] + 1:
            raise ValueError("its vocabulary makes no sense")
        words = sections.take(WORD_BUCKET, table_size(counts[0], space_factor))
        orders = [sections.take(bucket_type(1, len(counts)), counts[0] + 1)[:ids]]
        for n, count in enumerate(counts[1:], 2):
            table = sections.take(bucket_type(n, len(counts)), table_size(count, space_factor))
            keys = table["key"]
            if all(keys[start : start + 1000].all() for start in range(0, len(keys), 1000)):
                raise ValueError("one of its hash tables is full")  # so a search would never end
            orders.append(table)
        return HashedTables(sections.vocabulary(_keys_by_id(words, ids)), orders, counts)

    def write(self, trie: NgramTrie, file: BinaryIO, meter: ProgressMeter) -> None:
        """Write the model. A word's number in the trie becomes its id in the file."""
        words, counts = trie.words, BinaryHeader.of(PROBING, trie).counts
        file.write(_header(trie))
        keys = field_keys(words.text, words.starts, words.lengths)
        entries = buckets(WORD_BUCKET, keys, np.arange(len(words)))[1:]  # <unk> has no bucket
        _write_table(file, trie.workspace, entries, table_size(len(words)))
        lower_keys = None
        for n, order in enumerate(trie.orders, 1):
            dtype = bucket_type(n, len(counts))
            keys_now, all_entries = trie.workspace.column(np.uint64), trie.workspace.column(dtype)
            for block, probs, backoffs in _weights(trie, n):
                keys = order.words[block.rows]
                if lower_keys is not None:
                    first_words = trie.ngrams(n, block)[0].astype(np.uint64)
                    keys = extended(lower_keys.take(block.suffixes), first_words)
                keys_now.append(keys)
                all_entries.append(buckets(dtype, *([keys] if n > 1 else []), probs, backoffs))
                meter.advance(len(keys))
            if n == 1:
                file.write(all_entries[:].tobytes() + bytes(dtype.itemsize))
            else:
                _write_table(file, trie.workspace, all_entries, table_size(len(order)))
            lower_keys = keys_now
        if len(trie.orders) == 1:
            file.write(bytes(bucket_type(2, 2).itemsize))
        file.write(words.text.replace(b"\n", b"\0"))

    def unigram_bytes(self, trie: NgramTrie) -> int:
        words, counts = trie.words, BinaryHeader.of(PROBING, trie).counts
        tables = sum(2 * bucket_type(n, len(counts)).itemsize for n in range(2, len(counts) + 1))
        vocabulary = table_size(len(words)) * WORD_BUCKET.itemsize + len(words.text)
        unigrams = (len(words) + 1) * bucket_type(1, len(counts)).itemsize
        return len(_header(trie)) + vocabulary + unigrams + tables

    def ngram_bytes(self, trie: NgramTrie, n: int, block: Block, priorities: Array) -> Array:
        return np.full(len(priorities), SPACE_FACTOR * bucket_type(n, len(trie.orders)).itemsize)


def _header(trie: NgramTrie) -> bytes:
    """Return the bytes that come before the hash table of the words."""
    return BinaryHeader.of(PROBING, trie).packed() + _WORDS_HEADER.pack(0, len(trie.words))


def _keys_by_id(table: Array, ids: int) -> Array:
    """Return each word's hash, in order of id, from the file's hash table of words."""
    used = table[table["key"] != 0]
    if len(used) != ids - 1 or used["id"].max(initial=0) >= ids:
        raise ValueError("its table of words doesn't match their number")
    keys = np.zeros(ids, np.uint64)
    keys[used["id"]] = used["key"]
    keys[0] = word_key(UNKNOWN.encode())
    if not keys.all():
        raise ValueError("a word has no id")
    return keys


def _weights(trie: NgramTrie, n: int) -> Iterator[tuple[Block, Array, Array]]:
    """Yield what `log_weights` does, with the flag in each probability's sign bit too."""
    is_suffix = trie.workspace.column(bool, trie.sizes[n - 1])
    for block in trie.orders[n].blocks() if n < len(trie.orders) else ():
        is_suffix.put(block.suffixes, np.ones(len(block.suffixes), bool))
    for block, probs, backoffs in log_weights(trie, n):
        yield block, np.copysign(probs, np.where(is_suffix[block.rows], 1, -1)), backoffs


def _write_table(file: BinaryIO, workspace: Workspace, held: Array | Column, size: int) -> None:
    """Write a hash table of `size` buckets that holds some entries.

    To bound memory, it is filled a stretch at a time, with one pass over the entries for each.
    """
    stretch, offset = workspace.window_bytes // held.dtype.itemsize, file.tell()
    overflow = first = np.empty(0, held.dtype)
    for start in range(0, size, stretch):
        stop = min(start + stretch, size)
        entries, starts = [overflow], [np.zeros(len(overflow), np.int64)]
        for row in range(0, len(held), workspace.block_rows):
            part = held[row : row + workspace.block_rows]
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
