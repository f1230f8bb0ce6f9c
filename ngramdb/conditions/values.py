"""Reading a field's value as a number, a truth value, an instant or text, however it is spelled.

Each function returns None for a value that is no such thing, and raises `Ambiguous` for one that
could be two.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone
from functools import lru_cache

Value = int | float | str | bytes

_WORDS = {"true": 1, "false": 0}
_INFINITY = re.compile(r"[-+]?inf(inity)?")
_INTEGER = re.compile(r"[-+]?\d{1,4000}")
_DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_ONE_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")

_TIME = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?: ?([ap])m)?"
_TIME_OF_DAY = re.compile(_TIME)
_INSTANT = re.compile(
    r"(?:(\d{4})[-/](\d\d?)[-/](\d\d?)|(\d\d?)\.(\d\d?)\.(\d{4}))"
    rf"(?:[t ]{_TIME} ?(?:z|utc|gmt|([-+])(\d\d):?(\d\d)?)?)?"
)
_MONTH = re.compile(r"\d{4}-\d\d")
_YEAR_LAST = re.compile(r"\d\d?([-/])\d\d?\1\d\d(\d\d)?( .*)?")


class Ambiguous(Exception):
    """Raised for a value that could mean two things. Its message says which, and what to do."""


def as_text(value: Value) -> str:
    """Return a value as its field spells it."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_number(value: Value, delimiter: str | None = None) -> int | float | None:
    """Return a value as a number, given the `delimiter` of its table if that is known."""
    return value if isinstance(value, int | float) else _number(as_text(value), delimiter)


@lru_cache(4096)
def _number(text: str, delimiter: str | None) -> int | float | None:
    text = text.strip().lower().replace("−", "-")
    if (group := _ONE_GROUP.fullmatch(text)) and group[1] == ",":
        if delimiter not in (",", ";"):
            raise Ambiguous(
                "its comma may mark thousands or decimals; say which, as in replace(NAME, ',', '')"
            )
        text = text.replace(",", "." if delimiter == ";" else "")
    elif not group and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped[1], "").replace(",", ".")
    if _INTEGER.fullmatch(text):
        return int(text)
    if _INFINITY.fullmatch(text):
        return -math.inf if text[0] == "-" else math.inf
    if _DECIMAL.fullmatch(text) and not ("," in text and delimiter == ","):
        return float(text.replace(",", "."))
    return _WORDS.get(text)


def may_have_thousands(value: Value) -> bool | None:
    """Return whether a number's point may mark thousands, as in 1.500, or None if it has none."""
    text = as_text(value).strip()
    if "." not in text or "," in text or text.count(".") > 1:
        return None
    return bool(_ONE_GROUP.fullmatch(text))


def as_truth(value: Value) -> int | None:
    """Return a value as 1 for true or 0 for false. Any number but 0 is true."""
    with suppress(Ambiguous):
        return None if (number := as_number(value)) is None else int(number != 0)
    return 1


@lru_cache(4096)
def as_instant(value: Value) -> datetime | None:
    """Return a date or a month as its start, or a date with a time. One without a zone is UTC."""
    text = as_text(value).strip().lower()
    if _YEAR_LAST.fullmatch(text):
        raise Ambiguous("its day or its month may come first; save dates as 2024-01-31")
    if not (match := _INSTANT.fullmatch(f"{text}-01" if _MONTH.fullmatch(text) else text)):
        return None
    parts = match.groups()
    year, month, day = map(int, parts[:3] if parts[0] else parts[5:2:-1])
    sign, hours, minutes = parts[11:]
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    with suppress(ValueError, OverflowError):
        zone = timezone(-offset if sign == "-" else offset)
        return datetime(year, month, day, *_clock(*parts[6:11]), tzinfo=zone).astimezone(UTC)
    return None


def is_date(text: str) -> bool:
    """Return whether a text is a whole date, with or without a time."""
    return bool(_INSTANT.fullmatch(text.strip().lower()) and as_instant(text))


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
