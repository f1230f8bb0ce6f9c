"""Reading and writing CSV and TSV."""

import csv
import io
import json
import pickle
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from functools import cache, partial
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice, repeat
from numbers import Number
from typing import Any, BinaryIO, ClassVar, NamedTuple, TextIO

from ngramdb import limits
from ngramdb._util.spool import Extent, Spool
from ngramdb.errors import InputError, option
from ngramdb.files.json_lines import as_cell
from ngramdb.files.outputs import NewColumn, NewValues, TableWriter
from ngramdb.files.records import (
    QUOTED_CELL,
    Rows,
    column_key,
    escaped,
    require_distinct,
    unescaped,
)
from ngramdb.files.tables import Header, TableReader, column_number, wanted_columns
from ngramdb.results import strict_json

_HEAD_LINES = 30  # searched for the header and the delimiter
_CELLS_AT_ONCE = 100_000
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)  # Excel's
_PLAIN_TSV = "\t", csv.QUOTE_NONE  # which has no other way to start a cell with a space
_QUOTED_CELL = re.compile(QUOTED_CELL)
_NEEDS_QUOTES = re.compile(r'^ |["\r\n]')


class _Row(NamedTuple):
    """A parsed row: the numbers of its first and last lines, its cells, and its text."""

    line: int
    last: int
    cells: list[str]
    raw: str


class CsvReader(TableReader):
    """A reader of CSV, whose cells may be quoted. It never cuts a row short or drops one silently.

    Advice about options is a sentence of its own, which a caller that lacks them can leave out.
    """

    delimiters: ClassVar = ",;\t|"  # those that are tried, unless one is given
    quoting: ClassVar[Any] = csv.QUOTE_MINIMAL
    header_advice: ClassVar = f"{option('delimiter')} if the separator was misread"

    def batches(self) -> Iterator[Rows]:
        lines = self.stream.lines()
        start, head = _head(lines)
        delimiters = self.delimiters
        if head and (stated := _SEPARATOR_LINE.fullmatch(head[0])):
            delimiters, head[0] = stated[1], "\n"
        if not "".join(head).strip():
            return
        delimiter, first = self._layout(head, start, self.options.delimiter or delimiters)
        self.notes.delimiter = delimiter
        if "".join(head[: first.line - start]).strip(delimiter + " \r\n"):
            self.notes.warnings.append(f"{self.file}: skipped the title above line {first.line}")
        rows = self._parse(chain(head[first.line - start :], lines), delimiter, first.line)
        header = _CsvHeader(self, first if self.options.no_header else next(rows), delimiter)
        batch, arrived = [], 0
        for row in self._checked(rows, header):
            batch.append(row)
            arrived = arrived or self.stream.line  # a batch doesn't wait for later lines
            if row.last >= arrived or len(batch) * len(header.cells) > _CELLS_AT_ONCE:
                yield header.rows_from(batch)
                batch, arrived = [], 0
        if batch:
            yield header.rows_from(batch)

    def _checked(self, rows: Iterable[_Row], header: "_CsvHeader") -> Iterator[_Row]:
        """Yield the rows of data, and raise InputError at one whose cells don't fit the header.

        Rows that only differ by empty cells at their end are fine, if they all have those.
        """
        names, width, delimiter = header.cells, len(header.cells), header.delimiter
        named = max((n for n, name in enumerate(names, 1) if name), default=0)
        count = first_long = last_line = 0
        last_size, has_exact, is_trusted = width, False, bool(self.options.format)
        for row in rows:
            line, _, cells, raw = row
            if cells == names and header.header and width > 1:  # as in tables joined end to end
                continue
            size = len(cells)
            if not "".join(cells).strip():
                if size > 1 or width == 1:
                    yield row
                continue
            if size < header.needed or (size > width and "".join(cells[width:]).strip()):
                raise self.file.error(
                    line,
                    f"the row has {size} cell(s) where line {header.line} has {width}. A cell that "
                    f"holds {delimiter!r} or a line break needs quotes and "
                    f"{option('format', 'csv')}, or {option('delimiter')} names another separator",
                )
            if not is_trusted:
                if size < named > last_size and size + last_size - 1 == width:  # halves of a row
                    raise self._shifted(last_line, delimiter)
                has_exact |= size == width
                first_long = first_long or line * (size > width)
                if first_long and has_exact:
                    raise self._shifted(first_long, delimiter)
                if '""' in raw and self.quoting == csv.QUOTE_NONE:
                    self._refuse_quoted(row)
            count, last_line, last_size = count + 1, line, size
            yield row
        if first_long and count == 1:
            raise self._shifted(first_long, delimiter)

    def _shifted(self, line: int, delimiter: str) -> InputError:
        return self.file.error(
            line,
            f"a stray {delimiter!r} or line break seems to have put text in the wrong column; mend "
            f"the row. If it is right as it is, pass {option('format', self.file.format)}",
        )

    def _refuse_quoted(self, row: _Row) -> None:
        """Raise InputError if a row of TSV has a cell in quotes with a doubled quote inside it."""
        if any(_QUOTED_CELL.fullmatch(cell.strip()) for cell in row.cells):
            raise self.file.error(
                row.line,
                "a cell looks quoted, but TSV has no quoting. If a spreadsheet or pandas wrote "
                f"it, pass {option('format', 'csv')}, and otherwise {option('format', 'tsv')}",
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
                if size > limits.MAX_RECORD_CHARS:
                    self.file.check_record(size, line)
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
                yield _Row(line, line + len(consumed) - 1, cells, "".join(consumed))
                line, size = line + len(consumed), 0
                consumed.clear()
        except _own_csv().Error as error:
            raise self.file.error(
                line,
                f"a quote is not closed, or text follows its end ({error}); write a quote inside "
                f"a cell twice. To read quotes as text, pass {option('format', 'tsv')} and "
                f"{option('delimiter')}",
            ) from None

    def _layout(self, head: list[str], start: int, delimiters: str) -> tuple[str, _Row]:
        """Return the delimiter that fits the first lines, and the first row below any title.

        `csv.Sniffer` finds no delimiter below a title, nor in a table of one column.
        """
        readings = {
            delimiter: [row for row in self._parse(head, delimiter, start, False) if _filled(row)]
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
                and _is_below_titles(row, rows)
            ]
            if headers:  # the earliest, since a later row may hold the same words by chance
                return min(headers, key=lambda header: header[1].line)

        # With no header to go by, the right delimiter gives most rows the same number of cells.
        regular = {delimiter: _regular_rows(rows) for delimiter, rows in readings.items()}
        delimiter, *rivals = (each for each in regular if regular[each] == max(regular.values()))
        if rivals and regular[delimiter]:
            choices = " or ".join(map(repr, [delimiter, *rivals]))
            raise self.file.error(
                1, f"cells could be separated by {choices}. Pass {option('delimiter')}"
            )
        rows = readings[delimiter] or [_Row(start, start, [""], "")]
        if self.options.no_header or not regular[delimiter]:
            return delimiter, rows[0]
        return delimiter, next((row for row in rows if _filled(row) > 1), rows[0])


class TsvReader(CsvReader):
    """A reader of TSV, where a quote is ordinary text. Unless named, it refuses quoted cells."""

    delimiters = "\t"
    quoting = csv.QUOTE_NONE
    header_advice = f"{option('format', 'csv')} if cells are quoted"


class _CsvHeader(Header):
    """The layout of CSV or TSV, whose cells may have an apostrophe against formulas."""

    def __init__(self, reader: CsvReader, first: _Row, delimiter: str) -> None:
        self.line, self.delimiter, self.format = first.line, delimiter, reader.file.format
        self.cells, self.header = first.cells, first.raw
        advice = f", or pass {option('no_header', True)} if the first row is data, or "
        advice += reader.header_advice
        if reader.options.no_header:
            numbers = [str(n + 1) for n in range(len(first.cells))]
            self.cells, self.header, advice = numbers if len(numbers) > 1 else ["text"], "", ""
        super().__init__(reader, list(map(unescaped, self.cells)), first.line, advice)

    def rows_from(self, batch: list[_Row]) -> Rows:
        lines, _, cells, raws = map(list, zip(*batch, strict=True))
        return self.rows(cells, lines, raws)

    def wanted(self, cells: list[list[str]]) -> list[list[Any]]:
        blank = [""] * self.needed
        typed = super().wanted([row if "".join(row).strip() else blank for row in cells])
        read = [list(map(unescaped, c)) if isinstance(c[0], str) else c for c in typed]
        self._reader.notes.had_escapes |= read != typed
        return read

    def dicts(self, rows: Rows) -> Sequence[dict[str, Any]]:
        return [{k: unescaped(cell) for k, cell in row.items()} for row in super().dicts(rows)]

    def copied(self, rows: Rows) -> list[dict[str, str]]:
        """Return each row's cells by their headings, both just as the file has them."""
        require_distinct(self._names, rows.source)
        return [dict(zip(self.cells, chain(row, repeat("")), strict=False)) for row in rows.cells]


@cache
def _own_csv() -> Any:
    """Return a second instance of the parser behind `csv`, whose limit on a cell is ours alone."""
    spec = find_spec("_csv")
    assert spec and spec.loader
    spec.loader.exec_module(parser := module_from_spec(spec))
    parser.field_size_limit(limits.MAX_RECORD_CHARS)
    return parser


def _head(lines: Iterator[str]) -> tuple[int, list[str]]:
    """Consume enough lines to find the header, and return them with the first one's number."""
    head: list[str] = []
    start, size, filled = 1, 0, 0
    for line in lines:
        filled += bool(line.strip())
        if not filled:
            start += 1
            continue
        head.append(line)
        size += len(line) + 8
        if filled == _HEAD_LINES or size > limits.BLOCK_CHARS:
            break
    return start, head


def _is_below_titles(header: _Row, rows: list[_Row]) -> bool:
    """Return whether the rows above a possible header can be taken for titles.

    They can't if one has the table's own shape and no blank line comes just before the header, for
    then the supposed header is a row of data.
    """
    above, width = [row for row in rows if row.line < header.line], len(header.cells)
    if not above or above[-1].last + 1 < header.line:
        return True
    return not any(len(row.cells) == width and _filled(row) >= min(width, 2) for row in above)


def _regular_rows(rows: list[_Row]) -> int:
    """Return how many rows have the commonest width above one cell, or 0 if under half do."""
    count = max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)
    return count if 2 * count >= len(rows) else 0


def _filled(row: _Row) -> int:
    """Return the number of a row's cells that are not blank."""
    return sum(bool(cell.strip()) for cell in row.cells)


def _writer(format: str, file: BinaryIO, added: Sequence[NewColumn], first: Rows) -> TableWriter:
    """Return a writer of CSV or TSV, which copies rows verbatim if they came in that format."""
    if isinstance(first.layout, _CsvHeader) and first.layout.format == format:
        return _CopyingWriter(file, added, first, first.layout)
    return _ConvertingWriter(file, added, first, format)


csv_writer, tsv_writer = partial(_writer, "csv"), partial(_writer, "tsv")


class _CopyingWriter(TableWriter):
    """A writer that copies each CSV or TSV row's own text, and appends the new cells."""

    def __init__(
        self, file: BinaryIO, added: Sequence[NewColumn], first: Rows, header: _CsvHeader
    ) -> None:
        super().__init__(file, added, first)
        self._names, self._format, self._delimiter = header.cells, header.format, header.delimiter
        self._line_end = first.raws[0][len(first.raws[0].rstrip("\r\n")) :] or "\n"
        if header.header:
            file.write(self._line(first, 0, header.header, header.cells, self.names).encode())

    def write(self, rows: Rows, columns: NewValues) -> None:
        own, other = (self._names, self._format, self._delimiter), rows.layout
        if not isinstance(other, _CsvHeader) or own != (other.cells, other.format, other.delimiter):
            raise InputError(
                f"{rows.source} has other columns than the first file, so their rows can't go in "
                "one table; write to a folder"
            )
        values = zip(*columns, strict=True)
        lines = map(partial(self._line, rows), range(len(rows)), rows.raws, rows.cells, values)
        self.file.write("".join(lines).encode())

    def _line(self, rows: Rows, place: int, raw: str, own: list[str], values: Iterable[Any]) -> str:
        """Return a row's line with some values appended, padded or cut to the table's width."""
        format, delimiter = self._format, self._delimiter
        missing, cells = len(self._names) - max(len(own), 1), list(map(_cell, values))
        if missing < 0:  # the row has extra empty cells at its end
            raw = _lines([own[: len(self._names)]], format, delimiter)
        added = delimiter.join(cells)
        if any(delimiter in cell or _NEEDS_QUOTES.search(cell) for cell in cells):
            if format == "tsv":
                _check_tsv(rows, place, dict(zip(self.names, cells, strict=True)), delimiter)
            added = _lines([cells], format, delimiter).rstrip("\r\n")
        return raw.rstrip("\r\n") + delimiter * (max(missing, 0) + 1) + added + self._line_end


class _ConvertingWriter(TableWriter):
    """A writer that turns rows of another format into CSV or TSV.

    They wait in a spill file until `finish`, since any row may add a column to the header.
    """

    def __init__(
        self, file: BinaryIO, added: Sequence[NewColumn], first: Rows, format: str
    ) -> None:
        super().__init__(file, added, first)
        self._format, self._delimiter = format, "\t" if format == "tsv" else ","
        self._spool = Spool(None)
        self._held: list[Extent] = []
        layout, self._added = first.layout, list(map(escaped, self.names))
        own = layout.cells if isinstance(layout, _CsvHeader) else map(escaped, layout.names(first))
        self._names = dict.fromkeys(own, "")
        if format == "tsv":
            _check_tsv(first, 0, dict.fromkeys([*self._names, *self._added], ""), "\t")

    def write(self, rows: Rows, columns: NewValues) -> None:
        if isinstance(rows.layout, _CsvHeader):
            own = rows.layout.copied(rows)
        else:
            own = list(map(partial(_cells, rows), range(len(rows)), rows.dicts()))
        self._names.update(zip(chain.from_iterable(own), repeat("")))
        self.count_cells(len(own), sum(map(len, own)), len(self._names), rows.source)
        for place, (row, *values) in enumerate(zip(own, *columns, strict=True)):
            row.update(zip(self._added, map(_cell, values), strict=True))
            if self._format == "tsv":
                _check_tsv(rows, place, row, "\t")
        self._held.append(self._spool.append(pickle.dumps(own)))  # only this process reads them

    def finish(self) -> None:
        names = [*self._names, *self._added]
        held = chain.from_iterable(pickle.loads(self._spool.read(*each)) for each in self._held)
        rows = chain([names], (list(map(row.get, names, repeat(""))) for row in held))
        while some := list(islice(rows, _CELLS_AT_ONCE // len(names) + 1)):
            self.file.write(_lines(some, self._format, self._delimiter).encode())

    def close(self) -> None:
        self._spool.close()


def result_cell(value: Any) -> Any:
    """Return a value of a query's result as a cell, in which no text can run as a formula."""
    if isinstance(value, dict | list):
        value = json.dumps(strict_json(value), ensure_ascii=False)
    if isinstance(value, str | timedelta):  # the latter may start with a minus
        return escaped(str(value))
    return value.hex() if isinstance(value, bytes) else value


def write_csv(file: TextIO, rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    """Write rows as CSV, with quotes in any row where a reader would skip a cell's first space."""
    plain = csv.writer(file, delimiter=delimiter)
    quoted = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL)
    for row in rows:
        is_indented = any(isinstance(cell, str) and cell[:1] == " " for cell in row)
        (quoted if is_indented else plain).writerow(row)


def _cells(rows: Rows, place: int, row: dict[str, Any]) -> dict[str, str]:
    """Return the values of the row at a place as cells, by their headings."""
    try:
        return {escaped(name): _cell(value) for name, value in row.items()}
    except RecursionError:
        raise rows.error(place, "a value is nested too deeply") from None


def _cell(value: Any) -> str:
    """Return a value as a cell that a spreadsheet won't run."""
    if isinstance(value, str):  # as most are
        return escaped(value)
    return as_cell(value) if isinstance(value, Number) else escaped(as_cell(value))


def _lines(rows: list[list[str]], format: str, delimiter: str) -> str:
    """Return rows as CSV or TSV text."""
    if format == "tsv":
        return "".join(delimiter.join(row) + "\n" for row in rows)
    text = io.StringIO()
    write_csv(text, rows, delimiter)
    return text.getvalue()


def _check_tsv(rows: Rows, place: int, cells: dict[str, str], delimiter: str) -> None:
    """Raise InputError if TSV can't hold a heading or a cell of the row at a place."""
    for name, cell in cells.items():
        if delimiter in (text := name + cell) or "\n" in text or "\r" in text:
            raise rows.error(
                place,
                f"the column {name!r} holds a tab or a line break, which TSV can't; write CSV",
            )
