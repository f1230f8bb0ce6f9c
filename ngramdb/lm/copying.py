"""Choosing, for a job, between a store's tables and a copy of its model.

The copy is made at once if the job is known to repay it, and otherwise when the lookups in the
tables have cost as much. A store keeps its latest copy for later jobs.
"""

import gc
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
from ngramdb.db import bulk
from ngramdb.db.counts import StoredCounts
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import WHOLE_STORE, Snapshot
from ngramdb.errors import StoreError
from ngramdb.lm.building import COPY_BATCH_CHARS, Builder
from ngramdb.lm.protocol import LanguageModel
from ngramdb.settings import Resources

Built = TypeVar("Built")

# What copying costs, as so many lookups in the tables.
_LEAST_LOOKUPS, _LOOKUPS_PER_NGRAM, _LOOKUPS_PER_MODEL = 200_000, 0.3, 5_000
LOOKUPS_TO_WEIGH = 30  # for each token, since Katz's weights take all of a context's followers
_WORD_BYTES, _NGRAM_BYTES, _CONTEXT_BYTES = 70, 9, 8  # that a copy takes for each
_PEAK_WORD_BYTES = 110  # while a context is read that nearly every word follows
_PROCESS_BYTES = 175 << 20  # for Python, SQLite, the machine code and the blocks being read
_PYTHON_BYTES, _BYTES_PER_CHAR = 60 << 20, 180  # to look a batch up in the tables
_MOST_MAPPED_MODELS = 8  # each holds some files open
_MOST_TALLIES = 1000  # of lookups, since each commit brings new ones


class _Latest:
    """A store's latest copy, and the lookups that its other models have had since it was made."""

    def __init__(self) -> None:
        self.lock, self.lookups = threading.Lock(), Counter[Hashable]()
        self.copy: dict[Any, Any] = {}


def _latest(snapshot: Snapshot) -> _Latest:
    latest: _Latest = snapshot.shared.setdefault((_Latest, WHOLE_STORE), _Latest())
    return latest


class Copier:
    """Chooses for one job, which looks up about so many tokens, or 0 if it is a stream."""

    def __init__(self, tokens: int, resources: Resources) -> None:
        self._tokens, self._resources = tokens, resources
        self._copy: dict[Any, Any] = {}  # kept even if another job makes a later one

    def __reduce__(self) -> tuple[Any, ...]:
        return Copier, (0, self._resources)  # a worker gets only a part of the text

    @contextmanager
    def copy(
        self,
        snapshot: Snapshot,
        choice: Hashable,
        rows: Sequence[ModelRow],
        build: Callable[[Builder], Built],
    ) -> Iterator[Built | None]:
        """Lend the copy that `build` makes of a choice of models, or None to use the tables."""
        latest = _latest(snapshot)
        tuned = snapshot.cached(
            (_Latest, *rows),
            lambda: repr([snapshot.mixtures, *map(snapshot.saved_parameters, rows)]),
        )
        key = id(latest), choice, tuned, *rows  # a row holds its model's revision
        with latest.lock:  # other threads wait for the copy, which leaves it their cores
            if any(old[1] == choice and old != key for old in latest.copy):
                latest.copy = {}  # the model has changed
            if key not in self._copy:
                self._copy = latest.copy if key in latest.copy else {}
            lookups = max(self._tokens * len(rows), latest.lookups[key])
            if not self._copy and (room := self._room(snapshot, rows, lookups)[0]):
                latest.copy, latest.lookups, self._tokens = {}, Counter(), 0
                self._copy = {key: self._built(snapshot, room, build)}
                latest.copy = self._copy if self._copy[key] else {}
            copy = self._copy.get(key)
        before = snapshot.windows_looked_up
        yield copy
        with latest.lock:
            latest.lookups[key] += snapshot.windows_looked_up - before
            if len(latest.lookups) > _MOST_TALLIES:
                latest.lookups.clear()

    def batch_chars(self, snapshot: Snapshot, choice: Hashable, rows: Sequence[ModelRow]) -> int:
        """Return how much text to score at a time. A page on disk serves more of a larger batch."""
        room, is_in_memory = self._room(snapshot, rows, self._tokens * len(rows))
        if is_in_memory:
            return COPY_BATCH_CHARS
        words = max(row.vocab_size for row in rows) if room or not self._tokens else 0  # to copy
        fitting = (self._resources.memory - _PYTHON_BYTES - _WORD_BYTES * words) // _BYTES_PER_CHAR
        earlier = [model for key, model in _latest(snapshot).copy.items() if key[1] == choice]
        most: int = (earlier or [LanguageModel])[0].batch_chars
        return min(max(fitting, COPY_BATCH_CHARS // 4), most)

    def _built(
        self, snapshot: Snapshot, room: int, build: Callable[[Builder], Built]
    ) -> Built | None:
        """Return a new copy, or None if it finds no space on disk."""
        gc.collect()  # the last copy may linger in a cycle
        release_freed_blocks()
        workspace = Workspace(self._resources, room)
        try:
            return build(Builder(snapshot, workspace))
        except StoreError as error:
            workspace.close()
            if not isinstance(error.__cause__, OSError):
                raise
        return None

    def _room(self, snapshot: Snapshot, rows: Sequence[ModelRow], lookups: int) -> tuple[int, bool]:
        """Return the memory for a copy's tries, or 0 for no copy, and if batches can be small."""
        is_foreseen = lookups <= self._tokens * len(rows)
        counted = [row.id for row in rows if not row.imported_order]
        if not (lookups >= _LEAST_LOOKUPS and counted and find_spec("numba")):
            return 0, False  # interpreted, a trie is no faster
        sizes = snapshot.cached((Copier, *rows), lambda: _trie_rows(snapshot, counted))
        # An id that belongs to another model's word takes half as much as a word.
        words = max(int(sizes[:, 0].max()) // 2, *(row.vocab_size for row in rows))
        if lookups < _LOOKUPS_PER_NGRAM * sizes.sum() + _LOOKUPS_PER_MODEL * len(rows):
            return 0, False
        memory = self._resources.memory
        if memory < _PROCESS_BYTES + _PEAK_WORD_BYTES * words:
            return 0, False
        # What is left over is for the batches, which are small only if a copy was foreseen to fit,
        # and no import is left in the tables.
        room = memory * 15 // 16 - _PROCESS_BYTES - _WORD_BYTES * words
        needed = _NGRAM_BYTES * sizes.sum() + _CONTEXT_BYTES * sizes[:, :-1].sum()
        if room > needed and is_foreseen and len(counted) == len(rows):
            return room, True
        room = max(room - memory * 3 // 8, 1)
        return room if room > needed or len(rows) <= _MOST_MAPPED_MODELS else 0, False


def _trie_rows(snapshot: Snapshot, models: list[int]) -> Array:
    """Return the rows of each model's trie at each order. The first has one for every id."""
    counts = (StoredCounts(snapshot, model) for model in models)
    last = bulk.last_token_id(snapshot.driver)
    return np.array([[min(each.last_id, last), *each.sizes[1:]] for each in counts])
