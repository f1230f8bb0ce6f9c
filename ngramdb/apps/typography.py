"""The capitals that words usually have, and the gaps between them, as a store's wording shows."""

import math
import re
import threading
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

import numpy as np
import regex

from ngramdb._util.progress import check_deadline
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry, StoredContents, entries_where, sources_checksum
from ngramdb.documents.texts import SourceText
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.stored import StoredModel
from ngramdb.text.normalizing import lowered
from ngramdb.text.spacing import TITLES, runs_together
from ngramdb.text.symbols import is_word
from ngramdb.text.tokenizer import Tokenizer, Words

STRAIGHT_QUOTES = ('"', "'")  # which may open a quotation or close one

_MOST_WORDS = 2_000_000  # of a larger model, only a sample is read
_MOST_WORDS_FOR_GAPS = 100_000  # habits of spacing show in far less text than those of capitals
_SPACING_TOKENS = 60  # enough to tell which quotations are open
_LINE_END = "\n"  # a gap that hides whether there would have been a space
_GAPS = (" ", "", "\xa0", "\u202f", _LINE_END)
_SIGNS = {"L": "~", "M": "~", "N": "#", "P": "*"}  # for the Unicode category before a mark
_GAP_AND_RUN = re.compile(r"(\s*)(\S+)")
_CLOSING = ".,;:!?%)]}"
_STOPS = ".,。，"  # no writer puts a space before these, but a tokenizer does
_STANDING_FREE = re.compile(r"\s(?:[-‐-―]+|\d+)\Z")  # a dash or a number, after a space
_OPENING = regex.compile(r"(?r)(?:[\p{Ps}—]|(?<![^\s\p{Ps}])[\"'\p{Pi}»])\Z")
# A sentence's first word has a capital whatever it is, so it is no evidence.
_AFTER_TITLE = "".join(rf"(?<!\b{title}\.)" for title in ["[A-Z]", *map(str.capitalize, TITLES)])
_FIRST_WORD = re.compile(rf"[.!?\n\r]{_AFTER_TITLE}[\W_]*\S+")
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")

SomeHabit = TypeVar("SomeHabit", bound="_Habit")


def ends_in_opening(text: str) -> bool:
    """Return whether a text has just opened a quotation, a bracket or an aside."""
    return bool(_OPENING.match(text))


class Typography:
    """A judge of capitals and gaps. It reads wording only if it has to, and keeps it in `kept`."""

    def __init__(self, handle: ModelHandle, tokenizer: Tokenizer, kept: dict[type, Any]) -> None:
        self._handle, self._tokenizer, self._kept = handle, tokenizer, kept

    def usual_spelling(self, token: str) -> str:
        """Return a lower-cased token with each of its words as it is most often spelled."""
        habits = self._habits(_UsualCapitals)

        def usual(word: re.Match[str]) -> str:
            spellings = {word[0]}.union(*(each.with_capitals.get(word[0], ()) for each in habits))
            return max(spellings, key=lambda s: (sum(each.times.get(s, 0) for each in habits), s))

        return _WORD.sub(usual, token)

    def gap(self, before: str, token: str) -> str:
        """Return the space, if any, that a writer would put between some text and a token."""
        tokens = self._tokenizer.tokens(before)[-_SPACING_TOKENS:]
        if tokens and (gap := self._in_wording(before, tokens[-1], token)) != _LINE_END:
            return gap
        if token[0].isalpha() and _STANDING_FREE.search(before):
            return " "
        if ends_in_opening(before):
            return ""
        if not is_word(token) and token[0] in _CLOSING:
            return ""  # even if the model's own tokens stood apart
        if any(runs_together(side, side) for side in (before[-1:], token[0])):
            return ""
        joined = self._tokenizer.join([*tokens, token, "x"])[:-1].rstrip()
        return " " * joined[: -len(token)].endswith(" ")

    def after_quote(self, mark: str, word: str) -> tuple[float, float]:
        """Return how often a word follows a mark that opens a quotation, and one that closes it."""
        closing = sum(self._times(sign + mark, word, " ") for sign in set(_SIGNS.values()))
        return self._times(" " + mark, word, ""), closing

    def _in_wording(self, before: str, last: str, token: str) -> str:
        """Return the commonest gap under the most exact key that has one, or else a line end."""
        would_merge = len(self._tokenizer.split(last[0] + token[0])) == 1
        if would_merge or token in (*STRAIGHT_QUOTES, *_STOPS):
            return _LINE_END
        left = _left_side(before[: -len(last)][-1:], last)
        keys = _keys(left, self._tokenizer.spell(token))
        times = {gap: [self._times(*key, gap) for key in keys] for gap in _GAPS}
        best = max(times, key=times.__getitem__)
        return best if any(times[best]) else _LINE_END

    def _times(self, left: str, right: str, gap: str) -> float:
        return sum(each.times.get((left, right, gap), 0) for each in self._habits(_UsualGaps))

    def _habits(self, kind: type[SomeHabit]) -> list[SomeHabit]:
        """Return one kind of habit for each model of the store that is chosen."""
        if kind not in self._kept and isinstance(stored := self._handle, StoredModel):
            with stored.database.snapshot() as snapshot:
                habits = []
                for row, _ in stored.spec.models(snapshot):
                    habits.append(snapshot.shared.setdefault((kind, row.id), kind()))
                    habits[-1].catch_up(snapshot, row.id)
            self._kept[kind] = habits
        return list(self._kept.get(kind, ()))


class _Habit(ABC):
    """Counts of something in one model's wording. Threads may read them while they grow."""

    most_sources: ClassVar[int]  # of a model with more, only a sample is read
    _next_id: int  # the sources below this id have been read, and had this `_checksum`
    _checksum: int

    def __init__(self) -> None:
        self._lock, self._revision = threading.Lock(), 0
        self._forget()

    def catch_up(self, snapshot: Snapshot, model: int) -> None:
        """Learn from the model's new sources, or from all of them if an old one has changed."""
        with self._lock:
            if self._revision >= snapshot.revision:
                return
            if not (
                snapshot.only_grew_since(self._revision)
                or sources_checksum(snapshot, model, range(self._next_id)) == self._checksum
            ):
                self._forget()
            if new := entries_where(snapshot, "s.id >= ? AND s.model = ?", self._next_id, model):
                step = math.ceil(len(new) / self.most_sources)
                words = max(sum(each.words for each in new[::step]), 1)
                read = min(words, _MOST_WORDS)
                pieces = _sample(snapshot, new[::step], read / words)
                self._learn(pieces, read, step * words / read, snapshot.settings.lowercase)
                ids = range(self._next_id, max(each.id for each in new) + 1)
                self._checksum = sources_checksum(snapshot, model, ids, self._checksum)
                self._next_id = ids.stop
            self._revision = snapshot.revision

    def _forget(self) -> None:
        self.times: dict[Any, float] = defaultdict(float)
        self._next_id = self._checksum = 0

    @abstractmethod
    def _learn(self, pieces: Iterable[str], words: int, weight: float, lowercase: bool) -> None:
        """Count some pieces of wording with about so many words, each `weight` times.

        Nothing is counted if reading the pieces fails.
        """


class _UsualCapitals(_Habit):
    """How many `times` one model's wording has each spelling of a word."""

    most_sources = 100_000

    def _forget(self) -> None:
        super()._forget()
        self.with_capitals: dict[str, frozenset[str]] = defaultdict(frozenset)  # by lower case

    def _learn(self, pieces: Iterable[str], words: int, weight: float, lowercase: bool) -> None:
        runs = Counter[str]()
        for piece in pieces:
            runs.update(_FIRST_WORD.sub(" ", piece.replace("’", "'")).split())
        for run, times in runs.items():
            for spelling in [run] if run.isalpha() else _WORD.findall(run):
                self.times[spelling] += times * weight
                if not spelling.islower():
                    self.with_capitals[lowered(spelling)] |= {spelling}


class _UsualGaps(_Habit):
    """How many `times` one model's wording has each left side, right side and gap between them."""

    most_sources = 400

    def _learn(self, pieces: Iterable[str], words: int, weight: float, lowercase: bool) -> None:
        share, tokenizer = min(_MOST_WORDS_FOR_GAPS / words, 1), Words(lowercase)
        found = Counter[tuple[str, str, str]]()
        for piece in pieces:
            text = piece[: round(share * len(piece))]
            if 2 * sum(text.count(" " + each) for each in _STOPS) <= sum(map(text.count, _STOPS)):
                found.update(_junctions(tokenizer, tokenizer.normalize(text)))
        for (left, right, gap), times in found.items():
            keys = _keys(left, right)
            for key in keys[-1:] if gap == _LINE_END else set(keys):
                self.times[*key, gap] += times * weight / share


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


def _junctions(tokenizer: Tokenizer, text: str) -> Iterator[tuple[str, str, str]]:
    """Yield the two sides and the gap of each place where a writer could leave a space out."""
    split = cache(tokenizer.split)
    tokens = (
        ("" if place else gap, token)
        for gap, run in _GAP_AND_RUN.findall(text)
        for place, token in enumerate(split(run))
    )
    earlier = ""
    for (own_gap, left), (gap, right) in pairwise(tokens):
        if len(split(left[0] + right[0])) > 1:
            gap = gap if gap in _GAPS else " " if gap.isprintable() else _LINE_END
            yield _left_side(own_gap or earlier, left), right, gap
        earlier = left[-1]


def _left_side(earlier: str, token: str) -> str:
    """Return a word as it is, and a mark after a sign for the character before it, or a space.

    That tells an opening quotation mark from a closing one, and a dash from a hyphen.
    """
    if token[0].isalnum():
        return token
    category = unicodedata.category(earlier[-1:] or " ")
    return (" " if category == "Ps" else _SIGNS.get(category[0], " ")) + token


def _keys(left: str, right: str) -> list[tuple[str, str]]:
    """Return what a gap is counted under, from the most exact to the most general."""
    return [(left, right), (_script(left), right), (_script(left), _script(right))]


def _script(side: str) -> str:
    """Return a sign for a word's script, such as `<LATIN>` or `<DIGIT>`. A mark is its own sign."""
    return f"<{unicodedata.name(side[0], '?').split()[0]}>" if side[0].isalnum() else side
