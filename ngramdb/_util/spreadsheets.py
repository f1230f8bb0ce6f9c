"""Keeping a spreadsheet from running a user's text as a formula, without losing that text."""

import re

# How a spreadsheet writes a cell that has quotes in it. In TSV that can't be told from such text.
QUOTED_CELL = r'"[^"]*+(?:""[^"]*+)+"'

# A spreadsheet takes the quotes off a cell of TSV. Text that starts with apostrophes already gets
# one more, so that taking one off always gives the text back.
_FORMULA = re.compile(rf"""['"\s]*[=+\-@＝＋－＠]|'*(?:[\t\r]|\s*{QUOTED_CELL}\s*\Z)""")


def escaped(text: str) -> str:
    """Return text for a cell of CSV or TSV, with an apostrophe before it if it could be run.

    A NUL would make the file binary, so it becomes the space that tokenizers take it for.
    """
    text = text.replace("\0", " ")
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    """Return the text of a cell, without any apostrophe that `escaped` would have put there."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell, 1) else cell
