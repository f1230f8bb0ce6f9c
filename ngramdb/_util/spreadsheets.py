"""Keeping a spreadsheet from running a user's text as a formula."""

import re
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_inert_text(value: Any) -> Any:
    """Return a cell's value, with an apostrophe before it if it is text that would be run."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
