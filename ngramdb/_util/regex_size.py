"""Refusing a regular expression that would take too long to compile.

The `regex` package writes a repeat out: a copy for each time that it must match, and one more for
any further times. So repeats within each other multiply, and those side by side add up.
"""

import math
import re
from collections.abc import Iterable

from ngramdb.errors import require

MAX_SIZE = 15_000  # characters, once written out
_SET_SIZE = 10  # a set that ignores case becomes a choice among many

_REPEAT = r"(?P<plus>\+)\+?|\{0*(?P<least>[0-9]+)(?:,[0-9]*)?\}\+?"
_ITEM = re.compile(
    rf"""
      (?P<aside> \(\?\#(?:\\.|[^\\)])*+\) | \(\?[\w-]+\) )
    | (?P<set> \[\^?+\]?+(?:\\.|\[:\^?\w+:\]|[^\\\]])*+\] )
    | (?P<repeat> {_REPEAT} )
    | \\. | [*?]\+? | .
    """,
    re.VERBOSE | re.DOTALL,
)
# What `_ITEM` might misread: nested sets, some POSIX classes, and fuzzy matching.
_UNUSUAL = re.compile(r"V1|\[:(?!\^?\w+:\])|\{[^{}]*<")
_VERBOSE = re.compile(r"\(\?[a-zA-Z01]*x[a-zA-Z01-]*[:)]")


def require_small(expressions: Iterable[str], most: int = MAX_SIZE) -> None:
    """Raise ParameterError if some regular expressions are too large together, once written out."""
    total = 0
    for expression in expressions:
        name = f"the regular expression {expression!r:.60}"
        # Under that flag, white space and comments could hide the digits of a repeat.
        require(not _VERBOSE.search(expression), f"{name} can't be measured; leave out the flag x")
        total += _written_size(expression)
        require(
            total <= most,
            f"{name} repeats more than is allowed: written out, the pattern would pass "
            f"{most:,} characters; use smaller numbers, and avoid a repeat inside another",
        )


def _written_size(expression: str) -> int:
    """Return about how long an expression is with its repeats written out."""
    if _UNUSUAL.search(expression):  # so assume that each repeat holds all the others
        return len(expression) * math.prod(map(_copies, re.finditer(_REPEAT, expression)))
    groups, last = [0], 0  # the size so far of each open group, and that of the latest item
    for item in _ITEM.finditer(expression):
        if item["aside"]:  # a repeat after a comment or a flag is of the item before
            last = max(last, 1)
        elif item["repeat"]:
            groups[-1] += last * (_copies(item) - 1)
        elif item[0] == "(":
            groups.append(last := 0)
        else:
            is_group = item[0] == ")" and len(groups) > 1
            last = groups.pop() + 1 if is_group else _SET_SIZE if item["set"] else 1
            groups[-1] += last
    return sum(groups)


def _copies(repeat: re.Match[str]) -> int:
    return 1 + (1 if repeat["plus"] else int(repeat["least"][:9]))
