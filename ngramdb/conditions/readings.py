"""The functions through which a condition reads values, and what they could not read."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Any, TypeVar

from ngramdb.conditions.values import (
    Ambiguous,
    Conventions,
    Value,
    as_instant,
    as_number,
    as_text,
    as_time_of_day,
    as_truth,
)
from ngramdb.errors import QueryError

INTEGERS = range(-(2**63), 2**63)  # those that SQLite has

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
# What the methods that may give null take a value for.
_WANTED = dict.fromkeys(["number", "term", "digits", "order_exactly"], "a number")
_WANTED |= {"truth": "true or false", "instant": "a date", "moment": "a date"}

Found = TypeVar("Found")


@dataclass
class Reading:
    """One operand of a condition, as it is read in one way. SQL calls the methods by name.

    Attributes:
        label: The operand as it was typed.
        conventions: Those of the fields in it.
        has_constant: Whether it is being ordered against quoted text.
        read, unread: How many values were read as the way asks, and how many were not.
        example: The first of the latter.
        misread: How many of those were numbers or dates, but were ordered against other text.
    """

    label: str
    conventions: Conventions
    has_constant: bool = False
    read: int = 0
    unread: int = 0
    example: Value | None = None
    misread: int = 0

    def text(self, value: Value) -> str:
        return as_text(value)

    def number(self, value: Value) -> int | float | None:
        """Return a number to compare with one of SQLite's, which a larger one need only exceed."""
        number = self.exact(value)
        if isinstance(number, int) and number not in INTEGERS:
            return math.copysign(2.0**64, (number > 0) - 0.5)
        return number

    def term(self, value: Value) -> int | float | None:
        """Return a number to do arithmetic with."""
        number = self.exact(value)
        if isinstance(number, int) and number not in INTEGERS:
            raise self.error(value, "which is too large for exact arithmetic; only compare it")
        return number

    def digits(self, value: Value) -> str | None:
        """Return a number as text that is equal for equal integers of any size."""
        number = self.exact(value)
        is_whole = isinstance(number, float) and number.is_integer()
        return None if number is None else str(int(number) if is_whole else number)

    def exact(self, value: Value) -> int | float | None:
        return self._tallied(value, as_number(value, self.conventions))

    def truth(self, value: Value) -> int | None:
        return self._tallied(value, as_truth(value))

    def instant(self, value: Value) -> int | None:
        """Return an instant in microseconds."""
        found = self._instant(value)
        return None if found is None else microseconds(found)

    def moment(self, value: Value) -> str | None:
        """Return an instant or a time of day as SQLite's functions for dates take it."""
        found = (
            self._tallied(value, clock)
            if (clock := as_time_of_day(value))
            else self._instant(value)
        )
        return None if found is None else str(found.isoformat())

    def _instant(self, value: Value) -> datetime | None:
        found = as_instant(value, self.conventions)
        if found is None and as_number(value, self.conventions) is not None:
            raise self.error(
                value,
                "and a number can't be compared with a date; for a year, compare it with a number, "
                "such as CAST(strftime('%Y', 'now') AS INTEGER) - 5",
            )
        return self._tallied(value, found)

    def rank(self, value: Value) -> Value:
        """Return a value as SQLite sorts it rightly: a number, an instant, or else text."""
        found = self._tallied(value, self._natural(value))
        if isinstance(found, datetime | time):
            return found.isoformat()
        return as_text(value) if found is None else self.term(value) or 0

    def number_or_text(self, value: Value) -> Value:
        with suppress(Ambiguous):
            number = as_number(value, self.conventions)
            if isinstance(number, float) or (number is not None and number in INTEGERS):
                return number
        return value

    def order(self, left: Value, right: Value) -> int:
        """Return -1, 0 or 1 as one value comes before, with or after another.

        They are numbers, instants or times of day if both are, and otherwise text.
        """
        first, second = self._natural(left), self._natural(right)
        if isinstance(first, datetime) and self.has_constant and len(as_text(right)) == 4:
            second = as_instant(f"{as_text(right)}-01") or second  # a year, in quotes
        kinds = {float if isinstance(each, int) else type(each) for each in (first, second)}
        if kinds == {float, datetime}:
            raise self.error(
                left, f"but a number can't be compared with a date, as {right!r} would be"
            )
        if len(kinds) == 1 and first is not None:
            self.read += 1
        else:
            self._tallied(left, None)
            self.misread += len(kinds) > 1 and first is not None
            first, second = as_text(left), as_text(right)
        return int((first > second) - (first < second))

    def differ(self, left: Value, right: Value) -> int:
        """Return 0 if two values are the same text, number or instant, and otherwise 1."""
        if as_text(left) == as_text(right):
            return 0
        with suppress(Ambiguous):
            return int((first := self._natural(left)) is None or first != self._natural(right))
        return 1

    def order_exactly(self, left: Value, right: Value) -> int | None:
        """Return `order` for two numbers of any size, or None if the first is no number."""
        first, second = self.exact(left), int(right)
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

    def verdict(self, way: str, removing: bool) -> str | None:
        """Return what to tell of the values that one method met, or raise QueryError."""
        label, wanted = self.label, _WANTED.get(way)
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

    def error(self, value: Value, cause: str) -> QueryError:
        """Return the error for a value of this operand."""
        return QueryError(f"{self.label} holds {value!r:.60}, {cause.replace('NAME', self.label)}")


def microseconds(instant: datetime) -> int:
    """Return an instant as a number by which it is compared."""
    return (instant - _EPOCH) // _MICROSECOND
