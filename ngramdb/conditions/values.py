"""Reading a field's value as a number, a truth value, an instant or text, however it is spelled.

Each function returns None for a value that is no such thing, and raises `Ambiguous` for one that
could be two.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone
from functools import cached_property, lru_cache

Value = int | float | str | bytes

# As programs write them, and Excel in some of its languages.
_WORDS = dict.fromkeys(["true", "wahr", "vrai", "verdadero", "vero", "waar"], 1)
_WORDS |= dict.fromkeys(["false", "falsch", "faux", "falso", "onwaar"], 0)
_INFINITY = re.compile(r"[-+]?inf(inity)?")
_INTEGER = re.compile(r"[-+]?\d{1,4000}")
_DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_ONE_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")

_TIME = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?: ?([ap])m)?"
_TIME_OF_DAY = re.compile(_TIME)
_INSTANT = re.compile(
    r"(?:(\d{4})[-/](\d\d?)[-/](\d\d?)|(\d\d?)[-/.](\d\d?)[-/.](\d{4}))"
    rf"(?:[t ]{_TIME} ?(?:z|utc|gmt|([-+])(\d\d):?(\d\d)?)?)?"
)
_MONTH = re.compile(r"\d{4}-\d\d")
_YEAR_LAST = re.compile(r"(\d\d?)[-/](\d\d?)[-/]\d{4}( .*)?")
_UNCLEAR_DATE = re.compile(r"\d\d?([-/.])(?:\d\d?\1\d\d|[a-z]{3}\1\d\d(?:\d\d)?)( .*)?")


class Ambiguous(Exception):
    """Raised for a value that could mean two things. Its message says which, and what to do."""


class Conventions:
    """How some fields write what could mean two things, to judge by their other values."""

    def __init__(
        self, values: Callable[[], Iterable[str]] = tuple, delimiters: Collection[str | None] = ()
    ) -> None:
        """Take what gives the fields' values, and their tables' delimiters.

        A delimiter is "" for a format that has numbers of its own, and None if it wasn't noted.
        """
        self._values, self._delimiters = values, set(delimiters)
        self.has_commas = self._delimiters == {","}
        self.may_be_european = not self._delimiters.isdisjoint([";", None])

    @cached_property
    def _decimal_marks(self) -> set[str]:
        texts = (text.strip() for text in self._values())
        return set(filter(None, map(_decimal_mark, texts)))

    def is_decimal(self, mark: str) -> bool:
        """Return whether a number's one comma or point, with three digits after it, is decimal."""
        if mark == "." and not self.may_be_european:
            return True
        marks = self._decimal_marks | ({"."} if self.has_commas else set())
        if not marks and mark == "," and self._delimiters == {";"}:
            return True
        if len(marks) != 1:
            decimal = "replace(NAME, ',', '.') || 'e0'" if mark == "," else "NAME || 'e0'"
            raise Ambiguous(
                f"its {mark!r} may mark thousands or decimals; for thousands write "
                f"replace(NAME, '{mark}', ''), and for decimals {decimal}"
            )
        return mark in marks

    @cached_property
    def is_day_first(self) -> bool:
        """Return whether the dates that end in their year start with the day, or raise."""
        dates = filter(None, (_YEAR_LAST.fullmatch(text.strip()) for text in self._values()))
        shown = {int(date[1]) > 12 for date in dates if max(int(date[1]), int(date[2])) > 12}
        if len(shown) != 1:
            raise Ambiguous("its day or its month may come first; write dates as 2024-01-31")
        return shown.pop()


NO_CONVENTIONS = Conventions()


def _decimal_mark(text: str) -> str | None:
    """Return the decimal mark that a number shows its writer to use, if it does."""
    if _ONE_GROUP.fullmatch(text):
        return None
    if grouped := _GROUPED.fullmatch(text):
        return {",": ".", ".": ","}.get(grouped[1]) or next(filter(text.count, ".,"), None)
    return next(filter(text.count, ".,"), None) if _DECIMAL.fullmatch(text.lower()) else None


def as_text(value: Value) -> str:
    """Return a value as its field spells it."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_number(value: Value, conventions: Conventions = NO_CONVENTIONS) -> int | float | None:
    """Return a value as a number."""
    if isinstance(value, int) or (isinstance(value, float) and not conventions.may_be_european):
        return value
    text = as_text(value).strip().lower().replace("−", "-")
    if group := _ONE_GROUP.fullmatch(text):
        text = text.replace(group[1], "." if conventions.is_decimal(group[1]) else "")
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "").replace(",", ".")
    if _INTEGER.fullmatch(text):
        return int(text)
    if _INFINITY.fullmatch(text):
        return -math.inf if text[0] == "-" else math.inf
    if _DECIMAL.fullmatch(text) and not ("," in text and conventions.has_commas):
        return float(text.replace(",", "."))
    return _WORDS.get(text)


def as_truth(value: Value) -> int | None:
    """Return a value as 1 for true or 0 for false. Any number but 0 is true."""
    with suppress(Ambiguous):
        return None if (number := as_number(value)) is None else int(number != 0)
    return 1


def as_instant(value: Value, conventions: Conventions = NO_CONVENTIONS) -> datetime | None:
    """Return a date or a month as its start, or a date with a time. One without a zone is UTC."""
    text = as_text(value).strip().lower()
    if _UNCLEAR_DATE.fullmatch(text):
        raise Ambiguous("it may be a date, but not a clear one; write dates as 2024-01-31")
    return _instant(text, not _YEAR_LAST.fullmatch(text) or conventions.is_day_first)


@lru_cache(4096)
def _instant(text: str, is_day_first: bool) -> datetime | None:
    if not (match := _INSTANT.fullmatch(f"{text}-01" if _MONTH.fullmatch(text) else text)):
        return None
    parts = match.groups()
    year, month, day = map(int, parts[:3] if parts[0] else parts[5:2:-1])
    month, day = (month, day) if is_day_first else (day, month)
    sign, hours, minutes = parts[11:]
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    with suppress(ValueError, OverflowError):
        zone = timezone(-offset if sign == "-" else offset)
        return datetime(year, month, day, *_clock(*parts[6:11]), tzinfo=zone).astimezone(UTC)
    return None


def is_date(text: str) -> bool:
    """Return whether a text is a whole date, with or without a time."""
    text = text.strip().lower()
    return bool(_INSTANT.fullmatch(text) and not _YEAR_LAST.fullmatch(text) and as_instant(text))


def as_time_of_day(value: Value) -> time | None:
    """Return a time that has no date, such as 9:30."""
    with suppress(ValueError):
        if match := _TIME_OF_DAY.fullmatch(as_text(value).strip().lower()):
            return time(*_clock(*match.groups()))
    return None


def _clock(
    hour: str | None, minute: str | None, second: str | None, fraction: str | None, half: str | None
) -> tuple[int, int, int, int]:
    """Return a time's hour, minute, second and microsecond. `half` is "a" or "p", or None."""
    hours = int(hour or 0) % 12 + 12 * (half == "p") if half else int(hour or 0)
    return hours, int(minute or 0), int(second or 0), int((fraction or "").ljust(6, "0")[:6])
