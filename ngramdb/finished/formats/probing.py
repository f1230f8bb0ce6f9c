"""KenLM's probing binary format, version 5.

After the header come a hash table of the words, the unigrams by id, a hash table for each higher
order, and the words by id. KenLM's id 0 is `<unk>`. Two sign bits are flags for its searches:
a probability's is cleared if a longer n-gram ends with this one, and a back-off of -0.0 says that
none starts with it.
"""

import mmap
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import BinaryIO

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb._util.cells import PADDING
from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import InputError, ModelError
from ngramdb.finished.columns import Column, Workspace
from ngramdb.finished.formats.format import ModelFormat
from ngramdb.finished.hashed.hash_table import (
    SPACE_FACTOR,
    WORD_BUCKET,
    buckets,
    filled,
    homes,
    table_size,
    wrap_around,
)
from ngramdb.finished.hashed.keys import extended, field_keys, word_key
from ngramdb.finished.hashed.tables import HashedTables, bucket_type
from ngramdb.finished.hashed.vocabulary import HashedVocabulary
from ngramdb.finished.listing import LOG_ZERO, NgramListing
from ngramdb.finished.mapped_file import MappedFile
from ngramdb.finished.trie import Block, NgramTrie, TrieOrder
from ngramdb.results import ProgressCallback
from ngramdb.settings import MAX_ORDER
from ngramdb.tokens.symbols import START, STOP, UNKNOWN

_SIGNATURE = b"mmap lm "

_MAGIC = _SIGNATURE + b"http://kheafield.com/code format version 5\n"
# The numbers after the magic text show the byte order of the machine that wrote the file.
_PREAMBLE = struct.pack("<56s3f3IQ", _MAGIC, 0, 1, -0.5, 1, 0xFFFFFFFF, 0, 1)
_PARAMETERS = struct.Struct("<B3xfi?3xI")  # order, space factor, type, has words, search version
_WORDS_HEADER = struct.Struct("<II")  # version, and the number of ids
_OTHER_TYPES = {
    1: "probing model with rest costs",
    2: "trie",
    3: "quantised trie",
    4: "trie",
    5: "quantised trie",
}


class ProbingFormat(ModelFormat):
    """Maps and writes KenLM's probing binaries."""

    is_binary = True

    def recognises(self, head: bytes) -> bool:
        return head.startswith(_SIGNATURE)

    def open_listing(self, path: str, progress: ProgressCallback | None = None) -> NgramListing:
        raise InputError(
            f"{path} is a KenLM binary, whose keys don't reveal their n-grams; import the ARPA file"
        )

    def open_tables(self, path: str) -> HashedTables:
        """Map a file into memory. Every size is checked first, as the compiled loops check none."""
        file = MappedFile(path)
        try:
            tables = _tables(path, file.data)
        except (struct.error, ValueError, OverflowError) as error:
            raise InputError(f"{path} is a truncated or damaged KenLM binary ({error})") from None
        tables.file = file
        return tables

    def write(self, trie: NgramTrie, file: BinaryIO, meter: ProgressMeter) -> None:
        """Write the model. A word's number in the trie becomes its id in the file."""
        words, counts = trie.words, _counts(trie)
        file.write(_header(counts))
        keys = field_keys(words.text + PADDING, words.starts, words.lengths)
        entries = buckets(WORD_BUCKET, keys, np.arange(len(words)))[1:]  # <unk> has no bucket
        _write_table(file, trie.workspace, lambda: [entries], WORD_BUCKET, table_size(len(words)))
        lower_keys = None
        for n, order in enumerate(trie.orders, 1):
            dtype = bucket_type(n, len(counts))
            keys_now, all_entries = trie.workspace.column(np.uint64), trie.workspace.column(dtype)
            for block, (probs, backoffs) in zip(order.blocks(), _weights(trie, n), strict=True):
                keys = order.last_words(block)
                if lower_keys is not None:
                    keys = extended(lower_keys.take(block.suffixes), trie.ngrams(n, block)[0])
                keys_now.append(keys)
                all_entries.append(buckets(dtype, *([keys] if n > 1 else []), probs, backoffs))
                meter.advance(len(keys))
            if n == 1:
                file.write(all_entries[:].tobytes() + bytes(dtype.itemsize))
            else:
                parts = partial(_parts, all_entries, order)
                _write_table(file, trie.workspace, parts, dtype, table_size(len(order)))
            lower_keys = keys_now
        if len(trie.orders) == 1:
            file.write(bytes(bucket_type(2, 2).itemsize))
        file.write(words.text.replace(b"\n", b"\0"))

    def unigram_bytes(self, trie: NgramTrie) -> int:
        words, counts = trie.words, _counts(trie)
        tables = sum(2 * bucket_type(n, len(counts)).itemsize for n in range(2, len(counts) + 1))
        vocabulary = table_size(len(words)) * WORD_BUCKET.itemsize + len(words.text)
        unigrams = (len(words) + 1) * bucket_type(1, len(counts)).itemsize
        return len(_header(counts)) + vocabulary + unigrams + tables

    def ngram_bytes(self, trie: NgramTrie, n: int, block: Block, priorities: Array) -> Array:
        return np.full(len(priorities), SPACE_FACTOR * bucket_type(n, len(trie.orders)).itemsize)


def _header(counts: Sequence[int]) -> bytes:
    """Return the bytes that come before the hash table of the words."""
    parameters = _PARAMETERS.pack(len(counts), SPACE_FACTOR, 0, True, 0)
    start = _PREAMBLE + parameters + struct.pack(f"<{len(counts)}Q", *counts)
    return start + bytes(-len(start) % 8) + _WORDS_HEADER.pack(0, counts[0])


def _tables(path: str, data: mmap.mmap) -> HashedTables:
    """Return the tables of a mapped file, or raise `ValueError` if its sizes don't add up."""
    if len(data) >= len(_PREAMBLE) and data[: len(_PREAMBLE)] != _PREAMBLE:
        raise InputError(
            f"{path} is a KenLM binary that is unfinished, damaged, or of another version or byte "
            "order; build it again, or give the ARPA file"
        )
    order, space_factor, kind, has_words, version = _PARAMETERS.unpack_from(data, len(_PREAMBLE))
    if kind in _OTHER_TYPES:
        raise InputError(
            f"{path} is a KenLM {_OTHER_TYPES[kind]}, and only plain probing binaries can be read; "
            "give the ARPA file that it was built from"
        )
    if kind or version or not 2 <= order <= MAX_ORDER or not 1 < space_factor < 1e9:
        raise ValueError("its header makes no sense")
    counts = list(struct.unpack_from(f"<{order}Q", data, len(_PREAMBLE) + _PARAMETERS.size))
    offset = len(_header(counts))
    version, ids = _WORDS_HEADER.unpack_from(data, offset - _WORDS_HEADER.size)
    # `<unk>` has one id, whether the ARPA file left it out or also listed it as `<UNK>`.
    if version or not 1 <= ids <= counts[0] + 1:
        raise ValueError("its vocabulary makes no sense")
    parts = [
        (WORD_BUCKET, table_size(counts[0], space_factor)),
        (bucket_type(1, order), counts[0] + 1),
    ]
    parts += [
        (bucket_type(n, order), table_size(counts[n - 1], space_factor))
        for n in range(2, order + 1)
    ]
    arrays = []
    for dtype, size in parts:
        if offset + size * dtype.itemsize > len(data):
            raise ValueError("it is shorter than its header says")
        arrays.append(np.frombuffer(data, dtype, size, offset))
        offset += arrays[-1].nbytes
    text = np.frombuffer(data, np.uint8, offset=offset)
    if np.count_nonzero(text == 0) != (ids if has_words else 0) or text[-1:].any():
        raise ValueError("it doesn't end with its words")

    def words() -> list[str]:
        if not has_words:
            raise ModelError(f"{path} was built without its words, so it can only score")
        return text[:-1].tobytes().decode(errors="backslashreplace").split("\0")

    keys = _keys_by_id(arrays[0], ids)
    for marker in START.encode(), STOP.encode():  # `build_binary -s` lets a model lack them
        if word_key(marker) not in keys and data.find(b"\0%b\0" % marker, offset) >= 0:
            raise ValueError(f"its table of words has lost {marker.decode()}")
    return HashedTables(HashedVocabulary(keys, words), [arrays[1][:ids], *arrays[2:]], counts)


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


def _counts(trie: NgramTrie) -> list[int]:
    """Return the number of n-grams of each order, as the header states them.

    KenLM has no models of order 1, so such a model gets an empty table of bigrams.
    """
    return trie.sizes if len(trie.orders) > 1 else [*trie.sizes, 0]


def _weights(trie: NgramTrie, n: int) -> Iterator[tuple[Array, Array]]:
    """Yield each block's log10 probabilities and back-offs, with flags in their sign bits."""
    order, is_highest = trie.orders[n - 1], n == len(trie.orders)
    is_prefix, is_suffix = (trie.workspace.column(bool, len(order)) for _ in range(2))
    if not is_highest:
        for block in trie.orders[n].blocks():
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
    file: BinaryIO,
    workspace: Workspace,
    parts: Callable[[], Iterable[Array]],
    dtype: np.dtype[np.void],
    size: int,
) -> None:
    """Write a hash table of `size` buckets that holds the entries given by `parts`.

    To bound memory, it is filled a stretch at a time, with one pass over the entries for each.
    """
    stretch, offset = workspace.window_bytes // dtype.itemsize, file.tell()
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
    """Yield an order's hash table entries, a block at a time."""
    return (entries[rows] for rows in order.spans())
