"""What a model's wording shows and its tokens don't: how its writers use capitals and spaces."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import ClassVar, Generic, Protocol, TypeVar

import numpy as np

from ngramdb._util.progress import check_deadline
from ngramdb.db.documents import StoredContents
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry, entries_where, sources_checksum
from ngramdb.documents.texts import SourceText


class Habit(ABC):
    """Counts of one such thing in one model's wording. Threads may read them while they grow."""

    most_sources: ClassVar[int]  # of a model with more, only a sample is read

    def __init__(self, lowercase: bool) -> None:
        self.lowercase = lowercase

    @abstractmethod
    def learn(self, pieces: Iterable[str], words: int, weight: float) -> None:
        """Count some pieces of wording with about so many words, each `weight` times.

        Nothing is counted if reading the pieces fails.
        """


SomeHabit = TypeVar("SomeHabit", bound=Habit)


class Habits(Protocol):
    """A function that gives one kind of habit for each model of a mixture that has wording."""

    def __call__(self, kind: type[SomeHabit]) -> list[SomeHabit]: ...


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
