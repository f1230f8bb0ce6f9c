"""The tests that say which tokens may stand at one place of a pattern."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import compress, count, filterfalse

from ngramdb.errors import ParameterError
from ngramdb.search.segments import Segment
from ngramdb.tokens.chunks import END
from ngramdb.tokens.normalizing import folded
from ngramdb.tokens.symbols import SPACE, STOP, UNKNOWN

_MARKERS = [marker.encode() for marker in (STOP, UNKNOWN, SPACE)]
_VERDICT_BYTES = 100
_FREE_SECONDS, _SECONDS_PER_TOKEN = 2, 1e-4  # how long a regular expression may take


class TokenTest(ABC):
    """A test of single tokens."""

    @abstractmethod
    def passing(self, segment: Segment) -> list[int]:
        """Return the indices in a segment's token list of the tokens that pass."""


class Needles(TokenTest):
    """Passes the tokens that hold one of some texts, in which a space marks an end of the token."""

    def __init__(self, needles: Iterable[str], ignore_case: bool) -> None:
        self._needles = {(folded(each) if ignore_case else each).encode() for each in needles}
        self._ignore_case = ignore_case

    def passing(self, segment: Segment) -> list[int]:
        found: list[int] = []
        for needle in self._needles:
            indices = segment.containing(needle, self._ignore_case)
            for marker in _MARKERS:  # whose letters are no part of a word
                if not needle.startswith(b" ") and needle in marker + b" ":
                    indices = [*set(indices).difference(segment.containing(b" %b " % marker))]
            found += indices
        return [index for index in found if index != END]


class Expression(TokenTest):
    """Passes the tokens that a regular expression matches whole.

    It remembers its verdicts, within about `memory` bytes, so that few tokens are tried twice.
    """

    def __init__(self, expression: str, ignore_case: bool, memory: int) -> None:
        import regex

        self._name = f"the regular expression {expression!r:.60}"
        flags = regex.IGNORECASE | regex.FULLCASE if ignore_case else 0
        try:
            self._match = regex.compile(expression, flags, cache_pattern=False).fullmatch
        except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
            hint = "; any characters are .* here" if expression.startswith("*") else ""
            raise ParameterError(f"{self._name} is wrong: {error}{hint}") from None
        self._verdicts, self._most = dict.fromkeys(_MARKERS, False), memory // _VERDICT_BYTES
        self._seconds_left: float = _FREE_SECONDS

    def passing(self, segment: Segment) -> list[int]:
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
