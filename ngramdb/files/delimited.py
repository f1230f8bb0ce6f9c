"""Reading and writing CSV and TSV."""

import csv
import io
import pickle
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice, repeat
from numbers import Number
from typing import Any, BinaryIO, ClassVar, NamedTuple, TextIO

from ngramdb import limits
from ngramdb._util.spool import Extent, Spool
from ngramdb.errors import InputError, option
from ngramdb.files.json_lines import as_cell
from ngramdb.files.records import (
    QUOTED_CELL,
    DelimitedRow,
    Record,
    RecordBlock,
    column_key,
    escaped,
    record_error,
    unescaped,
    with_row,
)
from ngramdb.files.tables import Columns, TableReader, column_number, wanted_columns
from ngramdb.files.writer import (
    CellCount,
    NewColumn,
    NewValues,
    TableWriter,
    columns_of,
    has_cells,
    row_of,
    rows_of,
)

_HEAD_LINES = 30  # searched for the header and the delimiter
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)  # Excel's
_PLAIN_TSV = "\t", csv.QUOTE_NONE  # which has no other way to start a cell with a space
_KALDI = option("format", "kaldi")
_QUOTED_CELL = re.compile(QUOTED_CELL)


class _Row(NamedTuple):
    """A parsed row: the number of its first line, its cells, and its text in the file."""

    line: int
    cells: list[str]
    raw: str


class _Shifts:
    """Tells rows whose cells have shifted from those that only differ by empty cells at the end."""

    def __init__(self, header: list[str]) -> None:
        self._width = len(header)
        self._named = max((n for n, name in enumerate(header, 1) if name), default=0)
        self._last, self._has_exact = (0, len(header)), False
        self.rows = self.first_long = 0

    def after(self, line: int, cells: int) -> int:
        """Note a row's number of cells. Return the line of a row that has shifted, or else 0."""
        (last_line, last_cells), self._last = self._last, (line, cells)
        self.rows += 1
        if max(cells, last_cells) < self._named and cells + last_cells - 1 == self._width:
            return last_line  # two halves of a row
        self._has_exact |= cells == self._width
        self.first_long = self.first_long or line * (cells > self._width)
        return self.first_long * self._has_exact


class DelimitedReader(TableReader):
    """The base of the CSV and TSV readers. It never cuts a row short or drops one silently."""

    delimiters: ClassVar[str]  # those that are tried, unless one is given
    quoting: ClassVar[Any]  # one of the `csv` module's constants
    missing_column_hint: ClassVar[str]  # ends the error for a column that the header lacks

    def rows(self) -> Iterator[Record]:
        lines = self.stream.lines()
        head = _head(lines)
        delimiters = self.delimiters
        if head and (stated := _SEPARATOR_LINE.fullmatch(head[0])):
            delimiters, head[0] = stated[1], "\n"
        if not any(line.strip() for line in head):
            return
        delimiter, first = self._layout(head, self.options.delimiter or delimiters)
        self.delimiter = delimiter
        if any(line.strip(delimiter + " \r\n") for line in head[: first.line - 1]):
            self.notes.append(f"{self.file}: skipped the title above line {first.line}")
        rows = self._parse(chain(head[first.line - 1 :], lines), delimiter, first.line)
        width = len(first.cells)
        if self.options.no_header:
            names = [str(n + 1) for n in range(width)] if width > 1 else ["text"]
            header = hint = ""
        else:
            _, names, header = next(rows)
            hint = self.missing_column_hint
        columns = Columns.find(self, list(map(unescaped, names)), first.line, hint)
        needed, shifts = columns.width, _Shifts(names)
        if delimiter == " " and not header and width > needed == max(columns.text) + 1:
            self.notes.append(
                f"{self.file}: each word is a cell, so the words after column {needed} were not "
                f"read; for lines of an id and a text, pass {_KALDI}"
            )

        def record(cells: list[str], read_as: list[str], line: int, raw: str) -> Record:
            """Return the record for the cells `read_as`, carrying the real `cells` if asked."""
            if "'" in raw:
                read_as, typed = list(map(unescaped, read_as)), read_as
                self.had_escapes |= read_as != typed
            plain = columns.record(read_as, line, raw, header)
            if self.options.whole_rows:
                return with_row(plain, DelimitedRow(names, cells, delimiter, self.file.format))
            return plain

        for line, cells, raw in rows:
            if header and cells == names and width > 1:  # as in tables joined end to end
                continue
            if not _count_filled(cells):
                if len(cells) > 1 or width == 1:
                    yield record(cells, [""] * width, line, raw)
            elif len(cells) < needed or _count_filled(cells[width:]):
                raise self.file.error(
                    line,
                    f"the row has {len(cells)} cell(s) where line {first.line} has {width}; a "
                    f"cell that holds {delimiter!r} or a line break needs quotes and "
                    f"{option('format', 'csv')}, or {option('delimiter')} names another separator"
                    + (f"; for an id and a text, pass {_KALDI}" if delimiter == " " else ""),
                )
            else:
                if not self.options.format and (shifted := shifts.after(line, len(cells))):
                    raise self._shift_error(shifted, delimiter)
                yield record(cells, cells, line, raw)
        if not self.options.format and shifts.rows == 1 and shifts.first_long:
            raise self._shift_error(shifts.first_long, delimiter)

    def _shift_error(self, line: int, delimiter: str) -> InputError:
        return self.file.error(
            line,
            f"a stray {delimiter!r} or line break seems to have put text in the wrong column; mend "
            f"the row, or if it is right as it is, pass {option('format', self.file.format)}",
        )

    def _parse(
        self, lines: Iterable[str], delimiter: str, line: int, strict: bool = True
    ) -> Iterator[_Row]:
        """Yield the rows in some lines, the first of which has the number `line`."""
        consumed: list[str] = []
        size = 0

        def recording() -> Iterator[str]:
            """Yield the lines, noting those of the current row and checking its size."""
            nonlocal size
            for text in lines:
                size += len(text)
                self.stream.check_record(size, line)
                consumed.append(text)
                yield text

        reader = _own_csv().reader(
            recording(),
            delimiter=delimiter,
            quoting=self.quoting,
            strict=strict,
            skipinitialspace=delimiter != " " and (delimiter, self.quoting) != _PLAIN_TSV,
        )
        try:
            for cells in reader:
                yield _Row(line, cells, "".join(consumed))
                line += len(consumed)
                consumed.clear()
                size = 0
        except _own_csv().Error as error:
            raise self.file.error(
                line,
                f"a quote is not closed, or text follows its end ({error}); write a quote inside "
                f"a cell twice, or pass {option('format', 'tsv')} and {option('delimiter')} to "
                "read quotes as text",
            ) from None

    def _layout(self, head: list[str], delimiters: str) -> tuple[str, _Row]:
        """Return the delimiter that fits the first lines, and the first row below any title."""
        readings = {
            delimiter: [
                row for row in self._parse(head, delimiter, 1, False) if _count_filled(row.cells)
            ]
            for delimiter in delimiters
        }
        wanted = {name for _, name in wanted_columns(self.options)} - self.partition.keys()
        names = {column_key(name) for name in wanted if column_number(name) is None}
        if names and not self.options.no_header:
            headers = [
                (delimiter, row)
                for delimiter, rows in readings.items()
                for row in rows
                if names <= {column_key(unescaped(cell)) for cell in row.cells}
                and _below_titles(row, rows)
            ]
            if headers:  # the earliest, since a later row may hold the same words by chance
                return min(headers, key=lambda header: header[1].line)

        # With no header to go by, the right delimiter gives most rows the same number of cells.
        shapes = {delimiter: _shape(rows) for delimiter, rows in readings.items()}
        delimiter = max(shapes, key=lambda delimiter: shapes[delimiter][0])
        regular_rows, width = shapes[delimiter]
        rivals = [rival for rival in shapes if regular_rows and shapes[rival][0] == regular_rows]
        if len(rivals) > 1:
            choices = " or ".join(map(repr, rivals))
            raise self.file.error(
                1, f"cells could be separated by {choices}; pass {option('delimiter')}"
            )
        rows = readings[delimiter] or [_Row(1, [""], "")]
        if self.options.no_header or width == 1:
            return delimiter, rows[0]
        return delimiter, next((row for row in rows if _count_filled(row.cells) > 1), rows[0])


class CsvReader(DelimitedReader):
    """A reader of CSV, whose cells may be quoted. It uses whichever usual delimiter fits."""

    delimiters = ",;\t|"
    quoting = csv.QUOTE_MINIMAL
    missing_column_hint = (
        f", or pass {option('no_header', True)} or {option('delimiter')} if the first row or the "
        "separator was misread"
    )


class TsvReader(DelimitedReader):
    """A reader of TSV, where a quote is ordinary text. Unless named, it refuses quoted cells."""

    delimiters = "\t"
    quoting = csv.QUOTE_NONE
    missing_column_hint = (
        f", or pass {option('no_header', True)} if the first row is data, or "
        f"{option('format', 'csv')} if cells are quoted"
    )

    def rows(self) -> Iterator[Record]:
        for record in super().rows():
            if '""' in record.raw and not self.options.format and self._looks_quoted(record.raw):
                raise self.file.error(
                    record.line,
                    "a cell looks quoted, but TSV has no quoting; if a spreadsheet or pandas wrote "
                    f"it, pass {option('format', 'csv')}, and otherwise {option('format', 'tsv')}",
                )
            yield record

    def _looks_quoted(self, raw: str) -> bool:
        """Return whether a row has a cell in quotes with a doubled quote inside it."""
        cells = raw.split(self.options.delimiter or self.delimiters)
        return any(_QUOTED_CELL.fullmatch(cell.strip()) for cell in cells)


@cache
def _own_csv() -> Any:
    """Return a second instance of the parser behind `csv`, whose limit on a cell is ours alone."""
    spec = find_spec("_csv")
    assert spec and spec.loader
    spec.loader.exec_module(parser := module_from_spec(spec))
    parser.field_size_limit(limits.MAX_RECORD_CHARS)
    return parser


def _head(lines: Iterator[str]) -> list[str]:
    """Consume and return the first lines of a file, enough to find its header and delimiter."""
    head: list[str] = []
    size = filled = 0
    for line in lines:
        head.append(line)
        size += len(line) + 8
        filled += bool(line.strip())
        if filled == _HEAD_LINES or size > limits.BLOCK_CHARS:
            break
    return head


def _below_titles(header: _Row, rows: list[_Row]) -> bool:
    """Return whether the rows above a possible header can be taken for titles.

    They can't if one has the table's own shape and no blank line comes just before the header, for
    then the supposed header is a row of data.
    """
    above = [row for row in rows if row.line < header.line]
    if not above or above[-1].line + len(above[-1].raw.splitlines()) < header.line:
        return True
    width = len(header.cells)
    return not any(
        len(row.cells) == width and _count_filled(row.cells) >= min(width, 2) for row in above
    )


def _shape(rows: list[_Row]) -> tuple[int, int]:
    """Return how many rows have the commonest width above one cell, and that width.

    Return (0, 1) if fewer than half of the rows have it.
    """
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    return (count, width) if 2 * count >= len(rows) else (0, 1)


def _count_filled(cells: list[str]) -> int:
    """Return the number of cells that are not blank."""
    return sum(bool(cell.strip()) for cell in cells)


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

    def write(self, block: RecordBlock, columns: NewValues) -> None:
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

    def write(self, block: RecordBlock, columns: NewValues) -> None:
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
