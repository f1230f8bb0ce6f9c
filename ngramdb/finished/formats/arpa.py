"""Reading an ARPA file, as KenLM, SRILM, IRSTLM, the CMU tools and text editors write it."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.cells import PADDING, fields_between
from ngramdb._util.threads import bounded_map
from ngramdb.errors import InputError
from ngramdb.finished.formats.arpa_sections import ArpaSections, Lines, arpa_input
from ngramdb.finished.formats.decimals import decimals
from ngramdb.finished.hashed.hash_table import ABSENT, WORD_BUCKET, buckets, built, find_slots
from ngramdb.finished.hashed.keys import field_keys, word_keys
from ngramdb.finished.listing import LARGEST_LOG, LOG_ZERO, Entries
from ngramdb.inputs.streams import read_errors
from ngramdb.messages import warn
from ngramdb.results import ProgressCallback
from ngramdb.tokens.symbols import CAPITAL_UNKNOWN, RESERVED, START, STOP, UNKNOWN, UNKNOWN_ID

LOG_MISSING_UNKNOWN = -100.0  # KenLM's, for a file without `<unk>`


class ArpaFile:
    """An `NgramListing`. Opening it reads the header and the words."""

    def __init__(self, path: str, progress: ProgressCallback | None = None) -> None:
        self._file = arpa_input(path)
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

    def sha256(self) -> str:
        """Of the file's bytes."""
        with read_errors(self._file), open(self._file.path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def close(self) -> None:
        self._blocks.close()

    def entries(self) -> Iterator[Entries]:
        """They can be read only once."""
        yield self._checked(self._unigrams)
        with ThreadPoolExecutor(2) as threads:
            blocks = chain(self._first_later, self._blocks)
            for entries in bounded_map(threads, self._parse, blocks, ahead=4):
                self._counts[len(entries.ngrams)] += len(entries.probs)
                if len(entries.probs):
                    yield self._checked(entries)
        if self._positive:
            warn(f"{self._file}: read {self._positive:,} positive log10 probabilities as 0")
        for n, declared in enumerate(self._declared, 1):
            if declared != self._counts[n]:
                warn(f"{self._file} declares {declared:,} {n}-grams, but holds {self._counts[n]:,}")

    def _checked(self, entries: Entries) -> Entries:
        self._positive += int(np.count_nonzero(entries.probs > 0))
        probs = np.minimum(entries.probs, 0)
        is_highest = len(entries.ngrams) == self.order  # where a back-off could never apply
        return Entries(entries.ngrams, probs, 0 * probs if is_highest else entries.backoffs)

    def _fields(self, block: Lines) -> tuple[bytes, Array, Array, Array, Array]:
        """A padded buffer; where its words start and how long they are; and its two numbers."""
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
        """As in KenLM, a repeated word keeps its first entry, but `<unk>` or `<UNK>` its last."""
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
        if UNKNOWN not in rows:
            warn(f"{self._file} has no {UNKNOWN}, so unknown words get a log10 probability of -100")
        probs = np.concatenate([*(part[1] for part in parts), [LOG_MISSING_UNKNOWN, LOG_ZERO]])
        backoffs = np.concatenate([*(part[2] for part in parts), [0, 0]])
        reserved = [rows.pop(UNKNOWN, -2), rows.pop(START, -1), rows.pop(STOP)]
        self.words, wanted = list(rows), [*reserved, *rows.values()]
        ids = np.arange(1, len(wanted) + 1, dtype=np.int32)
        self._unigrams = Entries(ids[None], probs[wanted], backoffs[wanted])
        keys = word_keys([*RESERVED, *self.words, CAPITAL_UNKNOWN])
        self._word_table = built(
            buckets(WORD_BUCKET, keys, np.append(ids, UNKNOWN_ID)), space_factor=4
        )

    def _parse(self, block: Lines) -> Entries:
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
        """`offset` is in the padded buffer, which has one byte before the block."""
        return self._file.error(block.line + block.data.count(b"\n", 0, offset - 1), problem)
