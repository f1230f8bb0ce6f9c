"""Reading TSV, whose cells lie between tabs and in which a quote is ordinary text."""

import csv
import re
from collections.abc import Iterator

from ngramdb.inputs.formats.delimited import DelimitedReader
from ngramdb.inputs.records import Record
from ngramdb.messages import option

_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)+"')


class TsvReader(DelimitedReader):
    """A reader of TSV, which warns once if the file's cells look quoted as in CSV."""

    delimiters = "\t"
    quoting = csv.QUOTE_NONE

    def rows(self) -> Iterator[Record]:
        rows = super().rows()
        for record in rows:
            yield record
            if '""' in record.raw and self._looks_quoted(record.raw):
                self.notes.append(
                    f"{self.file}, line {record.line}: a cell looks quoted, but TSV has no "
                    f"quoting; if a spreadsheet wrote it, pass {option('format', 'csv')}"
                )
                break
        yield from rows

    def missing_column_hint(self) -> str:
        return (
            f", or pass {option('no_header', True)} if the first row is data, or "
            f"{option('format', 'csv')} if cells are quoted"
        )

    def _looks_quoted(self, raw: str) -> bool:
        """Return whether a row has a cell in quotes with a doubled quote inside it."""
        cells = raw.split(self.options.delimiter or self.delimiters)
        return any(_QUOTED_CELL.fullmatch(cell.strip()) for cell in cells)
