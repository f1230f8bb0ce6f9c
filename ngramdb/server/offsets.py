"""Converting places in a text between characters and the UTF-16 units that JavaScript counts."""

import re
from bisect import bisect_left
from dataclasses import replace
from typing import Any, TypeVar

from ngramdb._util.arguments import one_of, whole_number

Span = TypeVar("Span", bound=Any)  # a dataclass with a `start` and an `end`

CHARACTERS = "characters"
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")


class Offsets:
    """The way in which a request counts places in one text: `characters` or `utf-16`."""

    def __init__(self, text: object, unit: str) -> None:
        one_of(unit, "offsets", (CHARACTERS, "utf-16"))
        found = _TWO_UNITS.finditer(text) if unit == "utf-16" and isinstance(text, str) else ()
        self._wide = [each.start() for each in found]

    def in_characters(self, place: int, length: int) -> int:
        """Return a request's caret in characters. One inside a character moves to its end."""
        whole_number(place, "caret", 0, length + len(self._wide))
        ends = [start + number + 1 for number, start in enumerate(self._wide)]
        return place - bisect_left(ends, place)

    def converted(self, spans: list[Span]) -> list[Span]:
        """Return results with their places as the request counts them."""
        if not self._wide:
            return spans
        return [
            replace(each, start=self._own(each.start), end=self._own(each.end)) for each in spans
        ]

    def _own(self, place: int) -> int:
        return place + bisect_left(self._wide, place)
