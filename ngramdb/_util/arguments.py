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


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """The value of the option `name`, which must be an integer of at least `least`."""
    require(
        isinstance(value, Integral) and least <= int(value) < 1 << 62,
        f"{option(name)} must be a whole number, {least} or more, not {value!r}",
    )
    return int(value)


def finite_number(value: Any, name: str) -> float:
    """The value of the option `name`, which must be finite and not negative."""
    require(
        isinstance(value, Real) and 0 <= float(value) < math.inf,
        f"{option(name)} must be a number, 0 or more, not {value!r}",
    )
    return float(value)


def one_of(value: Any, name: str, choices: Collection[str]) -> None:
    """Refuse a value of the option `name` that is not among its choices."""
    require(value in tuple(choices), f"{option(name)} must be one of {', '.join(choices)}")


def checks_keywords(function: Callable[Signature, Returned]) -> Callable[Signature, Returned]:
    """Make a misspelt keyword a ParameterError, like any other bad option."""
    known = inspect.signature(function).parameters.keys()

    @wraps(function)
    def checked(*args: Signature.args, **keywords: Signature.kwargs) -> Returned:
        if unknown := keywords.keys() - known:
            raise ParameterError(f"unknown argument: {', '.join(sorted(unknown))}")
        return function(*args, **keywords)

    return checked
