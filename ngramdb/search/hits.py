"""Finding a query's matches in the kept text, a segment at a time."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ngramdb import limits
from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array
from ngramdb.errors import require
from ngramdb.messages import option
from ngramdb.search.pattern import Pattern
from ngramdb.search.scan import TextScan
from ngramdb.search.segments import Segment
from ngramdb.storage.lookup.sources import Entry
from ngramdb.tokens.chunks import END
from ngramdb.tokens.tokenizer import Text

REACH = limits.MAX_PATTERN_TOKENS  # how much of its sentence a match has at hand on each side
_TOKENS_AT_ONCE = 1 << 18


@dataclass(frozen=True, slots=True)
class Hits:
    """The matches that belong to one segment, each from its `firsts` and `length` tokens long."""

    source: Entry
    segment: Segment
    firsts: Array
    length: int

    def __len__(self) -> int:
        return len(self.firsts)

    def where(self, wanted: Array | slice) -> "Hits":
        return Hits(self.source, self.segment, self.firsts[wanted], self.length)

    def in_parts(self, width: int) -> "Iterator[Hits]":
        """Yield the matches in parts, so that `width` tokens for each take little memory."""
        step = _TOKENS_AT_ONCE // (width + 1)
        return (self.where(slice(start, start + step)) for start in range(0, len(self), step))

    def tokens(self) -> Array:
        """Return the indices of the matches' tokens, with a column for each match."""
        return self.segment.indices.take(self.firsts + np.arange(self.length)[:, None])

    def context(self, side: str, width: int) -> Array:
        """Return the indices of the tokens on one side, nearest first, a column for each match.

        Beyond the sentence, they are END.
        """
        steps = np.arange(width)[:, None]
        places = self.firsts - 1 - steps if side == "left" else self.firsts + self.length + steps
        indices = self.segment.indices.take(places, mode="clip")
        return np.where(np.logical_or.accumulate(indices == END), END, indices)

    def sentence_bounds(self) -> tuple[Array, Array]:
        """Return where each match's sentence starts and ends, as far as the segment holds it."""
        indices = self.segment.indices
        stops = np.concatenate([[-1], np.flatnonzero(indices == END), [len(indices)]])
        following = stops.searchsorted(self.firsts)
        return stops.take(following - 1) + 1, stops.take(following)


@dataclass(frozen=True)
class Query:
    """A pattern, and perhaps another that must begin or end within `window` tokens of it."""

    pattern: Pattern
    near: Pattern | None = None
    window: int = 0

    def hits(self, scan: TextScan) -> Generator[Hits, None, None]:
        """Yield the matches in each segment that has any, by source name and position."""
        with closing(scan.segments()) as segments:
            for selected, segment in segments:
                if hits := self.hits_in(selected.source, segment):
                    yield hits

    def hits_in(self, source: Entry, segment: Segment) -> Hits:
        """Return the matches whose context is complete in a segment, and wasn't in the last."""
        firsts = self.pattern.starts(segment)
        if len(firsts):  # most segments have no match of a rare word, and then must cost little
            last_place = len(self.pattern.places) - 1
            low, high = _settled(segment, segment.lead), _settled(segment, len(segment.indices))
            begin, end = firsts.searchsorted([low - last_place, high - last_place])
            firsts = firsts[begin:end] + self.pattern.from_start
        hits = Hits(source, segment, firsts, self.pattern.length)
        return hits.where(self._are_near(hits, self.near)) if hits and self.near else hits

    def _are_near(self, hits: Hits, near: Pattern) -> Array:
        """Return a mask of the matches that have a match of `near` close by, in their sentence."""
        others = near.starts(hits.segment)
        starts, stops = hits.sentence_bounds()
        last_before, first_after = hits.firsts - near.length, hits.firsts + hits.length

        def any_between(low: Array, high: Array) -> Array:
            return np.asarray(others.searchsorted(low) < others.searchsorted(high))

        before = any_between(np.maximum(last_before - self.window + 1, starts), last_before + 1)
        after = any_between(first_after, np.minimum(first_after + self.window, stops))
        return np.asarray(before | after)


@dataclass(frozen=True)
class Sought:
    """The arguments of `Store.search` that say what matches."""

    pattern: Text
    regex: bool
    ignore_case: bool
    near: str | None = None
    window: int = 4

    @property
    def title(self) -> str:
        """Return the pattern as text, with the word that it must be near."""
        text = self.pattern if isinstance(self.pattern, str) else " ".join(map(str, self.pattern))
        return text if self.near is None else f"{text} near {self.near}"

    def query(self, scan: TextScan) -> Query:
        """Return the query for one store, or raise ParameterError."""
        pattern = Pattern.of(self.pattern, scan, self.regex, self.ignore_case)
        if self.near is None:
            return Query(pattern)
        near = Pattern.of(self.near, scan, self.regex, self.ignore_case)
        require(near.length == len(near.places), f"{option('near')} takes no <s> or </s>")
        return Query(pattern, near, whole_number(self.window, "window", 1, REACH - near.length + 1))


def _settled(segment: Segment, stop: int) -> int:
    """Return how many of a segment's first `stop` tokens have all their right context in those."""
    start = max(stop - REACH, 0)
    ends = np.flatnonzero(segment.indices[start:stop] == END)
    return start + int(ends[-1]) + 1 if len(ends) else start
