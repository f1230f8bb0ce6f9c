"""Checking the arguments of the public API, and that the extras which they need are installed."""

import inspect
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction
from importlib import import_module
from numbers import Integral, Real
from typing import Any, Unpack, get_args, get_origin

from ngramdb.errors import ParameterError, option, require
from ngramdb.settings import StrPath

_CHART_EXTENSIONS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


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


def split_options(options: Mapping[str, Any], group: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options that belong to a group, which is a `TypedDict`, and then the others."""
    own = {name: value for name, value in options.items() if name in group.__annotations__}
    return own, {name: value for name, value in options.items() if name not in own}


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return a function's parameters by name, with each key of a `**options: Unpack[…]`."""
    found = {}
    for each in inspect.signature(function).parameters.values():
        if each.kind is not each.VAR_KEYWORD:
            found[each.name] = each
        elif get_origin(each.annotation) is Unpack:
            for name, kind in get_args(each.annotation)[0].__annotations__.items():
                found[name] = each.replace(
                    name=name, kind=each.KEYWORD_ONLY, annotation=kind, default=None
                )
    return found


@dataclass(frozen=True, slots=True)
class Quota:
    """A number of things, or a percentage of however many there turn out to be."""

    amount: Fraction
    is_percentage: bool

    @staticmethod
    def parse(value: int | str, name: str) -> "Quota":
        """Read a value such as 20 or "2.5%", or raise ParameterError that names the option."""
        match = re.fullmatch(r"(\d{1,18})|(\d{1,3}(?:\.\d{1,18})?) ?%", str(value).strip())
        if not match or Fraction(match[2] or 0) > 100:
            raise ParameterError(
                f"{option(name)} must be a whole number, or a percentage such as 10%, not {value!r}"
            )
        return Quota(Fraction(match[1] or match[2]), not match[1])

    def of(self, total: int) -> int:
        """Return how many that is among `total` things, rounded down."""
        return int(self.amount * total / 100 if self.is_percentage else self.amount)


def extra(module: str, name: str, purpose: str) -> Any:
    """Import an optional module, or raise ParameterError saying to install the extra `name`.

    `purpose` names the feature that needs the module, and starts the message.
    """
    try:
        return import_module(module)
    except ImportError:
        raise ParameterError(
            f"{purpose} needs {module.partition('.')[0]}; install ngramdb with its [{name}] extra"
        ) from None


def chart_format(path: StrPath) -> str:
    """Return the format that a chart's file name asks for, or raise if it can't be drawn."""
    name = os.fspath(path).lower()
    require(
        name.endswith(_CHART_EXTENSIONS),
        f"{option('plot')} needs a file name that ends in one of {', '.join(_CHART_EXTENSIONS)}",
    )
    extra("matplotlib", "plot", option("plot"))
    return name.rpartition(".")[2]
