"""Turning Arrow's values into Python's, without losing those that Python's types can't hold."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from ngramdb._util.arguments import extra
from ngramdb.errors import InputError

_UNFIT = (ArithmeticError, LookupError, ValueError)  # what `as_py` raises for such a value
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def pyarrow(module: str = "pyarrow") -> Any:
    """Import and return pyarrow or one of its modules, or say which extra to install."""
    return extra(module, "parquet", "reading Parquet or a frame, or writing Parquet,")


def nested_types(kind: Any) -> Iterator[Any]:
    """Yield an Arrow type and every type inside it."""
    yield kind
    for place in range(kind.num_fields):
        yield from nested_types(kind.field(place).type)


def python_values(column: Any, name: str, error: Callable[[int, str], InputError]) -> list[Any]:
    """Return a column's values. A date, time or duration that Python can't hold is ISO 8601 text.

    For any other value that can't be read, raise what `error` makes of its place and the cause.
    """
    # Arrow would drop the nanoseconds of a time of day, and may give a half float as numpy's.
    awkward = pyarrow().time64("ns"), pyarrow().float16()
    if not any(kind in awkward for kind in nested_types(column.type)):
        with suppress(*_UNFIT):
            return list(column.to_pylist())
    values = []
    for place, scalar in enumerate(column):
        try:
            values.append(_python_value(scalar))
        except _UNFIT as cause:
            raise error(place, f"cannot read the value in the column {name!r} ({cause})") from None
    return values


def _python_value(scalar: Any) -> Any:
    """Return one Arrow value as `python_values` does, at any depth."""
    types, kind = pyarrow().types, scalar.type
    if not scalar.is_valid:
        return None
    if types.is_struct(kind):
        if len({field.name for field in kind}) < kind.num_fields:
            raise ValueError("two of its fields have one name")
        return {field.name: _python_value(scalar[place]) for place, field in enumerate(kind)}
    if types.is_map(kind):
        return [(_python_value(pair[0]), _python_value(pair[1])) for pair in scalar.values]
    if types.is_nested(kind) and hasattr(kind, "value_field"):
        return list(map(_python_value, scalar.values))
    if types.is_dictionary(kind):
        return _python_value(scalar.value)
    if not types.is_temporal(kind):
        return float(scalar.as_py()) if types.is_floating(kind) else scalar.as_py()
    if not (types.is_time64(kind) and kind.unit == "ns" and scalar.value % 1000):
        with suppress(*_UNFIT):
            return scalar.as_py()
    return _iso_text(scalar.value, kind)


def _iso_text(count: int, kind: Any) -> str:
    """Return a date, time or duration, given as a count of its type's units, in ISO 8601."""
    types = pyarrow().types
    if types.is_date(kind):
        return str(np.datetime64(count if types.is_date32(kind) else count // 86_400_000, "D"))
    if types.is_duration(kind):
        return f"{'-' * (count < 0)}PT{Decimal(abs(count)).scaleb(-_DIGITS[kind.unit]):f}S"
    seconds, fraction = divmod(count, 10 ** _DIGITS[kind.unit])
    text = str(np.datetime64(seconds, "s"))
    text += f".{fraction:0{_DIGITS[kind.unit]}}" if fraction else ""
    if types.is_time(kind):
        return text.partition("T")[2]
    return f"{text}+00:00" if kind.tz else text
