"""Checking the arguments of the public API."""

import inspect
import math
from collections.abc import Callable, Collection
from functools import wraps
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

from ngramdb.errors import ParameterError, require
from ngramdb.messages import option

Signature = ParamSpec("Signature")
Returned = TypeVar("Returned")


def whole_number(value: Any, name: str, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as an int, or raise ParameterError unless it is one from `least` to `most`.

    `name` is the option that the message names.
    """
    require(
        isinstance(value, Integral) and least <= int(value) < 1 << 62,
        f"{option(name)} must be a whole number, {least} or more, not {value!r}",
    )
    require(value <= most, f"{option(name)} must be at most {most}")
    return int(value)


def finite_number(value: Any, name: str) -> float:
    """Return `value` as a float, or raise ParameterError unless it is finite and not negative.

    `name` is the option that the message names.
    """
    require(
        isinstance(value, Real) and 0 <= float(value) < math.inf,
        f"{option(name)} must be a number, 0 or more, not {value!r}",
    )
    return float(value)


def one_of(value: Any, name: str, choices: Collection[str]) -> None:
    """Raise ParameterError unless the value of the option `name` is one of `choices`."""
    require(value in tuple(choices), f"{option(name)} must be one of {', '.join(choices)}")


def checks_keywords(function: Callable[Signature, Returned]) -> Callable[Signature, Returned]:
    """Wrap a function so that an unknown keyword raises ParameterError, like any bad option."""
    known = inspect.signature(function).parameters.keys()

    @wraps(function)
    def checked(*args: Signature.args, **keywords: Signature.kwargs) -> Returned:
        if unknown := keywords.keys() - known:
            raise ParameterError(f"unknown argument: {', '.join(sorted(unknown))}")
        return function(*args, **keywords)

    return checked
