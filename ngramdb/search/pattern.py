"""Patterns: `*` alone is any token, `win*` any that starts so, and `<s>` and `</s>` anchor."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb.errors import require
from ngramdb.messages import warn
from ngramdb.search.segments import Segment, TextScan
from ngramdb.tokens.chunks import END
from ngramdb.tokens.symbols import START, STOP
from ngramdb.tokens.tokenizer import Text

_WILDCARD = re.compile(r"(?<!\S)(\S*?)(?<!\\)\*(?!\S)")
_LIKE_A_REGEX = re.compile(r"(?<!\S)\w*(?:\*|\w\|)\w\S*")
_LONGEST_CHARS = 100 * limits.MAX_PATTERN_TOKENS
_FEW_INDICES = 4  # comparing with each is then quicker than a table is


@dataclass(frozen=True)
class Pattern:
    """For each place, how the token may start, as for `Segment.starting_with`. None is any word."""

    places: list[list[bytes] | None]
    from_start: bool  # the first place is the end of the sentence before
    to_end: bool

    @classmethod
    def of(cls, pattern: Text, scan: TextScan) -> "Pattern":
        """Read a pattern with the store's tokenizer."""
        too_long = f"the pattern is longer than the limit of {limits.MAX_PATTERN_TOKENS} tokens"
        text = pattern if isinstance(pattern, str) else None
        require(len(pattern) <= (_LONGEST_CHARS if text else limits.MAX_PATTERN_TOKENS), too_long)
        if text is None:
            places = [each for item in pattern for each in _given(item, scan)]
        else:
            if odd := _LIKE_A_REGEX.search(text):
                warn(
                    f"{odd[0]!r} is sought as typed: * is a wildcard only alone or at a word's end"
                )
            places = list(_read(text if text.strip() else "", scan))
        require(len(places) <= limits.MAX_PATTERN_TOKENS, too_long)
        require(
            any(places),
            "the pattern is empty or only wildcards; give at least one word, or its start",
        )
        if places == [_START]:
            places.append(None)
        require(
            _START not in places[1:] and _STOP not in places[:-1],
            "a match lies within a sentence, so <s> may only begin a pattern, and </s> only end "
            "one",
        )
        from_start, to_end = places[0] == _START, places[-1] == _STOP
        return cls(places, from_start, to_end)

    def starts(self, segment: Segment) -> Array:
        """Where in a segment each of its matches starts, counting the END before a `<s>`."""
        allowed: list[list[int] | None] = []
        for place in self.places:
            if place is None or place in (_START, _STOP):
                allowed.append(None if place is None else [END])
            elif found := [i for start in place for i in segment.starting_with(start) if i != END]:
                allowed.append(found)
            else:  # the token list rules the whole segment out
                return np.empty(0, np.int64)
        first, indices = max(segment.lead - len(allowed) + 1, 0), segment.indices
        # Tokens are listed as they first occur, so one with a high index is likely to be rare.
        order = sorted(
            range(len(allowed)),
            key=lambda n: (len(allowed[n] or ()) != 1, -min(allowed[n] or [-1])),
        )
        stretch = indices[first + order[0] : max(len(indices) - len(allowed) + 1 + order[0], 0)]
        starts = first + np.flatnonzero(_among(stretch, allowed[order[0]]))
        for n in order[1:]:
            starts = starts[_among(indices.take(starts + n), allowed[n])]
        return starts


_START, _STOP = ([f"{marker} ".encode()] for marker in (START, STOP))


def _among(indices: Array, allowed: list[int] | None) -> Array:
    if allowed is None:
        return np.asarray(indices != END)
    if len(allowed) > _FEW_INDICES:
        return np.isin(indices, allowed, kind="table")
    return np.asarray(reduce(np.logical_or, [indices == index for index in allowed]))


def _read(text: str, scan: TextScan) -> Iterator[list[bytes] | None]:
    """Where white space is a token or a part of one, that around a wildcard counts too."""
    tokenizer, done = scan.snapshot.tokenizer, 0
    for wildcard in _WILDCARD.finditer(text):
        literal, done = text[done : wildcard.end(1)].replace("\\*", "*"), wildcard.end()
        if wildcard[1]:
            *whole, start = tokenizer.tokens(literal) or [""]
            starts = {start, re.sub("ς$", "σ", start)}  # a lowered sigma differs at a word's end
            yield from _whole(scan.snapshot.restricted(whole))
            yield [each.encode() for each in starts] if start else None
        else:
            yield from _whole(scan.tokens(literal if tokenizer.space_token else literal.rstrip()))
            yield None
    yield from _whole(scan.tokens(text[done:].replace("\\*", "*")))


def _given(item: str | int, scan: TextScan) -> Iterator[list[bytes] | None]:
    if isinstance(item, str) and _WILDCARD.fullmatch(item):
        start = scan.snapshot.tokenizer.spell(item[:-1].replace("\\*", "*"))
        yield [start.encode()] if start else None
    else:
        yield from _whole(
            scan.tokens([item.replace("\\*", "*")] if isinstance(item, str) else [item])
        )


def _whole(tokens: list[str]) -> Iterator[list[bytes]]:
    return ([f"{token} ".encode()] for token in tokens)
