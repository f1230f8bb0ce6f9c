"""Search patterns: parsing them, and finding their matches in the kept text.

`*` alone is any token, and a star at either end of a word is any characters. `<s>` and `</s>`
anchor a pattern to the start and end of a sentence.
"""

import re
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import compress, count, filterfalse

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array
from ngramdb._util.regex_size import require_small
from ngramdb.apps.search.scan import REACH, Segment, SourceSegment, TextScan
from ngramdb.db.sources import Entry
from ngramdb.errors import ParameterError, option, require, warn
from ngramdb.lm.raw_counts import sought
from ngramdb.text.chunks import END
from ngramdb.text.normalizing import folded
from ngramdb.text.symbols import NO_ID, SPACE, START, STOP, UNKNOWN, is_word
from ngramdb.text.tokenizer import Text

# What may stand at one place of a match: any token (None), `<s>` or `</s>`, or the tokens whose
# indices in a segment's token list a function gives.
Slot = Callable[[Segment], list[int]] | str | None

_MARKERS = [marker.encode() for marker in (STOP, UNKNOWN, SPACE)]
_STARRED = re.compile(
    r"(?<!\S)(?:\*(?=\S*?[^\s*])(?P<open>))?(?P<word>\S*?)(?P<star>(?<!\\)\*)?(?!\S)"
)
_VERDICT_BYTES = 100
_FREE_SECONDS, _SECONDS_PER_TOKEN = 2, 1e-4  # how long a regular expression may take
_FEW_INDICES = 4  # up to this many, comparing with each is quicker than a lookup table
_FEW_BYTES = 4096  # beyond these, numpy counts faster than `bytes.count`
_TOKENS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Pattern:
    """A parsed search pattern, which says what may stand at each place of a match."""

    places: list[Slot]

    @property
    def length(self) -> int:
        """Return the number of tokens in a match, without the sentence's bounds."""
        return sum(not isinstance(place, str) for place in self.places)

    def starts(self, segment: Segment) -> Array:
        """Return the index in a segment at which each match starts, in order.

        A match of a pattern that begins with `<s>` starts at the END before its sentence.
        """
        allowed: list[list[int] | None] = []
        for place in self.places:
            if not callable(place):
                allowed.append(None if place is None else [END])
            elif found := place(segment):
                allowed.append(found)
            else:  # the token list rules the whole segment out
                return np.empty(0, np.int64)
        stop = max(len(segment.indices) - len(allowed) + 1, 0)
        # Tokens are listed as they first occur, so one with a high index is likely to be rare.
        order = sorted(
            range(len(allowed)),
            key=lambda n: (len(allowed[n] or ()) != 1, -min(allowed[n] or [-1])),
        )
        stretch = segment.indices[order[0] : stop + order[0]]
        starts = np.flatnonzero(_among(stretch, allowed[order[0]]))
        for n in order[1:]:
            starts = starts[_among(segment.indices.take(starts + n), allowed[n])]
        return starts


def _among(indices: Array, allowed: list[int] | None) -> Array:
    """Return a mask of the indices that are in `allowed`, where None allows all but END."""
    if allowed is None:
        return np.asarray(indices != END)
    if len(allowed) > _FEW_INDICES:
        table = np.zeros(max(allowed) + 2, bool)
        table[allowed] = True
        return table.take(indices, mode="clip")
    return np.asarray(reduce(np.logical_or, [indices == index for index in allowed]))


@dataclass(frozen=True, slots=True)
class Hits:
    """The matches that belong to one segment, each from its `firsts` and `length` tokens long."""

    source: Entry
    segment: Segment
    firsts: Array
    length: int

    def __len__(self) -> int:
        return len(self.firsts)

    @property
    def positions(self) -> Array:
        """Return where each match starts among all the tokens of its text."""
        return self.segment.tokens_before + self.firsts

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

    @staticmethod
    def of(
        scan: TextScan,
        text: Text,
        regex: bool,
        ignore_case: bool,
        near: str | None = None,
        window: int = 0,
    ) -> "Query":
        """Parse a caller's patterns with the store's tokenizer, or raise ParameterError."""
        reader = _PatternReader(scan, regex, ignore_case)
        pattern = reader.read(text)
        if near is None:
            return Query(pattern)
        other = reader.read(near)
        require(other.length == len(other.places), f"{option('near')} takes no <s> or </s>")
        return Query(pattern, other, whole_number(window, "window", 1, REACH - other.length + 1))

    def hits(self, scan: TextScan) -> Generator[Hits, None, None]:
        """Yield the matches in each segment that has any, by source name and position."""
        with closing(scan.passages()) as passages:
            yield from filter(None, map(self.hits_in, passages))

    def hits_in(self, passage: SourceSegment) -> Hits:
        """Return the matches whose context is complete in a passage, and wasn't in the last."""
        segment = passage.segment
        firsts = self.pattern.starts(segment)
        if len(firsts):  # most segments have no match of a rare word, and then must cost little
            last_place = len(self.pattern.places) - 1
            low, high = _settled(segment, segment.lead), _settled(segment, len(segment.indices))
            begin, end = firsts.searchsorted([low - last_place, high - last_place])
            firsts = firsts[begin:end] + (self.pattern.places[0] == START)
            firsts = firsts if passage.chosen is None else firsts[passage.chosen.take(firsts)]
        hits = Hits(passage.source, segment, firsts, self.pattern.length)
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


def _settled(segment: Segment, stop: int) -> int:
    """Return how many of a segment's first `stop` tokens have all their right context in those."""
    start = max(stop - REACH, 0)
    ends = np.flatnonzero(segment.indices[start:stop] == END)
    return start + int(ends[-1]) + 1 if len(ends) else start


class _PatternReader:
    """A reader of patterns for one store."""

    def __init__(self, scan: TextScan, regex: bool, ignore_case: bool) -> None:
        self._scan, self._tokenizer = scan, scan.snapshot.tokenizer
        self._regex, self._ignore_case = regex, ignore_case

    def read(self, pattern: Text) -> Pattern:
        too_long = f"the pattern is longer than the limit of {REACH} tokens"
        require(len(pattern) <= REACH * (100 if isinstance(pattern, str) else 1), too_long)
        places = list(self._places(pattern))
        require(len(places) <= REACH, too_long)
        require(
            any(places),
            "the pattern is empty or only wildcards; give at least one word, or a part of one",
        )
        require(
            START not in places[1:] and STOP not in places[:-1],
            "a match lies within a sentence, so <s> may only begin a pattern, and </s> only end "
            "one",
        )
        return Pattern([START, None] if places == [START] else places)

    def _places(self, pattern: Text) -> Iterator[Slot]:
        if self._regex:
            parts = pattern.split() if isinstance(pattern, str) else map(str, pattern)
            cased = replace(self._tokenizer, lowercase=False)  # or \W would become \w
            expressions = list(map(cased.normalize, parts))
            different = list(dict.fromkeys(expressions))
            require_small(different)
            memory = self._scan.resources.memory // 8 // max(len(different), 1)
            places = {each: self._expression(each, memory) for each in different}
            yield from map(places.__getitem__, expressions)
        elif isinstance(pattern, str):
            yield from self._text(pattern if pattern.strip() else "")
        else:
            for item in pattern:
                yield from self._item(item)

    def _expression(self, part: str, memory: int) -> Slot:
        """Return the place for one regular expression. A marker stands for itself."""
        if part in (START, STOP, UNKNOWN, self._tokenizer.space_token):
            return next(self._exact([part]))
        return _Expression(part, self._ignore_case or self._tokenizer.lowercase, memory)

    def _text(self, text: str) -> Iterator[Slot]:
        """Yield the places of a pattern that was given as a string.

        Where white space is a token or a part of one, the white space around a wildcard counts too.
        """
        done = 0
        for found in _STARRED.finditer(text):
            if found["open"] is None and not found["star"]:
                continue
            before, done = text[done : found.start()], found.end()
            if found["open"] is None and found["word"]:
                *whole, start = self._tokens(before + found["word"], ends_in_prefix=True) or [""]
                yield from self._exact(whole)
                yield self._partial(start, False, True)
                continue
            before = before if self._tokenizer.space_token else before.rstrip()
            yield from self._exact(self._tokens(before))
            yield from self._ending(found["word"], bool(found["star"]))
        yield from self._exact(self._tokens(text[done:]))

    def _ending(self, word: str, is_open_after: bool) -> Iterator[Slot]:
        """Yield the places for a word that has a star before it, and perhaps one after it."""
        word, tokenizer = word.replace("\\*", "*"), self._tokenizer
        # A subword tokenizer would split it as if a word began there.
        parts = [tokenizer.spell(word)] if tokenizer.reads_whole_lines else tokenizer.tokens(word)
        if len(parts) > 1 and not is_word(parts[0]) and tokenizer.has_words:
            parts.insert(0, "")  # in `*-room`, the star stands for the token before the hyphen
        for place, part in enumerate(parts or [""], 1):
            yield self._partial(part, place == 1, is_open_after and place == len(parts))

    def _item(self, item: str | int) -> Iterator[Slot]:
        """Yield the place for one item of a pattern that was given as a list of tokens or ids."""
        found = _STARRED.fullmatch(item) if isinstance(item, str) else None
        if found and (found["open"] is not None or found["star"]):
            part = self._tokenizer.spell(found["word"].replace("\\*", "*"))
            yield self._partial(part, found["open"] is not None, bool(found["star"]))
        else:
            given = [item.replace("\\*", "*")] if isinstance(item, str) else [item]
            yield from self._exact(self._tokens(given))

    def _tokens(self, literal: Text, ends_in_prefix: bool = False) -> list[str]:
        """Return the tokens of some text without wildcards, as segments would have them."""
        literal = literal.replace("\\*", "*") if isinstance(literal, str) else literal
        return self._scan.with_one_unknown(sought(self._scan.snapshot, literal, ends_in_prefix))

    def _partial(self, part: str, is_open_before: bool, is_open_after: bool) -> Slot:
        """Return the place for tokens that have a part, with any characters where it is open."""
        if not part:
            return None
        part = folded(part) if self._ignore_case else part
        # A lowered sigma differs at a word's end.
        parts = [part, re.sub("ς$", "σ", part)] if is_open_after else [part]
        before, after = " " * (not is_open_before), " " * (not is_open_after)
        needles = {(before + each + after).encode() for each in parts}
        return partial(_holding, needles, self._ignore_case)

    def _exact(self, tokens: list[str]) -> Iterator[Slot]:
        """Yield a place for each token, which matches only that whole token."""
        for token in tokens:
            self._warn_of_other_case(token)
            yield token if token in (START, STOP) else self._partial(token, False, False)

    def _warn_of_other_case(self, token: str) -> None:
        """Warn if the store lacks a token, but has it in one of the usual letter cases."""
        if len(token) > 1 and not (self._ignore_case or self._tokenizer.lowercase):
            spellings = [token, token.lower(), token.capitalize(), token.upper()]
            is_known = self._scan.snapshot.ids(spellings) != NO_ID
            if is_known.any() and not is_known[0]:
                warn(
                    f"the store has no {token!r}, but it has {spellings[is_known.argmax()]!r}; "
                    f"{option('ignore_case', True)} finds every spelling"
                )


def _holding(needles: set[bytes], ignore_case: bool, segment: Segment) -> list[int]:
    """Return the indices of the tokens that hold any needle, in which a space is a token's end."""
    words, found = segment.folded_words if ignore_case else segment.words, []
    for needle in needles:
        index, counted, place = -1, 0, 0
        # A marker's letters are no part of a word.
        markers = tuple(b" " + each for each in _MARKERS if needle in each + b" ")
        while (place := words.find(needle, place)) >= 0:
            if place - counted <= _FEW_BYTES:
                index += words.count(b" ", counted, place + 1)
            else:
                between = np.frombuffer(words, np.uint8)[counted : place + 1]
                index += int(np.count_nonzero(between == ord(" ")))
            counted, place = place + 1, words.find(b" ", place + 1)
            if index != END and not (markers and words.endswith(markers, 0, place)):
                found.append(index)
    return found


class _Expression:
    """Finds the tokens that a regular expression matches whole.

    It remembers its verdicts, within about `memory` bytes, so that few tokens are tried twice.
    """

    def __init__(self, expression: str, ignore_case: bool, memory: int) -> None:
        import regex

        self._name = f"the regular expression {expression!r:.60}"
        flags = regex.IGNORECASE | regex.FULLCASE if ignore_case else 0
        try:
            self._match = regex.compile(expression, flags, cache_pattern=False).fullmatch
        except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
            raise ParameterError(f"{self._name} is wrong: {error}") from None
        self._verdicts, self._most = dict.fromkeys(_MARKERS, False), memory // _VERDICT_BYTES
        self._seconds_left: float = _FREE_SECONDS

    def __call__(self, segment: Segment) -> list[int]:
        tokens = segment.tokens()
        if len(self._verdicts) > self._most:
            self._verdicts = dict.fromkeys(_MARKERS, False)
        self._try(filterfalse(self._verdicts.__contains__, tokens))
        return list(compress(count(), map(self._verdicts.__getitem__, tokens)))

    def _try(self, tokens: Iterable[bytes]) -> None:
        """Note which of some tokens pass, or raise ParameterError if that takes too long."""
        try:
            for token in tokens:
                started = time.thread_time()
                match = self._match(token.decode(errors="replace"), timeout=_FREE_SECONDS)
                self._verdicts[token] = bool(match)
                self._seconds_left += _SECONDS_PER_TOKEN - (time.thread_time() - started)
                self._seconds_left = min(self._seconds_left, _FREE_SECONDS)
                if self._seconds_left < 0:
                    raise TimeoutError
        except (TimeoutError, MemoryError):
            raise ParameterError(
                f"{self._name} takes too long; avoid a repeat inside another, as in (a+)+"
            ) from None
