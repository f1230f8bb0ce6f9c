"""Reading Excel and OpenDocument workbooks, whose sheets make one table."""

import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any

from ngramdb import limits
from ngramdb._util.arguments import extra
from ngramdb.errors import InputError, few
from ngramdb.files.archives import office_parts
from ngramdb.files.records import Rows, column_key
from ngramdb.files.streams import read_errors, whole_file, with_lf
from ngramdb.files.tables import Header, TableReader, column_number, wanted_columns

calamine = extra("python_calamine", "formats", "reading a workbook")

_Row = tuple[int, list[Any]]  # its number in the sheet, and its cells

_HEAD_ROWS = 30  # searched for the header
_CELLS_AT_ONCE = 20_000
# The place of a cell of Excel's that is not just formatted.
_COLUMN = re.compile(rb' r="([A-Z]{1,3})[^<>]{0,99}(?<!/)>')
_ROW = re.compile(rb' r="[A-Z]{1,3}(\d{1,9})[^<>]{0,99}(?<!/)>')
# OpenDocument gives no places, but repeats rows and cells.
_REPEATED = re.compile(rb"number-(?:rows|columns)-repeated=.(\d{1,18})")
_UNCOMPUTED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


class WorkbookReader(TableReader):
    """A reader of the rows of every sheet that has the text column.

    A sheet may lack any other wanted column, which is then empty, if another sheet has it.
    """

    has_typed_cells = True
    has_stream = False

    def batches(self) -> Iterator[Rows]:
        wanted = wanted_columns(self.options)
        unseen = [each for each in wanted if each[1] not in self.partition]
        found, passed_over = dict[str, None](), []
        with read_errors(self.file):
            for title, rows in self._sheets():
                if not (head := list(islice(rows, _HEAD_ROWS))):
                    continue
                names, below = self._header(head)
                found |= dict.fromkeys(names)
                lacking = [each for each in wanted if not _has(names, each[1])]
                if any(naming == "text_column" for naming, _ in lacking):
                    passed_over.append(repr(title))
                    continue
                unseen = [each for each in unseen if each in lacking]
                absent = [name for _, name in lacking if name not in self.partition]
                yield from self._batches(names, list(dict.fromkeys(absent)), chain(below, rows))
        if unseen:
            raise self.no_column(1, *unseen[0], list(found))
        if passed_over:
            self.notes.warnings.append(
                f"{self.file}: left out the sheet(s) without the text column: {few(passed_over)}"
            )

    def _sheets(self) -> Iterator[tuple[str, Iterator[_Row]]]:
        """Yield each sheet's name, and its rows that aren't blank."""
        self.file.require_bytes()
        with whole_file(self.file) as file:
            if zipfile.is_zipfile(file):
                with office_parts(self.file, file) as parts:
                    for info in parts.infolist():
                        self._check_part(parts, info)
            file.seek(0)
            try:
                workbook = calamine.CalamineWorkbook.from_filelike(file)
            except calamine.CalamineError as error:
                raise InputError(
                    f"cannot read {self.file}: it is truncated, encrypted or no workbook ({error})"
                ) from None
        with closing(workbook):
            for each in workbook.sheets_metadata:
                if each.typ == calamine.SheetTypeEnum.WorkSheet:
                    sheet = workbook.get_sheet_by_name(each.name, load_merged_cells=False)
                    yield each.name, _rows(sheet) if sheet.height else iter(())

    def _check_part(self, parts: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
        """Raise InputError for a sheet whose few cells lie far apart, as calamine fills the gaps.

        Reading a part also checks its stated size, which calamine would unpack past.
        """
        columns, height, uncomputed = {b"A"}, 0, 0
        with parts.open(info) as part:
            while block := part.read(1 << 20):
                uncomputed += len(_UNCOMPUTED.findall(block))
                columns.update(_COLUMN.findall(block))
                height = max([height, *map(int, _ROW.findall(block))])
        if uncomputed:
            self.notes.warnings.append(
                f"{self.file}: {uncomputed:,} formula(s) have no saved value, and are read as "
                "empty; open the file in a spreadsheet program, and save it"
            )
        width = 0
        for letter in max(columns, key=lambda name: (len(name), name)):
            width = 26 * width + letter - ord("A") + 1
        if info.filename == "content.xml":
            height, width = _open_document_extent(parts.read(info))
        if width * height > max(limits.FREE_CELLS, info.file_size // 10):
            raise InputError(
                f"{self.file} has a sheet of {height:,} rows and {width:,} columns that is mostly "
                f"empty, and past the limit of {limits.FREE_CELLS:,} cells; delete any stray ones"
            )

    def _header(self, head: list[_Row]) -> tuple[list[str], list[_Row]]:
        """Return the columns' names, and those of a sheet's first rows that lie below them."""
        if self.options.no_header:
            width = len(head[0][1])
            return [str(n + 1) for n in range(width)] if width > 1 else ["text"], head
        texts = self.options.text_column or ["text"]
        named = {column_key(name) for name in texts if column_number(name) is None}
        filled = [sum(cell is not None for cell in cells) for _, cells in head]
        place = next(n for n, count in enumerate(filled) if count >= min(max(filled), 2))
        for n, (line, cells) in enumerate(head if named else ()):
            is_below_titles = max(filled[:n], default=0) < filled[n] or head[n - 1][0] + 1 < line
            if named <= {column_key(str(cell)) for cell in cells} and is_below_titles:
                place = n
                break
        names = [str(n if cell is None else cell) for n, cell in enumerate(head[place][1], 1)]
        return names, head[place + 1 :]

    def _batches(self, names: list[str], absent: list[str], rows: Iterator[_Row]) -> Iterator[Rows]:
        """Yield a sheet's rows, with an empty cell for each wanted column that it lacks."""
        header, padding = Header(self, names + absent), [None] * len(absent)
        data = ((n, cells + padding) for n, cells in rows if cells != names or len(names) == 1)
        while some := list(islice(data, _CELLS_AT_ONCE // len(names) + 1)):
            lines, cells = map(list, zip(*some, strict=True))
            batch = header.rows(cells, lines, ())
            batch.raws = [with_lf(text) + "\n" for text in batch.texts]
            yield batch


def _has(names: list[str], name: str) -> bool:
    """Return whether a header has a column, given its name or its number."""
    is_numbered = 1 <= (column_number(name) or 0) <= len(names)
    return is_numbered or column_key(name) in map(column_key, names)


def _rows(sheet: Any) -> Iterator[_Row]:
    """Yield the rows that aren't blank. Excel keeps whole numbers as floats."""
    for number, cells in enumerate(sheet.iter_rows(empty_as_none=True), 1):
        if cells.count(None) < len(cells):
            yield (
                number,
                [
                    int(cell)
                    if type(cell) is float and cell.is_integer() and abs(cell) < 2**63
                    else cell
                    for cell in cells
                ],
            )


def _open_document_extent(content: bytes) -> tuple[int, int]:
    """Return the rows and columns up to the last value, in the largest sheet of a `content.xml`."""

    def count(markup: bytes, tag: bytes) -> int:
        return markup.count(tag) + sum(int(each) - 1 for each in _REPEATED.findall(markup))

    extents = [(0, 0)]
    for sheet in content.split(b"<table:table "):
        rows = height = width = 0
        for row in sheet.split(b"<table:table-row")[1:]:
            attributes, _, cells = row.partition(b">")
            rows += 1 + count(attributes, b"<")
            if (last := cells.rfind(b"office:value-type")) >= 0:
                filled = cells[: cells.find(b">", last)]
                height, width = rows, max(width, count(filled, b"<table:table-cell"))
        extents.append((height, width))
    return max(extents, key=math.prod)
