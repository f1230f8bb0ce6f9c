"""Reading a field's value as a number, a truth value, an instant or text, however it is spelled.

Each function returns None for a value that is no such thing, and raises `Ambiguous` for one that
could be two.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, timezone
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from ngramdb.errors import QueryError

Value = int | float | str | bytes
Found = TypeVar("Found")

# As programs write them, and Excel in some of its languages.
_WORDS = dict.fromkeys(["true", "wahr", "vrai", "verdadero", "vero", "waar"], 1)
_WORDS |= dict.fromkeys(["false", "falsch", "faux", "falso", "onwaar"], 0)
_INFINITY = re.compile(r"[-+]?inf(inity)?")
_INTEGER = re.compile(r"[-+]?\d{1,4000}")
_DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?0*\d{1,3})?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_ONE_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")

_TIME = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?: ?([ap])m)?"
_TIME_OF_DAY = re.compile(_TIME)
_INSTANT = re.compile(
    r"(?:(\d{4})[-/](\d\d?)[-/](\d\d?)|(\d\d?)[-/.](\d\d?)[-/.](\d{4}))"
    rf"(?:[t ]{_TIME} ?(?:z|utc|gmt|([-+])(\d\d):?(\d\d)?)?)?"
)
_YEAR = re.compile(r"[12]\d{3}")
_MONTH = re.compile(r"\d{4}-\d\d")
_YEAR_LAST = re.compile(r"(\d\d?)[-/](\d\d?)[-/]\d{4}([Tt ].*)?")
_UNCLEAR_DATE = re.compile(r"\d\d?([-/.])(?:\d\d?\1\d\d|[a-z]{3}\1\d\d(?:\d\d)?)( .*)?")

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
# What the ways of reading that may give null take a value for.
_WANTED = dict.fromkeys(["number", "term", "digits", "order_exactly"], "a number")
_WANTED |= {"truth": "true or false", "instant": "a date", "moment": "a date"}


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
        number = float(text.replace(",", "."))
        # Beyond a float's range, different spellings would be equal, as ids such as 12e345 are not.
        is_rounded_to_zero = not number and text.partition("e")[0].strip("+-.,0")
        return None if math.isinf(number) or is_rounded_to_zero else number
    return _WORDS.get(text)


def spelled_number(value: Value) -> int | float | None:
    """Return a value as a number if it clearly is one, which a word such as `true` is not."""
    with suppress(Ambiguous):
        return None if as_text(value).strip().lower() in _WORDS else as_number(value)
    return None


def is_huge(value: Any) -> bool:
    """Return whether a value is an integer that SQLite would round."""
    return isinstance(value, int) and not -(2**63) <= value < 2**63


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


def quoted_instant(text: str) -> datetime | None:
    """Return the instant that a condition's quoted text clearly means. A year means its start."""
    with suppress(Ambiguous):
        return as_instant(f"{text}-01" if len(text) == 4 else text)
    return None


def microseconds(instant: datetime) -> int:
    """Return an instant as a number by which it is compared."""
    return (instant - _EPOCH) // _MICROSECOND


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


def _kind(value: object) -> type:
    """Return a value's type, with one type for all numbers."""
    return float if isinstance(value, int) else type(value)


@dataclass
class OperandReading:
    """One operand of a condition, as it is read in one way, with a tally of its values.

    Attributes:
        way: The name of the method that reads it.
        label: The operand as it was typed.
        conventions: Those of the fields in it.
        is_against_quoted: Whether it is being compared with a constant.
        sql: The SQL that reads it, unless that is inside a subquery.
        read, unread: How many values were read as the way asks, and how many were not.
        example: The first of the latter.
        misread: How many of those were numbers or dates, but were ordered against other text.
        wanted: What the values are taken for, if `way` alone doesn't say.
    """

    way: str
    label: str
    conventions: Conventions
    is_against_quoted: bool
    sql: str
    read: int = 0
    unread: int = 0
    example: Value | None = None
    misread: int = 0
    wanted: str | None = None

    def __call__(self, value: Value, *other: Value) -> Any:
        try:
            return getattr(self, self.way)(value, *other)
        except Ambiguous as doubt:
            raise self._error(value, f"and {doubt}") from None

    text = staticmethod(as_text)

    def number(self, value: Value) -> int | float | None:
        """Return a number to compare with one of SQLite's, which a larger one need only exceed."""
        number = self._exact(value)
        return math.copysign(2.0**64, (number > 0) - 0.5) if number and is_huge(number) else number

    def term(self, value: Value) -> int | float | None:
        """Return a number to do arithmetic with."""
        if is_huge(number := self._exact(value)):
            raise self._error(value, "which is too large for exact arithmetic; only compare it")
        return number

    def digits(self, value: Value) -> str | None:
        """Return a number as text that is equal for equal integers of any size."""
        number = self._exact(value)
        is_whole = isinstance(number, float) and number.is_integer()
        return None if number is None else str(int(number) if is_whole else number)

    def _exact(self, value: Value) -> int | float | None:
        return self._tallied(value, as_number(value, self.conventions))

    def truth(self, value: Value) -> int | None:
        """Return 1 for true or 0 for false. Any number but 0 is true."""
        number: float | None = 1
        with suppress(Ambiguous):
            number = as_number(value)
        return self._tallied(value, None if number is None else int(number != 0))

    def instant(self, value: Value) -> int | None:
        """Return an instant in microseconds."""
        found = self._instant(value)
        return None if found is None else microseconds(found)

    def moment(self, value: Value) -> str | None:
        """Return an instant or a time of day as SQLite's functions for dates take it."""
        clock = as_time_of_day(value)
        found = self._tallied(value, clock) if clock else self._instant(value)
        return None if found is None else str(found.isoformat())

    def _instant(self, value: Value) -> datetime | None:
        found = as_instant(value, self.conventions)
        if found is None and as_number(value, self.conventions) is not None:
            raise self._error(value, "and a number can't be compared with a date")
        return self._tallied(value, found)

    def rank(self, value: Value) -> Value:
        """Return a value as SQLite sorts it rightly: a number, an instant, or else text."""
        found = self._tallied(value, self._natural(value))
        if isinstance(found, datetime | time):
            return found.isoformat()
        return as_text(value) if found is None else self.term(value) or 0

    def number_or_text(self, value: Value) -> Value:
        with suppress(Ambiguous):
            if (number := as_number(value, self.conventions)) is not None and not is_huge(number):
                return number
        return value

    def order(self, left: Value, right: Value) -> int:
        """Return -1, 0 or 1 as one value comes before, with or after another.

        They are numbers, instants or times of day if both are, and otherwise text.
        """
        first, second = self._natural(left), self._natural(right)
        if isinstance(first, datetime) and self.is_against_quoted:
            second = quoted_instant(as_text(right)) or second
        kinds = {_kind(first), _kind(second)}
        if kinds == {float, datetime}:
            raise self._error(left, f"but a number can't be compared with a date, as {right!r} is")
        if len(kinds) == 1 and first is not None:
            self.read += 1
        else:
            self._tallied(left, None)
            self.misread += len(kinds) > 1 and first is not None
            first, second = as_text(left), as_text(right)
        return int((first > second) - (first < second))

    def order_as_typed(self, value: Value, typed: str) -> int | None:
        """Return `order`, or None for a value that isn't the kind of thing that `typed` spells."""
        if not (text := as_text(value).strip()):
            return None
        if (second := self._natural(typed)) is None:
            return self.order(text, typed)
        first, instant = self._natural(value), quoted_instant(typed.strip())
        kinds = {float: "a number or a date" if instant else "a number", datetime: "a date"}
        self.wanted = kinds.get(_kind(second), "a time of day")
        if isinstance(first, datetime):
            second = instant or second
        elif isinstance(second, datetime) and _YEAR.fullmatch(text) and first != second.year:
            second = second.year  # all of any other year is on one side of the date
        if self._tallied(value, first if _kind(first) is _kind(second) else None) is None:
            return None
        return int((first > second) - (first < second))

    def spells(self, value: Value, number: str) -> bool:
        """Return whether a value is a spelling of a number."""
        return spelled_number(value) == as_number(number)

    def differ(self, left: Value, right: Value) -> int:
        """Return 0 if two values are the same text, number or instant, and otherwise 1."""
        if as_text(left) == as_text(right):
            return 0
        with suppress(Ambiguous):
            return int((first := self._natural(left)) is None or first != self._natural(right))
        return 1

    def order_exactly(self, left: Value, right: Value) -> int | None:
        """Return `order` for two numbers of any size, or None if the first is no number."""
        first, second = self._exact(left), int(right)
        return None if first is None else (first > second) - (first < second)

    def _natural(self, value: Value) -> Any:
        """Return a value as a number, an instant or a time of day, or None if it is none."""
        if (number := as_number(value, self.conventions)) is not None:
            return number
        return as_instant(value, self.conventions) or as_time_of_day(value)

    def _tallied(self, value: Value, result: Found) -> Found:
        if result is not None:
            self.read += 1
        else:
            self.unread += 1
            self.example = value if self.example is None else self.example
        return result

    def verdict(self, removing: bool) -> str | None:
        """Return what to tell of the values that were met, or raise QueryError."""
        label, wanted = self.label, self.wanted or _WANTED.get(self.way)
        some = f"{self.unread:,} value(s) of {label}, such as {self.example!r:.60},"
        if wanted and self.unread and not self.read:
            raise QueryError(
                f"{label} is used as {wanted}, but none of its values is; it holds text such as "
                f"{self.example!r:.60}. To compare text, write CAST({label} AS TEXT)"
            )
        if not self.unread or not (self.read or self.misread == self.unread):
            return None
        if wanted:
            return f"{some} can't be read as {wanted}, and count as null"
        message = (
            f"{some} are ordered as text beside numbers or dates; compare it with a number or a "
            f"date, or write CAST({label} AS TEXT)"
        )
        if removing:
            raise QueryError(f"{message}. Nothing was removed")
        return message

    def _error(self, value: Value, cause: str) -> QueryError:
        return QueryError(f"{self.label} holds {value!r:.60}, {cause.replace('NAME', self.label)}")
