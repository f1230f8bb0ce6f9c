"""The rules for a table's column names, and for the types of cells that are only text."""

import math
import re
from typing import Any

from ngramdb.tokens.normalizing import clean_label

_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]+)?(e[-+][0-9]+)?")


def column_key(name: str) -> str:
    """Return the form in which column names are compared: case-folded, without stray spaces."""
    return clean_label(name).casefold()


def typed_cell(cell: Any) -> Any:
    """Return a cell as a number if that prints back the same and fits 64 bits, or None if empty."""
    if not isinstance(cell, str):
        return cell
    cell = cell.strip(" ")
    if parts := _NUMBER.fullmatch(cell):
        number = float(cell) if parts.lastindex else int(cell)
        fits = math.isfinite(number) if parts.lastindex else -(2**63) <= number < 2**63
        if fits and str(number) == cell:
            return number
    return cell or None
