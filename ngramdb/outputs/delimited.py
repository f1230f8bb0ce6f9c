"""Writing CSV and TSV. Values are never escaped, even those that a spreadsheet would run."""

import csv
import io
from typing import Any, BinaryIO

from ngramdb.errors import InputError
from ngramdb.inputs.records import DelimitedRow, Record
from ngramdb.outputs.json import as_json, as_text
from ngramdb.outputs.writer import Scored, SpooledWriter, TableWriter, other_columns, row_of


def delimited_writer(format: str, file: BinaryIO, column: str, first: Record) -> TableWriter:
    """Return a writer of CSV or TSV, which copies rows verbatim if they came in that format."""
    row = row_of(first)
    if isinstance(row, DelimitedRow) and row.format == format:
        return _CopyingWriter(file, column, first, row)
    return _ConvertingWriter(file, column, first, format)


class _CopyingWriter(TableWriter):
    """A writer that copies each CSV or TSV row's own text, and appends the new cell."""

    def __init__(self, file: BinaryIO, column: str, first: Record, row: DelimitedRow) -> None:
        super().__init__(file, column, first)
        self._first_row = row
        self._line_end = first.raw[len(first.raw.rstrip("\r\n")) :] or "\n"
        if header := first.header.rstrip("\r\n"):
            name = _lines([[column]], row.format, row.delimiter).rstrip("\r\n")
            file.write(f"{header}{row.delimiter}{name}{self._line_end}".encode())

    def write(self, scored: Scored) -> None:
        self.file.write("".join(self._line(record, value) for record, value in scored).encode())

    def _line(self, record: Record, value: float | None) -> str:
        """Return a record's line with the value appended, padded or cut to the table's width."""
        row, first = row_of(record), self._first_row
        if not isinstance(row, DelimitedRow) or row._replace(cells=first.cells) != first:
            raise other_columns(record)
        text, missing = record.raw.rstrip("\r\n"), len(row.names) - max(len(row.cells), 1)
        if missing < 0:  # the row has extra empty cells at its end
            text = _lines([row.cells[: len(row.names)]], row.format, row.delimiter).rstrip("\r\n")
        return f"{text}{row.delimiter * (max(missing, 0) + 1)}{_cell(value)}{self._line_end}"


class _ConvertingWriter(SpooledWriter):
    """A writer that turns rows of another format into CSV or TSV, once it knows all columns."""

    def __init__(self, file: BinaryIO, column: str, first: Record, format: str) -> None:
        super().__init__(file, column, first)
        self._format = format

    def write(self, scored: Scored) -> None:
        self.hold(self.objects(scored))

    def finish(self) -> None:
        names, delimiter = self.names, "\t" if self._format == "tsv" else ","
        self.file.write(_lines([names], self._format, delimiter).encode())
        for rows in self.held():
            cells = [[_cell(row.get(name)) for name in names] for row in rows]
            self.file.write(_lines(cells, self._format, delimiter).encode())


def _cell(value: Any) -> str:
    """Return a value as the text of a cell: empty for None, and JSON for a list, object or bool."""
    if value is None:
        return ""
    return as_json(value) if isinstance(value, dict | list | bool) else as_text(value)


def _lines(rows: list[list[str]], format: str, delimiter: str) -> str:
    """Return rows as CSV or TSV text. Raise InputError for a cell that TSV can't hold."""
    if format == "tsv":
        if any(
            character in cell for row in rows for cell in row for character in f"{delimiter}\r\n"
        ):
            raise InputError("a value holds a tab or a line break, which TSV can't; write CSV")
        return "".join(delimiter.join(row) + "\n" for row in rows)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()
