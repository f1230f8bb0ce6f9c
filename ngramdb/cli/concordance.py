"""Printing concordance lines: as JSON, as CSV, as a table, or aligned on a terminal."""

import re
import sys
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import PurePath

import ngramdb
from ngramdb.as_json import match_cells
from ngramdb.cli.output import format_value, print_csv, print_json, print_table
from ngramdb.cli.terminal import printable

_PLACE_WIDTH, _FIELDS_WIDTH = 22, 20  # the most terminal columns for a match's place and fields
_LINES_MEASURED = 200  # the first so many decide how wide the columns are
_WHITE_SPACE = re.compile(r"\s+")


def print_matches(matches: Iterable["ngramdb.Match"], as_csv: bool, as_json: bool) -> None:
    """Print concordance lines. For people, they are in their documents' wording if that is kept."""
    matches = iter(matches)
    first = list(islice(matches, _LINES_MEASURED))
    matches = chain(first, matches)
    if as_json:
        print_json(matches)
    elif as_csv:
        columns = list(match_cells(ngramdb.Match("", "", 0, "", "", "")))
        print_csv(columns, (list(match_cells(each).values()) for each in matches))
    elif sys.stdout.isatty():
        _print_aligned(matches, first)
    else:
        columns = ["model", "source", "sentence", "left", "match", "right", "line", "fields"]
        rows = (
            [
                each.model,
                each.source,
                each.sentence,
                *map(str.strip, _parts(each)),
                each.line,
                each.fields,
            ]
            for each in matches
        )
        print_table(columns, rows)


def _parts(match: "ngramdb.Match") -> list[str]:
    """Return a line's left context, match and right context, each on one line."""
    parts = match.original or (f"{match.left} ", match.match, f" {match.right}")
    return [printable(_WHITE_SPACE.sub(" ", part)) for part in parts]


def _print_aligned(matches: Iterable["ngramdb.Match"], first: list["ngramdb.Match"]) -> None:
    """Print the matches aligned in one column, with their contexts cut to fit the terminal."""
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console
    from rich.text import Text

    def fit_end(text: str, size: int) -> str:
        """Return the end of a text, cut or padded on the left to `size` terminal columns."""
        return set_cell_size(text[::-1], size)[::-1]

    def widest(texts: Iterable[str], most: int) -> int:
        return min(max(map(cell_len, texts), default=0), most)

    console = Console()
    place_width = widest(map(_place, first), _PLACE_WIDTH)
    fields_width = widest(map(_fields, first), _FIELDS_WIDTH)
    middle = widest((_parts(each)[1] for each in first), console.width // 3)
    side = max((console.width - place_width - fields_width - middle - 1) // 2, 0)
    for each in matches:
        left, match, right = _parts(each)
        about = fit_end(_place(each), place_width) + set_cell_size(_fields(each), fields_width)
        text = Text.assemble((about, "dim"), f" {fit_end(left, side)}", (match, "bold"), right)
        console.print(text, no_wrap=True, overflow="crop")
    if not first:
        print("No matches.")


def _place(match: "ngramdb.Match") -> str:
    name = "/".join(PurePath(match.source).parts[-2:])
    return printable(f"{name}:{match.line or match.sentence}")


def _fields(match: "ngramdb.Match") -> str:
    return "".join(f" {format_value(value)}" for value in (match.fields or {}).values())
