"""Search patterns: parsing them, and finding their matches in a segment.

`*` alone is any token, and `win*` is any token that starts with `win`. `<s>` and `</s>` anchor a
pattern to the start and end of a sentence.
"""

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
_FEW_INDICES = 4  # up to this many, comparing with each is quicker than a lookup table


@dataclass(frozen=True)
class Pattern:
    """A parsed search pattern, which says what may stand at each place of a match.

    A place is None for any token, or else a list of prefixes for `Segment.starting_with`, where a
    final space asks for a whole token.
    """

    places: list[list[bytes] | None]
    from_start: bool  # the first place is the end of the sentence before
    to_end: bool  # the last place is the end of the sentence

    @classmethod
    def of(cls, pattern: Text, scan: TextScan) -> "Pattern":
        """Parse a string or token list with the store's tokenizer, or raise ParameterError."""
        too_long = f"the pattern is longer than the limit of {limits.MAX_PATTERN_TOKENS} tokens"
        text = pattern if isinstance(pattern, str) else None
        require(len(pattern) <= (_LONGEST_CHARS if text else limits.MAX_PATTERN_TOKENS), too_long)
        if text is None:
            places = [each for item in pattern for each in _parse_item(item, scan)]
        else:
            if odd := _LIKE_A_REGEX.search(text):
                warn(
                    f"{odd[0]!r} is sought as typed: * is a wildcard only alone or at a word's end"
                )
            places = list(_parse_text(text if text.strip() else "", scan))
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
        """Return the index in a segment at which each match starts.

        A match of a pattern that begins with `<s>` starts at the END before its sentence.
        """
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
    """Return a mask of the indices that are in `allowed`, where None allows all but END."""
    if allowed is None:
        return np.asarray(indices != END)
    if len(allowed) > _FEW_INDICES:
        return np.isin(indices, allowed, kind="table")
    return np.asarray(reduce(np.logical_or, [indices == index for index in allowed]))


def _parse_text(text: str, scan: TextScan) -> Iterator[list[bytes] | None]:
    """Yield the places of a pattern that was given as a string.

    Where white space is a token or a part of one, the white space around a wildcard counts too.
    """
    tokenizer, done = scan.snapshot.tokenizer, 0
    for wildcard in _WILDCARD.finditer(text):
        literal, done = text[done : wildcard.end(1)].replace("\\*", "*"), wildcard.end()
        if wildcard[1]:
            *whole, start = scan.tokens(literal, ends_in_prefix=True) or [""]
            starts = {start, re.sub("ς$", "σ", start)}  # a lowered sigma differs at a word's end
            yield from _exact_places(whole)
            yield [each.encode() for each in starts] if start else None
        else:
            yield from _exact_places(
                scan.tokens(literal if tokenizer.space_token else literal.rstrip())
            )
            yield None
    yield from _exact_places(scan.tokens(text[done:].replace("\\*", "*")))


def _parse_item(item: str | int, scan: TextScan) -> Iterator[list[bytes] | None]:
    """Yield the place for one item of a pattern that was given as a list of tokens or ids."""
    if isinstance(item, str) and _WILDCARD.fullmatch(item):
        start = scan.snapshot.tokenizer.spell(item[:-1].replace("\\*", "*"))
        yield [start.encode()] if start else None
    else:
        yield from _exact_places(
            scan.tokens([item.replace("\\*", "*")] if isinstance(item, str) else [item])
        )


def _exact_places(tokens: list[str]) -> Iterator[list[bytes]]:
    """Yield a place for each token, which matches only that whole token."""
    return ([f"{token} ".encode()] for token in tokens)
