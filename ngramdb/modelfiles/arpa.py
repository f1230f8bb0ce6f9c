"""The ARPA text format, as KenLM, SRILM, IRSTLM, the CMU tools and text editors write it."""

import math
import re
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, repeat
from typing import BinaryIO, NamedTuple

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array, group_starts, log10s
from ngramdb._util.loops import inner, loop
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import bounded_map, overlapped
from ngramdb.errors import InputError, warn
from ngramdb.files.streams import ByteStream
from ngramdb.modelfiles.format import HEAD_BYTES, ModelFormat, model_input
from ngramdb.modelfiles.hashing import WordTable, field_keys, word_keys
from ngramdb.modelfiles.ngram_trie import Block, NgramTrie, TrieWords, write_words
from ngramdb.modelfiles.tables import LARGEST_LOG, LOG_ZERO, Entries, NgramListing
from ngramdb.results import ProgressCallback
from ngramdb.settings import MAX_ORDER
from ngramdb.text.byte_arrays import fields_between
from ngramdb.text.symbols import (
    CAPITAL_UNKNOWN,
    KALDI_UNKNOWNS,
    RESERVED,
    START,
    STOP,
    UNKNOWN,
    UNKNOWN_ID,
)

_BLOCK_BYTES = 1 << 20
_LOG_MISSING_UNKNOWN = -100.0  # what KenLM gives to unknown words if a file has no `<unk>`
_MOST_DIGITS = 18  # that fit in an integer
_MINUS, _POINT, _ZERO, _TAB, _NEWLINE = b"-.0\t\n"
_NUMBER_BYTES = len("\n-1.2345678")  # from 10 up, a number has one decimal fewer
_ZERO_BYTES = len("\t0")

_HEADER = re.compile(rb"(?:^|\A\xef\xbb\xbf)[ \t]*\\data\\\s*\n(?=[ \t]*ngram\s)", re.MULTILINE)
_OTHER_FORMAT = re.compile(rb"^\s*([iq]ARPA)\b", re.MULTILINE)
_DECLARATION = re.compile(rb"\s*ngram\s+(\d{1,2})\s*=\s*(\d{1,15})[ \t\r]*\n")
_HEADING = re.compile(rb"\\(?:(\d{1,2})-grams:|end\\\x1a?)[ \t\r]*\n")
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-inf(inity)?", re.IGNORECASE)


class _Lines(NamedTuple):
    """A block of whole lines from the section of n-grams of order `n`."""

    n: int
    data: bytes
    line: int  # the number of the first


class ArpaListing(NgramListing):
    """An ARPA file that is being read. Opening it reads the header and the unigrams."""

    def __init__(self, path: str, progress: ProgressCallback | None = None) -> None:
        self._file = model_input(path)
        self._counts: Counter[int] = Counter()
        self._positive = 0
        self._blocks = self._read_blocks(progress)
        self._first_later: list[_Lines] = []
        try:
            self._index_words(list(self._unigram_parts()))
        except BaseException:
            self.close()
            raise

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

    def _read_blocks(self, progress: ProgressCallback | None) -> Generator[_Lines, None, None]:
        """Yield every section's lines, and raise `InputError` if the file stops too soon."""
        meter = ProgressMeter(progress, "reading", self._file.size, "bytes")
        with ByteStream(self._file) as raw, raw.as_file() as file:
            head = file.read(HEAD_BYTES)
            start = self._read_header(head)
            n, line, data = 0, head.count(b"\n", 0, start) + 1, head[start:]
            while True:
                more = file.read(_BLOCK_BYTES)
                meter.advance(raw.position - meter.done)
                if not more:
                    data += b"\n"
                end = data.rfind(b"\n") + 1
                if len(data) - end > limits.MAX_RUN_CHARS:
                    problem = f"the line is longer than the limit of {limits.MAX_RUN_CHARS:,} bytes"
                    raise self._file.error(line, problem)
                for lines, heading in _sections(data[:end]):
                    if not (more or heading):
                        break
                    if lines and not lines.isspace():
                        if not n:
                            raise self._file.error(line, "expected the heading \\1-grams:")
                        yield _Lines(n, lines, line)
                    line += lines.count(b"\n")
                    if heading:
                        if not (n := self._order_of(heading, n, line)):
                            return
                        line += 1
                if not more:
                    raise self._file.error(
                        line + lines.rstrip(b"\n").count(b"\n"),
                        "the file stops before \\end\\, so it is truncated; copy or build it again",
                    )
                data = data[end:] + more

    def _read_header(self, head: bytes) -> int:
        """Read the declared number of n-grams of each order, and return where they end."""
        header = _HEADER.search(head)
        if other := _OTHER_FORMAT.search(head, 0, header.start() if header else 100):
            raise InputError(
                f"{self._file} is in IRSTLM's {other[1].decode()} format; turn it into ARPA with "
                "compile-lm's text output"
            )
        if not header:
            raise InputError(
                f"{self._file} is not an ARPA file in UTF-8: it has no \\data\\ header"
            )
        declared: list[int] = []
        position = header.end()
        while (line := _DECLARATION.match(head, position)) and int(line[1]) == len(declared) + 1:
            declared.append(int(line[2]))
            position = line.end()
        self.order, self._declared = len(declared), declared
        if not 1 <= self.order <= MAX_ORDER:
            raise self._file.error(
                head.count(b"\n", 0, position) + 1,
                f"expected `ngram 1=COUNT` and so on, up to an order of at most {MAX_ORDER}",
            )
        return position

    def _order_of(self, heading: bytes, before: int, line: int) -> int:
        """Return the order of the section that a heading starts, or 0 for the closing line."""
        match = _HEADING.fullmatch(heading)
        if match and not match[1]:
            if any(self._declared[before:]):
                raise self._file.error(line, f"the file ends without its {before + 1}-grams")
            return 0
        if not match or int(match[1]) != before + 1 or before == self.order:
            expected = f"\\{before + 1}-grams:" if before < self.order else "\\end\\"
            raise self._file.error(line, f"expected the heading {expected}")
        return before + 1

    def _cleaned(self, entries: Entries) -> Entries:
        """Return the entries with no probability above 1, and no back-off at the top order."""
        self._positive += int(np.count_nonzero(entries.probs > 0))
        probs = np.minimum(entries.probs, 0)
        is_highest = len(entries.ngrams) == self.order  # where a back-off could never apply
        return Entries(entries.ngrams, probs, 0 * probs if is_highest else entries.backoffs)

    def _fields(self, block: _Lines) -> tuple[bytes, Array, Array, Array, Array]:
        """Split a block of lines into words and numbers.

        Returns the bytes between two gaps, where each word starts in it, each word's length, and
        each line's log10 probability and back-off.
        """
        n, data = block.n, b"".join([b"\n", block.data, b" "])
        characters = np.frombuffer(data, np.uint8)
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

    def _unigram_parts(self) -> Iterator[tuple[list[str], Array, Array]]:
        for block in self._blocks:
            if block.n > 1:
                self._first_later.append(block)
                return
            yield self._parse_unigrams(block)

    def _parse_unigrams(self, block: _Lines) -> tuple[list[str], Array, Array]:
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
        probs = np.concatenate([*(part[1] for part in parts), [_LOG_MISSING_UNKNOWN, LOG_ZERO]])
        backoffs = np.concatenate([*(part[2] for part in parts), [0, 0]])
        reserved = [rows.pop(UNKNOWN, -2), rows.pop(START, -1), rows.pop(STOP)]
        self._words, wanted = list(rows), [*reserved, *rows.values()]
        ids = np.arange(1, len(wanted) + 1, dtype=np.int32)
        self._unigrams = Entries(ids[None], probs[wanted], backoffs[wanted])
        keys = word_keys([*RESERVED, *self.words, unknown])
        self._word_table = WordTable(len(keys))
        self._word_table.add(keys, np.append(ids, [UNKNOWN_ID]))

    def _parse(self, block: _Lines) -> Entries:
        """Return the entries of a block of lines of order 2 or more."""
        data, starts, lengths, probs, backoffs = self._fields(block)
        ids = self._word_table.find(field_keys(data, starts.ravel(), lengths.ravel()))
        if len(wrong := np.flatnonzero(ids < UNKNOWN_ID)):
            first = wrong[starts.ravel()[wrong].argmin()]
            start, length = starts.ravel()[first], lengths.ravel()[first]
            word = data[start : start + length][:40].decode(errors="replace")
            raise self._error(block, start, f"the word {word!r} is not among the unigrams")
        return Entries(ids.reshape(starts.shape), probs, backoffs)

    def _error(self, block: _Lines, offset: int, problem: str) -> InputError:
        """Return the error for the line at `offset`, which counts the gap before the block too."""
        return self._file.error(block.line + block.data.count(b"\n", 0, offset - 1), problem)


def _sections(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each run of whole lines with the heading after it. The last run has none."""
    start = position = 0
    while (backslash := data.find(b"\\", position)) >= 0:
        line_start = data.rfind(b"\n", 0, backslash) + 1
        position = data.index(b"\n", backslash) + 1
        if not data[line_start:backslash].strip():
            yield data[start:line_start], data[backslash:position]
            start = position
    yield data[start:], b""


def decimals(data: bytes, starts: Array, lengths: Array) -> Array:
    """Return the value of each field of a buffer, or NaN where a field is no number."""
    values = np.empty(len(starts))
    _read_plain_decimals(starts, lengths, np.frombuffer(data, np.uint8), values)
    for i in np.flatnonzero(np.isnan(values)).tolist():
        if _NUMBER.fullmatch(text := data[starts[i] : starts[i] + lengths[i]]):
            values[i] = float(text)
    return values


@loop(microseconds=1.5)
def _read_plain_decimals(starts: Array, lengths: Array, data: Array, values: Array) -> None:
    """Read numbers such as -1.25, and leave NaN for all else."""
    for field in range(len(starts)):
        is_negative = data[starts[field]] == _MINUS
        number, digits, divisor, points, is_plain = 0, 0, 1, 0, True
        for i in range(starts[field] + is_negative, starts[field] + lengths[field]):
            if data[i] == _POINT:
                points += 1
            elif _ZERO <= data[i] <= _ZERO + 9 and digits < _MOST_DIGITS:
                number, digits = 10 * number + data[i] - _ZERO, digits + 1
                divisor *= 10 if points else 1
            else:
                is_plain = False
        value = float(number) / divisor if is_plain and digits and points < 2 else math.nan
        values[field] = -value if is_negative else value


class ArpaFormat(ModelFormat):
    """Reads and writes ARPA files."""

    def recognises(self, head: bytes) -> bool:
        return bool(_HEADER.search(head))

    def open_listing(self, path: str, progress: ProgressCallback | None = None) -> NgramListing:
        return ArpaListing(path, progress)

    def write(self, trie: NgramTrie, file: BinaryIO, meter: ProgressMeter) -> None:
        """Write the model. Every n-gram below the highest order gets a back-off, even one of 0.

        Some readers insist on that.
        """

        def text(task: tuple[int, Block]) -> tuple[Array, int]:
            n, block = task
            order = trie.orders[n - 1]
            probs, backoffs = order.probs[block.rows], np.empty(0)
            if n < len(trie.orders):
                backoffs = order.backoffs[block.rows]
            elif n == 1:
                backoffs = np.ones(len(probs))
            return _lines(trie.words, trie.ngrams(n, block), probs, backoffs), len(probs)

        header, *headings = _headings(trie)
        file.write(header)
        for n, order in enumerate(trie.orders, 1):
            file.write(headings[n - 1])
            for data, rows in overlapped(text, zip(repeat(n), order.blocks()), jobs=2):
                file.write(data.data)
                meter.advance(rows)
        file.writelines(headings[len(trie.orders) :])

    def unigram_bytes(self, trie: NgramTrie) -> int:
        words = len(trie.words.text) + len(trie.words) * (_NUMBER_BYTES + _ZERO_BYTES)
        return words + sum(map(len, _headings(trie)))

    def ngram_bytes(self, trie: NgramTrie, n: int, block: Block, priorities: Array) -> Array:
        sizes = trie.words.lengths.take(trie.ngrams(n, block)).sum(axis=0) + n
        sizes += _NUMBER_BYTES + (_ZERO_BYTES if n < len(trie.orders) else 0)
        # A context's first follower to be kept gives it a back-off other than 0.
        best = np.flatnonzero(
            priorities == block.spread(np.maximum.reduceat(priorities, block.starts))
        )
        sizes[best[group_starts(block.parents.take(best)[None])]] += _NUMBER_BYTES - _ZERO_BYTES
        return np.asarray(sizes)


def _headings(trie: NgramTrie) -> list[bytes]:
    """Return the file's header, the heading of each section, and the closing line."""
    sizes = trie.sizes
    if len(sizes) == 1:  # KenLM loads a unigram model only if it has an empty bigram section
        sizes.append(0)
    header = "\\data\\" + "".join(f"\nngram {n}={size}" for n, size in enumerate(sizes, 1))
    sections = [f"\n\n\\{n}-grams:" for n in range(1, len(sizes) + 1)]
    return [text.encode() for text in (header, *sections, "\n\n\\end\\\n")]


def _lines(words: TrieWords, ngrams: Array, probs: Array, backoffs: Array) -> Array:
    """Return the bytes of some n-grams' lines, each after a line end. `backoffs` may be empty."""
    probs, backoffs = (
        np.rint(np.clip(log10s(values), LOG_ZERO, -LOG_ZERO) * 1e7).astype(np.int64)
        for values in (probs, backoffs)
    )
    size = words.lengths.take(ngrams).sum() + ngrams.size + 2 * _NUMBER_BYTES * len(probs)
    out = np.empty(size + 1, np.uint8)
    return out[: _write_lines(probs, backoffs, ngrams, words.spellings, out)]


@loop(microseconds=4)
def _write_lines(
    probs: Array, backoffs: Array, ngrams: Array, spellings: tuple[Array, ...], out: Array
) -> int:
    end = 0
    for row in range(len(probs)):
        end = _write_number(_NEWLINE, probs[row], out, end)
        out[end] = _TAB
        end = write_words(ngrams, row, spellings, out, end + 1)
        if len(backoffs):
            end = _write_number(_TAB, backoffs[row], out, end)
    return end


@inner
def _write_number(separator: int, units: int, out: Array, start: int) -> int:
    """Write a separator, then a number of 1e-7 units as 0 or in eight digits. Return its end."""
    out[start], out[start + 1] = separator, _MINUS if units else _ZERO
    if not units:
        return start + _ZERO_BYTES
    first, digits, point = start + 1 + (units < 0), abs(units), 1
    if digits >= 100_000_000:
        digits, point = (digits + 5) // 10, 2
    out[first + point] = _POINT
    for place in range(7, -1, -1):
        out[first + place + (place >= point)] = _ZERO + digits % 10
        digits //= 10
    return first + 9
