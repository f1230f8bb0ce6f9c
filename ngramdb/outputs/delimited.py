"""Writing CSV and TSV. Values are never escaped, even those that a spreadsheet would run."""

import csv
import io
import pickle
from itertools import chain, islice, repeat
from typing import Any, BinaryIO

from ngramdb.counting.spool import Extent, Spool
from ngramdb.errors import InputError
from ngramdb.inputs.records import DelimitedRow, Record, record_error
from ngramdb.outputs.json import as_json, as_text
from ngramdb.outputs.writer import (
    CellCount,
    NewColumn,
    Scored,
    TableWriter,
    columns_of,
    row_of,
    rows_of,
)

_CELLS_AT_ONCE = 100_000


def delimited_writer(format: str, file: BinaryIO, column: NewColumn, first: Record) -> TableWriter:
    """Return a writer of CSV or TSV, which copies rows verbatim if they came in that format."""
    row = row_of(first)
    if isinstance(row, DelimitedRow) and row.format == format:
        return _CopyingWriter(file, column, first, row)
    return _ConvertingWriter(file, column, first, format)


class _CopyingWriter(TableWriter):
    """A writer that copies each CSV or TSV row's own text, and appends the new cell."""

    def __init__(self, file: BinaryIO, column: NewColumn, first: Record, row: DelimitedRow) -> None:
        super().__init__(file, column, first)
        self._first_row = row
        self._line_end = first.raw[len(first.raw.rstrip("\r\n")) :] or "\n"
        if header := first.header.rstrip("\r\n"):
            if row.format == "tsv":
                _check_tsv(first, column.name, column.name, row.delimiter)
            name = _lines([[column.name]], row.format, row.delimiter).rstrip("\r\n")
            file.write(f"{header}{row.delimiter}{name}{self._line_end}".encode())

    def write(self, scored: Scored) -> None:
        self.file.write("".join(self._line(record, value) for record, value in scored).encode())

    def _line(self, record: Record, value: float | None) -> str:
        """Return a record's line with the value appended, padded or cut to the table's width."""
        row, first = row_of(record), self._first_row
        if not isinstance(row, DelimitedRow) or row._replace(cells=first.cells) != first:
            raise InputError(
                f"{record.source} has other columns than the first file, so their rows can't go "
                "in one table; score it apart"
            )
        text, missing = record.raw.rstrip("\r\n"), len(row.names) - max(len(row.cells), 1)
        if missing < 0:  # the row has extra empty cells at its end
            text = _lines([row.cells[: len(row.names)]], row.format, row.delimiter).rstrip("\r\n")
        return f"{text}{row.delimiter * (max(missing, 0) + 1)}{_cell(value)}{self._line_end}"


class _ConvertingWriter(TableWriter):
    """A writer that turns rows of another format into CSV or TSV.

    They wait in a spill file until `finish`, since any row may add a column to the header.
    """

    def __init__(self, file: BinaryIO, column: NewColumn, first: Record, format: str) -> None:
        super().__init__(file, column, first)
        self._format, self._delimiter = format, "\t" if format == "tsv" else ","
        self._names = dict.fromkeys(columns_of(first))
        self._cells = CellCount()
        self._spool = Spool(None)
        self._held: list[Extent] = []
        if format == "tsv":
            for name in *self._names, column.name:
                _check_tsv(first, name, name, self._delimiter)

    def write(self, scored: Scored) -> None:
        if not scored:
            return
        records, values = zip(*scored, strict=True)
        rows = list(map(self._row_cells, records, rows_of(records)))
        if self._format == "tsv":
            for record, value in scored:
                _check_tsv(record, self.column, _cell(value), self._delimiter)
        self._names.update(dict.fromkeys(chain.from_iterable(rows)))
        self._cells.add(len(rows), sum(map(len, rows)), len(self._names), records[-1].source)
        # Pickling is safe, because only this process reads them again.
        self._held.append(self._spool.append(pickle.dumps((rows, list(map(_cell, values))))))

    def _row_cells(self, record: Record, row: dict[str, Any]) -> dict[str, str]:
        """Return the text of each of a row's cells, or raise InputError if one can't be written."""
        cells = {}
        for name, value in row.items():
            try:
                cells[name] = value if isinstance(value, str) else _cell(value)
            except RecursionError:
                raise record_error(record, f"the column {name!r} is nested too deeply") from None
            if self._format == "tsv":
                _check_tsv(record, name, name + cells[name], self._delimiter)
        return cells

    def finish(self) -> None:
        self._write_rows([[*self._names, self.column]])
        for extent in self._held:
            pairs = zip(*pickle.loads(self._spool.read(*extent)), strict=True)
            rows = ([*map(row.get, self._names, repeat("")), value] for row, value in pairs)
            while some := list(islice(rows, _CELLS_AT_ONCE // len(self._names) + 1)):
                self._write_rows(some)

    def _write_rows(self, rows: list[list[str]]) -> None:
        self.file.write(_lines(rows, self._format, self._delimiter).encode())

    def close(self) -> None:
        self._spool.close()


def _cell(value: Any) -> str:
    """Return a value as the text of a cell: empty for None, and JSON for a list, object or bool."""
    if value is None:
        return ""
    return as_json(value) if isinstance(value, dict | list | bool) else as_text(value)


def _lines(rows: list[list[str]], format: str, delimiter: str) -> str:
    """Return rows as CSV or TSV text."""
    if format == "tsv":
        return "".join(delimiter.join(row) + "\n" for row in rows)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def _check_tsv(record: Record, name: str, text: str, delimiter: str) -> None:
    """Raise InputError if TSV can't hold this text from the column `name`."""
    if delimiter in text or "\n" in text or "\r" in text:
        raise record_error(
            record, f"the column {name!r} holds a tab or a line break, which TSV can't; write CSV"
        )
