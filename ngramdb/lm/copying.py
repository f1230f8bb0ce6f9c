"""Choosing, for a job, between a store's tables and a copy of its model.

The copy is made at once if the job is known to repay it, and otherwise when the lookups in the
tables have cost twice as much. A store keeps its latest copy for later jobs.
"""

import gc
import operator
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.spool import Workspace
from ngramdb._util.threads import release_freed_blocks
from ngramdb.db.damage import damaged
from ngramdb.db.imported import ImportedTables
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import WHOLE_STORE, Snapshot
from ngramdb.modelfiles.hashing import WordTable, field_keys
from ngramdb.settings import Resources
from ngramdb.text.symbols import RESERVED, START_ID
from ngramdb.text.tokenizer import Tokenizer
from ngramdb.text.vocabulary import Vocabulary, with_prefix

Built = TypeVar("Built")

COPY_BATCH_CHARS = 300_000  # the arrays for this much text stay in the processor's cache

# What copying costs, as so many lookups in the tables.
_LEAST_LOOKUPS, _LOOKUPS_PER_NGRAM, _LOOKUPS_PER_MODEL = 200_000, 0.4, 5_000
# Bytes for each word of a vocabulary, each imported n-gram and, at most, each counted one.
_WORD_BYTES, _IMPORTED_BYTES, _COUNTED_BYTES = 70, 90, 24
_MOST_MAPPED_MODELS = 8  # each holds some files open
_PYTHON_BYTES, _PROCESS_BYTES = 60 << 20, 150 << 20  # alone, and with SQLite and machine code
_BYTES_PER_CHAR = 180  # to look a batch up in the tables
_MOST_TALLIES = 1000  # of lookups, since each commit brings new ones
_WORDS_AT_ONCE = 100_000


class _Latest:
    """A store's latest copy, and the lookups that its other models have had since it was made."""

    def __init__(self) -> None:
        self.lock, self.lookups = threading.Lock(), Counter[Hashable]()
        self.copy: tuple[Hashable, Any] = None, None  # after its key


class Copier:
    """Chooses for one job, which scores about so many tokens, or 0 if it is a stream."""

    def __init__(self, tokens: int, resources: Resources) -> None:
        self._tokens, self._resources = tokens, resources
        self._has_begun = False  # a job that scores nothing, as when its output exists, is free
        self._copy: tuple[Hashable, Any] = None, None  # kept even if another job makes a later one

    def __reduce__(self) -> tuple[Any, ...]:
        return Copier, (0, self._resources)  # a worker gets only a part of the text

    @contextmanager
    def copy(
        self,
        snapshot: Snapshot,
        choice: Hashable,
        rows: Sequence[ModelRow],
        build: Callable[[Workspace], Built],
    ) -> Iterator[Built | None]:
        """Lend the copy that `build` makes of some models, or None while the tables are better.

        `choice` must tell apart whatever else gives those models other answers.
        """
        latest = snapshot.shared.setdefault((_Latest, WHOLE_STORE), _Latest())
        tuned = snapshot.cached(
            (_Latest, *rows), lambda: repr(list(map(snapshot.saved_parameters, rows)))
        )
        key = id(latest), choice, tuned, *rows  # a row holds its model's revision
        with latest.lock:  # other threads wait for the copy, which leaves it their cores
            if self._copy[0] != key:
                self._copy = latest.copy if latest.copy[0] == key else (None, None)
            lookups = max(self._tokens * len(rows) * self._has_begun, latest.lookups[key] // 2)
            if not self._copy[0] and (room := self._room(snapshot, rows, lookups)):
                latest.copy, latest.lookups, self._tokens = (None, None), Counter(), 0
                gc.collect()  # the last copy may linger in a cycle
                release_freed_blocks()
                latest.copy = self._copy = key, build(Workspace(self._resources, room))
            copy = self._copy[1]
        before = snapshot.windows_looked_up
        yield copy
        if lookups := snapshot.windows_looked_up - before:
            self._has_begun = True
            with latest.lock:
                latest.lookups[key] += lookups
                if len(latest.lookups) > _MOST_TALLIES:
                    latest.lookups.clear()

    def batch_chars(self, snapshot: Snapshot, rows: Sequence[ModelRow], most: int) -> int:
        """Return how much text to score at a time, if the job starts on the tables."""
        if self._room(snapshot, rows, self._tokens * len(rows)):
            return COPY_BATCH_CHARS
        fitting = (self._resources.memory - _PYTHON_BYTES) // _BYTES_PER_CHAR
        return min(max(fitting, COPY_BATCH_CHARS // 4), most)

    def _room(self, snapshot: Snapshot, rows: Sequence[ModelRow], lookups: int) -> int:
        """Return the memory that a copy's tries may take, or 0 if no copy should be made."""
        if lookups < _LEAST_LOOKUPS or not find_spec("numba"):  # interpreted, a trie is no faster
            return 0
        counted, imported = snapshot.cached((Copier, *rows), lambda: _ngrams(snapshot, rows))
        words, memory = max(row.vocab_size for row in rows), self._resources.memory
        counted += words * len(rows)  # a trie has a unigram for every id
        if lookups < _LOOKUPS_PER_NGRAM * (counted + imported) + _LOOKUPS_PER_MODEL * len(rows):
            return 0
        # An eighth is for the batches, and for the mapped pages that they have in use.
        room = memory - memory // 8 - _PROCESS_BYTES
        room -= _WORD_BYTES * words + _IMPORTED_BYTES * imported
        if len(rows) > _MOST_MAPPED_MODELS and room < _COUNTED_BYTES * counted:
            return 0
        return max(room, 0)


def _ngrams(snapshot: Snapshot, rows: Sequence[ModelRow]) -> tuple[int, int]:
    """Return how many counted n-grams some models have, and how many imported ones."""
    counted = sum(sum(snapshot.counts_of_counts(row.id).ngrams) for row in rows)
    imports = (ImportedTables(snapshot, row) for row in rows if row.imported_order)
    return counted, sum(sum(each.recorded()[0]) for each in imports)


class CopiedVocabulary(Vocabulary):
    """A store's vocabulary under the same ids, packed into one string and a table of hashes."""

    def __init__(self, stored: Vocabulary) -> None:
        self.ids, self._size = stored.ids, len(stored)
        ids = np.append(np.int32(START_ID), self.ids)
        self._lengths, blocks = np.zeros(ids.max() + 1, np.int32), []
        for start in range(0, len(ids), _WORDS_AT_ONCE):
            some = ids[start : start + _WORDS_AT_ONCE]
            words = [word.encode() for word in stored.decode(some)]
            if any(map(operator.ge, words[1:], words[2:])):
                raise damaged("a token is repeated or out of order")
            self._lengths[some] = np.fromiter(map(len, words), np.int32, len(words))
            blocks.append(b"".join(words))
        self._text, lengths = b"".join(blocks), self._lengths.take(ids).astype(np.int64)
        self._starts = np.zeros(len(self._lengths), np.int64)
        self._starts[ids] = starts = lengths.cumsum() - lengths
        # Spare buckets speed a small table, and only bloat one that no cache could hold.
        space_factor = 4 if len(ids) < 200_000 else 2
        self._table = WordTable(field_keys(self._text, starts, lengths), ids, space_factor)
        if self.encode(list(RESERVED)).tolist() != list(RESERVED.values()):
            raise damaged("a reserved token is missing")

    def __len__(self) -> int:
        return self._size

    def encode(self, tokens: Sequence[str]) -> Array:
        return self._table.encode(tokens)

    def encode_one(self, token: str) -> int:
        return self._table.id_of(token.encode())

    def encode_text(self, tokenizer: Tokenizer, text: str) -> tuple[Array, Array]:
        return self._table.encode_text(tokenizer, text)

    def decode(self, ids: Array) -> list[str]:
        spans = zip(self._starts.take(ids).tolist(), self._lengths.take(ids).tolist(), strict=True)
        return [self._text[start : start + length].decode() for start, length in spans]

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        return with_prefix(self.ids, self._text_of, prefix)[:limit]

    def _text_of(self, id: int) -> str:
        start = self._starts.item(id)
        return self._text[start : start + self._lengths.item(id)].decode()
