"""KenLM's trie binary format, with or without quantising and compressed pointers.

After the header come the words' sorted hashes, any tables for quantising, the unigrams, the packed
records of each higher order, and the words by id. `packed_tables.py` has the records' fields.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO, NamedTuple

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array
from ngramdb._util.loops import loop
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.sorter import KeyedRows, Sorter
from ngramdb._util.threads import read_ahead
from ngramdb.modelfiles.hashing import buckets, field_keys, word_key
from ngramdb.modelfiles.kenlm_binary import (
    TRIES,
    BinaryHeader,
    KenlmFormat,
    Sections,
    kind_of,
    log_weights,
)
from ngramdb.modelfiles.ngram_trie import Block, NgramTrie
from ngramdb.modelfiles.packed_tables import (
    NO_TABLE,
    ONE_STEP,
    SPARE_BYTES,
    UNIGRAM,
    PackedRecords,
    PackedTables,
    Quantising,
    RecordLayout,
)
from ngramdb.modelfiles.tables import LOG_ZERO, NgramListing
from ngramdb.results import ProgressCallback
from ngramdb.text.byte_arrays import TextPool
from ngramdb.text.symbols import UNKNOWN

_QUANTISED, _COMPRESSED = 1, 2  # what each adds to the type of a plain trie
_TABLES_VERSION = 2
_MOST_BITS_READ, _MOST_BITS_WRITTEN = 25, 16
_MOST_CHOPPED = 64  # which leaves the choice of how many bits to chop free
_FLAGS = np.array([-0.0, 0.0], "<f4")  # the first two back-offs of a table
# Pointers with this many low bits are about the smallest, so it gives a close bound on their size.
_USUAL_POINTER_BITS = 6

_CELLS_PER_LOG = 10_000  # values that are closer than this are taken together
_CELLS = int(-2 * LOG_ZERO * _CELLS_PER_LOG) + 1
_ROUNDS = 300
_EVEN_SHARE = 0.01  # of the weight, so that even an n-gram that seems unused has some

_Tables = tuple[Array, Array]  # of an order's probabilities and back-offs, or NO_TABLE for either


@dataclass
class TrieFormat(KenlmFormat):
    """Maps and writes KenLM's tries. It writes compressed pointers, and any `quantising`."""

    quantising: Quantising | None = None

    def recognises(self, head: bytes) -> bool:
        return kind_of(head) in TRIES

    def open_listing(self, path: str, progress: ProgressCallback | None = None) -> NgramListing:
        return self.open_tables(path).listing()

    def quantised(self, bits: int) -> "TrieFormat":
        bits = whole_number(bits, "quantize", 2, _MOST_BITS_WRITTEN)
        return TrieFormat(Quantising(bits, bits))

    def tables(self, sections: Sections) -> PackedTables:
        counts, kind = sections.header.counts, sections.header.kind - TRIES.start
        size, hashes = sections.take("<u8", 1).item(), sections.take("<u8", counts[0])
        keys = np.append(np.uint64(word_key(UNKNOWN.encode())), hashes[:size])
        if size >= counts[0] or (keys[2:] <= keys[1:-1]).any():
            raise ValueError("its vocabulary makes no sense")
        quantising, tables = _read_tables(sections) if kind & _QUANTISED else (None, [])
        orders = [PackedRecords.of_unigrams(sections.take(UNIGRAM, counts[0] + 2), len(keys))]
        for n, pair in enumerate(tables or [(NO_TABLE, NO_TABLE)] * (len(counts) - 1), 2):
            layout, steps = RecordLayout.of(n, counts, quantising, None), ONE_STEP
            if kind & _COMPRESSED and n < len(counts):
                layout, steps = _read_steps(sections, n, quantising)
            orders.append(
                PackedRecords(layout, sections.take("u1", layout.record_bytes), steps, *pair)
            )
            children = orders[-2].children()
            if children.start or children.stop != layout.size:
                raise ValueError("its pointers don't match its counts")
        return PackedTables(sections.vocabulary(keys), orders)

    def write(self, trie: NgramTrie, file: BinaryIO, meter: ProgressMeter) -> None:
        """Write the model. KenLM's ids go by the words' hashes, except that `<unk>` is 0."""
        words, header = trie.words, self._header(trie)
        keys = field_keys(words.text, words.starts, words.lengths)
        numbers = np.append(0, keys[1:].argsort() + 1)  # by KenLM's id
        file.write(header.packed())
        file.writelines([(len(keys) - 1).to_bytes(8, "little"), keys[numbers[1:]].data, bytes(8)])
        tables = [self._fitted_tables(trie, n) for n in range(2, len(header.counts) + 1)]
        if self.quantising:
            file.write(bytes([_TABLES_VERSION, *self.quantising]).ljust(8, b"\0"))
            file.writelines(each.data for pair in tables for each in pair)
        reverser = _Reverser(trie, numbers.argsort())
        unigrams = reverser.sorted(1, _encoded(trie, 1, NO_TABLE, NO_TABLE))
        _write_unigrams(file, unigrams, header.counts[1])
        meter.advance(len(words))
        for n, pair in enumerate(tables, 2):
            layout = RecordLayout.of(n, header.counts, self.quantising, _MOST_CHOPPED)
            records = reverser.sorted(n, _encoded(trie, n, *pair)) if n <= len(trie.orders) else ()
            _write_order(file, layout, records, meter)
        file.write(TextPool(words.text.replace(b"\n", b"\0"), words.lengths + 1).join(numbers))

    def unigram_bytes(self, trie: NgramTrie) -> int:
        header, words = self._header(trie), len(trie.words)
        size = len(header.packed()) + 8 * (words + 1) + UNIGRAM.itemsize * (words + 2)
        if self.quantising:
            size += 8 + (2 * len(header.counts) - 3) * (4 << self.quantising.prob_bits)
        return size + len(trie.words.text) + 48 * len(header.counts)  # each order's fixed part

    def ngram_bytes(self, trie: NgramTrie, n: int, block: Block, priorities: Array) -> Array:
        bits: float = RecordLayout.of(n, trie.sizes, self.quantising, None).pointer.start
        bits += _USUAL_POINTER_BITS if n < len(trie.orders) else 0
        if n > 2:  # its share of the order below's steps
            bits += 64 / (1 << _USUAL_POINTER_BITS)
        return np.full(len(priorities), bits / 8)

    def _header(self, trie: NgramTrie) -> BinaryHeader:
        return BinaryHeader.of(TRIES.start + _COMPRESSED + _QUANTISED * bool(self.quantising), trie)

    def _fitted_tables(self, trie: NgramTrie, n: int) -> _Tables:
        """Return an order's tables, fitted by how often each probability and back-off is used."""
        if not self.quantising:
            return NO_TABLE, NO_TABLE
        size = 1 << self.quantising.prob_bits
        if n > len(trie.orders):
            return _fitted_table([], size), NO_TABLE
        order, lower = trie.orders[n - 1], trie.orders[n - 2]
        probs = (
            (logs, lower.shares.take(block.parents) * 10**logs)
            for block, logs, _ in log_weights(trie, n)
        )
        if n == len(trie.orders):
            return _fitted_table(probs, size), NO_TABLE
        backoffs = (
            (logs[logs != 0], (order.shares[block.rows] * 10 ** np.minimum(logs, 0))[logs != 0])
            for block, _, logs in log_weights(trie, n)
        )
        return _fitted_table(probs, size), np.append(_FLAGS, _fitted_table(backoffs, size - 2))


def _read_tables(sections: Sections) -> tuple[Quantising, list[_Tables]]:
    """Take the sizes of a quantised trie's tables, and the tables of each order from 2 up."""
    version, *bits = sections.take("u1", 8)[:3].tolist()
    if version != _TABLES_VERSION or not all(1 <= each <= _MOST_BITS_READ for each in bits):
        raise ValueError("its quantising makes no sense")
    tables: list[_Tables] = [
        (sections.take("<f4", 1 << bits[0]), sections.take("<f4", 1 << bits[1]))
        for _ in sections.header.counts[2:]
    ]
    return Quantising(*bits), [*tables, (sections.take("<f4", 1 << bits[0]), NO_TABLE)]


def _read_steps(
    sections: Sections, n: int, quantising: Quantising | None
) -> tuple[RecordLayout, Array]:
    """Take the block of an order's compressed pointers, and return its layout and its steps."""
    start, (version, most_chopped) = sections.offset, sections.take("u1", 2).tolist()
    layout = RecordLayout.of(n, sections.header.counts, quantising, most_chopped)
    sections.offset = start + -start % 8 + 8
    steps = sections.take("<i8", layout.steps)
    sections.offset = start + layout.step_bytes
    if version or steps[0] or steps[-1] > layout.size or (steps[1:] < steps[:-1]).any():
        raise ValueError("its compressed pointers make no sense")
    return layout, steps


class _Reversed(NamedTuple):
    """Consecutive records: each one's first word, number of children, and two values."""

    words: Array
    children: Array
    probs: Array
    backoffs: Array


class _Reverser:
    """Sorts each order by its suffixes' new places, and then by KenLM's id of its first words.

    `ids` has that id for each word's number. Orders must be asked for from the unigrams up.
    """

    def __init__(self, trie: NgramTrie, ids: Array) -> None:
        self._trie, self._ids, self._column = trie, ids, trie.workspace.column
        # For each row of the order that was sorted last.
        self._places, self._first_words = self._column(np.int32, 1), self._column(np.int32)

    def sorted(self, n: int, valued: Iterable[tuple[Block, Array, Array]]) -> Iterator[_Reversed]:
        """Yield an order's records, given each of its blocks with two integers for each n-gram."""
        trie, resources = self._trie, self._trie.workspace.resources
        size = trie.sizes[n - 1] if n < len(trie.orders) else 0  # no later order needs the highest
        children, places = self._column(np.int32, size), self._column(np.int32, size)
        for block in trie.orders[n].blocks() if size else ():
            children.combine(np.add, block.suffixes, np.ones(len(block.suffixes), np.int32))
        first_words, done = self._column(np.int32), 0
        with closing(
            Sorter(resources.batch_size(4), resources.spill_dir, KeyedRows.firsts)
        ) as sorter:
            for block, *values in valued:
                words = self._ids if n == 1 else self._first_words.take(block.parents)
                if size:
                    first_words.append(words)
                    values += np.arange(block.rows.start, block.rows.stop), children[block.rows]
                keys = np.array([self._places.take(block.suffixes), words], np.int32)
                sorter.add(KeyedRows(keys, np.array(values, np.int64)))
            with read_ahead(sorter.blocks()) as blocks:
                for rows in blocks:
                    probs, backoffs, *rest = rows.values
                    if size:
                        places.put(rest[0], done + np.arange(len(rows)))
                    done += len(rows)
                    yield _Reversed(rows.keys[1], rest[1] if size else 0 * probs, probs, backoffs)
        self._places, self._first_words = places, first_words


def _encoded(
    trie: NgramTrie, n: int, prob_table: Array, backoff_table: Array
) -> Iterator[tuple[Block, Array, Array]]:
    """Yield each block of an order with the bits of its probabilities and back-offs."""
    for block, probs, backoffs in log_weights(trie, n):
        if len(prob_table):
            probs = _nearest(prob_table, probs)
        else:
            probs = np.abs(probs).astype(np.float32).view(np.int32)
        if len(backoff_table):
            indices = len(_FLAGS) + _nearest(backoff_table[len(_FLAGS) :], backoffs)
            yield block, probs, np.where(backoffs == 0, ~np.signbit(backoffs), indices)
        else:
            yield block, probs, backoffs.view(np.int32)


def _write_unigrams(file: BinaryIO, blocks: Iterable[_Reversed], bigrams: int) -> None:
    """Write the unigrams, the record that ends the last one's children, and a spare one."""
    _, children, probs, backoffs = map(np.concatenate, zip(*blocks, strict=True))
    probs, backoffs = (bits.astype(np.int32).view(np.float32) for bits in (probs, backoffs))
    file.write(buckets(UNIGRAM, -probs, backoffs, np.cumsum(children) - children).tobytes())
    file.write(np.array([(0, 0, bigrams), (0, 0, 0)], UNIGRAM).tobytes())


def _write_order(
    file: BinaryIO, layout: RecordLayout, blocks: Iterable[_Reversed], meter: ProgressMeter
) -> None:
    """Write an order's records, and then go back to fill in the steps of their pointers."""
    start = file.tell()
    file.write(bytes([0, _MOST_CHOPPED]).ljust(layout.step_bytes, b"\0")[: layout.step_bytes])
    steps, next_pointer = np.zeros(layout.steps + 1, "<i8"), 0
    last_byte = last_bits = 0  # of the byte that is only partly filled
    for block in chain(blocks, [_Reversed(*np.zeros((4, 1), np.int64))]):
        pointers = next_pointer + np.cumsum(block.children) - block.children
        next_pointer += int(block.children.sum())
        end = last_bits + len(pointers) * layout.width
        data = np.zeros(end // 8 + 1, np.uint8)
        data[0] = last_byte
        fields = layout.word, layout.prob, layout.backoff, layout.pointer
        columns = block.words, block.probs, block.backoffs, pointers
        for field, values in zip(fields, columns, strict=True):
            masked = values & np.int64((1 << field.bits) - 1)
            _pack(masked, data, last_bits + field.start, layout.width)
        file.write(data[:-1].data)
        last_byte, last_bits = int(data[-1]), end % 8
        if layout.steps:
            np.add.at(steps, (pointers >> layout.pointer.bits) + 1, 1)
        meter.advance(len(pointers))
    file.write(bytes([last_byte] * bool(last_bits)) + bytes(SPARE_BYTES))
    if layout.steps:
        file.seek(start + -start % 8 + 8)
        file.write(np.cumsum(steps[:-1], dtype="<i8").data)
        file.seek(0, os.SEEK_END)


@loop(microseconds=0.6)
def _pack(values: Array, data: Array, start: int, width: int) -> None:
    """Set the bits of one field of some records, in bytes that start as zeros."""
    for i in range(len(values)):
        bit = start + i * width
        value, place = values[i] << (bit & 7), bit >> 3
        while value:
            data[place] |= value & 255
            value, place = value >> 8, place + 1


def _fitted_table(weighted: Iterable[tuple[Array, Array]], size: int) -> Array:
    """Return `size` sorted values that lie close to some log10 values, given the use of each.

    KenLM makes bins that hold equally many n-grams. Here an n-gram counts for more the more often
    it is used, which brings a text's scores closer to the exact ones.
    """
    counts, uses, sums = np.zeros((3, _CELLS))
    for logs, used in weighted:
        cells = ((logs.astype(float) - LOG_ZERO) * _CELLS_PER_LOG).astype(np.int64)
        cells = cells.clip(0, _CELLS - 1)
        for totals, added in (counts, 1.0), (uses, used.astype(float)), (sums, logs.astype(float)):
            np.add.at(totals, cells, added)
    filled = np.flatnonzero(counts)
    counts, uses = counts[filled], uses[filled]
    values = sums[filled] / counts
    if len(values) > size:
        values = _lloyd(
            values, _EVEN_SHARE * counts / counts.sum() + uses / (uses.sum() or 1), size
        )
    table = np.pad(values if len(values) else [0.0], (0, size - max(len(values), 1)), "edge")
    return table.astype("<f4")


def _lloyd(values: Array, weights: Array, size: int) -> Array:
    """Return at most `size` centres that give sorted values a low weighted squared error."""
    # The best centres are as dense as the cube root of the values' density.
    spacing = np.cumsum(np.cbrt(weights * np.gradient(values) ** 2))
    centres = values.take(spacing.searchsorted((np.arange(size) + 0.5) / size * spacing[-1]))
    masses, moments = (np.append(0, np.cumsum(each)) for each in (weights, weights * values))
    for _ in range(_ROUNDS):
        inner = values.searchsorted((centres[1:] + centres[:-1]) / 2)
        bounds = np.unique(np.concatenate([[0], inner, [len(values)]]))
        centres = np.diff(moments.take(bounds)) / np.diff(masses.take(bounds))
    # A bin stands for the mean of its probabilities or weights, and not of their logarithms.
    totals, means = (np.add.reduceat(each, bounds[:-1]) for each in (weights, weights * 10**values))
    return np.asarray(np.log10(means / totals))


def _nearest(table: Array, logs: Array) -> Array:
    """Return the place of the value in a sorted table that is nearest to each log10 value."""
    return np.searchsorted((table[1:] + table[:-1]) / 2, logs.astype(np.float32))
