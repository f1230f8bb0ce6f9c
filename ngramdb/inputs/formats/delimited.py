"""Reading CSV and TSV: finding the header and the delimiter, and checking rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import chain
from typing import Any, ClassVar, NamedTuple

from ngramdb import limits
from ngramdb._util.spreadsheets import QUOTED_CELL, unescaped
from ngramdb.errors import InputError
from ngramdb.inputs.cells import column_key
from ngramdb.inputs.formats.columns import Columns, column_number, wanted_columns
from ngramdb.inputs.formats.table import TableReader
from ngramdb.inputs.records import DelimitedRow, Record, with_row
from ngramdb.messages import option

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
