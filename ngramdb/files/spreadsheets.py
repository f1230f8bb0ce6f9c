"""Reading Excel and OpenDocument workbooks, whose sheets make one table."""

import io
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import Any, BinaryIO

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
_CELL_BYTES = 1 << 16  # the most that Excel's longest formula takes
# The place of a cell of Excel's that is not just formatted.
_COLUMN = re.compile(rb' r="([A-Z]{1,3})[^<>]{0,99}(?<!/)>')
_ROW = re.compile(rb' r="[A-Z]{1,3}(\d{1,9})[^<>]{0,99}(?<!/)>')
# OpenDocument gives no places, but repeats rows and cells.
_REPEATED = re.compile(rb"number-(?:rows|columns)-repeated=.(\d{1,18})")
# A formula that no program has computed has no value, unless its type says that it is empty text.
# XlsxWriter gives it the value 0, and asks for the whole workbook to be computed when it is opened.
_FORMULA = (
    rb'<c(?![^<>]{0,99} t="str")(?=[^<>]{0,99}( r="\w+")|)(?: [^<>]{0,99})?>'
    rb"<f[^<>]*+>(?:[^<]*+</f>)?(?:<v ?/>|<v>%s</v>)?</c>"
)
_WITHOUT_VALUE, _WITH_STAND_IN = re.compile(_FORMULA % b""), re.compile(_FORMULA % b"0?")
_ASKS_TO_COMPUTE = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_UNCOMPUTED = "\ufdef"  # a noncharacter, which is put in such a cell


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
                found |= dict.fromkeys(name for name in names if name != _UNCOMPUTED)
                lacking = [each for each in wanted if not _has(names, each[1])]
                if any(naming == "text_column" for naming, _ in lacking):
                    passed_over.append(repr(title))
                    continue
                error = None
                if _UNCOMPUTED in names:
                    error = _uncomputed(self, title, head[-len(below) - 1][0])
                    if lacking:
                        raise error
                    names = [str(n) if x == _UNCOMPUTED else x for n, x in enumerate(names, 1)]
                unseen = [each for each in unseen if each in lacking]
                absent = [name for _, name in lacking if name not in self.partition]
                header = _SheetHeader(self, title, names, list(dict.fromkeys(absent)), error)
                yield from header.batches(chain(below, rows))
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
            marked = self._checked(file) if zipfile.is_zipfile(file) else file
            marked.seek(0)
            try:
                workbook = calamine.CalamineWorkbook.from_filelike(marked)
            except calamine.CalamineError as error:
                raise InputError(
                    f"cannot read {self.file}: it is truncated, encrypted or no workbook ({error})"
                ) from None
        with closing(workbook):
            for each in workbook.sheets_metadata:
                if each.typ == calamine.SheetTypeEnum.WorkSheet:
                    sheet = workbook.get_sheet_by_name(each.name, load_merged_cells=False)
                    yield each.name, _rows(sheet) if sheet.height else iter(())

    def _checked(self, file: BinaryIO) -> BinaryIO:
        """Check a zipped workbook, and return it with a mark for each formula that has no value.

        calamine would give such a cell as an empty one.
        """
        with office_parts(self.file, file) as parts:
            doubtful = {info: self._check_part(parts, info) for info in parts.infolist()}
            if not any(doubtful.values()):
                return file
            books = (parts.read(name) for name in parts.namelist() if name.endswith("workbook.xml"))
            formula = _WITH_STAND_IN if any(map(_ASKS_TO_COMPUTE.search, books)) else _WITHOUT_VALUE
            mark = rb'<c\1 t="str"><v>%s</v></c>' % _UNCOMPUTED.encode()
            with zipfile.ZipFile(
                marked := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
            ) as copy:
                for info, may_lack in doubtful.items():
                    content = parts.read(info)
                    copy.writestr(
                        info.filename, formula.sub(mark, content) if may_lack else content
                    )
        return marked

    def _check_part(self, parts: zipfile.ZipFile, info: zipfile.ZipInfo) -> bool:
        """Return whether a part has formulas that may lack their values.

        Raise InputError for a sheet whose few cells lie far apart, as calamine fills the gaps.
        Reading a part also checks its stated size, which calamine would unpack past.
        """
        columns, height, may_lack, end = {b"A"}, 0, False, b""
        with parts.open(info) as part:
            while block := part.read(1 << 20):
                may_lack |= b"<f" in (text := end + block) and bool(_WITH_STAND_IN.search(text))
                columns.update(_COLUMN.findall(block))
                height, end = max([height, *map(int, _ROW.findall(block))]), block[-_CELL_BYTES:]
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
        return may_lack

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


class _SheetHeader(Header):
    """The columns of a sheet, and the wanted ones that it lacks. It checks cells that are used."""

    def __init__(
        self,
        reader: TableReader,
        title: str,
        own: list[str],
        absent: list[str],
        unknown_name: InputError | None,
    ) -> None:
        """`unknown_name` is the error for copying the rows, if a column's name has no value."""
        super().__init__(reader, own + absent)
        self._unknown_name = unknown_name
        self._title, self._own, self._padding = title, own, [None] * len(absent)

    def batches(self, rows: Iterable[_Row]) -> Iterator[Rows]:
        """Yield the rows below the header, with an empty cell for each column that is absent."""
        own = self._own
        data = ((n, cells + self._padding) for n, cells in rows if cells != own or len(own) == 1)
        while some := list(islice(data, _CELLS_AT_ONCE // len(own) + 1)):
            lines, cells = map(list, zip(*some, strict=True))
            self._require_values(lines, zip(*self.wanted(cells), strict=True))
            batch = self.rows(cells, lines, ())
            batch.raws = [with_lf(text) + "\n" for text in batch.texts]
            yield batch

    def dicts(self, rows: Rows) -> Sequence[dict[str, Any]]:
        if self._unknown_name:
            raise self._unknown_name
        self._require_values(rows.lines, rows.cells)
        return super().dicts(rows)

    def _require_values(self, lines: Iterable[int], rows: Iterable[Sequence[Any]]) -> None:
        for line, cells in zip(lines, rows, strict=True):
            if _UNCOMPUTED in cells:
                raise _uncomputed(self._reader, self._title, line)


def _uncomputed(reader: TableReader, title: str, line: int) -> InputError:
    """Return the error for a row that needs the value of a formula which has none."""
    return reader.file.error(
        line,
        f"a formula in the sheet {title!r} has no saved value; open the file in a spreadsheet "
        "program, and save it",
    )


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
