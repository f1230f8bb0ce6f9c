"""The capitals that words usually have, which a lower-cased store learns from its wording."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from ngramdb._util.deadline import check_deadline
from ngramdb.documents.texts import SourceText
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry, entries_where, sources_checksum
from ngramdb.tokens.normalizing import lowered
from ngramdb.tokens.spacing import TITLES

# A sentence's first word has a capital whatever it is, so it is no evidence.
_AFTER_TITLE = "".join(rf"(?<!\b{title}\.)" for title in ["[A-Z]", *map(str.capitalize, TITLES)])
_FIRST_WORD = re.compile(rf"[.!?\n\r]{_AFTER_TITLE}[\W_]*\S+")
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_MOST_WORDS = 2_000_000  # of a larger model, only a sample is read


class UsualCapitals:
    """How often one model's words have each spelling, which is kept up as sources are added."""

    def __init__(self) -> None:
        self._times: dict[str, float] = defaultdict(float)  # of each spelling
        self._with_capitals: dict[str, set[str]] = defaultdict(set)  # by the word in lower case
        self._revision = self._next_id = self._checksum = 0
        self._lock = threading.Lock()

    @staticmethod
    def of(snapshot: Snapshot, row: ModelRow) -> "UsualCapitals":
        """Return a model's spellings as of a snapshot, reading only the sources that are new."""
        capitals: UsualCapitals = snapshot.shared.setdefault(
            (UsualCapitals, row.id), UsualCapitals()
        )
        with capitals._lock:
            if capitals._revision < snapshot.revision:
                capitals._update(snapshot, row.id)
        return capitals

    def spellings(self, word: str) -> dict[str, float]:
        """Return about how often a lower-cased word has each spelling."""
        with self._lock:
            return {
                each: self._times.get(each, 0)
                for each in (word, *self._with_capitals.get(word, ()))
            }

    def _update(self, snapshot: Snapshot, model: int) -> None:
        if not (
            snapshot.only_grew_since(self._revision)
            or sources_checksum(snapshot, model, range(self._next_id)) == self._checksum
        ):
            self._times.clear()
            self._with_capitals.clear()
            self._next_id = self._checksum = 0
        if sources := entries_where(snapshot, "s.id >= ? AND s.model = ?", self._next_id, model):
            share = min(_MOST_WORDS / max(sum(each.words for each in sources), 1), 1)
            runs = Counter[str]()
            for wording in _sample(snapshot, sources, share):
                runs.update(_FIRST_WORD.sub(" ", wording.replace("’", "'")).split())
            for run, times in runs.items():
                for spelling in [run] if run.isalpha() else _WORD.findall(run):
                    self._times[spelling] += times / share
                    if not spelling.islower():
                        self._with_capitals[lowered(spelling)].add(spelling)
            ids = range(self._next_id, max(each.id for each in sources) + 1)
            self._checksum = sources_checksum(snapshot, model, ids, self._checksum)
            self._next_id = ids.stop
        self._revision = snapshot.revision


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


def usual_spelling(models: list[UsualCapitals], token: str) -> str:
    """Return a lower-cased token with each of its words as some models most often spell it."""

    def usual(word: re.Match[str]) -> str:
        times: dict[str, float] = defaultdict(float)
        for spelling, count in chain.from_iterable(
            each.spellings(word[0]).items() for each in models
        ):
            times[spelling] += count
        return max(times, key=lambda each: (times[each], each), default=word[0])

    return _WORD.sub(usual, token)
