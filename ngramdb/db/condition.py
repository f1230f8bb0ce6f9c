"""A user's SQL on documents: the value of `where` with its parameters, or the value of `by`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ngramdb.errors import option, require
from ngramdb.settings import Bindings


@dataclass(frozen=True, slots=True)
class Condition:
    """An SQL expression as it was `given`, its parameters, and what messages call it."""

    given: str
    parameters: Bindings
    called: str

    @staticmethod
    def of(where: str | None, parameters: Any = ()) -> "Condition | None":
        """Check a caller's `where` and `parameters`, and return them, or None for no condition."""
        if where is None:
            require(not parameters, f"{option('parameters')} go with {option('where')}")
            return None
        require(
            isinstance(where, str) and where.strip(),
            f"{option('where')} must be an SQL condition, such as year < 1900",
        )
        require(
            isinstance(parameters, Mapping | Sequence) and not isinstance(parameters, str | bytes),
            f"{option('parameters')} must be a list of values, or a mapping of names to values",
        )
        return Condition(where, parameters, "the condition")

    @staticmethod
    def grouping(by: str) -> "Condition":
        """Check a caller's `by`, and return it."""
        require(isinstance(by, str) and by.strip(), f"{option('by')} must be a field, or SQL")
        return Condition(by, (), option("by"))
