"""A user's SQL condition on documents, read just far enough to be run safely."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ngramdb.errors import QueryError, require
from ngramdb.messages import option
from ngramdb.storage.user_sql import Bindings

_TOKEN = re.compile(
    r"""
      (?P<other> '(?:[^']|'')*+' | --[^\n]* | /\*.*?(?:\*/|\Z) | [:@$]\w+ )
    | (?P<quoted> "(?:[^"]|"")*+" | `(?:[^`]|``)*+` | \[[^\]]*\] )
    | (?P<word> [\w\x80-\U0010ffff][\w$\x80-\U0010ffff]* )
    | (?P<mark> [()'"`\[] )
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class Condition:
    """The value of `where` with its parameters, or the value of `by`.

    Attributes:
        sql: The condition, with every quoted name in backticks. SQLite would take a name in
            double quotes for a string if no column had it, and so hide a misspelling.
        names: Each word and quoted name in it.
        uncast: Those that stand somewhere outside a CAST or a typeof, in lower case.
        given, called: The text as it was typed, and what messages call it.
    """

    sql: str
    parameters: Bindings
    names: frozenset[str]
    uncast: frozenset[str]
    given: str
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
        return Condition.parsed(where, parameters, "the condition")

    @staticmethod
    def grouping(by: str) -> "Condition":
        """Check a caller's `by`, and return it."""
        require(isinstance(by, str) and by.strip(), f"{option('by')} must be a field, or SQL")
        return Condition.parsed(by, (), option("by"))

    @staticmethod
    def parsed(given: str, parameters: Bindings, called: str) -> "Condition":
        """Return an SQL expression as a condition, or raise QueryError if it isn't balanced."""
        names: set[str] = set()
        uncast: set[str] = set()
        in_cast, previous = [False], ""  # for each open bracket

        def read(token: re.Match[str]) -> str:
            """Note a token's names and brackets, and return it as it is to be run."""
            nonlocal previous
            text = token[0]
            if text == "(":
                in_cast.append(in_cast[-1] or previous in ("cast", "typeof"))
            elif text == ")" and len(in_cast) > 1:
                in_cast.pop()
            elif token["mark"]:
                raise QueryError(f"{called} failed: it has an unmatched {text}")
            elif not token["other"]:
                name = text if token["word"] else text[1:-1].replace(text[-1] * 2, text[-1])
                names.add(name)
                previous = name.lower()
                uncast.update([] if in_cast[-1] else [previous])
                return text if token["word"] else quoted_name(name)
            return text

        sql = _TOKEN.sub(read, given)
        if len(in_cast) > 1:
            raise QueryError(f"{called} failed: it has an unmatched (")
        return Condition(sql, parameters, frozenset(names), frozenset(uncast), given, called)


def quoted_name(name: str) -> str:
    """Return a column's name in the quotes that SQLite never takes for a string's."""
    return "`" + name.replace("`", "``") + "`"
