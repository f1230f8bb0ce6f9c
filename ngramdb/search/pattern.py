"""Search patterns: parsing them, and finding their matches in a segment.

`*` alone is any token, and a star at either end of a word is any characters. `<s>` and `</s>`
anchor a pattern to the start and end of a sentence.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb._util.repeats import require_small
from ngramdb.errors import require
from ngramdb.messages import option, warn
from ngramdb.search.scan import TextScan
from ngramdb.search.segments import Segment
from ngramdb.search.token_tests import Expression, Needles, TokenTest
from ngramdb.tokens.chunks import END
from ngramdb.tokens.symbols import NO_ID, START, STOP, UNKNOWN, is_word
from ngramdb.tokens.tokenizer import Text

# What may stand at one place of a match: tokens that pass a test, any token, or `<s>` or `</s>`.
Slot = TokenTest | None | str

_STARRED = re.compile(
    r"(?<!\S)(?:\*(?=\S*?[^\s*])(?P<open>))?(?P<word>\S*?)(?P<star>(?<!\\)\*)?(?!\S)"
)
_LIKE_A_REGEX = re.compile(r"(?<!\S)\w+[*|?]\w\S*")
_LONGEST_CHARS = 100 * limits.MAX_PATTERN_TOKENS
_FEW_INDICES = 4  # up to this many, comparing with each is quicker than a lookup table


@dataclass(frozen=True)
class Pattern:
    """A parsed search pattern, which says what may stand at each place of a match."""

    places: list[Slot]

    @classmethod
    def of(cls, pattern: Text, scan: TextScan, regex: bool, ignore_case: bool) -> "Pattern":
        """Parse a string or token list with the store's tokenizer, or raise ParameterError."""
        too_long = f"the pattern is longer than the limit of {limits.MAX_PATTERN_TOKENS} tokens"
        most = _LONGEST_CHARS if isinstance(pattern, str) else limits.MAX_PATTERN_TOKENS
        require(len(pattern) <= most, too_long)
        places = list(_Parser(scan, ignore_case).places(pattern, regex))
        require(len(places) <= limits.MAX_PATTERN_TOKENS, too_long)
        require(
            any(places),
            "the pattern is empty or only wildcards; give at least one word, or a part of one",
        )
        require(
            START not in places[1:] and STOP not in places[:-1],
            "a match lies within a sentence, so <s> may only begin a pattern, and </s> only end "
            "one",
        )
        return cls([START, None] if places == [START] else places)

    @property
    def from_start(self) -> bool:
        """Return whether the first place is the end of the sentence before."""
        return self.places[0] == START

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
            if not isinstance(place, TokenTest):
                allowed.append(None if place is None else [END])
            elif found := place.passing(segment):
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


class _Parser:
    """A reader of patterns for one store."""

    def __init__(self, scan: TextScan, ignore_case: bool) -> None:
        self._scan, self._tokenizer, self._ignore_case = scan, scan.snapshot.tokenizer, ignore_case

    def places(self, pattern: Text, regex: bool) -> Iterator[Slot]:
        if regex:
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
        return Expression(part, self._ignore_case or self._tokenizer.lowercase, memory)

    def _text(self, text: str) -> Iterator[Slot]:
        """Yield the places of a pattern that was given as a string.

        Where white space is a token or a part of one, the white space around a wildcard counts too.
        """
        if odd := _LIKE_A_REGEX.search(text):
            warn(
                f"{odd[0]!r} is sought as typed: the only wildcard is a star, alone or at a word's "
                f"start or end; see {option('regex', True)}"
            )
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
            yield from self._exact(
                self._tokens(before if self._tokenizer.space_token else before.rstrip())
            )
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
            yield from self._exact(self._scan.tokens(given))

    def _tokens(self, literal: str, ends_in_prefix: bool = False) -> list[str]:
        return self._scan.tokens(literal.replace("\\*", "*"), ends_in_prefix)

    def _partial(self, part: str, is_open_before: bool, is_open_after: bool) -> Slot:
        """Return the place for tokens that have a part, with any characters where it is open."""
        if not part:
            return None
        # A lowered sigma differs at a word's end.
        parts = [part, re.sub("ς$", "σ", part)] if is_open_after else [part]
        before, after = " " * (not is_open_before), " " * (not is_open_after)
        return Needles((before + each + after for each in parts), self._ignore_case)

    def _exact(self, tokens: list[str]) -> Iterator[Slot]:
        """Yield a place for each token, which matches only that whole token."""
        for token in tokens:
            self._hint_at_case(token)
            yield token if token in (START, STOP) else self._partial(token, False, False)

    def _hint_at_case(self, token: str) -> None:
        """Warn if the store lacks a token, but has it in one of the usual letter cases."""
        if len(token) > 1 and not (self._ignore_case or self._tokenizer.lowercase):
            spellings = [token, token.lower(), token.capitalize(), token.upper()]
            is_known = self._scan.snapshot.ids(spellings) != NO_ID
            if is_known.any() and not is_known[0]:
                warn(
                    f"the store has no {token!r}, but it has {spellings[is_known.argmax()]!r}; "
                    f"{option('ignore_case', True)} finds every spelling"
                )
