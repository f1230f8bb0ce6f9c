"""Learning a habit from a sample of a model's wording, and keeping it up as sources are added."""

import math
import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import Generic

import numpy as np

from ngramdb._util.deadline import check_deadline
from ngramdb.documents.texts import SourceText
from ngramdb.lm.habits import SomeHabit
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry, entries_where, sources_checksum

_MOST_WORDS = 2_000_000  # of a larger model, only a sample is read


def habit_of(snapshot: Snapshot, row: ModelRow, kind: type[SomeHabit]) -> SomeHabit:
    """Return a model's habit as of a snapshot, reading only the sources that are new."""
    learner: _Learner[SomeHabit] = snapshot.shared.setdefault(
        (kind, row.id), _Learner(kind(snapshot.settings.lowercase))
    )
    with learner.lock:
        if learner.revision < snapshot.revision:
            learner.update(snapshot, row.id)
        return learner.habit


class _Learner(Generic[SomeHabit]):
    """A habit, and a record of the sources that it was learned from."""

    def __init__(self, habit: SomeHabit) -> None:
        self.habit, self.lock = habit, threading.Lock()
        self.revision = self._next_id = self._checksum = 0

    def update(self, snapshot: Snapshot, model: int) -> None:
        if not (
            snapshot.only_grew_since(self.revision)
            or sources_checksum(snapshot, model, range(self._next_id)) == self._checksum
        ):
            self.habit = type(self.habit)(snapshot.settings.lowercase)
            self._next_id = self._checksum = 0
        if sources := entries_where(snapshot, "s.id >= ? AND s.model = ?", self._next_id, model):
            step = math.ceil(len(sources) / self.habit.most_sources)
            some = sources[::step]
            words = max(sum(each.words for each in some), 1)
            read = min(words, _MOST_WORDS)
            self.habit.learn(_sample(snapshot, some, read / words), read, step * words / read)
            ids = range(self._next_id, max(each.id for each in sources) + 1)
            self._checksum = sources_checksum(snapshot, model, ids, self._checksum)
            self._next_id = ids.stop
        self.revision = snapshot.revision


def _sample(snapshot: Snapshot, sources: list[Entry], share: float) -> Iterator[str]:
    """Yield an even share of some sources' wording, with a line end before each document."""
    credit = 1.0
    for source in sources:
        contents = StoredContents(snapshot, source)
        text = SourceText(contents)
        for position in range(len(contents.wording)):
            if (credit := credit + share) >= 1:
                check_deadline()
                credit, start = credit % 1, text.extents.piece_characters[position]
                piece = text.piece(position)
                cuts = np.unique((contents.layout.wording_bounds - start).clip(0, len(piece)))
                yield "".join(f"\n{piece[a:b]}" for a, b in pairwise(cuts.tolist()))
