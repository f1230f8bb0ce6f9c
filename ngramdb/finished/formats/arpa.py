"""The ARPA text format, as KenLM, SRILM, IRSTLM, the CMU tools and text editors write it."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, repeat
from typing import BinaryIO

import numpy as np

from ngramdb._util.arrays import Array, group_starts
from ngramdb._util.cells import PADDING, fields_between
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import bounded_map, overlapped
from ngramdb.errors import InputError
from ngramdb.finished.formats.arpa_lines import NUMBER_BYTES, ZERO_BYTES, ArpaLines
from ngramdb.finished.formats.arpa_numbers import decimals
from ngramdb.finished.formats.arpa_sections import HEADER, ArpaSections, Lines, model_input
from ngramdb.finished.formats.format import ModelFormat
from ngramdb.finished.hashed.hash_table import ABSENT, WORD_BUCKET, buckets, built, find_slots
from ngramdb.finished.hashed.keys import field_keys, word_keys
from ngramdb.finished.listing import LARGEST_LOG, LOG_ZERO, Entries, NgramListing
from ngramdb.finished.trie import Block, NgramTrie
from ngramdb.messages import warn
from ngramdb.results import ProgressCallback
from ngramdb.tokens.symbols import (
    CAPITAL_UNKNOWN,
    KALDI_UNKNOWNS,
    RESERVED,
    START,
    STOP,
    UNKNOWN,
    UNKNOWN_ID,
)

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
