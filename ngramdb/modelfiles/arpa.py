"""The ARPA text format, as KenLM, SRILM, IRSTLM, the CMU tools and text editors write it.

A line is a row of numbered pieces from one pool: three for each number, and one for each word.
Each piece begins with the character that separates it from the one before.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, repeat
from typing import BinaryIO

import numpy as np

from ngramdb._util.arrays import Array, group_starts, log10s
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import bounded_map, overlapped
from ngramdb.errors import InputError, warn
from ngramdb.modelfiles.arpa_sections import HEADER, ArpaSections, Lines, model_input
from ngramdb.modelfiles.format import ModelFormat
from ngramdb.modelfiles.hashing import (
    ABSENT,
    WORD_BUCKET,
    buckets,
    built,
    field_keys,
    find_slots,
    word_keys,
)
from ngramdb.modelfiles.ngram_trie import Block, NgramTrie, TrieWords
from ngramdb.modelfiles.tables import LARGEST_LOG, LOG_ZERO, Entries, NgramListing
from ngramdb.results import ProgressCallback
from ngramdb.text.byte_arrays import PADDING, TextPool, eight_bytes_at, fields_between, first_bytes
from ngramdb.text.symbols import (
    CAPITAL_UNKNOWN,
    KALDI_UNKNOWNS,
    RESERVED,
    START,
    STOP,
    UNKNOWN,
    UNKNOWN_ID,
)

NUMBER_BYTES = len("\n-1.2345678")  # from 10 up, a number has one decimal fewer
ZERO_BYTES = len("\t0")


class ArpaLines:
    """Formats n-grams as the lines of an ARPA file."""

    def __init__(self, words: TrieWords) -> None:
        self._words = len(words)
        numerals = [piece for group in _numerals().values() for piece in group]
        sizes = np.cumsum([0, *map(len, _numerals().values())]).tolist()
        self._first = {
            name: 2 * len(words) + size for name, size in zip(_numerals(), sizes, strict=False)
        }
        shifted = b"\n" + words.text[:-1]
        self._pool = TextPool(
            b"".join([shifted.replace(b"\n", b" "), shifted.replace(b"\n", b"\t"), *numerals]),
            np.concatenate([words.lengths + 1, words.lengths + 1, list(map(len, numerals))]),
        )

    def of(self, ngrams: Array, probs: Array, backoffs: Array | None) -> bytes:
        """Return the lines of some n-grams as bytes. Each line begins with a line end."""
        pieces = [*self._number(probs, "\n"), ngrams[0] + self._words, *ngrams[1:]]
        if backoffs is not None:
            pieces += self._number(backoffs, "\t")
        return self._pool.join(np.stack(pieces, axis=1).ravel())

    def _number(self, values: Array, separator: str) -> list[Array]:
        """Return the three pieces that spell the log10 of each value, after a separator."""
        logs, first = np.clip(log10s(values), LOG_ZERO, -LOG_ZERO), self._first
        units = np.rint(np.abs(logs) * 1e7).astype(np.int64)
        units[units >= 100_000_000] += 5  # so that dropping the last digit rounds it
        whole, four, three = units // 10_000_000, units // 1000 % 10_000, units % 1000
        head = first[separator] + whole + 100 * (logs < 0)
        tail = np.where(whole < 10, first["three"] + three, first["two"] + three // 10)
        pieces = [head, first["four"] + four, tail]
        zeros = np.flatnonzero(units == 0)
        head[zeros] = first[separator] + 200
        pieces[1][zeros] = pieces[2][zeros] = first["none"]
        return pieces


@cache
def _numerals() -> dict[str, list[bytes]]:
    """Return the pieces that numbers are spelled with, in named groups."""
    heads = [*(f"{sign}{whole}." for sign in ("", "-") for whole in range(100)), "0"]
    groups = {separator: [separator + head for head in heads] for separator in "\n\t"}
    for name, digits in ("four", 4), ("three", 3), ("two", 2):
        groups[name] = [f"{number:0{digits}}" for number in range(10**digits)]
    return {
        name: [piece.encode() for piece in pieces]
        for name, pieces in (groups | {"none": [""]}).items()
    }


_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-inf(inity)?", re.IGNORECASE)
_ZEROS = np.uint64(0x3030303030303030)  # eight ASCII digits


def decimals(data: bytes, starts: Array, lengths: Array) -> Array:
    """Return the value of each field of a buffer, or NaN where a field is no number.

    The buffer must end in `PADDING`. Nearly all numbers have one digit before the point, and those
    are read eight digits at a time.
    """
    characters, cells = np.frombuffer(data, np.uint8), eight_bytes_at(data)
    negative = characters.take(starts) == ord("-")
    first = starts + negative
    units, places = characters.take(first) - np.uint8(ord("0")), lengths - negative - 2
    has_point = (characters.take(first + 1) == ord(".")) & (places <= 16)
    fractions, all_digits = _eight_digits(cells[first + 2], places)
    usual = (units <= 9) & (has_point | (places == -1)) & all_digits
    values: Array = units + fractions * 1e-8
    longer = np.flatnonzero(places > 8)
    fractions, all_digits = _eight_digits(cells[first.take(longer) + 10], places.take(longer) - 8)
    values[longer] += fractions * 1e-16
    usual[longer] &= all_digits
    np.negative(values, out=values, where=negative)
    others = np.flatnonzero(~usual)
    spans = zip(starts.take(others).tolist(), lengths.take(others).tolist(), strict=True)
    texts = (data[start : start + length] for start, length in spans)
    values[others] = [float(text) if _NUMBER.fullmatch(text) else math.nan for text in texts]
    return values


def _eight_digits(cells: Array, lengths: Array) -> tuple[Array, Array]:
    """Read the first `lengths` bytes of each cell as digits, padded with zeros to eight.

    Returns the numbers, and whether those bytes were all digits.
    """
    digits = (cells ^ _ZEROS) & first_bytes(lengths)
    valid = (digits | digits + np.uint64(0x7676767676767676)) & np.uint64(0x8080808080808080) == 0
    # Neighbours are joined in pairs, then in fours, then in eights.
    digits = digits * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    digits = digits * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    digits = digits * np.uint64(10000 << 32 | 1) >> np.uint64(32)
    return digits.view(np.int64), valid


LOG_MISSING_UNKNOWN = -100.0  # what KenLM gives to unknown words if a file has no `<unk>`


class ArpaFormat(ModelFormat):
    """Reads and writes ARPA files."""

    def recognises(self, head: bytes) -> bool:
        return bool(HEADER.search(head))

    def open_listing(self, path: str, progress: ProgressCallback | None = None) -> NgramListing:
        return _ArpaListing(path, progress)

    def write(self, trie: NgramTrie, file: BinaryIO, meter: ProgressMeter) -> None:
        """Write the model. Every n-gram below the highest order gets a back-off, even one of 0.

        Some readers insist on that.
        """
        lines = ArpaLines(trie.words)

        def text(task: tuple[int, Block]) -> tuple[bytes, int]:
            n, block = task
            order = trie.orders[n - 1]
            probs, backoffs = order.probs[block.rows], None
            if n < len(trie.orders):
                backoffs = order.backoffs[block.rows]
            elif n == 1:
                backoffs = np.ones(len(probs))
            return lines.of(trie.ngrams(n, block), probs, backoffs), len(probs)

        header, *headings = _headings(trie)
        file.write(header)
        for n, order in enumerate(trie.orders, 1):
            file.write(headings[n - 1])
            for data, rows in overlapped(text, zip(repeat(n), order.blocks()), jobs=2):
                file.write(data)
                meter.advance(rows)
        file.writelines(headings[len(trie.orders) :])

    def unigram_bytes(self, trie: NgramTrie) -> int:
        words = len(trie.words.text) + len(trie.words) * (NUMBER_BYTES + ZERO_BYTES)
        return words + sum(map(len, _headings(trie)))

    def ngram_bytes(self, trie: NgramTrie, n: int, block: Block, priorities: Array) -> Array:
        sizes = trie.words.lengths.take(trie.ngrams(n, block)).sum(axis=0) + n
        sizes += NUMBER_BYTES + (ZERO_BYTES if n < len(trie.orders) else 0)
        # A context's first follower to be kept gives it a back-off other than 0.
        best = np.flatnonzero(
            priorities == block.spread(np.maximum.reduceat(priorities, block.starts))
        )
        sizes[best[group_starts(block.parents.take(best)[None])]] += NUMBER_BYTES - ZERO_BYTES
        return np.asarray(sizes)


def _headings(trie: NgramTrie) -> list[bytes]:
    """Return the file's header, the heading of each section, and the closing line."""
    sizes = trie.sizes
    if len(sizes) == 1:  # KenLM loads a unigram model only if it has an empty bigram section
        sizes.append(0)
    header = "\\data\\" + "".join(f"\nngram {n}={size}" for n, size in enumerate(sizes, 1))
    sections = [f"\n\n\\{n}-grams:" for n in range(1, len(sizes) + 1)]
    return [text.encode() for text in (header, *sections, "\n\n\\end\\\n")]


class _ArpaListing(NgramListing):
    """An ARPA file that is being read. Opening it reads the header and the unigrams."""

    def __init__(self, path: str, progress: ProgressCallback | None = None) -> None:
        self._file = model_input(path)
        self._counts: Counter[int] = Counter()
        self._positive = 0
        sections = ArpaSections(self._file, progress)
        self._blocks = sections.blocks()
        self._first_later: list[Lines] = []
        unigrams = []
        for block in self._blocks:
            if block.n > 1:
                self._first_later.append(block)
                break
            unigrams.append(self._parse_unigrams(block))
        self.order, self._declared = sections.order, sections.declared
        self._index_words(unigrams)

    @property
    def words(self) -> list[str]:
        return self._words

    def close(self) -> None:
        self._blocks.close()

    def entries(self) -> Iterator[Entries]:
        yield self._cleaned(self._unigrams)
        with ThreadPoolExecutor(2) as threads:
            blocks = chain(self._first_later, self._blocks)
            for entries in bounded_map(threads, self._parse, blocks, ahead=4):
                self._counts[len(entries.ngrams)] += len(entries.probs)
                if len(entries.probs):
                    yield self._cleaned(entries)
        if self._positive:
            warn(f"{self._file}: read {self._positive:,} positive log10 probabilities as 0")
        for n, declared in enumerate(self._declared, 1):
            if declared != self._counts[n]:
                warn(f"{self._file} declares {declared:,} {n}-grams, but holds {self._counts[n]:,}")

    def _cleaned(self, entries: Entries) -> Entries:
        """Return the entries with no probability above 1, and no back-off at the top order."""
        self._positive += int(np.count_nonzero(entries.probs > 0))
        probs = np.minimum(entries.probs, 0)
        is_highest = len(entries.ngrams) == self.order  # where a back-off could never apply
        return Entries(entries.ngrams, probs, 0 * probs if is_highest else entries.backoffs)

    def _fields(self, block: Lines) -> tuple[bytes, Array, Array, Array, Array]:
        """Split a block of lines into words and numbers.

        Returns a padded copy of the bytes, where each word starts in it, each word's length, and
        each line's log10 probability and back-off.
        """
        n, data = block.n, b"".join([b"\n", block.data, b" ", PADDING])
        characters = np.frombuffer(data, np.uint8)[: -len(PADDING)]
        line_ends = characters == ord("\n")
        is_gap = line_ends | (characters == ord(" ")) | (characters == ord("\t"))
        if b"\r" in block.data:
            is_gap |= characters == ord("\r")
        starts, lengths = fields_between(is_gap)
        firsts = starts.searchsorted(np.flatnonzero(line_ends))
        widths = np.diff(firsts)
        firsts, widths = firsts[:-1][widths > 0], widths[widths > 0]
        if len(wrong := firsts[(widths != n + 1) & (widths != n + 2)]):
            problem = f"expected a log10 probability, {n} word(s) and perhaps a back-off weight"
            raise self._error(block, starts[wrong[0]], problem)

        def numbers(places: Array) -> Array:
            values = decimals(data, starts.take(places), lengths.take(places))
            if len(wrong := places[~(values <= LARGEST_LOG)]):
                start = starts[wrong[0]]
                text = data[start : start + lengths[wrong[0]]][:40].decode(errors="replace")
                hint = "; write a point for the comma" if "," in text else ""
                raise self._error(block, start, f"{text!r} is not a log10 value{hint}")
            return np.where(values < -LARGEST_LOG, LOG_ZERO, values)

        backoffs = np.zeros(len(firsts))
        backoffs[widths > n + 1] = numbers(firsts[widths > n + 1] + n + 1)
        words = firsts + np.arange(1, n + 1)[:, None]
        return data, starts.take(words), lengths.take(words), numbers(firsts), backoffs

    def _parse_unigrams(self, block: Lines) -> tuple[list[str], Array, Array]:
        """Return the words of a block of unigrams, and their two log10 values."""
        data, (starts,), (lengths,), probs, backoffs = self._fields(block)
        if b"\0" in block.data:
            raise self._error(block, data.index(b"\0"), "a NUL character, so the file is damaged")
        try:
            block.data.decode()
        except UnicodeDecodeError as error:
            problem = "not valid UTF-8; convert the file, for instance with iconv"
            raise self._error(block, error.start + 1, problem) from None
        spans = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        return [data[start:stop].decode() for start, stop in spans], probs, backoffs

    def _index_words(self, parts: list[tuple[list[str], Array, Array]]) -> None:
        """Give each word an id, and build the table that finds a word's id from its bytes.

        As in KenLM, a repeated word keeps its first entry, but `<unk>` or `<UNK>` its last.
        """
        listed = [word for words, _, _ in parts for word in words]
        self._counts[1] = len(listed)
        rows: dict[str, int] = {}
        for row, word in enumerate(listed):
            if word in (UNKNOWN, CAPITAL_UNKNOWN):
                rows[UNKNOWN] = row
            else:
                rows.setdefault(word, row)
        if STOP not in rows:
            raise InputError(f"{self._file} has no unigram {STOP}, so it can't end a sentence")
        unknown = CAPITAL_UNKNOWN
        if UNKNOWN not in rows and (other := next(filter(rows.__contains__, KALDI_UNKNOWNS), None)):
            rows[UNKNOWN], unknown = rows.pop(other), other
        if UNKNOWN not in rows:
            warn(f"{self._file} has no {UNKNOWN}, so unknown words get a log10 probability of -100")
        probs = np.concatenate([*(part[1] for part in parts), [LOG_MISSING_UNKNOWN, LOG_ZERO]])
        backoffs = np.concatenate([*(part[2] for part in parts), [0, 0]])
        reserved = [rows.pop(UNKNOWN, -2), rows.pop(START, -1), rows.pop(STOP)]
        self._words, wanted = list(rows), [*reserved, *rows.values()]
        ids = np.arange(1, len(wanted) + 1, dtype=np.int32)
        self._unigrams = Entries(ids[None], probs[wanted], backoffs[wanted])
        keys = word_keys([*RESERVED, *self.words, unknown])
        self._word_table = built(
            buckets(WORD_BUCKET, keys, np.concatenate([ids, [UNKNOWN_ID]])), space_factor=4
        )

    def _parse(self, block: Lines) -> Entries:
        """Return the entries of a block of lines of order 2 or more."""
        data, starts, lengths, probs, backoffs = self._fields(block)
        slots = find_slots(self._word_table, field_keys(data, starts.ravel(), lengths.ravel()))
        if len(wrong := np.flatnonzero(slots == ABSENT)):
            first = wrong[starts.ravel()[wrong].argmin()]
            start, length = starts.ravel()[first], lengths.ravel()[first]
            word = data[start : start + length][:40].decode(errors="replace")
            raise self._error(block, start, f"the word {word!r} is not among the unigrams")
        ids = self._word_table["id"][slots].astype(np.int32)
        return Entries(ids.reshape(starts.shape), probs, backoffs)

    def _error(self, block: Lines, offset: int, problem: str) -> InputError:
        """Return the error for the line at `offset`, which counts the padded buffer's bytes."""
        return self._file.error(block.line + block.data.count(b"\n", 0, offset - 1), problem)
