"""Writing the results of a search to a table."""

import os
import re
from collections.abc import Iterable
from typing import Any

from ngramdb._util.outfiles import Guard, output_file
from ngramdb.as_json import fields_of, match_cells
from ngramdb.inputs.files import split_extension
from ngramdb.outputs.dictionaries import Row, write_dictionaries
from ngramdb.outputs.registry import writer_for
from ngramdb.results import Frequency, Match, NgramCount, Written
from ngramdb.search.scan import TextScan
from ngramdb.settings import StrPath
from ngramdb.storage.selection import field_columns

_BREAK = re.compile(r"\r\n|[\t\r\n]")
_WORDING = "original_left", "original_match", "original_right"
_EXAMPLES = {  # which give an empty table its columns
    Match: Match("", "", 0, "", "", "", 0, 0, {}, ("", "", "")),
    NgramCount: NgramCount("", 0),
    Frequency: Frequency("", 0, 0, 0, 0.0),
}


def write_results(
    scan: TextScan, results: Iterable[Any], kind: type, out: StrPath, guard: Guard
) -> Written:
    """Write results of one kind to a table. Matches get a column for each field."""
    writer_for(out)  # a name without a format is refused before any work is done
    columns = field_columns(scan.chosen, list(match_cells(Match("", "", 0, "", "", ""))))
    is_tsv = split_extension(os.fspath(out))[1] == ".tsv"

    def row_of(result: Any) -> Row:
        if kind is not Match:
            return fields_of(result)
        cells = match_cells(result)
        fields = cells.pop("fields") or {}
        if is_tsv:  # which can't hold a tab or a line break
            cells |= {name: _BREAK.sub(" ", cells[name] or "") for name in _WORDING}
        wording = {name: cells.pop(name) for name in _WORDING}
        return cells | {columns.get(name, name): value for name, value in fields.items()} | wording

    with output_file(out, guard) as file:
        written = write_dictionaries(map(row_of, results), row_of(_EXAMPLES[kind]), out, file)
    return Written(os.fspath(out), written, written)
