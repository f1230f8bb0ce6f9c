"""Counting and ranking the words and n-grams of the kept text, whatever the store's order."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, islice

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array, group_starts, group_sums, lexical_order, tallied
from ngramdb._util.progress import check_deadline
from ngramdb._util.sorter import KeyedRows, Sorter
from ngramdb._util.threads import batches, overlapped
from ngramdb.apps.search.scan import SourceSegment, TextScan
from ngramdb.db.selection import Selected
from ngramdb.errors import option, require
from ngramdb.files.corpus import read
from ngramdb.settings import Resources, Words
from ngramdb.text.chunks import END
from ngramdb.text.normalizing import folded, lowered
from ngramdb.text.symbols import NO_ID, RESERVED, START_ID, STOP_ID, UNKNOWN_ID, is_word
from ngramdb.text.tokenizer import Tokenizer
from ngramdb.text.windows import windows

_COMMENT = re.compile(r"(?<!\S)[#|]\s.*")  # Snowball's lists have a bar before each
_LISTED_AT_ONCE = 10_000


class WordCounts:
    """A vocabulary that gives ids to tokens as they are met, and counts those that are read.

    With `ignore_case`, the spellings of a token share an id, and it is shown in lower case.
    """

    def __init__(self, ignore_case: bool) -> None:
        markers = {b"": NO_ID} | {marker.encode(): id for marker, id in RESERVED.items()}
        self._ids = defaultdict(count(len(markers)).__next__, markers)
        self.ignore_case, self.counts = ignore_case, np.zeros(len(markers), np.int64)
        self._shown: dict[int, str] = {}  # where folding does more than lowering, as for ß
        self._is_word = np.zeros(0, bool)

    def ids(self, words: bytes) -> Array:
        """Return the ids of some tokens, which have spaces between them."""
        known, old = self._ids, len(self._ids)
        keys = folded(words.decode(errors="replace")).encode() if self.ignore_case else words
        ids = np.fromiter(map(known.__getitem__, keys.split(b" ")), np.int32)
        if self.ignore_case and len(known) > old and not words.isascii():
            spellings = words.decode(errors="replace").split(" ")
            for place in np.flatnonzero(ids >= old).tolist():
                self._shown.setdefault(int(ids[place]), lowered(spellings[place]))
        return ids

    def read(self, passage: SourceSegment) -> Array:
        """Count a passage's new, chosen tokens, and return the id of each token of its segment."""
        segment = passage.segment
        ids = self.ids(segment.words[1:-1])
        if len(self._ids) > len(self.counts):
            self.counts = np.pad(self.counts, (0, len(self._ids)))
        np.add.at(self.counts, ids, np.bincount(segment.indices[passage.own], minlength=len(ids)))
        return ids.take(segment.indices)

    def are_words(self, ngrams: Array) -> Array:
        """Return a mask of the n-grams that hold only words, known or unknown."""
        if new := len(self._ids) - len(self._is_word):
            tokens = [*islice(reversed(self._ids), new)][::-1]
            self._is_word = np.append(self._is_word, [is_word(each.decode()) for each in tokens])
        return np.asarray((self._is_word.take(ngrams) | (ngrams == UNKNOWN_ID)).all(axis=0))

    @property
    def total(self) -> int:
        """Return the number of tokens read, not counting sentence ends."""
        return int(self.counts.sum() - self.counts[STOP_ID])

    @cached_property
    def texts(self) -> list[str]:
        """Return each token's text, by id. Use it only once all the tokens have been met."""
        return [self._shown.get(id) or token.decode() for token, id in self._ids.items()]

    def ranks(self) -> Array:
        """Return each token's place in alphabetical order, by id."""
        return text_order(list(self._ids)).argsort()  # UTF-8 sorts as its characters do

    def spelled(self, rows: KeyedRows) -> Iterator[tuple[str, list[float]]]:
        """Yield the n-gram of each row as text, with its values."""
        for start in range(0, len(rows), _LISTED_AT_ONCE):
            some = rows[start : start + _LISTED_AT_ONCE]
            for ids, values in zip(some.keys.T.tolist(), some.values.T.tolist(), strict=True):
                yield " ".join([self.texts[id] for id in ids]), values


def text_order(texts: list[str] | list[bytes]) -> Array:
    """Return the permutation that sorts some texts. Its own `argsort` is each text's rank."""
    return np.array(sorted(range(len(texts)), key=texts.__getitem__), np.int32)


def text_ngrams(
    scan: TextScan, selection: list[Selected], n: int, words: WordCounts, with_documents: bool
) -> Iterator[KeyedRows]:
    """Yield the occurrences of the n-grams in some documents, a passage at a time."""
    history = np.full(n - 1, STOP_ID, np.int32)
    for passage in scan.passages(selection):
        segment, own = passage.segment, passage.own
        ngrams = windows(np.append(history, words.read(passage)), n)
        documents = np.empty((0, len(own)), np.int32)
        if with_documents:
            lasts = np.append(np.flatnonzero(segment.indices == END), len(own) - 1)
            keys = scan.document_keys(passage.source, segment.tokens_before + lasts)
            documents = np.repeat(keys, np.diff(lasts, prepend=-1))[None]
        yield KeyedRows(ngrams, documents).where(own & (ngrams[0] != NO_ID))


def within_sentence(ngrams: Array) -> Array:
    """Return a mask of the n-grams that hold neither the start nor the end of a sentence."""
    return np.asarray((ngrams[0] != START_ID) & (ngrams[-1] != STOP_ID))


class NgramTally:
    """The counts of n-grams of one length in some texts, which are numbered from 0.

    A sorted row's values are the first and the last document that hold its n-gram, the number of
    documents that do, and its counts. Documents come in order, so two rows of an n-gram can share
    only one: the last of the earlier, which is then the first of the later.
    """

    def __init__(self, n: int, resources: Resources, texts: int = 1) -> None:
        self._texts, self._jobs = texts, resources.jobs
        self._batch_size = resources.batch_size(n + texts)
        # A merge has the memory of all the threads to itself.
        self._sorter = Sorter(self._batch_size * (self._jobs + 1), resources.spill_dir, _combined)

    def add(self, occurrences: Iterable[KeyedRows], text: int = 0) -> None:
        """Count a text's n-grams, given a row for each occurrence.

        A row's value, if it has one, is the number of its document. Only the first text has those.
        """
        batched = batches(filter(None, occurrences), len, self._batch_size)
        for run in overlapped(partial(self._counted, text), batched, self._jobs):
            check_deadline()
            self._sorter.add_run(run)

    def add_counts(self, counts: KeyedRows, text: int) -> None:
        """Add n-grams whose value is their count, as in a count list."""
        counts = counts.summed()
        self._sorter.add_run(self._run(counts.keys, text, counts.values[0]))

    def blocks(self) -> Iterator[KeyedRows]:
        """Yield the distinct n-grams, with their number of documents and a count for each text."""
        for block in self._sorter.blocks():
            check_deadline()
            yield KeyedRows(block.keys, block.values[2:])

    def close(self) -> None:
        self._sorter.close()

    def _counted(self, text: int, batch: list[KeyedRows]) -> KeyedRows:
        """Return some occurrences as a sorted run. This runs on a worker thread."""
        rows = KeyedRows.join(batch)
        batch.clear()
        if not len(rows.values):
            keys, counts = tallied(rows.keys)
            return self._run(keys, text, counts)
        keys, (documents,), starts, lasts = _sorted(rows)
        is_new = documents != np.roll(documents, 1)
        is_new[starts] = True
        run = self._run(keys, text, lasts + 1 - starts)
        run.values[:3] = documents.take(starts), documents.take(lasts), group_sums(is_new, starts)
        return run.narrowed()

    def _run(self, keys: Array, text: int, counts: Array) -> KeyedRows:
        """Return the rows that have one text's counts, and no documents."""
        values = np.zeros((3 + self._texts, len(counts)), np.int64)
        values[3 + text] = counts
        return KeyedRows(keys, values)


def _sorted(rows: KeyedRows) -> tuple[Array, Array, Array, Array]:
    """Return the distinct keys, the values in key order, and each key's first and last place."""
    order = lexical_order(rows.keys)
    keys = rows.keys.take(order, axis=1)
    starts = group_starts(keys)
    lasts = np.append(starts[1:], len(rows)) - 1
    return keys.take(starts, axis=1), rows.values.take(order, axis=1), starts, lasts


def _combined(rows: KeyedRows) -> KeyedRows:
    """Return one row for each n-gram, in key order, given rows in the order of their documents."""
    keys, values, starts, lasts = _sorted(rows)
    is_repeat = (values[0] == np.roll(values[1], 1)) & (values[2] > 0)
    is_repeat[starts] = False
    values[2] -= is_repeat
    sums = group_sums(values[2:], starts)
    return KeyedRows(keys, np.array([values[0].take(starts), values[1].take(lasts), *sums]))


@dataclass(frozen=True)
class NgramFilter:
    """The n-grams to leave out of a list. It is false if it leaves out none."""

    words_only: bool = False
    stopwords: frozenset[str] = frozenset()  # case-folded tokens

    @staticmethod
    def of(words_only: bool, stopwords: Words | None, tokenizer: Tokenizer) -> "NgramFilter":
        """Return the filter for a caller's options, reading any file of stopwords."""
        if isinstance(stopwords, str | os.PathLike):
            lines = read(stopwords, format="text", split="lines")
            stopwords = [_COMMENT.sub("", line.text) for line in lines]
        tokens = set()
        for entry in () if stopwords is None else stopwords:
            require(isinstance(entry, str), f"{option('stopwords')} must be words, not {entry!r}")
            for word in entry.split():
                # A subword tokenizer spells a word in its own way, and another way after a space.
                spellings = [tokenizer.spell(word)], *map(tokenizer.tokens, [word, f" {word}"])
                tokens |= {folded(each[0]) for each in spellings if len(each) == 1}
        return NgramFilter(bool(words_only), frozenset(tokens))

    def __bool__(self) -> bool:
        return self.words_only or bool(self.stopwords)

    def allowed(self, tokens: Sequence[str], n: int) -> list[Array]:
        """Return, for each place of an n-gram, a mask of the tokens that may stand there."""
        inside = np.array([not self.words_only or is_word(token) for token in tokens], bool)
        at_ends = inside
        if self.stopwords:
            at_ends = inside & [folded(token) not in self.stopwords for token in tokens]
        return [at_ends if place in (0, n - 1) else inside for place in range(n)]


class TopNgrams:
    """The k n-grams with the highest scores so far, of those that a filter allows."""

    def __init__(self, k: int, words: WordCounts, filter: NgramFilter) -> None:
        self._k, self._words, self._filter = whole_number(k, "k"), words, filter
        self._allowed: list[Array] = []
        self._rows: list[KeyedRows] = []
        self._least = -np.inf  # the k-th score so far

    def add(self, ngrams: Array, scores: Array, *figures: Array) -> None:
        """Consider n-grams with their scores, and any further figures to keep with them.

        An n-gram whose score is NaN is left out.
        """
        good = np.flatnonzero(scores >= self._least)
        rows = KeyedRows(
            ngrams[:, good], np.array([each.take(good) for each in (scores, *figures)])
        )
        if self._filter:
            self._allowed = self._allowed or self._filter.allowed(self._words.texts, len(ngrams))
            rows = rows.where(np.all(list(map(np.take, self._allowed, rows.keys)), axis=0))
        self._rows.append(rows)
        if sum(map(len, self._rows)) > 2 * self._k:
            self._keep_best()

    def best(self) -> Iterator[tuple[str, list[float]]]:
        """Yield the k best n-grams as text, each with its score and figures. Ties go by text."""
        if self._rows:
            self._keep_best()
            yield from self._words.spelled(self._rows[0])

    def _keep_best(self) -> None:
        rows = KeyedRows.join(self._rows)
        if len(rows) > self._k:
            self._least = np.partition(rows.values[0], -self._k)[-self._k]
            rows = rows.where(rows.values[0] >= self._least)
        used, places = np.unique(rows.keys, return_inverse=True)
        ranks = text_order([self._words.texts[id] for id in used.tolist()]).argsort()
        rows = rows[lexical_order(ranks.take(places).reshape(rows.keys.shape))]
        self._rows = [rows[np.argsort(-rows.values[0], kind="stable")[: self._k]]]
