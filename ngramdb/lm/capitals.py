"""The capitals that words usually have, which a lower-cased store learns from its wording."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ngramdb._util.deadline import check_deadline
from ngramdb.documents.texts import SourceText
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry, checksums_up_to, entries_where
from ngramdb.tokens.normalizing import lowered
from ngramdb.tokens.tokenizer import Tokenizer
from ngramdb.tokens.words import Words

# A sentence's first word has a capital whatever it is, so it is no evidence.
_AFTER_TITLE = r"(?<![A-Z]\.)(?<![A-Z][a-z]\.)(?<!Mrs\.)"
_FIRST_WORD = re.compile(rf"(?:^|[.!?\n\r]{_AFTER_TITLE})[\W_]*\S+")
_MOST_WORDS = 3_000_000  # of a larger model, only a sample is read


class UsualCapitals:
    """How often one model's words have each spelling, which is kept up as sources are added."""

    def __init__(self) -> None:
        self.spellings: dict[str, Counter[str]] = defaultdict(Counter)  # by token
        self._row: ModelRow | None = None
        self._last_id = self._checksums = 0
        self._lock = threading.Lock()

    @staticmethod
    def of(snapshot: Snapshot, row: ModelRow) -> "UsualCapitals":
        """Return a model's spellings as of a snapshot, reading only the sources that are new."""
        capitals: UsualCapitals = snapshot.shared.setdefault(
            (UsualCapitals, row.id), UsualCapitals()
        )
        with capitals._lock:
            if capitals._row != row and snapshot.format_version >= 3:
                capitals._update(snapshot, row)
        return capitals

    def _update(self, snapshot: Snapshot, row: ModelRow) -> None:
        if checksums_up_to(snapshot, row.id, self._last_id) != self._checksums:  # some have changed
            self.spellings, self._last_id, self._checksums = defaultdict(Counter), 0, 0
        sources = entries_where(snapshot, "s.id > ? AND s.model = ?", self._last_id, row.id)
        runs = Counter[str]()
        for wording in _sample(snapshot, sources):
            runs.update(_FIRST_WORD.sub(" ", wording).split())
        own = snapshot.tokenizer
        has_words = not (own.space_token or own.reads_whole_lines)
        cased: Tokenizer = replace(own, lowercase=False) if has_words else Words()
        for run, times in runs.items():
            for spelling in cased.tokens(run):
                self.spellings[lowered(spelling)][spelling] += times
        self._last_id = max([self._last_id, *(each.id for each in sources)])
        self._row, self._checksums = row, checksums_up_to(snapshot, row.id, self._last_id)


def _sample(snapshot: Snapshot, sources: list[Entry]) -> Iterator[str]:
    """Yield an even sample of some sources' wording, with a line end after each document."""
    share, credit = _MOST_WORDS / max(sum(each.words for each in sources), 1), 1.0
    for source in sources:
        contents = StoredContents(snapshot, source)
        text = SourceText(contents)
        for position in range(len(contents.wording)):
            if (credit := credit + share) >= 1:
                check_deadline()
                credit, start = credit % 1, text.extents.piece_characters[position]
                piece = text.piece(position)
                cuts = np.unique((contents.layout.wording_bounds - start).clip(0, len(piece)))
                yield "\n".join(piece[a:b] for a, b in pairwise(cuts.tolist()))


def usual_spelling(models: list[UsualCapitals], word: str) -> str:
    """Return a lower-cased word as some models' wording most often spells it."""
    spellings = sum((each.spellings.get(word, Counter()) for each in models), Counter[str]())
    return max(spellings, key=lambda each: (spellings[each], each), default=word)
