"""Writing CSV and TSV. Text never runs as a formula, and cells of such an input are copied."""

import csv
import io
import pickle
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice, repeat
from numbers import Number
from typing import Any, BinaryIO, TextIO

from ngramdb._util.spreadsheets import escaped
from ngramdb.counting.spool import Extent, Spool
from ngramdb.errors import InputError
from ngramdb.inputs.blocks import RecordBlock
from ngramdb.inputs.records import DelimitedRow, Record, record_error
from ngramdb.outputs.json import as_cell
from ngramdb.outputs.writer import (
    CellCount,
    Columns,
    NewColumn,
    TableWriter,
    columns_of,
    has_cells,
    row_of,
    rows_of,
)

_CELLS_AT_ONCE = 100_000
_NEEDS_QUOTES = re.compile(r'^ |["\r\n]')


def delimited_writer(
    format: str, file: BinaryIO, added: Sequence[NewColumn], first: Record
) -> TableWriter:
    """Return a writer of CSV or TSV, which copies rows verbatim if they came in that format."""
    row = row_of(first)
    if isinstance(row, DelimitedRow) and row.format == format:
        return _CopyingWriter(file, added, first, row)
    return _ConvertingWriter(file, added, first, format)


class _CopyingWriter(TableWriter):
    """A writer that copies each CSV or TSV row's own text, and appends the new cell."""

    def __init__(
        self, file: BinaryIO, added: Sequence[NewColumn], first: Record, row: DelimitedRow
    ) -> None:
        super().__init__(file, added, first)
        self._first_row = row
        self._line_end = first.raw[len(first.raw.rstrip("\r\n")) :] or "\n"
        if header := first.header.rstrip("\r\n"):
            names = self._cells(first, self.names)
            file.write(f"{header}{row.delimiter}{names}{self._line_end}".encode())

    def write(self, block: RecordBlock, columns: Columns) -> None:
        rows = zip(*columns, strict=True)
        self.file.write("".join(map(self._line, block.records, rows)).encode())

    def _cells(self, record: Record, values: Sequence[Any]) -> str:
        """Return the values of the new columns as the end of a row."""
        format, delimiter = self._first_row.format, self._first_row.delimiter
        cells = list(map(_cell, values))
        for name, cell in zip(self.names, cells, strict=True):
            if delimiter in cell or _NEEDS_QUOTES.search(cell):
                if format == "csv":
                    return _lines([cells], format, delimiter).removesuffix("\r\n")
                _check_tsv(record, name, cell, delimiter)
        return delimiter.join(cells)

    def _line(self, record: Record, values: Sequence[Any]) -> str:
        """Return a record's line with some values appended, padded or cut to the table's width."""
        row, first = row_of(record), self._first_row
        if not isinstance(row, DelimitedRow) or row._replace(cells=first.cells) != first:
            raise InputError(
                f"{record.source} has other columns than the first file, so their rows can't go "
                "in one table; write to a folder"
            )
        text, missing = record.raw.rstrip("\r\n"), len(row.names) - max(len(row.cells), 1)
        if missing < 0:  # the row has extra empty cells at its end
            text = _lines([row.cells[: len(row.names)]], row.format, row.delimiter).rstrip("\r\n")
        gap = row.delimiter * (max(missing, 0) + 1)
        return f"{text}{gap}{self._cells(record, values)}{self._line_end}"


class _ConvertingWriter(TableWriter):
    """A writer that turns rows of another format into CSV or TSV.

    They wait in a spill file until `finish`, since any row may add a column to the header.
    """

    def __init__(
        self, file: BinaryIO, added: Sequence[NewColumn], first: Record, format: str
    ) -> None:
        super().__init__(file, added, first)
        self._format, self._delimiter = format, "\t" if format == "tsv" else ","
        self._names = dict.fromkeys(map(str if has_cells(first) else escaped, columns_of(first)))
        self._cells = CellCount()
        self._spool = Spool(None)
        self._held: list[Extent] = []
        if format == "tsv":
            for name in *self._names, *self.names:
                _check_tsv(first, name, name, self._delimiter)

    def write(self, block: RecordBlock, columns: Columns) -> None:
        if not (records := block.records):
            return
        copied = map(has_cells, records)
        rows = list(map(self._row_cells, records, rows_of(records, verbatim=True), copied))
        values = (dict(zip(self.names, each, strict=True)) for each in zip(*columns, strict=True))
        added = [list(each.values()) for each in map(self._row_cells, records, values)]
        self._names.update(dict.fromkeys(chain.from_iterable(rows)))
        self._cells.add(len(rows), sum(map(len, rows)), len(self._names), records[-1].source)
        # Pickling is safe, because only this process reads them again.
        self._held.append(self._spool.append(pickle.dumps((rows, added))))

    def _row_cells(
        self, record: Record, row: dict[str, Any], is_copied: bool = False
    ) -> dict[str, str]:
        """Return the text of each of a row's cells, or raise InputError if one can't be written."""
        cells = {}
        for name, value in row.items():
            try:
                heading, cell = (name, value) if is_copied else (escaped(name), _cell(value))
            except RecursionError:
                raise record_error(record, f"the column {name!r} is nested too deeply") from None
            if self._format == "tsv":
                _check_tsv(record, name, heading + cell, self._delimiter)
            cells[heading] = cell
        return cells

    def finish(self) -> None:
        self._write_rows([[*self._names, *map(escaped, self.names)]])
        for extent in self._held:
            pairs = zip(*pickle.loads(self._spool.read(*extent)), strict=True)
            rows = ([*map(row.get, self._names, repeat("")), *added] for row, added in pairs)
            while some := list(islice(rows, _CELLS_AT_ONCE // len(self._names) + 1)):
                self._write_rows(some)

    def _write_rows(self, rows: list[list[str]]) -> None:
        self.file.write(_lines(rows, self._format, self._delimiter).encode())

    def close(self) -> None:
        self._spool.close()


def _cell(value: Any) -> str:
    """Return a value as a cell that a spreadsheet won't run."""
    if isinstance(value, str):  # as most are
        return escaped(value)
    return as_cell(value) if isinstance(value, Number) else escaped(as_cell(value))


def write_csv(file: TextIO, rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    """Write rows as CSV, with quotes in any row where a reader would skip a cell's first space."""
    plain = csv.writer(file, delimiter=delimiter)
    quoted = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL)
    for row in rows:
        is_indented = any(isinstance(cell, str) and cell[:1] == " " for cell in row)
        (quoted if is_indented else plain).writerow(row)


def _lines(rows: list[list[str]], format: str, delimiter: str) -> str:
    """Return rows as CSV or TSV text."""
    if format == "tsv":
        return "".join(delimiter.join(row) + "\n" for row in rows)
    text = io.StringIO()
    write_csv(text, rows, delimiter)
    return text.getvalue()


def _check_tsv(record: Record, name: str, text: str, delimiter: str) -> None:
    """Raise InputError if TSV can't hold this text from the column `name`."""
    if delimiter in text or "\n" in text or "\r" in text:
        raise record_error(
            record, f"the column {name!r} holds a tab or a line break, which TSV can't; write CSV"
        )
