"""CSV and TSV files to records."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ngramdb.text import limits
from ngramdb.text.columns import Columns, column_key, column_number, wanted_columns
from ngramdb.text.records import Record
from ngramdb.text.streams import TextStream

_HEAD_LINES = 30  # searched for the header and the delimiter
_CSV_DELIMITERS = ",;\t|"
_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)+"')

Row = tuple[int, list[str], str]  # its first line, its cells, and its raw text


def table_records(stream: TextStream, keep: Sequence[str]) -> Iterator[Record]:
    """A record for each row. Rows are never cut short or dropped without a word."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARS))
    lines = stream.lines()
    head = _head(lines)
    if not any(line.strip() for line in head):
        return
    delimiter, (first_line, first_cells, _) = _layout(stream, head, keep)
    if any(line.strip(delimiter + " \r\n") for line in head[: first_line - 1]):
        stream.notes.append(f"{stream.file}: skipped the title above line {first_line}")
    rows = _rows(stream, chain(head[first_line - 1 :], lines), delimiter, first_line)
    width = len(first_cells)
    if stream.options.no_header:
        names, header = [str(n + 1) for n in range(width)] if width > 1 else ["text"], ""
    else:
        _, names, header = next(rows)
    columns = Columns.find(stream, names, keep, first_line)
    needed, watch_quotes = columns.width, stream.file.format == "tsv"
    for line, cells, raw in rows:
        if header and cells == names and width > 1:  # tables joined end to end repeat the header
            continue
        if not _filled(cells):
            if len(cells) > 1 or width == 1:
                yield columns.record([""] * width, line, raw, header)
        elif len(cells) < needed or _filled(cells[width:]):
            raise stream.error(
                line,
                f"the row has {len(cells)} cell(s) where line {first_line} has {width}; a cell "
                f"that holds {delimiter!r} or a line break needs quotes and --format csv, or "
                "--delimiter names another separator",
            )
        else:
            if watch_quotes and '""' in raw and any(map(_QUOTED_CELL.fullmatch, cells)):
                watch_quotes = False
                stream.notes.append(
                    f"{stream.file}, line {line}: a cell looks quoted, but TSV has no quoting; "
                    "if a spreadsheet wrote it, pass --format csv"
                )
            yield columns.record(cells, line, raw, header)


def _head(lines: Iterator[str]) -> list[str]:
    head: list[str] = []
    size = filled = 0
    for line in lines:
        head.append(line)
        size += len(line) + 8
        filled += bool(line.strip())
        if filled == _HEAD_LINES or size > limits.BLOCK_CHARS:
            break
    return head


def _rows(
    stream: TextStream, lines: Iterable[str], delimiter: str, line: int, strict: bool = True
) -> Iterator[Row]:
    consumed: list[str] = []
    size = 0

    def recording() -> Iterator[str]:
        nonlocal size
        for text in lines:
            size += len(text)
            stream.check_record(size, line)
            consumed.append(text)
            yield text

    reader = csv.reader(
        recording(),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if stream.file.format == "tsv" else csv.QUOTE_MINIMAL,
        strict=strict,
        skipinitialspace=delimiter != " ",
    )
    try:
        for cells in reader:
            yield line, cells, "".join(consumed)
            line += len(consumed)
            consumed.clear()
            size = 0
    except csv.Error as error:
        raise stream.error(
            line,
            f"a quote is not closed, or text follows its end ({error}); write a quote inside a "
            "cell twice, or pass --format tsv and --delimiter to read quotes as text",
        ) from None


def _layout(stream: TextStream, head: list[str], keep: Sequence[str]) -> tuple[str, Row]:
    """The delimiter, and the table's first row below any title."""
    delimiters = stream.options.delimiter or (
        "\t" if stream.file.format == "tsv" else _CSV_DELIMITERS
    )
    readings = {
        delimiter: [row for row in _rows(stream, head, delimiter, 1, False) if _filled(row[1])]
        for delimiter in delimiters
    }
    names = {
        column_key(name) for _, name in wanted_columns(stream, keep) if column_number(name) is None
    }
    if names and not stream.options.no_header:
        headers = [
            (delimiter, row)
            for delimiter, rows in readings.items()
            for row in rows
            if names <= set(map(column_key, row[1]))
        ]
        if headers:  # the earliest, since a later row may hold the same words by chance
            return min(headers, key=lambda header: header[1][0])

    # With no header to go by, the right delimiter gives most rows the same number of cells.
    shapes = {delimiter: _shape(rows) for delimiter, rows in readings.items()}
    delimiter = max(shapes, key=lambda delimiter: shapes[delimiter][0])
    regular_rows, width = shapes[delimiter]
    rivals = [rival for rival in shapes if regular_rows and shapes[rival][0] == regular_rows]
    if len(rivals) > 1:
        choices = " or ".join(map(repr, rivals))
        raise stream.error(1, f"cells could be separated by {choices}; pass --delimiter")
    rows = readings[delimiter] or [(1, [""], "")]
    if stream.options.no_header or width == 1:
        return delimiter, rows[0]
    return delimiter, next((row for row in rows if _filled(row[1]) > 1), rows[0])


def _shape(rows: list[Row]) -> tuple[int, int]:
    """How many rows share the commonest number of cells above one, and that number."""
    widths = Counter(len(cells) for _, cells, _ in rows if len(cells) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    return (count, width) if 2 * count >= len(rows) else (0, 1)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
